"""The runtime's surroundings: its HTTP door, roots, databases and services, and the command on PATH."""

import os
import shutil
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from herdr_mcp.core.database import find_damage
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.ops.health.checks import Finding, found, from_problem
from herdr_mcp.ops.health.status import LocalChecks
from herdr_mcp.ops.permissions.access import check_roots, is_blocked
from herdr_mcp.ops.services.command_link import path_problem
from herdr_mcp.ops.services.findings import service_findings
from herdr_mcp.workstation.sandbox.availability import sandbox_problem


def workstation_findings(seen: LocalChecks, timeout: float) -> Iterator[Finding]:
    settings, runtime = seen.settings, seen.runtime
    if runtime.healthy and runtime.info and (url := runtime.info["local_mcp_url"]):
        yield from _door_findings(url, timeout)
    for root in settings.roots:
        if _is_missing(root):
            yield found("root_missing", root=root)
    if not shutil.which("rg"):
        yield found("ripgrep_missing")
    if no_sandbox := sandbox_problem():
        yield found("sandbox_unavailable", why=no_sandbox.message, fix=no_sandbox.fix)
    for damage in find_damage(settings.home):
        yield found("database_damaged", why=damage.message, step=damage.next_step)
    if runtime.healthy:
        yield from _access_findings(settings)
    # Only warnings: whether a layer works has been seen directly, whoever runs it.
    for problem in service_findings(settings.home)["problems"]:
        service = problem["service"]
        yield from_problem(service if service in ("link", "edge") else "runtime", "warning", problem)
    if problem := path_problem(settings.home):
        yield from_problem("runtime", "warning", problem)


def _access_findings(settings: Settings) -> Iterator[Finding]:
    try:
        for each in check_roots(settings):
            if is_blocked(each):
                code = "file_access_blocked" if each["code"] == "permission_denied" else each["code"]
                yield from_problem("runtime", "failure", each | {"code": code})
            elif not each["ok"] and not _is_missing(each["root"]):
                yield from_problem("runtime", "warning", each)
    except UserError as error:
        yield found("runtime_frozen", why=error)


def _is_missing(root: str) -> bool:
    """Tell whether a root is missing. One that this shell may not look at isn't: the runtime may see it."""
    try:
        os.scandir(root).close()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _door_findings(url: str, timeout: float) -> Iterator[Finding]:
    """Check the HTTP door. The bearer isn't sent, since the point is to learn who is listening."""
    connection = HTTPConnection(urlsplit(url).netloc, timeout=timeout)
    try:
        connection.request("GET", "/mcp")
        response = connection.getresponse()
        if response.status != 401 or "herdr-mcp" not in response.getheader("www-authenticate", ""):
            yield found(
                "local_door_broken", url=url, why=f"HTTP {response.status} to a request with no bearer."
            )
    except (OSError, HTTPException) as error:
        yield found("local_door_broken", url=url, why=f"{error}.")
    finally:
        connection.close()
