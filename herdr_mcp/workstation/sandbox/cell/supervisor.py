"""Carrying out, or refusing, the system calls that the filter hands over."""

import errno
import fcntl
import os
import socket
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from herdr_mcp.workstation.sandbox.cell import kernel
from herdr_mcp.workstation.sandbox.cell.caller import AT_FDCWD, Caller, Entry, by_descriptor, path_of, signed
from herdr_mcp.workstation.sandbox.cell.git_files import GitFiles
from herdr_mcp.workstation.sandbox.cell.rules import Rules, refusal
from herdr_mcp.workstation.sandbox.cell.seccomp import SystemCall
from herdr_mcp.workstation.sandbox.redirects import REDIRECTING

_RENAME_NOREPLACE, _RENAME_EXCHANGE = 1, 2
_AT_SYMLINK_FOLLOW, _AT_EMPTY_PATH = 0x400, 0x1000
_MAX_ADDRESS_BYTES = 128
_DEV_TTY = os.makedev(5, 0)
_CREAT = os.O_WRONLY | os.O_CREAT | os.O_TRUNC

# What a handler gives back: nothing, a file for the caller, or the rest of a call that may block.
Outcome = int | Callable[[], int | None] | None


def _in_newest_form(name: str, given: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
    first, second, third, fourth, fifth, _ = given
    return {
        "creat": ("open", (AT_FDCWD, first, _CREAT, second)),
        "open": ("open", (AT_FDCWD, first, second, third)),
        "openat": ("open", (first, second, third, fourth)),
        "mkdir": ("mkdir", (AT_FDCWD, first, second)),
        "mkdirat": ("mkdir", (first, second, third)),
        "mknod": ("mknod", (AT_FDCWD, first, second)),
        "mknodat": ("mknod", (first, second, third)),
        "symlink": ("symlink", (first, AT_FDCWD, second)),
        "symlinkat": ("symlink", (first, second, third)),
        "link": ("link", (AT_FDCWD, first, AT_FDCWD, second, 0)),
        "linkat": ("link", (first, second, third, fourth, fifth)),
        "rename": ("rename", (AT_FDCWD, first, AT_FDCWD, second, 0)),
        "renameat": ("rename", (first, second, third, fourth, 0)),
        "renameat2": ("rename", (first, second, third, fourth, fifth)),
        "chmod": ("chmod", (AT_FDCWD, first, second)),
        "fchmodat": ("chmod", (first, second, third)),
        "fchmod": ("fchmod", (first, second)),
        "truncate": ("truncate", (first, second)),
        "connect": ("connect", (first, second, third)),
    }[name]


class Supervisor:
    """`lock` is a file that every cell shares, so that no other can swap a name between check and act."""

    def __init__(self, rules: Rules, lock: int) -> None:
        self._rules = rules
        self._lock = lock
        self._git_files = GitFiles(rules)

    def serve(self, call: SystemCall) -> None:
        name, arguments = _in_newest_form(call.name, call.arguments)
        caller = Caller(call.thread)
        handler = partial(getattr(self, f"_{name}"), caller, *arguments)
        with self._alone():
            _finish(call, caller.opened, handler, flags=arguments[2] if name == "open" else 0)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        fcntl.lockf(self._lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.lockf(self._lock, fcntl.LOCK_UN)

    @contextmanager
    def _redirecting(self, path: str, kind: int) -> Iterator[None]:
        """Show in the lock file that a symlink, or a folder that may hold one, is arriving in a root."""
        if kind not in (stat.S_IFLNK, stat.S_IFDIR) or not self._rules.is_shared(path):
            yield
            return
        os.pwrite(self._lock, REDIRECTING, 0)
        try:
            yield
        finally:
            os.pwrite(self._lock, os.urandom(len(REDIRECTING)), 0)

    def _open(self, caller: Caller, base: int, address: int, flags: int, mode: int) -> Outcome:
        path, flags = caller.text(address), signed(flags)
        if flags & os.O_PATH:
            raise kernel.failure(errno.EINVAL)  # such a descriptor can't be handed over
        exclusive = bool(flags & os.O_CREAT and flags & os.O_EXCL)
        follow = not exclusive and not flags & os.O_NOFOLLOW
        entry = caller.entry(base, path, follow=follow)
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            return os.open(entry.name, flags, caller.mode_for(mode), dir_fd=entry.folder)
        if path.endswith("/"):
            raise kernel.failure(errno.EISDIR)
        if entry.status() is None and flags & os.O_CREAT:
            return self._create(entry, flags, caller.mode_for(mode))
        if exclusive:
            raise kernel.failure(errno.EEXIST)
        return self._reopen(caller, caller.handle(entry), flags)

    def _create(self, entry: Entry, flags: int, mode: int) -> int:
        if self._rules.is_shared(entry.path) and self._git_files.write_pointer(entry):
            return os.open(os.devnull, os.O_WRONLY)
        self._rules.require_creatable(entry.path, stat.S_IFREG)
        file = os.open(entry.name, flags | os.O_EXCL, mode, dir_fd=entry.folder)
        self._git_files.note_created(entry.path)
        return file

    def _reopen(self, caller: Caller, handle: int, flags: int) -> Outcome:
        status = os.fstat(handle)
        flags = flags & ~(os.O_CREAT | os.O_NOFOLLOW) | os.O_NOCTTY
        if stat.S_ISFIFO(status.st_mode):
            path = path_of(handle)
            if not (path.startswith("pipe:") or self._rules.is_private(path) or self._rules.is_shared(path)):
                raise refusal()  # a read-only mount doesn't stop writing to a pipe that is read outside
            return partial(os.open, by_descriptor(handle), flags)
        if stat.S_ISREG(status.st_mode):
            self._rules.require_changeable(path_of(handle), status)
        elif status.st_rdev == _DEV_TTY:
            handle = caller.terminal()
        file = os.open(by_descriptor(handle), flags | os.O_NONBLOCK)  # a lease on it would hold us up
        os.set_blocking(file, not flags & os.O_NONBLOCK)
        return file

    def _truncate(self, caller: Caller, address: int, length: int) -> None:
        handle = caller.handle(caller.entry(AT_FDCWD, caller.text(address), follow=True))
        self._rules.require_changeable(path_of(handle), os.fstat(handle))
        os.ftruncate(caller.keep(os.open(by_descriptor(handle), os.O_WRONLY | os.O_NONBLOCK)), length)

    def _chmod(self, caller: Caller, base: int, address: int, mode: int) -> None:
        self._set_mode(caller.handle(caller.entry(base, caller.text(address), follow=True)), mode)

    def _fchmod(self, caller: Caller, file: int, mode: int) -> None:
        self._set_mode(caller.copy_of(file), mode)

    def _set_mode(self, handle: int, mode: int) -> None:
        self._rules.require_mode_allowed(path_of(handle), os.fstat(handle), mode)
        os.chmod(by_descriptor(handle), mode & 0o7777)

    def _new_entry(self, caller: Caller, base: int, address: int, kind: int) -> Entry:
        entry = caller.entry(base, caller.text(address))
        if entry.status():
            raise kernel.failure(errno.EEXIST)
        self._rules.require_creatable(entry.path, kind)
        return entry

    def _mkdir(self, caller: Caller, base: int, address: int, mode: int) -> None:
        entry = self._new_entry(caller, base, address, stat.S_IFDIR)
        os.mkdir(entry.name, caller.mode_for(mode), dir_fd=entry.folder)

    def _mknod(self, caller: Caller, base: int, address: int, mode: int) -> None:
        mode = caller.mode_for(mode)
        if stat.S_IFMT(mode) not in (0, stat.S_IFREG, stat.S_IFIFO, stat.S_IFSOCK):
            raise kernel.failure(errno.EPERM)
        entry = self._new_entry(caller, base, address, stat.S_IFMT(mode) or stat.S_IFREG)
        os.mknod(entry.name, mode, dir_fd=entry.folder)

    def _symlink(self, caller: Caller, target: int, base: int, address: int) -> None:
        entry = self._new_entry(caller, base, address, stat.S_IFLNK)
        with self._redirecting(entry.path, stat.S_IFLNK):
            os.symlink(caller.text(target), entry.name, dir_fd=entry.folder)

    def _link(self, caller: Caller, base: int, address: int, new_base: int, new: int, flags: int) -> None:
        path, follow = caller.text(address), bool(flags & _AT_SYMLINK_FOLLOW)
        if not path and flags & _AT_EMPTY_PATH:
            path, follow = f"/proc/self/fd/{signed(base)}", True
        handle = caller.handle(caller.entry(base, path, follow=follow))
        source = path_of(handle)
        if self._rules.is_shared(source) and self._rules.protection.covers(source):
            raise refusal()
        kind = stat.S_IFMT(os.fstat(handle).st_mode)
        entry = self._new_entry(caller, new_base, new, kind)
        with self._redirecting(entry.path, kind):
            os.link(by_descriptor(handle), entry.name, dst_dir_fd=entry.folder, follow_symlinks=True)

    def _rename(self, caller: Caller, base: int, address: int, new_base: int, new: int, flags: int) -> None:
        source, destination = (
            caller.entry(base, caller.text(address)),
            caller.entry(new_base, caller.text(new)),
        )
        flags = signed(flags)
        if flags & ~(_RENAME_NOREPLACE | _RENAME_EXCHANGE):
            raise kernel.failure(errno.EINVAL)
        if not flags and self._git_files.replace_config(source, destination):
            return
        moves = [(source, destination)]
        if flags & _RENAME_EXCHANGE:
            moves.append((destination, source))
        old_name, new_name = os.fsencode(source.name), os.fsencode(destination.name)
        with ExitStack() as stack:
            for start, end in moves:
                kind = stat.S_IFMT(os.lstat(start.name, dir_fd=start.folder).st_mode)
                self._rules.require_movable(start.path, end.path, kind)
                stack.enter_context(self._redirecting(end.path, kind))
            kernel.call("renameat2", source.folder, old_name, destination.folder, new_name, flags)

    def _connect(self, caller: Caller, file: int, address: int, length: int) -> Outcome:
        """Connect a socket. One in a root or a system folder may be an outside program's, so is refused."""
        if not 0 <= signed(length) <= _MAX_ADDRESS_BYTES:
            raise kernel.failure(errno.EINVAL)
        connection, peer = caller.copy_of(file), caller.read(address, signed(length))
        family, name = peer[:2], peer[2:].partition(b"\0")[0]
        if int.from_bytes(family, sys.byteorder) == socket.AF_UNIX and name:
            handle = caller.handle(caller.entry(AT_FDCWD, os.fsdecode(name), follow=True))
            if not self._rules.is_private(path_of(handle)):
                raise kernel.failure(errno.EACCES)
            peer = family + os.fsencode(by_descriptor(handle))

        def connect() -> None:
            kernel.call("connect", connection, peer, len(peer))

        return connect


def _finish(call: SystemCall, opened: ExitStack, step: Callable[[], Outcome], flags: int) -> None:
    """Run a step and answer the call. A step that may block goes on in a thread of its own."""
    try:
        with opened:
            outcome = step()
            if callable(outcome):
                threading.Thread(
                    target=_finish, args=(call, opened.pop_all(), outcome, flags), daemon=True
                ).start()
                return
        call.answer(0 if outcome is None else call.hand_over(outcome, flags))
    except OSError as error:
        call.answer(error=error.errno or errno.EIO)
    except (ValueError, OverflowError, IndexError, RuntimeError):  # absurd arguments, or no thread to be had
        call.answer(error=errno.EINVAL)
