"""The local HTTP door: a bearer, a known Host and a known Origin, then MCP."""

import asyncio
import hmac
import logging
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.http import HttpProcessingError

from herdr_mcp.contract.callers import Caller, owner
from herdr_mcp.contract.catalog import CATALOG_PATHS
from herdr_mcp.contract.limits import MAX_BODY_BYTES
from herdr_mcp.contract.rpc import Message
from herdr_mcp.contract.rpc_calls import ToolRequest, answer_locally, callback_of
from herdr_mcp.contract.rpc_http import Progress, Reply, refusal, reply_to
from herdr_mcp.core.call import Webhook
from herdr_mcp.core.lifecycle import ACCEPTS_AT_ONCE, BACKLOG
from herdr_mcp.core.redaction import remember_secret
from herdr_mcp.core.tokens import Tokens, digest, owner_token
from herdr_mcp.runtime.context import Runtime

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


def _host_name(authority: str) -> str | None:
    try:
        return urlsplit(authority if "//" in authority else f"//{authority}").hostname
    except ValueError:
        return None


def _worth_logging(record: logging.LogRecord) -> bool:
    """Leave out requests that aren't HTTP: anyone can send one, and its error may quote a secret header."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


class HttpDoor:
    """Serves MCP over HTTP to clients on this computer."""

    def __init__(self, runtime: Runtime, tokens: Tokens, catalog: str) -> None:
        settings = runtime.settings
        self._pipeline = runtime.pipeline
        self._tokens = tokens
        self._owner = owner("http")
        token = owner_token(settings)
        remember_secret(token)
        self._owner_digest = digest(token)
        bound = () if settings.host in ("0.0.0.0", "::") else (settings.host,)
        self._names = {*_LOOPBACK_NAMES, *bound, *filter(None, map(_host_name, settings.allowed_hosts))}
        self._catalogs = CATALOG_PATHS | {"": catalog, "/mcp": catalog}

    @asynccontextmanager
    async def open(self, listener: socket.socket) -> AsyncIterator[None]:
        logger = logging.getLogger("local-http")
        logger.addFilter(_worth_logging)
        server = web.Server(
            self._handle,
            handler_cancellation=True,  # the pipeline decides what a client's leaving means for the call
            auto_decompress=False,  # it would inflate a stranger's body too, before any check
            access_log=None,
            logger=logger,
        )
        runner = web.ServerRunner(server, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=ACCEPTS_AT_ONCE).start()
            listener.listen(BACKLOG)
            yield
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        reply = await self._reply(request)
        if reply.stream is None:
            return web.Response(status=reply.status, body=reply.body.encode(), headers=reply.headers)
        response = web.StreamResponse(status=reply.status, headers=reply.headers)
        with suppress(ConnectionError):
            async with aclosing(reply.stream) as chunks:
                await response.prepare(request)
                async for chunk in chunks:
                    await response.write(chunk.encode())
        return response

    async def _reply(self, request: web.BaseRequest) -> Reply:
        headers = request.headers
        if not self._is_ours(headers.get("host", ""), request):
            return refusal(421, "Unknown Host; add it to HERDR_MCP_ALLOWED_HOSTS")
        if "origin" in headers and _host_name(headers["origin"]) not in self._names:
            return refusal(403, "Requests from that Origin are not accepted")
        if (caller := await self._authenticate(headers)) is None:
            message = "Send the bearer that `herdr-mcp token` prints"
            return refusal(401, message, {"www-authenticate": 'Bearer realm="herdr-mcp"'})
        if (catalog := self._catalogs.get(request.path.rstrip("/"))) is None:
            return refusal(404, "The MCP endpoints are /mcp and /agents/mcp")
        if (body := await _read_body(request)) is None:
            return refusal(413, f"The body is over {MAX_BODY_BYTES >> 20} MiB")

        async def answer(message: Message, progress: Progress | None) -> str:
            async def run(asked: ToolRequest) -> str:
                call = self._pipeline.local_call(caller, asked.tool, asked.arguments)
                call.chat_id = asked.chat_id
                call.on_progress = progress
                if callback := callback_of(headers):
                    call.callback = Webhook(**callback)
                return await self._pipeline.run(call)

            return await answer_locally(message, catalog, run)

        reply = await reply_to(request.method, headers, body, answer)
        if reply.status == 400 and headers.get("content-encoding", "identity").lower() != "identity":
            return refusal(415, "Send the body uncompressed", {"accept-encoding": "identity"})
        return reply

    def _is_ours(self, host: str, request: web.BaseRequest) -> bool:
        """Accept a listed name, or the very address that the client connected to, which DNS can't rebind."""
        name = _host_name(host)
        return name in self._names or name == request.get_extra_info("sockname", ("",))[0]

    async def _authenticate(self, headers: Mapping[str, str]) -> Caller | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if hmac.compare_digest(digest(token.strip()), self._owner_digest):
            return self._owner
        return await asyncio.to_thread(self._tokens.caller, token.strip())


async def _read_body(request: web.BaseRequest) -> bytes | None:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        return None
    if request.headers.get("expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    chunks, size = [], 0
    while chunk := await request.content.readany():
        size += len(chunk)
        if size > MAX_BODY_BYTES:
            return None
        chunks.append(chunk)
    return b"".join(chunks)
