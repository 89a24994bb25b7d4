"""What the Link's own status shows of the Link, the edge and the contract. Quick to import."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from herdr_mcp.contract import frames
from herdr_mcp.contract.results import Json
from herdr_mcp.contract.signing import MAX_CLOCK_SKEW_MS
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.cloudflare_pages import PAGES
from herdr_mcp.ops.health.checks import Finding, found, passed
from herdr_mcp.ops.health.runtime import is_listening
from herdr_mcp.ops.services.record import is_installed

_REJECTIONS = {
    frames.DEVICE_REVOKED: "device_revoked",
    frames.DEVICE_UNKNOWN: "device_unknown",
    frames.CONTRACT_REJECTED: "contract_mismatch",
    frames.REPLACED: "duplicate_link",
    frames.DUPLICATE_LINK: "duplicate_link",
}
_KINDS = {
    "proxy_login": "proxy_needs_login",
    "proxy_pac": "proxy_pac_only",
    "proxy": "proxy_failed",
    "relay": "proxy_failed",
    "frozen": "link_frozen",
}


def named_cause(failure: Json) -> Finding | None:
    """Make the finding for a NetError given as JSON, if its kind has a remedy of its own."""
    if failure.get("issuer"):
        return found("tls_untrusted_issuer", issuer=failure["issuer"])
    if failure.get("code") in PAGES:
        return found(failure["code"])
    if failure.get("kind") == "not_enrolled":
        return found("not_enrolled", edge="an edge")
    code = _REJECTIONS.get(failure.get("code", "")) or _KINDS.get(failure.get("kind", ""))
    without_advice = str(failure.get("message")).partition(" Set HERDR_LINK_PROXY")[0]
    return found(code, why=without_advice) if code else None


def clock_skew(edge_ahead_ms: float) -> Finding:
    """Make the finding for a clock that differs from the edge's by this much."""
    minutes = round(abs(edge_ahead_ms) / 60_000)
    return found("clock_skew", gap=f"{minutes} min {'behind' if edge_ahead_ms > 0 else 'ahead of'}")


def link_findings(settings: Settings, link: Json) -> Iterator[Finding]:
    if link["state"] == "online":
        through = f" ({link['proxy_source']})" if link["route"] == "proxy" else ""
        yield passed("link", f"Online, by the {link['route']} route{through}.")
        yield passed("edge", f"{link['origin']} has accepted this device's Link.")
        if abs(link["clock_offset_ms"] or 0) > MAX_CLOCK_SKEW_MS:
            yield clock_skew(link["clock_offset_ms"])
        if not link["runtime"]:
            yield found("link_without_runtime")
    elif link["state"] == "stopped":
        yield from _stopped(settings, link)
    else:
        yield found("link_offline", why=link["last_error"] or "It is still dialling.")
        if cause := named_cause(link["last_failure"] or {}):
            yield cause


def _stopped(settings: Settings, link: Json) -> Iterator[Finding]:
    from herdr_mcp.net.identity import load_enrolment  # brings in `cryptography`

    try:
        enrolment = load_enrolment(settings)
    except UserError as error:
        yield found("bad_enrolment", why=error)
        return
    if enrolment is None:
        yield found("not_enrolled", edge=settings.edge_url) if settings.edge_url else found("local_only")
        return
    address = urlsplit(enrolment.origin)
    in_use = not enrolment.embedded or is_installed(settings.home)
    if not in_use and not is_listening(address.hostname or "", address.port or 80):
        yield found("local_only")  # left by an earlier `up`
        return
    yield found("link_stopped")
    gave_up = link["stop_reason"] in ("revoked", "offline") and link["device_id"] == enrolment.device_id
    if gave_up and (cause := named_cause(link["last_failure"] or {})):
        yield cause._replace(next_step=f"{cause.next_step} The Link has stopped, so then start it again.")
