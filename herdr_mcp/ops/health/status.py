"""`status`: what can be seen without leaving this computer. Blocking, and quick to import."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from herdr_mcp import __version__
from herdr_mcp.contract.catalog import CATALOG_SHA256
from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import remember_secret
from herdr_mcp.core.runtime_client import RuntimeUnavailable, control
from herdr_mcp.core.settings import Settings, load_settings
from herdr_mcp.link.status import read_link_status
from herdr_mcp.ops.health.checks import Finding, found, from_problem, passed
from herdr_mcp.ops.health.herdr import herdr_finding
from herdr_mcp.ops.health.link import link_findings
from herdr_mcp.ops.health.runtime import RuntimeHealth, paused, runtime_findings, runtime_health
from herdr_mcp.ops.health.verdict import judge

TIMEOUT_S = 5.0


class LocalChecks(NamedTuple):
    """What this computer's own sockets showed."""

    settings: Settings
    runtime: RuntimeHealth
    link: Json
    findings: list[Finding]


def status(timeout: float = TIMEOUT_S) -> Json:
    """Run the quick local checks, and give the verdict that `status` shows."""
    try:
        seen = check_locally(load_settings(), timeout)
    except UserError as error:
        return judge([found("bad_config", why=error)])
    verdict = judge([*seen.findings, *_quick_browser_findings(seen)])
    return verdict | {"paused": paused(seen.settings, seen.runtime), "pane_roots": seen.runtime.pane_roots}


def check_locally(settings: Settings, timeout: float) -> LocalChecks:
    """Check every layer but the browser, as far as local sockets show it."""
    for secret in filter(None, (settings.token, settings.advisory_key)):
        remember_secret(secret)
    runtime = runtime_health(settings.home, timeout=timeout)
    link = read_link_status(settings.home, timeout=timeout)
    findings = [
        herdr_finding(settings, runtime.inspected, timeout=timeout),
        *runtime_findings(settings, runtime),
        *link_findings(settings, link),
    ]
    if runtime.healthy and runtime.info:
        findings += _catalog_findings(runtime.info, link)
    return LocalChecks(settings, runtime, link, findings)


def _catalog_findings(info: Json, link: Json) -> Iterator[Finding]:
    if (info["version"], info["catalog_sha256"]) != (__version__, CATALOG_SHA256):
        yield found("runtime_differs", runtime=info["version"], ours=__version__)
    if link["state"] == "online" and link["runtime"]:
        yield passed("catalog", f"The edge admits the runtime's contract, epoch {info['epoch']}.")


def _quick_browser_findings(seen: LocalChecks) -> Iterator[Finding]:
    from herdr_mcp.browser.findings import host_status

    try:
        host = host_status(seen.settings.home)
    except UserError as error:
        yield found("bad_host_record", why=error)
        return
    yield from browser_layer(seen, host, host["problems"] if host["installed"] else None)


def browser_layer(seen: LocalChecks, host: Json, problems: list[Json] | None) -> Iterator[Finding]:
    """Judge the browser layer. `problems` is None for someone who never set the extension up."""
    if problems is None:
        yield found("extension_absent")
    elif problems:
        yield from (from_problem("browser", "failure", problem) for problem in problems)
    elif seen.runtime.healthy and (count := _connected_browsers(seen.settings.home)):
        yield passed("browser", f"The {host['channel']} extension is connected ({count}).")
    elif seen.runtime.healthy:
        yield found("extension_not_connected", channel=host["channel"])


def _connected_browsers(home: Path) -> int:
    try:
        return int(control(home, "browsers", timeout=TIMEOUT_S).get("connected", 0))
    except RuntimeUnavailable:
        return 0
