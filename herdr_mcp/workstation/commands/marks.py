"""What a command's processes inherit, so that they can be found. Standard library only, for the keeper.

The variable is lost with `env -i`, overwritten by a daemon that sets its title, and unreadable in one
that guards its memory. So on Linux there is a second mark: the soft limit on file locks, which the
kernel hands down but has not enforced since 2.4. It holds 40 bits of the session's id, then the pid of
the parent, a keeper or a cell, which has to bear the mark itself to pass it on.
"""

import os
import resource
import sys
from contextlib import suppress

VARIABLE = "HERDR_MCP_EXEC_SESSION"

RLIMIT_LOCKS = 10
_PID_BITS = 22


def mark_children(session_id: str, own_pid: int | None = None) -> None:
    """Put the second mark on the processes that this one starts from now on.

    A cell gives `own_pid`, as it is known outside.
    """
    if sys.platform == "linux":
        with suppress(OSError, ValueError, OverflowError):  # someone has lowered the hard limit
            mark = _tag(session_id) << _PID_BITS | (own_pid or os.getpid())
            resource.setrlimit(RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))


def has_limit_mark(pid: int, session_id: str) -> bool:
    """Say whether a process bears that session's second mark."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            tag, parent = divmod(resource.prlimit(pid, RLIMIT_LOCKS)[0], 1 << _PID_BITS)
            return tag == _tag(session_id) and pid != parent
    return False


def _tag(session_id: str) -> int:
    return int(session_id[-10:], 16)
