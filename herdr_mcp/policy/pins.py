"""Where each folder that the owner named really was, so that a symlink put there later widens nothing.

A root, a write root or a connector's limit is pinned when it is first seen. Pins are saved, so a restart
widens nothing either, and they never change: the owner names a folder's new place by its real path.
"""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.stored import read_stored, write_stored
from herdr_mcp.policy.spelling import real_path

_IF_DAMAGED = (
    "It says where each root led when it was named. Check the roots for symlinks, then move it away."
)


def within(path: str, folder: str) -> bool:
    """Tell whether `path` is `folder` or lies in it. Both are absolute and normalised."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Pins:
    """The saved pins of one settings folder. Raises UserError if they can't be read."""

    def __init__(self, home: Path) -> None:
        self._path = home / "pinned-folders.json"
        self._pins = self._read()
        self._saving = threading.Lock()

    def pin(self, names: Iterable[str], resolve: Callable[[str], str] = real_path) -> None:
        """Pin those that are new. Call it when the owner names them, which may be long before their use."""
        new = {name: resolve(name) for name in map(_absolute, names) if name not in self._pins}
        if not new:
            return
        with self._saving, suppress(UserError):  # on a full disk they hold until a restart
            try:
                self._pins |= self._read()  # another process may have pinned them earlier
            finally:
                self._pins |= {name: real for name, real in new.items() if name not in self._pins}
            write_stored(self._path, {"folders": self._pins})

    def follow(self, name: str) -> str | None:
        """Return the real folder that a name means, or None if a symlink now leads it elsewhere."""
        name = _absolute(name)
        real = real_path(name)
        return real if real == name or within(real, self._pins.get(name, real)) else None

    def places_of(self, name: str) -> tuple[str, str]:
        """Return the folders that hold whatever `follow` could give for a name, without asking the disk."""
        name = _absolute(name)
        return name, self._pins.get(name, name)

    def _read(self) -> dict[str, str]:
        return read_stored(self._path, lambda data: dict(data["folders"]), if_damaged=_IF_DAMAGED) or {}


def _absolute(name: str) -> str:
    return os.path.abspath(os.path.expanduser(name))
