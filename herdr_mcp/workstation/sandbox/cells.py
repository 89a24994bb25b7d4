"""The runtime's side of one connector's cells on Linux. Everything here blocks, so use a thread.

A cell serves command after command for as long as its mounts are the right ones. When they aren't, a new
cell joins the old one's network, and the old one lasts until its commands have ended.
"""

import fcntl
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import herdr_mcp
from herdr_mcp.core.paths import socket_path
from herdr_mcp.workstation.sandbox import bubblewrap, redirects
from herdr_mcp.workstation.sandbox.availability import Problem, bubblewrap_problem, sandbox_problem
from herdr_mcp.workstation.sandbox.bubblewrap import Mount
from herdr_mcp.workstation.sandbox.cell import wire
from herdr_mcp.workstation.sandbox.policy import SandboxPolicy
from herdr_mcp.workstation.sandbox.private import PrivateFolder

NOTE = ".cell"  # ends the name of a file that is there for as long as its cell may be
_NS_GET_USERNS = 0xB701
_RETIRED_S = 60.0  # a command that was prepared for the old cell may not have reached it yet
_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from herdr_mcp.workstation.sandbox.cell.server import main; main(*sys.argv[2:])"
)


class RootsChangedError(Exception):
    """A root changed between our look at it and the sandbox's start."""


class _Cell(NamedTuple):
    door: str  # the path of its socket
    hold: socket.socket  # a connection, which keeps it from leaving
    policy: SandboxPolicy  # the one that it started with
    mounts: list[Mount]
    checked: list[Mount]  # all but those, such as /bin, whose source is reached by a symlink


