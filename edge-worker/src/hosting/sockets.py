"""Link sockets that stay open while the Durable Object hibernates."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from js import WebSocketPair, WebSocketRequestResponsePair
from pyodide.ffi import JsException, to_js

from herdr_mcp.contract import frames
from herdr_mcp.contract.results import Json, compact_json

_OPEN = 1
_MAX_REASON_BYTES = 123  # RFC 6455, 5.5


class LinkSocket:
    """One Link's WebSocket, in the form that the edge asks of its host."""

    def __init__(self, ctx: Any, websocket: Any) -> None:
        self._ctx = ctx
        self._websocket = websocket
        # The runtime delivers the next event as soon as a handler waits for anything.
        self.turn = asyncio.Lock()

    def send(self, text: str) -> None:
        with suppress(JsException):
            self._websocket.send(text if len(text) <= frames.LONGEST_TEXT else to_js(text.encode()))

    def close(self, code: int, reason: str) -> None:
        with suppress(JsException):
            self._websocket.close(code, reason.encode()[:_MAX_REASON_BYTES].decode(errors="ignore"))

    def load(self) -> Json:
        state: Json = json.loads(self._websocket.deserializeAttachment() or "{}")
        return state

    def store(self, state: Json) -> None:
        self._websocket.serializeAttachment(compact_json(state))

    def last_ping_ms(self) -> int | None:
        answered = self._ctx.getWebSocketAutoResponseTimestamp(self._websocket)
        return int(answered.getTime()) if answered else None


class LinkSockets:
    """Gives the same LinkSocket for a WebSocket each time."""

    def __init__(self, ctx: Any) -> None:
        self._ctx = ctx
        self._known: dict[int, LinkSocket] = {}
        ctx.setWebSocketAutoResponse(WebSocketRequestResponsePair.new(frames.PING, frames.PONG))

    def accept(self) -> tuple[LinkSocket, Any]:
        """Return our end of a new connection, and the end that goes in the 101 response."""
        theirs, ours = WebSocketPair.new().object_values()
        self._ctx.acceptWebSocket(ours)
        return self.find(ours), theirs

    def find(self, websocket: Any) -> LinkSocket:
        key = websocket.js_id
        if key not in self._known:
            self._known[key] = LinkSocket(self._ctx, websocket)
        return self._known[key]

    def forget(self, websocket: Any) -> None:
        self._known.pop(websocket.js_id, None)

    def open(self) -> list[LinkSocket]:
        return [self.find(each) for each in self._ctx.getWebSockets() if each.readyState == _OPEN]
