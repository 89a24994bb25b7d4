"""`doctor`: all that `status` sees, then what takes the network, the service manager or time to see."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

from herdr_mcp.browser.findings import browser_findings
from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import config_dir
from herdr_mcp.core.settings import Settings, load_settings
from herdr_mcp.net.identity import load_enrolment
from herdr_mcp.ops.cloudflare.serving import outdated_worker
from herdr_mcp.ops.health.checks import NO_ROUTE, Finding, found, passed
from herdr_mcp.ops.health.edge import EdgeVisit
from herdr_mcp.ops.health.oauth import oauth_findings, url_findings
from herdr_mcp.ops.health.report import gather_evidence, pick_plain
from herdr_mcp.ops.health.status import LocalChecks, browser_layer, check_locally
from herdr_mcp.ops.health.verdict import judge
from herdr_mcp.ops.health.workstation import workstation_findings

_ABOUT_EDGE = ("version", "host_kind", "public_epoch", "runtime_epochs", "catalog_sha256")


class Diagnosis(NamedTuple):
    """The verdict, and what it was drawn from."""

    verdict: Json
    seen: LocalChecks | None = None  # None if the settings can't be read
    visit: EdgeVisit | None = None

    def report(self) -> Json:
        seen, visit = self.seen, self.visit
        report = gather_evidence(config_dir(), seen and seen.runtime, seen and seen.link)
        if visit:
            report["workstation_id"] = visit.enrolment.device_id
            report["recent_failures"] += _edge_failures(visit, report["at_ms"])
        layers = [
            {name: layer[name] for name in ("name", "ok", "state", "hidden")}
            | {"codes": [finding["code"] for finding in layer["findings"]]}
            for layer in self.verdict["layers"]
        ]
        return report | {
            "edge": pick_plain(visit.health if visit else None, *_ABOUT_EDGE),
            "settings_given": sorted(seen.settings.sources) if seen else None,
            "chain_verified": self.verdict["chain_verified"],
            "first_failure": self.verdict["first_failure"],
            "layers": layers,
        }


def _edge_failures(visit: EdgeVisit, now_ms: int) -> Iterator[Json]:
    for error in visit.failures.values():
        yield {"at_ms": now_ms, "phase": "edge", "code": error.kind.value, "delivery_state": None}
    if visit.probe and not visit.probe.get("ok"):
        yield {"at_ms": now_ms, "phase": "probe", **(pick_plain(visit.probe, "code", "delivery_state") or {})}


def diagnose(timeout: float, typed_url: str | None = None) -> Diagnosis:
    """Check each layer from this computer outwards, and name the one that is broken."""
    try:
        seen = check_locally(load_settings(), timeout)
    except UserError as error:
        return Diagnosis(_verdict([found("bad_config", why=error)], None, None))
    # The edge is asked afresh, so what the Link's being online implied is dropped.
    findings = [each for each in seen.findings if each.code or each.layer not in ("edge", "catalog")]
    visit = None
    try:
        enrolment = load_enrolment(seen.settings)
    except UserError as error:
        findings.append(found("bad_enrolment", why=error))
    else:
        if enrolment and all(finding.code != "local_only" for finding in findings):
            visit = EdgeVisit(seen, enrolment, timeout)
    remote = asyncio.run(_collect(_remote_findings(seen, visit, timeout))) if visit else []
    if typed_url:
        remote += asyncio.run(_collect(url_findings(seen, visit, typed_url.strip(), timeout)))
    if visit and visit.health and seen.link["state"] == "stopped":
        findings = [each for each in findings if each.code not in NO_ROUTE]  # why it gave up has since passed
    standalone = None
    try:
        browser = browser_findings(seen.settings.home)
        standalone = browser["standalone_extension"]
        findings += browser_layer(
            seen, browser["native_host"], browser["problems"] if browser["in_use"] else None
        )
    except UserError as error:
        findings.append(found("bad_host_record", why=error))
    findings = [*remote, *findings, *workstation_findings(seen, timeout)]
    return Diagnosis(_verdict(findings, visit, standalone), seen, visit)


def _verdict(findings: list[Finding], visit: EdgeVisit | None, standalone: Json | None) -> Json:
    verdict = judge(findings, unchecked="Not checked.")
    probed = bool(visit and visit.probe and all(finding.code != "probe_failed" for finding in findings))
    return verdict | {"chain_verified": probed, "standalone_extension": standalone}


async def _collect(findings: AsyncIterator[Finding]) -> list[Finding]:
    return [finding async for finding in findings]


async def _remote_findings(seen: LocalChecks, visit: EdgeVisit, timeout: float) -> AsyncIterator[Finding]:
    async for finding in visit.findings():
        yield finding
    async for finding in oauth_findings(seen.settings, visit, timeout):
        yield finding
    if visit.health and seen.runtime.info:
        yield _compare_catalogs(visit.health, seen.runtime.info)
    if visit.health and (outdated := await _outdated(seen.settings)):
        yield found("worker_outdated", why=outdated.partition(" Run `")[0])


def _compare_catalogs(edge: Json, runtime: Json) -> Finding:
    epochs = edge.get("runtime_epochs")
    if not isinstance(epochs, list) or runtime["epoch"] not in epochs:
        why = f"The edge admits epochs {epochs}, and the runtime has {runtime['epoch']}."
        return found("contract_mismatch", why=why)
    if edge.get("catalog_sha256") != runtime["catalog_sha256"]:
        return found("catalog_differs", edge=edge.get("version"), runtime=runtime["version"])
    numbers = f"contract epoch {runtime['epoch']}, public epoch {edge.get('public_epoch')}"
    return passed("catalog", f"The edge and the runtime have the same tools ({numbers}).")


async def _outdated(settings: Settings) -> str | None:
    try:
        return await outdated_worker(settings)
    except UserError:
        return None  # it answered a moment ago, or this copy has no Worker to compare it with
