"""The keeper: one small process that is the parent of a runtime's commands, and outlives that runtime.

Because it, not the runtime, drains the pipes and collects exit codes, a restart loses nothing and a
flood never touches the runtime. Standard input is a socket: a request a line comes in, and each line
added to a record goes out. Once that socket closes, it leaves with its last command.

It runs without site-packages, so it and what it imports are standard library only.
"""

import json
import os
import selectors
import signal
import socket
from contextlib import suppress
from functools import partial
from typing import Any

from herdr_mcp.workstation.commands import record
from herdr_mcp.workstation.commands.job import Job


class Loop:
    """Waits for output and for exits. Each descriptor is registered with the function to call."""

    def __init__(self) -> None:
        self.selector = selectors.DefaultSelector()
        self.jobs: list[Job] = []
        self._signals, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.selector.register(self._signals, selectors.EVENT_READ, self._on_signal)

    def turn(self) -> None:
        for key, _ in self.selector.select():
            key.data()
        self.jobs = [job for job in self.jobs if not job.closed]

    def _on_signal(self) -> None:
        os.read(self._signals, 4096)
        for job in self.jobs:
            job.check_exit()


class Keeper:
    """Starts the commands that the runtime asks for, and stays until they have ended."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._attached = True
        self._partial = b""
        self._loop = Loop()
        self._loop.selector.register(channel, selectors.EVENT_READ, self._on_requests)

    def run(self) -> None:
        while self._attached or self._loop.jobs:
            self._loop.turn()

    def _on_requests(self) -> None:
        data = b""
        with suppress(OSError):
            data = self._channel.recv(1024 * 1024)
        if not data:
            self._attached = False
            self._loop.selector.unregister(self._channel)
        *lines, self._partial = (self._partial + data).split(b"\n")
        for request in map(json.loads, lines):
            tell = partial(self._tell, request["id"])
            try:
                job = Job(request, self._loop.selector, on_record=tell)
            except OSError as error:
                tell({"refused": error.strerror, "closed": True})
            else:
                self._loop.jobs.append(job)
                job.start()

    def _tell(self, session_id: str, fields: dict[str, Any]) -> None:
        with suppress(OSError):  # the runtime has gone; the next one reads the record
            self._channel.sendall(record.line({"id": session_id, **fields}))


def main() -> None:
    # Handled, not ignored, which commands would inherit. At a logout we stay to record how they ended.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    Keeper(socket.socket(fileno=0)).run()
