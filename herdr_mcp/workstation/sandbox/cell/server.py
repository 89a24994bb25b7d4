"""The cell's first process. It starts commands, supervises them, and answers the runtime.

Being first in its pid namespace, it can't be signalled from within, and everything ends when it does.
It leaves once it has no process and nobody is connected to it.
"""

import os
import select
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from herdr_mcp.workstation.commands import marks
from herdr_mcp.workstation.sandbox.cell import kernel, seccomp, wire
from herdr_mcp.workstation.sandbox.cell.rules import Rules
from herdr_mcp.workstation.sandbox.cell.starting import Starter
from herdr_mcp.workstation.sandbox.cell.supervisor import Supervisor

_LINGER_MS = 2000  # between two steps of a command, when no runtime holds the cell
_SET_DUMPABLE = 4


class Server:
    def __init__(self, door: socket.socket, lock: int) -> None:
        self._door = door
        self._rules = Rules()
        self._supervisor = Supervisor(self._rules, lock)
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], None]] = {}
        self._channels: set[socket.socket] = set()
        self._awaited: dict[int, socket.socket] = {}  # by pid, who wants to know how it ended
        self._has_children = False
        self._outer_pid = 0
        self._starter = Starter(os.umask(0))  # each caller's own umask is applied to what we make for it
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)
        signal.set_wakeup_fd(self._wakeup.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._watch(self._signals.fileno(), self._on_signal)
        self._watch(door.fileno(), self._on_connection)
        self._watch(self._starter.listener, self._on_system_call)

    def run(self) -> None:
        while events := self._poll.poll(None if self._channels or self._has_children else _LINGER_MS):
            for handler in [self._handlers[file] for file, _ in events]:
                handler()

    def _watch(self, file: int, handler: Callable[[], None]) -> None:
        self._handlers[file] = handler
        self._poll.register(file, select.POLLIN)

    def _unwatch(self, file: int) -> None:
        del self._handlers[file]
        self._poll.unregister(file)

    def _on_connection(self) -> None:
        channel, _ = self._door.accept()
        channel.settimeout(wire.TIMEOUT_S)
        self._channels.add(channel)
        self._watch(channel.fileno(), partial(self._on_request, channel))

    def _on_request(self, channel: socket.socket) -> None:
        try:
            request, files, _ = wire.receive(channel)
            try:
                getattr(self, f"_do_{request.pop('do')}")(channel, *files, **request)
            finally:
                for file in files:
                    os.close(file)
        except OSError:
            self._unwatch(channel.fileno())
            self._channels.remove(channel)
            channel.close()

    def _on_signal(self) -> None:
        self._signals.recv(4096)
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if channel := self._awaited.pop(ended[0], None):
                    with suppress(OSError):
                        wire.send(channel, {"status": os.waitstatus_to_exitcode(ended[1])})
        except ChildProcessError:
            self._has_children = False

    def _on_system_call(self) -> None:
        if call := seccomp.next_call(self._starter.listener):
            self._supervisor.serve(call)

    def _do_greet(self, channel: socket.socket) -> None:
        """Hand over our network namespace, for the next cell to join."""
        with open("/proc/self/ns/net", "rb") as network:
            wire.send(channel, {}, [network.fileno()])

    def _do_socket(self, channel: socket.socket, family: int) -> None:
        """Hand over a socket in our network namespace, with which the runtime can listen or connect here."""
        try:
            made = socket.socket(family)
        except OSError:
            wire.send(channel, {})
            return
        with made:
            wire.send(channel, {}, [made.fileno()])

    def _do_end(self, channel: socket.socket) -> None:
        os._exit(0)  # the kernel then kills every other process in the cell

    def _do_pin(self, channel: socket.socket, paths: list[str]) -> None:
        self._rules.pin(paths)
        wire.send(channel, {})

    def _do_prepare(
        self, channel: socket.socket, mounts: list[list[Any]], rules: dict[str, Any], outer_pid: int
    ) -> None:
        """Take the rules, and name the mounts that aren't as planned: replacing a file outside undoes one."""
        self._rules.configure(**rules)
        self._outer_pid = outer_pid
        wire.send(channel, {"wrong": [mount[0] for mount in mounts if not _is_in_place(*mount)]})

    def _do_run(
        self, channel: socket.socket, *streams: int, argv: list[str], cwd: str, env: dict[str, str]
    ) -> None:
        wire.send(channel, {})  # this fails if the keeper has given up, and reported that nothing ran
        marks.mark_children(env[marks.VARIABLE], self._outer_pid)
        try:
            pid = self._starter.start(argv, cwd, env, streams)
        except OSError as error:
            wire.send(channel, {"error": [error.errno, error.strerror, error.filename]})
            return
        self._has_children = True
        self._awaited[pid] = channel
        try:
            with open(kernel.call("pidfd_open", pid, 0), "rb", buffering=0) as process:
                wire.send(channel, {"started": True}, [process.fileno()])
        except OSError:
            os.killpg(pid, signal.SIGKILL)
            raise


def _is_in_place(path: str, device: int, inode: int, read_only: bool) -> bool:
    try:
        status = os.lstat(path)
        is_protected = not read_only or bool(os.statvfs(path).f_flag & os.ST_RDONLY)
    except OSError:
        return False
    return (status.st_dev, status.st_ino) == (device, inode) and is_protected


def main(door: str, lock: str) -> None:
    if os.getpid() != 1:
        raise SystemExit("This runs only as the first process of a sandbox.")
    kept = {int(door), int(lock)}
    for file in set(map(int, os.listdir("/proc/self/fd"))) - kept - {0, 1, 2}:
        with suppress(OSError):
            os.close(file)
    kernel.call("prctl", _SET_DUMPABLE, 0, 0, 0, 0)  # or a command could trace us, and so shed its filter
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # only a signal that has a handler can reach us
    Server(socket.socket(fileno=int(door)), int(lock)).run()
