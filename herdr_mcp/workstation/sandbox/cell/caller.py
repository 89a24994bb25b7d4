"""The thread that made a system call: its memory, and what its paths lead to."""

import errno
import os
import re
import stat
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

from herdr_mcp.workstation.sandbox.cell import kernel

AT_FDCWD = -100
_MAX_PATH_BYTES = 4096
_MAX_SYMLINKS = 40
_OWN_PROCESS = re.compile(r"/proc/(?:thread-)?self(?=/)|/dev(?=/fd/)")
_OPEN_FILES = re.compile(r"/proc/(\d+)(/task/\d+)?/fd")


def signed(argument: int) -> int:
    """Read a system call's argument as a C `int`."""
    return ((argument & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


def by_descriptor(file: int) -> str:
    return f"/proc/self/fd/{file}"


def path_of(file: int) -> str:
    return os.readlink(by_descriptor(file))


class Entry(NamedTuple):
    """A name in an open folder. Every check and act uses the folder, so a swapped path changes nothing."""

    folder: int
    name: str
    path: str
    is_open_file: bool = False  # it stands for a command's open file, as `/dev/stdout` does

    def status(self) -> os.stat_result | None:
        try:
            return os.lstat(self.name, dir_fd=self.folder)
        except FileNotFoundError:
            return None


class Caller:
    def __init__(self, thread: int) -> None:
        self.opened = ExitStack()  # every file that was opened for the call
        self._process = f"/proc/{thread}"

    def keep(self, file: int) -> int:
        self.opened.callback(os.close, file)
        return file

    def read(self, address: int, size: int) -> bytes:
        try:
            return os.pread(self._memory, size, address)
        except PermissionError:
            raise
        except (OSError, OverflowError):
            raise kernel.failure(errno.EFAULT) from None

    def text(self, address: int) -> str:
        text, end, _ = self.read(address, _MAX_PATH_BYTES).partition(b"\0")
        if not end:
            raise kernel.failure(errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def mode_for(self, asked: int) -> int:
        return asked & 0o177777 & ~int(self._status(b"Umask"), 8)

    def copy_of(self, file: int) -> int:
        process = self.keep(kernel.call("pidfd_open", int(self._status(b"Tgid")), 0))
        return self.keep(kernel.call("pidfd_getfd", process, signed(file), 0))

    def entry(self, base: int, path: str, *, follow: bool = False) -> Entry:
        """Find the entry that a path names, relative to the caller's descriptor `base`."""
        start = f"{self._process}/cwd" if signed(base) == AT_FDCWD else f"{self._process}/fd/{signed(base)}"
        if not path:
            raise kernel.failure(errno.ENOENT)
        for _ in range(_MAX_SYMLINKS):
            if own := _OWN_PROCESS.match(path):
                path = self._process + path[own.end() :]
            parent, name = os.path.split(os.path.join(start, path.rstrip("/") or "/"))
            folder = self.keep(os.open(parent, os.O_PATH | os.O_DIRECTORY))
            real = path_of(folder)
            entry = Entry(folder, name or ".", os.path.join(real, name))
            if follow and (process := _OPEN_FILES.fullmatch(real)):
                if os.path.exists(f"/proc/1/task/{process[1]}"):  # ours, which only we could open
                    raise kernel.failure(errno.EACCES)
                return entry._replace(is_open_file=True)
            status = entry.status() if follow else None
            if status is None or not stat.S_ISLNK(status.st_mode):
                return entry
            start, path = by_descriptor(folder), os.readlink(name, dir_fd=folder)
        raise kernel.failure(errno.ELOOP)

    def handle(self, entry: Entry) -> int:
        """Hold what an entry is now, without opening it for reading or writing."""
        flags = os.O_PATH if entry.is_open_file else os.O_PATH | os.O_NOFOLLOW
        return self.keep(os.open(entry.name, flags, dir_fd=entry.folder))

    def terminal(self) -> int:
        """Hold what `/dev/tty` is for the caller, which it isn't for us."""
        device = int(self._file("stat").rpartition(b")")[2].split()[4])
        for number in os.listdir(f"{self._process}/fd"):
            handle = self.keep(os.open(f"{self._process}/fd/{number}", os.O_PATH))
            if device and os.fstat(handle).st_rdev == device:
                return handle
        raise kernel.failure(errno.ENXIO)

    @cached_property
    def _memory(self) -> int:
        return self.keep(os.open(f"{self._process}/mem", os.O_RDONLY))

    def _status(self, field: bytes) -> bytes:
        return self._file("status").partition(b"\n" + field + b":")[2].split(maxsplit=1)[0]

    def _file(self, name: str) -> bytes:
        return os.read(self.keep(os.open(f"{self._process}/{name}", os.O_RDONLY)), 1024)
