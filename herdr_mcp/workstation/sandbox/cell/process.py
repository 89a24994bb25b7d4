"""A process in a cell, as the keeper sees it from outside."""

import resource
import select
import signal
from collections.abc import Mapping, Sequence

from herdr_mcp.workstation.commands.marks import RLIMIT_LOCKS
from herdr_mcp.workstation.sandbox.cell import wire


class CellProcess:
    """Stands in for a Popen. No SIGCHLD tells of its end: `fileno()` becomes readable."""

    def __init__(
        self, cell: str, argv: list[str], cwd: str, env: Mapping[str, str], streams: Sequence[int]
    ) -> None:
        self.returncode: int | None = None
        self._channel = wire.connect(cell)
        try:
            mark = resource.getrlimit(RLIMIT_LOCKS)[0]
            request = {"do": "run", "argv": argv, "cwd": cwd, "env": dict(env), "mark": mark}
            wire.send(self._channel, request, streams)
            while not (answer := wire.receive(self._channel)).fields:
                self.pid = answer.sender
            if "error" in answer.fields:
                raise OSError(*answer.fields["error"])
        except OSError:
            self._channel.close()
            raise

    def fileno(self) -> int:
        return self._channel.fileno()

    def poll(self) -> int | None:
        if self.returncode is None and select.select([self._channel], [], [], 0)[0]:
            try:
                self.returncode = wire.receive(self._channel).fields["status"]
            except OSError:  # the cell was ended, and the kernel kills everything in it
                self.returncode = -signal.SIGKILL
        return self.returncode

    def close(self) -> None:
        self._channel.close()
