"""Noticing that a sandboxed command redirected a path while a program of ours read the roots outside.

Git checks that a folder is no symlink, and opens the files in it later. A command that swapped the folder
in between would have Git print any file of the owner's. So the cells stamp their shared lock file whenever
a symlink arrives in a root, and a reader compares the stamp before and after. Standard library only.
"""

import os
from contextlib import suppress

FOLDER, LOCK = "sandbox", "lock"
REDIRECTING = bytes(8)  # the stamp until it has arrived; each later one is random


def stamp(settings_folder: os.PathLike[str]) -> object:
    """Give a value that equals a later one only if no symlink arrived in between."""
    found = b""
    with suppress(FileNotFoundError), open(os.path.join(settings_folder, FOLDER, LOCK), "rb") as file:
        found = file.read(len(REDIRECTING))
    return object() if found == REDIRECTING else found
