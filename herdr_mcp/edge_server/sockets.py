"""A Link's WebSocket on aiohttp."""

import asyncio
from collections import deque
from contextlib import suppress

from aiohttp import WSMessage, WSMsgType, web

from herdr_mcp.contract import frames
from herdr_mcp.contract.results import Json
from herdr_mcp.edge.links import Links
from herdr_mcp.edge_server.host import ServerHost

MAX_MESSAGE_BYTES = 8 * frames.PART_CHARS  # a longer frame comes in parts
MAX_QUEUED_CHARS = 96 * 1024 * 1024
MAX_QUEUED_MESSAGES = 16_384
CLOSE_TIMEOUT_S = 5.0
SILENCE_TIMEOUT_S = 600.0  # a Link pings every few seconds, so one this quiet has gone


class AiohttpLinkSocket:
    """One Link's WebSocket, in the form that the edge asks of its host."""

    def __init__(self, websocket: web.WebSocketResponse, request: web.BaseRequest, host: ServerHost) -> None:
        self._websocket = websocket
        self._transport = request.transport
        self._host = host
        self._state: Json = {}
        self._last_ping_ms: int | None = None
        self._queue: deque[str] = deque()
        self._queued_chars = 0
        self._wake = asyncio.Event()
        self._closing: tuple[int, str] | None = None

    def send(self, text: str) -> None:
        if self._closing:
            return
        self._queued_chars += len(text)
        if self._queued_chars > MAX_QUEUED_CHARS or len(self._queue) >= MAX_QUEUED_MESSAGES:
            self._host.log("link dropped", cause="it stopped reading")
            self._abort()  # after it redials, the edge sends what is unanswered again
            return
        if text == frames.PONG:
            self._queue.appendleft(text)  # a large call must not stall the heartbeat
        else:
            self._queue.append(text)
        self._wake.set()

    def close(self, code: int, reason: str) -> None:
        """Close the socket. What is queued goes first, unless the peer won't take it."""
        if not self._closing:
            self._closing = (code, reason)
            self._host.open_sockets.discard(self)
            self._wake.set()
            asyncio.get_running_loop().call_later(CLOSE_TIMEOUT_S, self._abort)

    def load(self) -> Json:
        return dict(self._state)

    def store(self, state: Json) -> None:
        self._state = dict(state)

    def last_ping_ms(self) -> int | None:
        return self._last_ping_ms

    def _abort(self) -> None:
        self._closing = self._closing or (1006, "")
        self._queue.clear()
        if self._transport:
            self._transport.abort()

    async def write(self) -> None:
        """Send what is queued until the socket is told to close, then close it."""
        try:
            while self._queue or not self._closing:
                if self._queue:
                    text = self._queue.popleft()
                    self._queued_chars -= len(text)
                    await self._websocket.send_frame(text.encode(errors="replace"), WSMsgType.TEXT)
                else:
                    self._wake.clear()
                    await self._wake.wait()
            code, reason = self._closing
            await self._websocket.close(code=code, message=reason.encode(errors="replace")[:120])
        except OSError:
            self._abort()

    async def read(self, links: Links) -> None:
        """Pass each frame to `links` until the Link hangs up or goes silent. Pings are answered here."""
        with suppress(TimeoutError):
            async for message in self._websocket:
                if (text := _text_of(message)) is None:
                    self.close(1003, "frames are UTF-8")
                elif text == frames.PING:
                    self._last_ping_ms = self._host.clock.now_ms()
                    self.send(frames.PONG)
                elif not self._closing:
                    await links.received(self, text)


def _text_of(message: WSMessage) -> str | None:
    with suppress(UnicodeDecodeError):
        if message.type is WSMsgType.BINARY:
            return bytes(message.data).decode()
    return str(message.data) if message.type is WSMsgType.TEXT else None


async def serve_link(request: web.BaseRequest, host: ServerHost, links: Links) -> web.StreamResponse:
    """Upgrade a request to a WebSocket, and serve that Link until it ends."""
    websocket = web.WebSocketResponse(
        max_msg_size=MAX_MESSAGE_BYTES,
        compress=False,
        timeout=CLOSE_TIMEOUT_S,
        receive_timeout=SILENCE_TIMEOUT_S,
    )
    await websocket.prepare(request)
    socket = AiohttpLinkSocket(websocket, request, host)
    writer = asyncio.create_task(socket.write())
    host.open_sockets.add(socket)
    try:
        links.opened(socket)
        await socket.read(links)
    finally:
        socket.close(1000, "")
        links.closed(socket)
        await writer  # cancelled with us if the connection is lost
    return websocket
