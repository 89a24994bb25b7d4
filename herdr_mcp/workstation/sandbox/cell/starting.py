"""Starting a command under the seccomp filter.

A filter belongs to one thread and passes to what that thread starts. So a thread that lives only for
the purpose takes the filter and starts the command. That needs no copy of this process, as running
Python between fork and exec would.
"""

import fcntl
import os
import subprocess
import termios
import threading
from collections.abc import Mapping, Sequence

from herdr_mcp.workstation.sandbox.cell import seccomp


def start_confined(
    argv: list[str], cwd: str, env: Mapping[str, str], streams: Sequence[int], umask: int
) -> tuple[int, int]:
    """Start a command, and return its pid and the listener for its system calls. Raises OSError."""
    stdin, stdout, stderr = streams
    pid = listener = None
    failure = OSError(0, "the sandbox couldn't confine the command")

    def start() -> None:
        """Do nothing here that is supervised, since the supervisor is waiting for this thread."""
        nonlocal pid, listener, failure
        try:
            listener = seccomp.confine_this_thread()
            process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                umask=umask,
                start_new_session=True,
                preexec_fn=_take_terminal if os.isatty(stdin) else None,
            )
        except (OSError, subprocess.SubprocessError, ValueError) as error:
            if listener is not None and isinstance(error, OSError):
                failure = error
        else:
            process.returncode = 0  # the server reaps it, along with the orphans
            pid = process.pid

    thread = threading.Thread(target=start)
    try:
        thread.start()
    except RuntimeError:  # commands have used up the processes
        raise failure from None
    thread.join()
    if pid is not None and listener is not None:
        seccomp.hasten(listener)
        return pid, listener
    if listener is not None:
        os.close(listener)
    raise failure


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
