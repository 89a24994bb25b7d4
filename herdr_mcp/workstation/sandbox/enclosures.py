"""One connector's sandbox on each operating system."""

import asyncio
import os
import socket
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from herdr_mcp.core.paths import write_private
from herdr_mcp.workstation.commands import marks
from herdr_mcp.workstation.sandbox import bubblewrap, seatbelt
from herdr_mcp.workstation.sandbox.availability import SANDBOX_EXEC, sandbox_problem
from herdr_mcp.workstation.sandbox.cells import Cells
from herdr_mcp.workstation.sandbox.network import PROXY_PORT, CellNetwork, Doors
from herdr_mcp.workstation.sandbox.policy import SandboxPolicy
from herdr_mcp.workstation.sandbox.private import PrivateFolder
from herdr_mcp.workstation.sandbox.proxy import Proxy


class Entrance(NamedTuple):
    """How a command gets in, and where it then finds things."""

    home: str
    tmp: str
    files: str
    proxy_port: int
    cell: str | None = None  # the socket of the cell that starts it
    wrapper: tuple[str, ...] = ()  # or what goes before its arguments


class LinuxEnclosure:
    def __init__(self, private: PrivateFolder, proxy: Proxy, our_ports: set[int]) -> None:
        self.private = private
        self._cells = Cells(private)
        self._cells.adopt()
        self._network = CellNetwork(self._cells, proxy, our_ports)
        self._turn = asyncio.Lock()

    async def resume(self, loopback_ports: set[int]) -> None:
        """Give the network back to commands that outlived the last runtime."""
        if self._cells.alive:
            await self._network.open_outward(loopback_ports)

    async def pin(self, paths: list[str]) -> None:
        if paths != self._cells.pinned:
            await asyncio.to_thread(self._cells.pin, paths)

    async def enter(self, policy: SandboxPolicy, loopback_ports: set[int], sessions: set[str]) -> Entrance:
        cell = await asyncio.to_thread(self._cells.ready, policy)
        async with self._turn:
            await self._network.open_outward(loopback_ports)
        return Entrance(bubblewrap.HOME, bubblewrap.TMP, bubblewrap.FILES, PROXY_PORT, cell=cell)

    async def forward_servers(self) -> dict[int, int]:
        """Bring the forwarded ports up to date, and give each one's number outside."""
        async with self._turn:
            await self._network.forward_servers()
        return self._network.forwarded

    async def end(self) -> None:
        await asyncio.to_thread(self._cells.end)
        self.close()

    def close(self) -> None:
        self._cells.retire()
        self._network.close()


class MacEnclosure:
    """Shares the computer's loopback, so nothing is forwarded, and a profile lists the ports to allow."""

    def __init__(self, private: PrivateFolder, proxy: Proxy, our_ports: set[int]) -> None:
        self.private = private
        self._proxy = proxy
        self._our_ports = our_ports
        self._doors = Doors()
        self._serving: asyncio.Task[None] | None = None
        self._proxy_port = 0

    async def resume(self, loopback_ports: set[int]) -> None:
        self._serve_proxy()

    async def pin(self, paths: list[str]) -> None:
        """Do nothing: a profile is fixed when its command starts, and holds these paths itself."""

    async def enter(self, policy: SandboxPolicy, loopback_ports: set[int], sessions: set[str]) -> Entrance:
        if self._serving is None and (problem := await asyncio.to_thread(sandbox_problem)):
            raise problem.error()
        self._serve_proxy()
        servers = await asyncio.to_thread(_ports_of, sessions) - self._our_ports if sessions else set()
        ports = tuple(sorted({self._proxy_port, *loopback_ports, *servers}))
        name = self.private.file(os.fsencode(seatbelt.profile(replace(policy, ports=ports))))
        home, tmp, files = (f"{policy.private}/{part}" for part in ("home", "tmp", "files"))
        return Entrance(
            home, tmp, files, self._proxy_port, wrapper=(SANDBOX_EXEC, "-f", f"{files}/{name}", "--")
        )

    async def forward_servers(self) -> dict[int, int]:
        return {}

    async def end(self) -> None:
        """Cut off from the network whatever has left its session, since it can't be found."""
        self.close()

    def close(self) -> None:
        if self._serving:
            self._serving.cancel()
            self._serving = None
        self._doors.close_connections()

    def _serve_proxy(self) -> None:
        """Listen on the same port as last time if we can, since running commands know only that one."""
        if self._serving:
            return
        saved = self.private.path / "proxy-port"
        try:
            listener = socket.create_server(("127.0.0.1", int(saved.read_text())))
        except (OSError, ValueError):
            listener = socket.create_server(("127.0.0.1", 0))
        self._proxy_port = listener.getsockname()[1]
        write_private(saved, str(self._proxy_port))
        self._serving = self._doors.open(listener, self._proxy.serve)


def _ports_of(sessions: set[str]) -> set[int]:
    """Find the ports on which these sessions' processes listen."""
    import psutil  # large, and seldom needed

    ports = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(marks.VARIABLE) in sessions:
                listening = (
                    one for one in process.net_connections("tcp") if one.status == psutil.CONN_LISTEN
                )
                ports |= {one.laddr.port for one in listening}
    return ports
