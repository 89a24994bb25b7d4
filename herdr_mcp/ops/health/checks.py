"""Everything that `status` and `doctor` can say is wrong, as data.

A check that names `causes` is a symptom: it is hidden while one of those has failed.
"""

from typing import Literal, NamedTuple

from herdr_mcp.core.redaction import printable, redact
from herdr_mcp.net.cloudflare_pages import PAGES, explain

Severity = Literal["failure", "warning", "pass", "note"]

_START = "Run `herdr-mcp up`, or `herdr-mcp service start` if it is installed."
_RESTART = "Run `herdr-mcp service restart`, or stop `up` or `serve` and start it again."
_ENROL = "Run `herdr-mcp worker pair` on an admin device, then `herdr-mcp worker connect ADDRESS` here."
_SET_ISSUER = (
    "Set the edge's HERDR_MCP_PUBLIC_URL (`--public-url`) to the origin that clients use, with no /mcp, "
    "and restart or redeploy it."
)
_NO_RUNTIME = ("runtime_down", "port_taken", "runtime_starting")
NO_ROUTE = ("proxy_needs_login", "proxy_pac_only", "proxy_failed", "tls_untrusted_issuer", "bad_link_setting")
_REFUSED = ("device_revoked", "device_unknown", "contract_mismatch", "duplicate_link")


class Check(NamedTuple):
    """One thing that can be wrong, in words with blanks for `found` to fill."""

    layer: str
    severity: Severity
    sentence: str
    next_step: str
    causes: tuple[str, ...] = ()


