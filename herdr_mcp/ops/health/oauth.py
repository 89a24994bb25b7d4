"""The first steps of a client's sign-in, taken as a client takes them. They register and store nothing."""

from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from herdr_mcp.contract import frames, signing
from herdr_mcp.contract.catalog import CATALOG_PATHS
from herdr_mcp.contract.results import Json
from herdr_mcp.core import setting_values
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import is_loopback
from herdr_mcp.net.edge_client import EdgeClient
from herdr_mcp.net.failures import NetError
from herdr_mcp.net.http import HttpResponse
from herdr_mcp.ops.health.checks import Finding, found, passed
from herdr_mcp.ops.health.edge import EdgeVisit
from herdr_mcp.ops.health.status import LocalChecks

_RESOURCE = "/.well-known/oauth-protected-resource/mcp"
_SERVER = "/.well-known/oauth-authorization-server"
_LIST_TOOLS = b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}'
_AI_AGENTS = {
    "ChatGPT-User": "Mozilla/5.0 (compatible; ChatGPT-User/1.0; herdr-mcp doctor)",
    "Claude-User": "Claude-User (herdr-mcp doctor)",
}
_MCP_HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}


async def oauth_findings(settings: Settings, visit: EdgeVisit, timeout: float) -> AsyncIterator[Finding]:
    """Check the OAuth side of an edge that has answered, starting with the issuer that it names."""
    if not (visit.client and visit.health):
        return
    issuer, client = str(visit.health.get("issuer")), visit.client
    if wrong := _wrong_issuer(settings, visit, issuer):
        yield found("issuer_mismatch", issuer=issuer, why=wrong)
        return
    if issuer not in visit.enrolment.origins:
        client = EdgeClient(settings, [issuer])
        if finding := await _leads_elsewhere(client, issuer, visit.enrolment.device_id, timeout):
            yield finding
            return
    try:
        flaw = await _discovery_flaw(client, issuer, timeout)
    except NetError as error:
        flaw = error.message
    if flaw:
        yield found("discovery_broken", why=flaw)
        return
    yield passed("oauth", f"Sign-in starts as it should. The MCP URL is {issuer}/mcp")
    if blocked := [agent for agent in _AI_AGENTS if await _is_blocked(client, agent, timeout)]:
        yield found("ai_agents_blocked", issuer=issuer, agents=" and ".join(blocked))
    if _is_local(issuer):
        yield found("not_public")
    if visit.device and visit.device.get("connectors") == 0:
        yield found("no_connectors", url=f"{issuer}/mcp")


async def _is_blocked(client: EdgeClient, agent: str, timeout: float) -> bool:
    """Say whether something before the edge refuses this user agent. The edge itself would answer 401."""
    headers = _MCP_HEADERS | {"user-agent": _AI_AGENTS[agent]}
    try:
        return (
            await client.send("POST", "/mcp", _LIST_TOOLS, headers=headers, timeout=timeout)
        ).status == 403
    except NetError:
        return False


def _is_local(origin: str) -> bool:
    return is_loopback(urlsplit(origin).hostname or "")


def _origin_of(url: str) -> str | None:
    try:
        return setting_values.origin(urlsplit(url)._replace(path="", query="", fragment="").geturl())
    except ValueError:
        return None


def _wrong_issuer(settings: Settings, visit: EdgeVisit, issuer: str) -> str | None:
    enrolment = visit.enrolment
    if _origin_of(issuer) != issuer:
        return "an issuer is a bare origin, with no /mcp or other path."
    if enrolment.embedded and settings.public_url not in (None, issuer):
        return f"public_url is {settings.public_url}."
    if _is_local(issuer) and not _is_local(visit.origin):
        return f"it is reached at {visit.origin}."
    return None


async def _leads_elsewhere(client: EdgeClient, issuer: str, device_id: str, timeout: float) -> Finding | None:
    """Find out whether an origin leads somewhere other than our edge, which alone knows this device.

    The question is unsigned, so a stranger gets nothing to replay.
    """
    try:
        await client.health()
        named = {signing.DEVICE_HEADER: device_id}
        refusal = _object(await client.send("GET", "/admin/self", headers=named, timeout=timeout))
    except NetError as error:
        return found("public_url_unreachable", issuer=issuer, why=error)
    if refusal.get("code") == frames.DEVICE_UNKNOWN:
        return found("issuer_mismatch", issuer=issuer, why="that address leads to another edge.")
    return None


def _object(response: HttpResponse) -> Json:
    return data if isinstance(data := response.json(), dict) else {}


async def _discovery_flaw(client: EdgeClient, issuer: str, timeout: float) -> str | None:
    challenge = await client.send("POST", "/mcp", _LIST_TOOLS, headers=_MCP_HEADERS, timeout=timeout)
    if challenge.status != 401:
        return f"/mcp answered HTTP {challenge.status} to a request with no token, where 401 is needed."
    if f'resource_metadata="{issuer}{_RESOURCE}"' not in challenge.headers.get("www-authenticate", ""):
        return f"the 401 from /mcp has no WWW-Authenticate header that points to {issuer}{_RESOURCE}."
    documents: dict[str, Json] = {
        _RESOURCE: {"resource": f"{issuer}/mcp", "authorization_servers": [issuer]},
        _SERVER: {
            "issuer": issuer,
            "authorization_endpoint": f"{issuer}/authorize",
            "token_endpoint": f"{issuer}/token",
        },
    }
    for path, expected in documents.items():
        response = await client.send("GET", path, timeout=timeout)
        if response.status != 200:
            return f"{path} answered HTTP {response.status}."
        for name, value in expected.items():
            if (given := _object(response).get(name)) != value:
                return f"{path} gives {name} as {str(given)[:200]}, not {value}."
    return None


async def url_findings(
    seen: LocalChecks, visit: EdgeVisit | None, url: str, timeout: float
) -> AsyncIterator[Finding]:
    """Check the MCP URL that a client was given. The client compares it with the edge's resource."""
    door = (seen.runtime.info or {}).get("local_mcp_url")
    issuer = str(visit.health.get("issuer")) if visit and visit.health else None
    origin = _origin_of(url)
    is_door = bool(door and origin and _is_local(origin) and urlsplit(origin).port == urlsplit(door).port)
    expected = f"{issuer}/mcp" if issuer and not is_door else door
    if not expected or (visit and not issuer and not is_door):
        return  # what it should lead to is down, and has been reported
    if origin is None:
        why = "is not an address that starts with https://"
    elif not (
        is_door
        or origin == issuer
        or (visit and await _is_another_name(seen.settings, visit, origin, timeout))
    ):
        why = f"has another origin than {'the edge' if issuer else 'the runtime, and no edge is in use'}"
    elif (
        (parts := urlsplit(url)).path.removesuffix("/") not in CATALOG_PATHS or parts.query or parts.fragment
    ):
        why = "must end in /mcp, once (or in /agents/mcp, for the conversational tools)"
    else:
        return
    yield found("mcp_url_wrong", url=url, why=why, expected=expected)


async def _is_another_name(settings: Settings, visit: EdgeVisit, origin: str, timeout: float) -> bool:
    """Tell whether this is another name of the edge. With no public URL, it is the issuer at each."""
    if origin in visit.failures:
        return True  # one of its own, which the edge layer has found unreachable from here
    client = EdgeClient(settings, [origin])
    try:
        issuer = (await client.health()).get("issuer")
    except NetError:
        return False
    return issuer == origin and not await _leads_elsewhere(client, origin, visit.enrolment.device_id, timeout)
