"""Keeping a forged index from making Git print a file outside the checkout.

Git trusts its index. It reads an entry named `/etc/x` and prints it as `a/etc/x`, and it reads one that has
no object id from the disk, through any symlink. So it gets a copy that we have checked and nobody can swap.
"""

import asyncio
import os
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from herdr_mcp.workstation import opening
from herdr_mcp.workstation.git.runner import GitError, Repository
from herdr_mcp.workstation.os_errors import os_errors

_MAX_INDEX_BYTES = 256 * 1024 * 1024
_ODD_NAME = re.compile(rb"[\0/](?:/|\.\.?[\0/])")  # an empty part, `.` or `..`


@asynccontextmanager
async def vetted(repository: Repository) -> AsyncIterator[Repository]:
    """Give the repository with a checked copy of its index, or raise `git_failed`."""
    spelt = os.fsdecode(await repository.run("rev-parse", "--git-path", "index"))[:-1]
    with os_errors("Git's index"):
        folder = tempfile.TemporaryDirectory(prefix="herdr-mcp-")
    with folder:
        copy = f"{folder.name}/index"
        with os_errors("Git's index"):
            await asyncio.to_thread(_copy, os.path.join(repository.top, spelt), copy)
        repository = replace(repository, index_copy=copy)
        # This takes in what a split or sparse index keeps elsewhere, and fails on an entry with no id.
        await repository.run("update-index")
        names = b"\0"
        async with aclosing(repository.stream("ls-files", "-z")) as chunks:
            async for chunk in chunks:
                if _ODD_NAME.search(names := names[-3:] + chunk):
                    message = "Git's index names a path that Git itself would never add."
                    raise GitError("git_failed", message, hint="Remove the index, and run git reset.")
        yield repository


def _copy(index: str, copy: str) -> None:
    index = os.path.realpath(index)
    with suppress(FileNotFoundError), opening.reading(index) as (file, status):
        Path(copy).write_bytes(opening.read_whole(file, status, index, _MAX_INDEX_BYTES))
        # By this date Git tells which files may have changed in the instant that it was written.
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