CHECKS = {
    "herdr_missing": Check(
        "herdr",
        "note",
        "Herdr isn't installed. Files, Git and commands work without it.",
        "For coding agents, install it from https://herdr.dev, or set HERDR_BIN.",
    ),
    "herdr_not_running": Check(
        "herdr",
        "note",
        "Herdr isn't running. Files, Git and commands work without it.",
        "For coding agents, run `herdr`. If it runs elsewhere than {socket}, set HERDR_SOCKET_PATH.",
    ),
    "herdr_socket_dead": Check(
        "herdr",
        "failure",
        "Herdr's socket, {socket}, is there but {why}.",
        "Start `herdr` again. If you no longer use it, remove that file.",
    ),
    "herdr_not_seen": Check(
        "herdr",
        "failure",
        "Herdr answers at {socket}, but not to the runtime: {why}",
        "Run `herdr-mcp config set socket_path {quoted}`, then restart the runtime.",
    ),
    "bad_config": Check("runtime", "failure", "{why}", "Correct that, then run this again."),
    "runtime_down": Check(
        "runtime",
        "failure",
        "The runtime is not running.",
        _START + " A client that starts `serve --stdio` has one only while it is connected.",
        ("port_taken", "runtime_frozen", "database_damaged"),
    ),
    "port_taken": Check(
        "runtime",
        "failure",
        "The runtime is not running, and {holder} has its port, {port}.",
        "Stop that program, or choose another port with `herdr-mcp config set port N`.",
    ),
    "runtime_starting": Check(
        "runtime", "failure", "The runtime (process {pid}) is still starting.", "Try again in a moment."
    ),
    "runtime_frozen": Check("runtime", "failure", "The runtime is there but doesn't answer. {why}", _RESTART),
    "runtime_call_failed": Check(
        "runtime",
        "failure",
        "A real tool call failed with {error}: {why}",
        "See `herdr-mcp logs`. " + _RESTART,
    ),
    "runtime_draining": Check(
        "runtime",
        "failure",
        "The runtime is finishing its calls before a restart, so the edge holds new ones.",
        "Wait for the restart or update to end. If none is under way: " + _RESTART,
    ),
    "local_door_broken": Check("runtime", "failure", "{url} doesn't answer as the runtime: {why}", _RESTART),
    "no_roots": Check(
        "runtime",
        "warning",
        "No folder is served, so file, Git and command tools have nowhere to work.",
        "Run `herdr-mcp root add DIR`, or open a Herdr pane in a Git checkout.",
    ),
    "ripgrep_missing": Check(
        "runtime",
        "note",
        "ripgrep (rg) isn't on the PATH, so searches are several times slower.",
        "Install it with `brew install ripgrep` or `sudo apt install ripgrep`.",
    ),
    "sandbox_unavailable": Check(
        "runtime", "warning", "{why} Connectors with the sandbox scope can't run commands.", "{fix}"
    ),
    "root_missing": Check(
        "runtime",
        "warning",
        "The root {root} is not a folder.",
        "Create or mount it, or drop it with `herdr-mcp root remove`.",
    ),
    "root_moved": Check(
        "runtime",
        "warning",
        "{root} is not served or written to, because a symlink now leads it to {real}.",
        "If you meant that, name the new place: `herdr-mcp root add {quoted}`, or correct `write_roots`.",
    ),
    "paused": Check(
        "runtime",
        "warning",
        "Paused: connectors' and tokens' calls are refused.",
        "Run `herdr-mcp resume` to carry on.",
    ),
    "database_damaged": Check("runtime", "failure", "{why}", "{step}"),
    "local_only": Check(
        "link",
        "note",
        "No edge is in use, so only clients on this computer can connect.",
        "For ChatGPT, run `herdr-mcp worker bootstrap`, or `herdr-mcp up --public-url URL` behind a tunnel.",
        _NO_RUNTIME,
    ),
    "bad_enrolment": Check("link", "failure", "{why}", "Restore the file, or move it away. " + _ENROL),
    "not_enrolled": Check(
        "link",
        "failure",
        "This computer is not enrolled with {edge}.",
        "Run `herdr-mcp worker bootstrap`, or `herdr-mcp worker connect ADDRESS` to join an existing edge.",
    ),
    "bad_link_setting": Check("link", "failure", "{why}", "Correct that setting, then restart the Link."),
    "link_stopped": Check(
        "link",
        "failure",
        "The Link is not running.",
        _START + " Beside `serve`, run `herdr-mcp link run`.",
        (*_NO_RUNTIME, *NO_ROUTE, *_REFUSED, "workstation_offline"),
    ),
    "link_frozen": Check("link", "failure", "The Link is running but doesn't answer.", _RESTART),
    "link_offline": Check(
        "link",
        "failure",
        "The Link is not connected. {why}",
        "It retries by itself. `herdr-mcp doctor` tests the edge; `herdr-mcp link status` shows each route.",
        (
            *NO_ROUTE,
            *_REFUSED,
            "edge_unreachable",
            "edge_not_ours",
            *PAGES,
            "workstation_offline",
            "link_frozen",
            "not_enrolled",
            "public_url_wrong",
        ),
    ),
    "workstation_offline": Check(
        "link",
        "failure",
        "The edge is healthy, but this workstation is offline there. {why}",
        "Don't redeploy. {step}",
        (*_NO_RUNTIME, *NO_ROUTE, *_REFUSED, "link_frozen"),
    ),
    "link_without_runtime": Check(
        "link",
        "failure",
        "The Link is online but has not reached the runtime.",
        "Try again in a moment. If it lasts: " + _RESTART,
        (*_NO_RUNTIME, "runtime_frozen"),
    ),
    "proxy_needs_login": Check(
        "link",
        "failure",
        "{why}",
        "Set HERDR_LINK_PROXY to a proxy with no login, such as a local one that signs in for you.",
    ),
    "proxy_pac_only": Check(
        "link",
        "failure",
        "{why}",
        "Set HERDR_LINK_PROXY to the proxy that the PAC file picks, such as http://proxy.example.com:8080.",
    ),
    "proxy_failed": Check(
        "link",
        "failure",
        "{why}",
        "Check that the proxy or relay can reach the edge. `herdr-mcp link status` shows each route.",
    ),
    "tls_untrusted_issuer": Check(
        "link",
        "failure",
        "The edge's certificate is signed by \"{issuer}\", which this computer doesn't trust.",
        "If that is your network's or your own authority, set HERDR_LINK_CA_FILE to its certificate.",
    ),
    "device_revoked": Check("link", "failure", "This device was revoked at the edge.", _ENROL),
    "device_unknown": Check(
        "link",
        "failure",
        "The edge doesn't know this device.",
        "Check HERDR_EDGE_URL, if it is set. " + _ENROL,
    ),
    "duplicate_link": Check(
        "link",
        "failure",
        "Another Link is connected with this device's key, so calls go there.",
        "Stop the other one. If the settings folder was copied to this computer, enrol it afresh. " + _ENROL,
    ),
    "clock_skew": Check(
        "link",
        "failure",
        "This computer's clock is {gap} the edge's, so signed requests such as approvals are refused.",
        "Turn on automatic time here, and on the edge's host if you run it.",
    ),
    "edge_unreachable": Check(
        "edge",
        "failure",
        "The edge at {origin} can't be reached. {why}",
        "Check the network and that the edge is running. If a proxy is needed, set HERDR_LINK_PROXY.",
        NO_ROUTE,
    ),
    "edge_not_ours": Check(
        "edge",
        "failure",
        "Something answers at {origin}, but not as a herdr-mcp edge. {why}",
        "Check the address, and any sign-in page or firewall. For a Worker, run `herdr-mcp worker update`.",
    ),
    **{code: Check("edge", "failure", explain(page), page.next_step) for code, page in PAGES.items()},
    "hostname_unreachable": Check(
        "edge",
        "warning",
        "{origin} fails from here while {working}, the same edge, works. {why}",
        "This is a network path problem, so don't redeploy. Check that name's DNS, or set HERDR_LINK_PROXY.",
    ),
    "probe_failed": Check(
        "edge",
        "failure",
        "A probe through the edge and back failed. {why}",
        "See `herdr-mcp logs`. " + _RESTART,
        ("clock_skew", *_REFUSED),
    ),
    "issuer_mismatch": Check(
        "oauth", "failure", "The edge names {issuer} as its OAuth issuer, but {why}", _SET_ISSUER
    ),
    "public_url_wrong": Check(
        "oauth", "failure", "The edge refuses to serve at {origin}: {why}", _SET_ISSUER
    ),
    "public_url_unreachable": Check(
        "oauth",
        "failure",
        "The edge works, but its public address, {issuer}, doesn't lead to it from here. {why}",
        "Start the tunnel or reverse proxy. If its address has changed: " + _SET_ISSUER,
    ),
    "discovery_broken": Check(
        "oauth",
        "failure",
        "A client could not sign in: {why}",
        "Have whatever stands before the edge pass every path and header on unchanged.",
    ),
    "ai_agents_blocked": Check(
        "oauth",
        "warning",
        "{issuer} answers 403 to the user agent {agents}, so those chats can sign in and then not call.",
        "In that zone's security settings at Cloudflare, turn off Block AI bots or exempt this name; "
        "or give the client the workers.dev address.",
    ),
    "mcp_url_wrong": Check(
        "oauth", "failure", "The MCP URL {url} {why}.", "Give the client {expected}", ("issuer_mismatch",)
    ),
    "not_public": Check(
        "oauth",
        "note",
        "That address works only on this computer, so ChatGPT can't use it.",
        "Run `herdr-mcp worker bootstrap`, or `herdr-mcp up --public-url URL` behind a tunnel.",
    ),
    "no_connectors": Check(
        "oauth",
        "note",
        "No client is approved yet.",
        "Add {url} to a client, then `herdr-mcp connector approve`.",
    ),
    "contract_mismatch": Check(
        "catalog",
        "failure",
        "The edge and the runtime have different contracts. {why}",
        "Update the older one: `herdr-mcp worker update` for a Worker, `herdr-mcp update` for this computer.",
    ),
    "catalog_differs": Check(
        "catalog",
        "warning",
        "The edge ({edge}) lists other tool definitions than the runtime ({runtime}) has.",
        "Update the older one, then refresh the connector in the client and start a new chat.",
        ("contract_mismatch",),
    ),
    "worker_outdated": Check(
        "catalog", "warning", "{why}", "Run `herdr-mcp worker update`.", ("contract_mismatch",)
    ),
    "runtime_differs": Check(
        "catalog",
        "warning",
        "The runtime ({runtime}) is not the same release as this command ({ours}).",
        _RESTART,
    ),
    "extension_absent": Check(
        "browser",
        "note",
        "The optional Chrome extension isn't set up.",
        "To have it, run `herdr-mcp extension standalone install`.",
    ),
    "extension_not_connected": Check(
        "browser",
        "note",
        "The native host is registered ({channel}), and no browser is connected now.",
        "Open the extension's Side Panel.",
    ),
    "bad_host_record": Check("browser", "failure", "{why}", "Update herdr-mcp, or move that file away."),
}


class Finding(NamedTuple):
    """What was seen. A pass has no code. Its texts are safe to print."""

    layer: str
    severity: Severity
    code: str | None
    message: str
    next_step: str | None = None
    causes: tuple[str, ...] = ()


def _safe(text: str) -> str:
    return redact(printable(text.strip()))


def found(code: str, **values: object) -> Finding:
    """Make the finding for a check that failed."""
    check = CHECKS[code]
    message, step = _safe(check.sentence.format(**values)), _safe(check.next_step.format(**values))
    return Finding(check.layer, check.severity, code, message, step, check.causes)


def from_problem(layer: str, severity: Severity, problem: dict[str, str]) -> Finding:
    """Make a finding from a `{code, message, next_step}` that another part has worded."""
    return Finding(layer, severity, problem["code"], _safe(problem["message"]), _safe(problem["next_step"]))


def passed(layer: str, message: str) -> Finding:
    """Make the finding for a check that went well."""
    return Finding(layer, "pass", None, _safe(message))
