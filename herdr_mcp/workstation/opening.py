"""Opening a path that the gates have passed.

Such a path has no symlink in it. One met while opening was put there since, and could lead anywhere,
so nothing here follows one.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.names import show_name

_NO_SYMLINKS = getattr(os, "O_NOFOLLOW_ANY", 0)  # macOS checks the whole path in one call
_STEP = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_TYPES = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "dir",
    stat.S_IFLNK: "symlink",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
}


def type_of(mode: int) -> str:
    return _TYPES.get(stat.S_IFMT(mode), "device")


def open_folder(path: str) -> int:
    """Open a folder through no symlink, and return a descriptor to pass as `dir_fd`."""
    if _NO_SYMLINKS:
        return os.open(path, os.O_RDONLY | os.O_DIRECTORY | _NO_SYMLINKS)
    folder = os.open("/", _STEP)
    for name in filter(None, path.split("/")):
        parent = folder
        try:
            folder = os.open(name, _STEP, dir_fd=parent)
        except NotADirectoryError:
            if stat.S_ISLNK(os.lstat(name, dir_fd=parent).st_mode):
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP)) from None
            raise
        finally:
            os.close(parent)
    return folder


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def open_parent(path: str) -> Iterator[tuple[int, str]]:
    """Open the folder that holds `path`, and yield its descriptor and the path's name there."""
    parent, name = os.path.split(path)
    with closing(open_folder(parent)) as folder:
        yield folder, name or "."


@contextmanager
def scanning(path: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    with (
        closing(open_folder(path)) as folder,
        closing(os.open(".", os.O_RDONLY, dir_fd=folder)) as readable,
        os.scandir(readable) as entries,
    ):
        yield entries


def open_in(folder: int, name: str, path: str) -> tuple[int, os.stat_result]:
    """Open a regular file for reading. Anything else stays unopened: even opening a device can act on it."""
    _require_regular(os.lstat(name, dir_fd=folder), path)
    descriptor = os.open(name, _READ, dir_fd=folder)
    try:
        return descriptor, _require_regular(os.fstat(descriptor), path)
    except BaseException:
        os.close(descriptor)
        raise


@contextmanager
def reading(path: str) -> Iterator[tuple[int, os.stat_result]]:
    with open_parent(path) as (folder, name):
        descriptor, status = open_in(folder, name, path)
    with closing(descriptor):
        yield descriptor, status


def chunks(descriptor: int, size: int, start: int = 0) -> Iterator[bytes]:
    while chunk := os.pread(descriptor, size, start):
        start += len(chunk)
        yield chunk


def read_whole(descriptor: int, status: os.stat_result, path: str, limit: int) -> bytes:
    """Read an open file. Raise `file_too_large` past `limit`, also for a file that grows meanwhile."""
    data = b""
    if status.st_size <= limit:
        for chunk in chunks(descriptor, max(status.st_size, 65536)):
            data += chunk
            if len(data) > limit:
                break
        else:
            return data
    size = max(status.st_size, len(data))
    message = f"{show_name(path)} has {size} bytes, and the limit here is {limit}."
    raise ToolError("file_too_large", message, size=size, limit=limit)


def _require_regular(status: os.stat_result, path: str) -> os.stat_result:
    kind = type_of(status.st_mode)
    if kind == "file":
        return status
    if kind == "symlink":
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    if kind == "dir":
        raise ToolError("is_a_directory", f"{show_name(path)} is a folder.", hint="herdr_fs_list lists it.")
    raise ToolError("not_a_regular_file", f"{show_name(path)} is a {kind}, not a file.", type=kind)
