"""Carrying bytes between two connections."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from websockets.asyncio.connection import Connection

CHUNK_BYTES = 64 * 1024
_STALL_S = 120
_FLUSH_S = 5

_bridges: set[asyncio.Task[None]] = set()


class End(NamedTuple):
    """The far end of a tunnel.

    `read` gives no bytes once the peer has gone; it and `write` may raise OSError.
    """

    read: Callable[[], Awaitable[bytes]]
    write: Callable[[bytes], Awaitable[None]]
    close: Callable[[], Awaitable[None]]
    abort: Callable[[], None]


def stream_end(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> End:
    """Make a TCP stream one end of a bridge."""

    async def write(data: bytes) -> None:
        writer.write(data)
        await writer.drain()

    async def close() -> None:
        writer.close()
        await writer.wait_closed()

    return End(lambda: reader.read(CHUNK_BYTES), write, close, writer.transport.abort)


def websocket_end(connection: "Connection") -> End:
    """Make a WebSocket one end of a bridge."""
    from websockets.exceptions import ConnectionClosed

    async def read() -> bytes:
        with suppress(ConnectionClosed):
            return await connection.recv(decode=False)
        return b""

    async def write(data: bytes) -> None:
        try:
            await connection.send(data)
        except ConnectionClosed as error:
            raise ConnectionResetError from error

    return End(read, write, connection.close, connection.transport.abort)


async def carry(one: End, other: End) -> None:
    """Copy both ways, holding one chunk at a time, until either end goes; then close both."""

    async def copy(source: End, sink: End) -> None:
        with suppress(OSError):
            while data := await source.read():
                async with asyncio.timeout(_STALL_S):
                    await sink.write(data)

    copies = [asyncio.create_task(copy(one, other)), asyncio.create_task(copy(other, one))]
    try:
        await asyncio.wait(copies, return_when="FIRST_COMPLETED")
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_S):
                await asyncio.gather(one.close(), other.close(), return_exceptions=True)
    finally:
        for task in copies:
            task.cancel()
        one.abort()
        other.abort()


def as_socket(far: End) -> socket.socket:
    """Make a plain socket that leads to `far`, so that TLS can run inside any tunnel.

    Closing it closes `far`.
    """
    ours, theirs = socket.socketpair()

    async def run() -> None:
        await carry(stream_end(*await asyncio.open_connection(sock=ours)), far)

    task = asyncio.create_task(run())
    _bridges.add(task)
    task.add_done_callback(_bridges.discard)
    theirs.setblocking(False)
    return theirs
