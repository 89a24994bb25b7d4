"""Finding the owner's SSH agent for a command, so that `git push` works under a service.

A service may start before the desktop has an agent, and outlives the one that `install` saw.
"""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

VARIABLE = "SSH_AUTH_SOCK"
_SEARCH_EVERY_S = 10.0
# Under XDG_RUNTIME_DIR: GNOME's two, and OpenSSH's as Debian's and Arch's user units have it.
_USUAL_SOCKETS = ("gcr/ssh", "keyring/ssh", "openssh_agent", "ssh-agent.socket")


class SshAgent:
    """Remembers the last search, which starts a program and so isn't made for every command."""

    def __init__(self, home: Path) -> None:
        self._is_installed = (home / "services.json").exists()  # a terminal passes on its own agent
        self._found: str | None = None
        self._next_search = 0.0

    async def add_to(self, environment: dict[str, str]) -> dict[str, str]:
        """Return `environment` with a live agent: its own if that listens, or else the login session's."""
        if not self._is_installed or _listens(environment.get(VARIABLE)):
            return environment
        if not _listens(self._found) and time.monotonic() >= self._next_search:
            self._found = await asyncio.to_thread(next, filter(_listens, _candidates(environment)), None)
            self._next_search = time.monotonic() + _SEARCH_EVERY_S
        return environment | {VARIABLE: self._found} if self._found else environment


def _listens(path: str | None) -> bool:
    if not path:
        return False
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        # After a restart, another user could make the path in /tmp that `install` saw.
        return os.stat(path).st_uid == os.getuid() and probe.connect_ex(path) == 0
    return False


def _candidates(environment: Mapping[str, str]) -> Iterator[str]:
    yield os.environ.get(VARIABLE, "")  # the profile may have replaced it with a dead one
    if shutil.which("launchctl"):
        yield _output("launchctl", "getenv", VARIABLE).strip()
    else:
        yield from re.findall(f"(?m)^{VARIABLE}=(.*)", _output("systemctl", "--user", "show-environment"))
    if folder := environment.get("XDG_RUNTIME_DIR"):
        yield from (os.path.join(folder, name) for name in _USUAL_SOCKETS)


def _output(*command: str) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=2)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout)
