"""Hands the Durable Object's events to the edge."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from herdr_mcp_build import BUILD, BUILD_HEADER  # type: ignore[import-not-found]  # made by the bundler
from js import Response as JsResponse
from pyodide.ffi import JsException, create_proxy

from herdr_mcp.contract import frames
from herdr_mcp.contract.migrations import SchemaTooNew
from herdr_mcp.edge.app import Edge
from herdr_mcp.edge.ports import Request, Response, json_response
from hosting import variables
from hosting.exchange import (
    declared_length,
    discard_body,
    read_body,
    read_head,
    streamed_response,
    whole_response,
)
from hosting.host import WorkerHost

_SMALL_BODY_BYTES = 64 * 1024
# Cloudflare passes plain http on. It would expose tokens, and on a local workerd allow DNS rebinding.
_PRIVATE_ENOUGH = re.compile(r"https://|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$")


def _refusal(status: int, code: str, description: str) -> Response:
    return json_response(status, {"error": code, "error_description": description})


async def _take_body(edge: Edge, incoming: Any, request: Request) -> Response | None:
    """Fill in the request's body, or say why not. A stranger's large one is never held in memory."""
    length, limit = declared_length(request), edge.body_limit(request.path)
    large = bool(incoming.body) if length is None else length > _SMALL_BODY_BYTES
    if large and (refusal := edge.refuse_unread(request)):
        return refusal
    if (body := await read_body(incoming, length, limit)) is None:
        return _refusal(413, "request_too_large", f"The body is over {limit} bytes.")
    request.body = body
    return None


def _cancel_on_abort(signal: Any, task: "asyncio.Task[Any]") -> Callable[..., None]:
    """Cancel the task when its client leaves. Return the function that stops listening."""
    listener = signal.onabort = create_proxy(lambda _event: task.cancel())

    def stop(*_: object) -> None:
        signal.onabort = None
        listener.destroy()

    return stop


class Gateway:
    """Passes requests, WebSocket messages and closes to the edge."""

    def __init__(self, ctx: Any, env: Any) -> None:
        self._host = WorkerHost(ctx, env)
        self._streams: set[asyncio.Task[None]] = set()  # `ctx.waitUntil` fails in a Durable Object
        self._edge: Edge | None = None
        try:
            self._edge = Edge(self._host, variables.edge_config(env))
        except variables.BadVariable as error:
            self._problem = f"This edge can't start: {error}."
        except SchemaTooNew as error:
            self._problem = f"This edge can't open its storage: {error}. Run `herdr-mcp worker update`."

    async def fetch(self, incoming: Any) -> Any:
        request = read_head(incoming)
        try:
            if self._edge is None:
                refusal: Response | None = _refusal(503, "edge_misconfigured", self._problem)
            elif not _PRIVATE_ENOUGH.match(request.origin):
                refusal = _refusal(403, "https_required", "Use https:// to reach this edge.")
            else:
                refusal = await _take_body(self._edge, incoming, request)
            if refusal is not None:
                await discard_body(incoming)
                return whole_response(refusal)
        except JsException:
            return whole_response(_refusal(400, "invalid_request", "The body was cut short."))
        assert self._edge is not None
        if request.path == frames.LINK_PATH and request.headers.get("upgrade", "").lower() == "websocket":
            return await self._upgrade(self._edge, request)
        return await self._answer(self._edge, request, incoming.signal)

    async def _answer(self, edge: Edge, request: Request, signal: Any) -> Any:
        task = asyncio.current_task()
        assert task is not None
        stop_listening = _cancel_on_abort(signal, task)
        try:
            response = await edge.handle(request)
        except asyncio.CancelledError:
            return whole_response(_refusal(499, "client_left", "The client closed the connection."))
        finally:
            stop_listening()

        if request.path == "/health":
            response.headers[BUILD_HEADER] = BUILD
        if response.stream is None:
            return whole_response(response)
        outgoing, pump = streamed_response(response, response.stream)
        self._streams.add(pump)
        pump.add_done_callback(self._streams.discard)
        pump.add_done_callback(_cancel_on_abort(signal, pump))
        return outgoing

    async def _upgrade(self, edge: Edge, request: Request) -> Any:
        refusal = await edge.admit_link(request)
        if refusal is not None:
            return whole_response(refusal)
        socket, theirs = self._host.link_sockets.accept()
        edge.links.opened(socket)
        return JsResponse.new(None, status=101, webSocket=theirs)

    async def received(self, websocket: Any, message: Any) -> None:
        socket = self._host.link_sockets.find(websocket)
        if self._edge is None:
            socket.close(1011, "the edge can't start")
            return
        try:
            # Long frames are best sent as bytes: text takes 13 ms a megabyte to enter Python.
            text = message if isinstance(message, str) else message.to_bytes().decode()
        except UnicodeDecodeError:
            socket.close(1007, "frames are UTF-8")
            return
        async with socket.turn:
            await self._edge.links.received(socket, text)

    async def closed(self, websocket: Any) -> None:
        socket = self._host.link_sockets.find(websocket)
        async with socket.turn:
            socket.close(1000, "")  # unanswered, the Link would wait out its timeout
            self._host.link_sockets.forget(websocket)
            if self._edge is not None:
                self._edge.links.closed(socket)
