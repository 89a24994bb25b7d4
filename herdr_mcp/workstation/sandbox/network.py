"""One connector's network: the proxy's door, and the ports that lead in and out of the sandbox."""

import asyncio
import errno
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial

from herdr_mcp.net.dial import Stream
from herdr_mcp.net.failures import NetError
from herdr_mcp.workstation.sandbox.cells import Cells
from herdr_mcp.workstation.sandbox.proxy import HostRefusedError, Proxy, splice

PROXY_PORT = 18773  # inside a cell's own network, so it is always free, and the same after a restart
_MAX_CONNECTIONS = 128  # each takes two of the runtime's descriptors
_MAX_FORWARDED = 16
_FIRST_UNPRIVILEGED = 1024
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))


class Doors:
    """Listening sockets whose connections are served a limited number at a time."""

    def __init__(self) -> None:
        self._room = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._connections: set[asyncio.Task[None]] = set()

    def open(self, listener: socket.socket, serve: Callable[[Stream], Awaitable[None]]) -> asyncio.Task[None]:
        """Serve a listening socket. Cancelling the task closes it."""
        listener.setblocking(False)
        task = asyncio.create_task(self._accept(listener, serve))
        task.add_done_callback(lambda _: listener.close())
        return task

    def close_connections(self) -> None:
        for task in self._connections:
            task.cancel()

    async def _accept(self, listener: socket.socket, serve: Callable[[Stream], Awaitable[None]]) -> None:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                await asyncio.sleep(1)  # out of descriptors, most likely
                continue
            await self._room.acquire()
            task = asyncio.create_task(self._serve(connection, serve))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)

    async def _serve(self, connection: socket.socket, serve: Callable[[Stream], Awaitable[None]]) -> None:
        try:
            with suppress(OSError, NetError, HostRefusedError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                stream = await asyncio.open_connection(sock=connection)
                try:
                    await serve(stream)
                finally:
                    stream[1].close()
        finally:
            self._room.release()


class CellNetwork:
    """The cells' own network on Linux. We hold sockets in it, so no process inside has to carry traffic."""

    def __init__(self, cells: Cells, proxy: Proxy, our_ports: Iterable[int]) -> None:
        self._cells = cells
        self._proxy = proxy
        self._our_ports = set(our_ports)
        self._doors = Doors()
        self._network: int | None = None
        self._outward: dict[int, asyncio.Task[None]] = {}
        self._inward: dict[int, list[asyncio.Task[None]]] = {}
        self.forwarded: dict[int, int] = {}  # by the port inside, the port outside

    async def open_outward(self, loopback_ports: set[int]) -> None:
        """Listen inside, for the proxy and for each of the owner's own ports that is allowed."""
        if self._network != self._cells.network:
            self.close()
            self._network = self._cells.network
        for port in {PROXY_PORT, *loopback_ports} - self._outward.keys():
            serve = self._proxy.serve if port == PROXY_PORT else partial(self._lead_out, port)
            with suppress(OSError):  # a command has the port, so it reaches only itself there
                listener = _listening(await asyncio.to_thread(self._cells.new_socket), "127.0.0.1", port)
                self._outward[port] = self._doors.open(listener, serve)

    async def forward_servers(self) -> None:
        """Offer each port on which a command listens on the owner's loopback too."""
        ports = await asyncio.to_thread(self._cells.listening_ports) - {PROXY_PORT, *self._outward}
        for port in self._inward.keys() - ports:
            del self.forwarded[port]
            for task in self._inward.pop(port):
                task.cancel()
        for port in sorted(ports - self._inward.keys())[: _MAX_FORWARDED - len(self._inward)]:
            with suppress(OSError):
                listeners = self._listen_outside(port)
                self.forwarded[port] = listeners[0].getsockname()[1]
                self._inward[port] = [
                    self._doors.open(one, partial(self._lead_in, port)) for one in listeners
                ]

    def close(self) -> None:
        for task in (*self._outward.values(), *(task for tasks in self._inward.values() for task in tasks)):
            task.cancel()
        self._doors.close_connections()
        self._outward, self._inward, self.forwarded = {}, {}, {}

    def _listen_outside(self, port: int) -> list[socket.socket]:
        """Take the same port if it is free and none of ours: a command mustn't pose as another program."""
        if port >= _FIRST_UNPRIVILEGED and port not in self._our_ports:
            with suppress(OSError):
                return _on_loopback(port)
        return _on_loopback(0)

    async def _lead_out(self, port: int, client: Stream) -> None:
        await splice(client, await self._proxy.open_loopback(port))

    async def _lead_in(self, port: int, client: Stream) -> None:
        for family, host in _LOOPBACKS:
            inside = await asyncio.to_thread(self._cells.new_socket, family)
            try:
                await asyncio.get_running_loop().sock_connect(inside, (host, port))
            except OSError:
                inside.close()
                continue
            await splice(client, await asyncio.open_connection(sock=inside))
            return


def _listening(listener: socket.socket, host: str, port: int) -> socket.socket:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        listener.listen(1024)
    except OSError:
        listener.close()
        raise
    return listener


def _on_loopback(port: int) -> list[socket.socket]:
    """Listen at `localhost`, which is two addresses. Raises OSError if either is taken."""
    first = _listening(socket.socket(), "127.0.0.1", port)
    try:
        return [first, _listening(socket.socket(socket.AF_INET6), "::1", first.getsockname()[1])]
    except OSError as error:
        if error.errno != errno.EADDRINUSE:  # there is no IPv6 here
            return [first]
        first.close()
        raise
