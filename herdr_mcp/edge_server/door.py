"""aiohttp's requests in, the edge's responses out."""

import asyncio
import ipaddress
import re
from contextlib import aclosing, suppress

from aiohttp import web

from herdr_mcp.contract import frames
from herdr_mcp.edge.app import Edge
from herdr_mcp.edge.messages import MAX_FORM_BYTES, Refusal
from herdr_mcp.edge.ports import Request, Response
from herdr_mcp.edge_server.host import ServerHost
from herdr_mcp.edge_server.sockets import serve_link

MAX_SOCKETS = 1024
BODY_TIMEOUT_S = 120.0
_LOOPBACK_HOST = re.compile(r"(?:localhost|127(?:\.[0-9]{1,3}){3}|\[::1\])(?::[0-9]{1,5})?")


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


class Door:
    """Turns each aiohttp request into the edge's, and the edge's response back."""

    def __init__(self, edge: Edge, host: ServerHost, public_url: str | None) -> None:
        self._edge = edge
        self._host = host
        self._public_url = public_url
        self._public_hosts: tuple[str, ...] = ()
        if public_url:
            scheme, _, authority = public_url.partition("://")
            self._public_hosts = (authority, f"{authority}:{443 if scheme == 'https' else 80}")

    async def handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        """Hand an aiohttp request to the edge, or serve it as a Link's WebSocket."""
        try:
            request = self._head(incoming)
            if request.path == frames.LINK_PATH and request.headers.get("upgrade", "").lower() == "websocket":
                if len(self._host.open_sockets) >= MAX_SOCKETS:
                    raise Refusal(503, "overloaded", "Too many Links are open.", headers={"retry-after": "5"})
                response = await self._edge.admit_link(request)
                if response is None:
                    return await serve_link(incoming, self._host, self._edge.links)
            else:
                response = await self._answer(incoming, request)
        except Refusal as refusal:
            response = refusal.response()
        return await _send(incoming, response)

    def _head(self, incoming: web.BaseRequest) -> Request:
        headers: dict[str, str] = {}
        for name, value in incoming.headers.items():
            key = name.lower()
            headers[key] = f"{headers[key]}, {value}" if key in headers else value
        path, _, query = incoming.raw_path.partition("?")
        origin = self._origin(headers.get("host", "").lower())
        return Request(incoming.method, origin, path, query, headers, b"", self._client(incoming, headers))

    def _origin(self, host: str) -> str:
        """Give the origin for a `Host` that is ours.

        Any other is refused, so that neither DNS rebinding nor a forged header picks the issuer.
        """
        if self._public_url and host in self._public_hosts:
            return self._public_url
        if _LOOPBACK_HOST.fullmatch(host):
            return f"http://{host.removesuffix(':80')}"
        message = "This edge does not go by that name. Its owner can start it with --public-url."
        raise Refusal(421, "unknown_host", message)

    def _client(self, incoming: web.BaseRequest, headers: dict[str, str]) -> str:
        """Find the client's address.

        A tunnel on this computer appends the address it saw. Earlier entries are only claims.
        """
        peer = incoming.remote or "unknown"
        if self._public_url and (forwarded := headers.get("x-forwarded-for")) and _is_loopback(peer):
            return forwarded.rpartition(",")[2].strip()
        return peer

    async def _answer(self, incoming: web.BaseRequest, request: Request) -> Response:
        if incoming.body_exists:
            declared, limit = incoming.content_length, self._edge.body_limit(request.path)
            if declared is not None and declared > limit:
                raise _too_large(limit)
            large = declared is None or declared > MAX_FORM_BYTES
            if large and (refusal := self._edge.refuse_unread(request)):
                return refusal
            request.body = await _read_body(incoming, limit)
        return await self._edge.handle(request)


def _too_large(limit: int) -> Refusal:
    return Refusal(413, "request_too_large", f"The body is over {limit} bytes.")


async def _read_body(incoming: web.BaseRequest, limit: int) -> bytes:
    content = incoming.content
    try:
        if content.is_eof():  # the usual case, which needs no timer
            return content.read_nowait()
        if incoming.headers.get("expect", "").lower() == "100-continue" and incoming.transport:
            incoming.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        async with asyncio.timeout(BODY_TIMEOUT_S):
            while chunk := await content.readany():
                body += chunk
                if len(body) > limit:
                    raise _too_large(limit)
        return bytes(body)
    except TimeoutError:
        raise Refusal(408, "request_timeout", "The body took too long to arrive.") from None
    except (web.RequestPayloadError, ConnectionError):
        raise Refusal(400, "invalid_request", "The body was cut short or is badly framed.") from None


async def _send(incoming: web.BaseRequest, response: Response) -> web.StreamResponse:
    if response.stream is None:
        body = response.body.encode() if isinstance(response.body, str) else response.body
        return web.Response(status=response.status, body=body or None, headers=response.headers)
    outgoing = web.StreamResponse(status=response.status, headers=response.headers)
    async with aclosing(response.stream) as chunks:
        with suppress(ConnectionError):
            await outgoing.prepare(incoming)
            async for chunk in chunks:
                await outgoing.write(chunk.encode())
    return outgoing
