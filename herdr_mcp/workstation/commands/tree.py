"""Finding and ending every process that a command started, and no other.

A bare pid proves nothing, since pids are reused. A process is the command's if it carries one
of the command's `marks`, or was born into a step's session (in the Unix sense) while that
step's pid was known to be ours, or descends from such a process or shares its session.
"""

import math
import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from herdr_mcp.workstation.commands import marks, record

GRACE_S = 2.0
_GIVE_UP_S = 5.0
_PAUSE_S = 0.02
_MAX_SWEEPS = 5  # each finds what was forked during the last
_TICK_S = 0.02  # Linux notes births in hundredths of a second
_SAME_BOOT_S = 5.0
_GONE = (psutil.Error, OSError, SystemError)  # on macOS, the last is a process that ends mid-call


class ProcessTree:
    """One command's processes. Its methods block, so use a thread."""

    def __init__(
        self, session_id: str, steps: list[record.StepRecord], booted_at: float, *, kept: bool
    ) -> None:
        self._session_id = session_id
        same_boot = kept or abs(record.booted_at() - booted_at) < _SAME_BOOT_S
        # A step that its keeper has yet to reap still owns its pid. With no keeper, only its birth is sure.
        self._owned = {
            step.pid: (step.before - _TICK_S, (step.reaped or (math.inf if kept else step.after)) + _TICK_S)
            for step in (steps if same_boot else ())
        }
        self._latest = record.process_clock() + _TICK_S
        self._known: set[psutil.Process] = set()

    def end(self, grace: float = GRACE_S) -> tuple[int, int]:
        """Send SIGTERM, then SIGKILL. Returns how many processes there were, and how many are left."""
        members = self._freeze()
        _send(members, signal.SIGTERM)
        _send(members, signal.SIGCONT)
        deadline = time.monotonic() + grace
        while any(map(_alive, members)) and time.monotonic() < deadline:
            time.sleep(_PAUSE_S)
        deadline = time.monotonic() + _GIVE_UP_S
        while members := self._freeze():
            _send(members, signal.SIGKILL)
            if time.monotonic() > deadline:
                break
            time.sleep(_PAUSE_S)
        return len(self._known), len(members)

    def _freeze(self) -> set[psutil.Process]:
        """Stop them all, or a shell would go on to its next line when its child died before it."""
        frozen: set[psutil.Process] = set()
        for _ in range(_MAX_SWEEPS):
            if not (fresh := self._members() - frozen):
                break
            _send(fresh, signal.SIGSTOP)
            frozen |= fresh
        return frozen

    def _members(self) -> set[psutil.Process]:
        links: dict[psutil.Process, tuple[int, int]] = {}
        members = set()
        ours = os.getsid(0)  # a runtime that this very command started is spared
        for pid in psutil.pids():
            with suppress(*_GONE):
                process, session = psutil.Process(pid), os.getsid(pid)
                if session != ours and _alive(process):
                    links[process] = process.ppid(), session
                    if process in self._known or self._born_ours(process, session) or self._marked(process):
                        members.add(process)
        while True:
            pids = {process.pid for process in members}
            sessions = {links[process][1] for process in members} & (pids | self._owned.keys())
            kin = {
                process
                for process, (parent, session) in links.items()
                if parent in pids or session in sessions
            }
            if kin <= members:
                self._known |= members
                return members
            members |= kin

    def _born_ours(self, process: psutil.Process, session: int) -> bool:
        if session not in self._owned:
            return False
        earliest, latest = self._owned[session]
        born = process.create_time() - (psutil.boot_time() if sys.platform == "linux" else 0)
        return earliest <= born <= min(latest, self._latest)

    def _marked(self, process: psutil.Process) -> bool:
        return (
            marks.has_limit_mark(process.pid, self._session_id)
            or process.environ().get(marks.VARIABLE) == self._session_id
        )


def _alive(process: psutil.Process) -> bool:
    with suppress(*_GONE):
        # One whose first thread has left shows as a zombie while the others run on.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    return False


def _send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(*_GONE):
            process.send_signal(number)  # psutil checks that the pid is still that process
