"""Which web pages may call the edge. No route uses cookies, so a page gains only what its token gives."""

from herdr_mcp.edge.oauth.redirects import is_loopback
from herdr_mcp.edge.ports import Request, Response

CHAT_ORIGINS = ("https://chatgpt.com", "https://claude.ai", "https://claude.com")


def may_call_mcp(request: Request, issuer: str) -> bool:
    """Tell whether a request comes from no web page, or from one that may use the MCP endpoints."""
    origin = request.headers.get("origin")
    return origin is None or origin in (*CHAT_ORIGINS, issuer, request.origin) or is_loopback(origin)


def preflight(request: Request) -> Response:
    """Answer a browser's OPTIONS request."""
    headers = {"access-control-allow-methods": "GET, POST, DELETE", "access-control-max-age": "7200"}
    # `Mcp-Param-*` names can't be listed ahead, and a wildcard would leave out Authorization.
    asked = request.headers.get("access-control-request-headers", "")
    if asked and asked.isascii() and asked.isprintable():
        headers["access-control-allow-headers"] = asked
    return Response(204, headers=headers)


def share(response: Response, origin: str = "*") -> Response:
    """Let pages of this origin read the response."""
    response.headers["access-control-allow-origin"] = origin
    response.headers["access-control-expose-headers"] = "www-authenticate, retry-after, mcp-protocol-version"
    return response


def share_with_caller(request: Request, response: Response) -> Response:
    """Let the page that sent the request read the response."""
    if (origin := request.headers.get("origin")) is None:
        return response
    response.headers["vary"] = "origin"
    return share(response, origin)
