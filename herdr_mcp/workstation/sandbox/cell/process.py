"""A process in a cell, as the keeper sees it from outside."""

import os
import select
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

from herdr_mcp.workstation.sandbox.cell import wire


class CellProcess:
    """Stands in for a Popen. No SIGCHLD tells of its end: `fileno()` becomes readable."""

    def __init__(
        self, cell: str, argv: list[str], cwd: str, env: Mapping[str, str], streams: Sequence[int]
    ) -> None:
        self.returncode: int | None = None
        self._channel = wire.connect(cell)
        try:
            wire.send(self._channel, {"do": "run", "argv": argv, "cwd": cwd, "env": dict(env)}, streams)
            while not (answer := wire.receive(self._channel)).fields:
                pass
            if "error" in answer.fields:
                raise OSError(*answer.fields["error"])
            self.pid = _pid_of(answer.files)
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


def _pid_of(pidfds: list[int]) -> int:
    """Give the pid that a process has outside its cell, and close the descriptor that stands for it.

    It is -1 if the process has gone, or we are short of descriptors. Its mark is then enough to find it.
    """
    pid = -1
    for pidfd in pidfds:
        with suppress(OSError), open(f"/proc/self/fdinfo/{pidfd}", "rb") as fields:
            pid = int(fields.read().partition(b"\nPid:")[2].split()[0])
        os.close(pidfd)
    return pid