class Cells:
    def __init__(self, private: PrivateFolder) -> None:
        self._private = private
        self._pids: dict[str, int] = {}  # of each live cell, by the path of its socket
        self._current: _Cell | None = None
        self.pinned: list[str] = []
        self.network: int | None = None  # tells one network namespace from the next

    @property
    def alive(self) -> bool:
        return bool(self._pids)

    def adopt(self) -> None:
        """Find the cells that an earlier runtime left running."""
        for note in self._private.path.glob(f"*{NOTE}"):
            door = self._door(note.stem)
            try:
                self._greet(door).close()
            except OSError:
                self._forget(door)

    def pin(self, paths: list[str]) -> None:
        if paths != self.pinned:
            for door in list(self._pids):
                self._ask(door, {"do": "pin", "paths": paths})
            self.pinned = paths

    def ready(self, policy: SandboxPolicy) -> str:
        """Return the socket of a cell that enforces this policy. Its paths must have been pinned."""
        cell = self._current
        mounts = cell.mounts if cell and cell.policy == policy else bubblewrap.mounts_of(policy)
        if cell and cell.mounts == mounts and self._prepare(cell, policy):
            return cell.door
        self.retire()
        linked = {mount.path for mount in mounts if os.path.realpath(mount.path) != mount.path}
        if linked.intersection(policy.pinned):
            raise RootsChangedError
        checked = [mount for mount in mounts if mount.source not in linked]
        cell = _Cell(*self._start(mounts, policy), policy, mounts, checked)
        self._ask(cell.door, {"do": "pin", "paths": self.pinned})
        if not self._prepare(cell, policy):
            cell.hold.close()
            raise RootsChangedError
        self._current = cell
        return cell.door

    def retire(self) -> None:
        """Let the current cell leave once its commands have ended."""
        if self._current:
            timer = threading.Timer(_RETIRED_S, self._current.hold.close)
            timer.daemon = True
            timer.start()
            self._current = None

    def end(self) -> None:
        """End every process in every cell, also those that have left their sessions."""
        self.retire()
        for door in list(self._pids):
            self._ask(door, {"do": "end"})  # it gives no answer, and so is forgotten

    def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        """Make a socket in the cells' network. Raises OSError if there is none."""
        for door in reversed(list(self._pids)):
            if (answer := self._ask(door, {"do": "socket", "family": family})) and answer.files:
                made = socket.socket(fileno=answer.files[0])
                made.setblocking(False)
                return made
        raise ConnectionRefusedError("the sandbox has no such network")

    def listening_ports(self) -> set[int]:
        for door, pid in list(self._pids.items()):
            if not os.path.exists(f"/proc/{pid}"):
                self._forget(door)
                continue
            ports = set()
            for table in ("tcp", "tcp6"):
                with suppress(OSError):
                    rows = map(str.split, Path(f"/proc/{pid}/net/{table}").read_text().splitlines())
                    ports |= {int(row[1].partition(":")[2], 16) for row in rows if row[3] == "0A"}
            return ports
        return set()

    def _prepare(self, cell: _Cell, policy: SandboxPolicy) -> bool:
        """Give the cell its rules, and have it check that each mount shows what we meant it to."""
        expected = []
        for path, source, writable in cell.checked:
            if source:
                try:
                    status = os.lstat(source)
                except OSError:
                    return False
                expected.append((path, status.st_dev, status.st_ino, not writable))
        rules = {
            "shared": policy.writable,
            "private": bubblewrap.PRIVATE,
            "readable": policy.readable,
            "protected": policy.reserved,
            "git_folders": policy.git_folders,
            "pinned": policy.pinned,
            "without_worktrees": policy.without_worktrees,
        }
        pid = self._pids.get(cell.door)
        answer = self._ask(cell.door, {"do": "prepare", "mounts": expected, "rules": rules, "outer_pid": pid})
        return answer is not None and not answer.fields["wrong"]

    def _start(self, mounts: list[Mount], policy: SandboxPolicy) -> tuple[str, socket.socket]:
        if problem := sandbox_problem():
            raise problem.error()
        in_tmp = bubblewrap.folders_in_tmp((*policy.readable, *policy.writable))
        self._private.make_mount_points(map(os.path.basename, in_tmp))
        name = secrets.token_hex(4)
        door = self._door(name)
        with ExitStack() as stack:
            complaints = stack.enter_context(tempfile.TemporaryFile())
            lock = os.open(self._private.path.parent / redirects.LOCK, os.O_RDWR | os.O_CREAT, 0o600)
            stack.callback(os.close, lock)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(door)
                listener.listen(64)
                (self._private.path / f"{name}{NOTE}").touch()
                namespaces = self._namespaces(stack)
                files = [listener.fileno(), lock]
                process = subprocess.Popen(
                    _command_line(mounts, namespaces, files),
                    cwd="/",
                    env={"LC_ALL": "C.UTF-8"},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=complaints,
                    pass_fds=[*files, *namespaces],
                    start_new_session=True,
                )
            threading.Thread(target=process.wait, name="cell", daemon=True).start()
            try:
                return door, self._greet(door)
            except OSError as error:
                self._forget(door)
                process.kill()
                complaints.seek(0)
                complaint = complaints.read().decode(errors="replace").strip()[-300:]
                raise _failure(complaint or str(error)) from None

    def _namespaces(self, stack: ExitStack) -> list[int]:
        """Open the network of a live cell and the user namespace that owns it, if there is such a cell."""
        for door in reversed(list(self._pids)):
            if answer := self._ask(door, {"do": "greet"}):
                stack.callback(os.close, network := answer.files[0])
                stack.callback(os.close, user := fcntl.ioctl(network, _NS_GET_USERNS))
                return [user, network]
        return []

    def _greet(self, door: str) -> socket.socket:
        """Open a connection, which keeps the cell from leaving."""
        with ExitStack() as stack:
            channel = stack.enter_context(wire.connect(door))
            wire.send(channel, {"do": "greet"})
            answer = wire.receive(channel)
            self.network = os.fstat(answer.files[0]).st_ino
            os.close(answer.files[0])
            self._pids[door] = answer.sender
            stack.pop_all()
        return channel

    def _ask(self, door: str, request: dict[str, Any]) -> wire.Message | None:
        """Put a request to a cell. One that doesn't answer is ended, since it would keep old rules."""
        try:
            with wire.connect(door) as channel:
                wire.send(channel, request)
                return wire.receive(channel)
        except (TimeoutError, BlockingIOError):
            with suppress(OSError, KeyError):
                os.kill(self._pids[door], signal.SIGKILL)
        except (ConnectionError, FileNotFoundError):
            pass
        self._forget(door)
        return None

    def _door(self, name: str) -> str:
        return str(socket_path(self._private.path, f"{name}.sock"))

    def _forget(self, door: str) -> None:
        self._pids.pop(door, None)
        for path in (Path(door), self._private.path / f"{Path(door).stem[-8:]}{NOTE}"):
            path.unlink(missing_ok=True)


def _command_line(mounts: list[Mount], namespaces: list[int], files: list[int]) -> list[str]:
    joining = []
    if namespaces:
        user, network = (f"/proc/self/fd/{file}" for file in namespaces)
        nsenter = shutil.which("nsenter") or "nsenter"
        joining = [nsenter, "--preserve-credentials", f"--user={user}", f"--net={network}"]
    options = bubblewrap.arguments(mounts, uid=os.getuid(), gid=os.getgid(), new_network=not namespaces)
    packages = os.path.dirname(os.path.realpath(os.path.dirname(herdr_mcp.__file__)))
    server = [os.path.realpath(sys.executable), "-I", "-S", "-B", "-c", _START, packages, *map(str, files)]
    return [*joining, shutil.which("bwrap") or "bwrap", *options, "--", *server]


def _failure(complaint: str) -> Exception:
    if "maximum number of arguments" in complaint:
        message = "The roots hold more secret and protected files than the sandbox can mount."
        return Problem(message, "The owner can give this connector a narrower root.").error()
    return bubblewrap_problem(complaint).error()
