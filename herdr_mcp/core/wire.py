"""Frames over a Unix socket, for asyncio."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from herdr_mcp.contract import frames
from herdr_mcp.core.lifecycle import ACCEPTS_AT_ONCE, BACKLOG

MAX_FRAME_BYTES = 3 * frames.MAX_FRAME_CHARS
_BUFFER_BYTES = 1024 * 1024


@asynccontextmanager
async def listening(
    path: Path, serve: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None] | None]
) -> AsyncIterator[None]:
    """Listen on a socket that only its owner can use. The caller closes any connections left open."""
    server = await asyncio.start_unix_server(serve, path, limit=_BUFFER_BYTES, backlog=ACCEPTS_AT_ONCE)
    try:
        with server.sockets[0].dup() as listener:
            listener.listen(BACKLOG)
        path.chmod(0o600)  # its folder is already closed to others
        yield
    finally:
        server.close()
        path.unlink(missing_ok=True)


class Wire:
    """One connection, carrying frames that each follow their length."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def connect(cls, path: Path) -> "Wire":
        """Connect to a socket. Raises OSError when nothing listens there."""
        return cls(*await asyncio.open_unix_connection(path, limit=_BUFFER_BYTES))

    def send(self, text: str) -> None:
        """Queue a frame; after a close it is dropped. Await `drain` to keep the queue bounded."""
        if not self._writer.is_closing():
            data = text.encode()
            self._writer.write(len(data).to_bytes(4) + data)

    async def drain(self) -> None:
        """Wait until the queue is short again. Raises OSError if the peer has gone."""
        await self._writer.drain()

    async def receive(self) -> str | None:
        """Return the next frame's text, or None once the peer has gone or has broken the framing."""
        try:
            size = int.from_bytes(await self._reader.readexactly(4))
            return (await self._reader.readexactly(size)).decode() if size <= MAX_FRAME_BYTES else None
        except (asyncio.IncompleteReadError, OSError, UnicodeDecodeError):
            return None

    def close(self) -> None:
        self._writer.close()
