"""Frames over a Unix socket, for asyncio."""

import asyncio
from pathlib import Path

from herdr_mcp.contract import frames

MAX_FRAME_BYTES = 3 * frames.MAX_FRAME_CHARS


class Wire:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def connect(cls, path: Path) -> "Wire":
        """Raises OSError when nothing listens there."""
        return cls(*await asyncio.open_unix_connection(path, limit=1024 * 1024))

    def send(self, text: str) -> None:
        """Queue a frame; after a close it is dropped. Await `drain` to keep the queue bounded."""
        if not self._writer.is_closing():
            data = text.encode()
            self._writer.write(len(data).to_bytes(4) + data)

    async def drain(self) -> None:
        """Raises OSError if the peer has gone."""
        await self._writer.drain()

    async def receive(self) -> str | None:
        """The next frame's text, or None once the peer has gone or has broken the framing."""
        try:
            size = int.from_bytes(await self._reader.readexactly(4))
            return (await self._reader.readexactly(size)).decode() if size <= MAX_FRAME_BYTES else None
        except (asyncio.IncompleteReadError, OSError, UnicodeDecodeError):
            return None

    def close(self) -> None:
        self._writer.close()
