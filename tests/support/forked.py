"""The real command line, forked from a process that has already imported it.

Each run has a process, session, environment and folder of its own. Only the imports are shared, and they
are most of what starting costs. `Home.run`, `up`, stdio and the services start from nothing, so they are
what finds a missing or circular import.
"""

import atexit
import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

READ_AT_START = ("PYTHON", "SSL_", "LANG", "LC_", "TZ")


def can_fork(env):
    """macOS's own libraries don't survive a fork, and some variables would come too late for it."""
    changed = (name for name, _ in env.items() ^ os.environ.items())
    return sys.platform == "linux" and not any(name.startswith(READ_AT_START) for name in changed)


@functools.cache
def _parent():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        script = Path(__file__).with_name("forked_parent.py")
        parent = subprocess.Popen([sys.executable, "-P", script], stdin=theirs)
    atexit.register(parent.wait)
    atexit.register(ours.close)
    return ours


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, args, env, cwd, stdout, stderr):
        self.args, self.returncode = args, None
        typed, typing = os.pipe()
        reports, reporting = os.pipe()
        request = json.dumps([args, env, str(cwd)]).encode()
        socket.send_fds(_parent(), [request], [typed, stdout.fileno(), stderr.fileno(), reporting])
        os.close(typed)
        os.close(reporting)
        self.stdin = os.fdopen(typing, "wb")
        self._reports = os.fdopen(reports, "rb", buffering=0)
        self.pid = int(self._reports.readline())

    def wait(self, timeout=None):
        if self.returncode is None:
            report = select.poll()
            report.register(self._reports, select.POLLIN)
            if not report.poll(timeout and timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._reports:
                self.returncode = int(self._reports.readline())
        return self.returncode

    def poll(self):
        try:
            return self.wait(0)
        except subprocess.TimeoutExpired:
            return None

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):  # it ended, and the report is on its way
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
