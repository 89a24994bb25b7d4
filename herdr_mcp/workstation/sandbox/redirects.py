"""Noticing that a sandboxed command redirected a path while a program of ours read the roots outside.

Git checks that a folder is no symlink, and opens the files in it later. A command that swapped the folder
in between would have Git print any file of the owner's. So the cells stamp their shared lock file whenever
a symlink arrives in a root, and a reader compares the stamp before and after. Standard library only.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

FOLDER, LOCK = "sandbox", "lock"
REDIRECTING = bytes(8)  # the stamp until it has arrived; each later one is random

_own_stamp = b""  # the same, for the symlinks that a patch or an undo places


@contextmanager
def placing_symlink() -> Iterator[None]:
    """Show that this process is putting a symlink in a root. One thread at a time may."""
    global _own_stamp
    _own_stamp = REDIRECTING
    try:
        yield
    finally:
        _own_stamp = os.urandom(len(REDIRECTING))


def stamp(settings_folder: os.PathLike[str]) -> object:
    """Give a value that equals a later one only if no symlink arrived in between."""
    found = b""
    with suppress(FileNotFoundError), open(os.path.join(settings_folder, FOLDER, LOCK), "rb") as file:
        found = file.read(len(REDIRECTING))
    stamps = found, _own_stamp
    return object() if REDIRECTING in stamps else stamps
