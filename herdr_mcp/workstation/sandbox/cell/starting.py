"""Starting commands under the seccomp filter.

A filter belongs to one thread and passes to what that thread starts. So one thread takes the filter and
starts every command. That needs no copy of this process, as running Python between fork and exec would.
"""

import fcntl
import os
import subprocess
import termios
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from herdr_mcp.workstation.sandbox.cell import seccomp


class Starter:
    """Starts commands, whose system calls then arrive on `listener`.

    Its thread must do nothing that is supervised, since the supervisor waits for it.
    """

    listener: int

    def __init__(self, umask: int) -> None:
        self._umask = umask
        self._thread = ThreadPoolExecutor(1, initializer=self._take_filter)
        self._thread.submit(os.getpid).result()  # the thread starts with its first job

    def start(self, argv: list[str], cwd: str, env: Mapping[str, str], streams: Sequence[int]) -> int:
        """Start a command, and return its pid. Raises OSError."""
        stdin, stdout, stderr = streams
        starting = self._thread.submit(
            subprocess.Popen,
            argv,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            umask=self._umask,
            start_new_session=True,
            preexec_fn=_take_terminal if os.isatty(stdin) else None,
        )
        try:
            process = starting.result()
        except (subprocess.SubprocessError, ValueError):
            raise OSError(0, "the sandbox couldn't start the command") from None
        process.returncode = 0  # the server reaps it, along with the orphans
        return process.pid

    def _take_filter(self) -> None:
        self.listener = seccomp.confine_this_thread()
        seccomp.hasten(self.listener)


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
