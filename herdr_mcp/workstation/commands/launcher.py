"""The runtime's end of its keeper, which is started for the first command and let go when idle."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import cast

import herdr_mcp
from herdr_mcp.contract.results import Json
from herdr_mcp.workstation.commands import record


def helper_argv(module: str, *args: str) -> list[str]:
    """Build the command that runs a neighbouring module's `main`, whatever the environment holds."""
    find = "import sys; sys.path.append(sys.argv[1])"
    code = f"{find}; from {__package__}.{module} import main; main(*sys.argv[2:])"
    return [sys.executable, "-I", "-S", "-c", code, str(Path(herdr_mcp.__file__).parent.parent), *args]


class KeeperChannel(asyncio.Protocol):
    """The socket to a keeper. `on_record(session_id, fields)` gets what it records; None: it has gone."""

    def __init__(self, on_record: Callable[[str, Json | None], None]) -> None:
        self._on_record = on_record
        self._partial = b""
        self.kept: set[str] = set()  # the sessions that haven't closed
        self.open = True

    async def start(self, environment: dict[str, str]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                keeper = subprocess.Popen(
                    helper_argv("keeper"),
                    cwd="/",
                    env=environment,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,  # ours may be a client's pipe, which must close when we do
                    start_new_session=True,
                )
            except OSError:
                ours.close()
                raise
        # Not an asyncio subprocess, which would be killed when the runtime's loop closes.
        threading.Thread(target=keeper.wait, name="keeper", daemon=True).start()
        await asyncio.get_running_loop().create_unix_connection(lambda: self, sock=ours)

    def send(self, request: Json) -> None:
        self.kept.add(request["id"])
        self._transport.write(record.line(request))

    def close(self) -> None:
        self.open = False
        self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        *lines, self._partial = (self._partial + data).split(b"\n")
        for fields in map(json.loads, lines):
            session_id = fields.pop("id")
            if fields.get("closed"):
                self.kept.discard(session_id)
            self._on_record(session_id, fields)

    def connection_lost(self, _error: Exception | None) -> None:
        self.open = False
        while self.kept:
            self._on_record(self.kept.pop(), None)
