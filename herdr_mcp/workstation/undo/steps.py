"""Taking one path from one snapshot to another: first what can fail, then the switch."""

import errno
import os
from contextlib import suppress
from dataclasses import dataclass

from herdr_mcp.workstation.opening import beside, closing
from herdr_mcp.workstation.undo.snapshots import Snapshot, give_attributes


@dataclass(frozen=True, slots=True)
class Step:
    path: str
    before: Snapshot | None
    after: Snapshot | None
    moved_from: str | None = None  # the same file, unchanged, is there now


def missing_folders(steps: list[Step]) -> list[str]:
    """Parents first."""
    missing = set()
    for step in steps:
        folder = step.path
        while step.after and not step.before and not os.path.lexists(folder := os.path.dirname(folder)):
            missing.add(folder)
    return sorted(missing)


def make_folders(folders: list[str]) -> None:
    for path in folders:
        with suppress(FileExistsError), beside(path) as (parent, name):
            os.mkdir(name, dir_fd=parent)


def remove_empty_folders(folders: list[str]) -> None:
    for path in reversed(folders):
        with suppress(OSError), beside(path) as (parent, name):
            os.rmdir(name, dir_fd=parent)


def require_permission(step: Step) -> None:
    """A rename could replace a read-only file, but its owner made it read-only for a reason."""
    if step.before and not step.before.is_symlink and step.after and not os.access(step.path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def stage(step: Step, temporary: str) -> bool:
    """Put the new file beside the old. False if the old one must be rewritten in place instead."""
    before, after = step.before, step.after
    if after is None:
        return True
    rewritable = before is not None and not before.is_symlink and not after.is_symlink
    if rewritable and before and before.irreplaceable:
        return False
    with beside(step.path) as (folder, _):
        if after.is_symlink:
            os.symlink(after.content, temporary, dir_fd=folder)
            return True
        if step.moved_from:
            with suppress(OSError), beside(step.moved_from) as (source, name):
                os.link(name, temporary, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
                return True
        mode = 0o600 if after.attributes else 0o777 if after.executable else 0o666
        try:
            descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
        except PermissionError:
            if rewritable:
                return False
            raise
        with closing(descriptor):
            _write(descriptor, after.content, 0)
            if after.attributes and not give_attributes(descriptor, after.attributes) and rewritable:
                os.unlink(temporary, dir_fd=folder)
                return False
            os.fsync(descriptor)
    return True


def switch(step: Step, temporary: str) -> None:
    with beside(step.path) as (folder, name):
        if step.after is None:
            os.unlink(name, dir_fd=folder)
            return
        if step.before is None:
            try:  # unlike a rename, this can't replace a file that has just appeared
                os.link(temporary, name, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
            except FileExistsError:
                raise
            except OSError:
                pass  # the file system has no hard links
            else:
                os.unlink(temporary, dir_fd=folder)
                return
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)


def rewrite_in_place(step: Step) -> None:
    assert step.before and step.after
    old, new = step.before, step.after
    flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with beside(step.path) as (folder, name), closing(os.open(name, flags, dir_fd=folder)) as descriptor:
        # Growing first means that a full disk is met before any old byte is gone.
        _write(descriptor, new.content[len(old.content) :], len(old.content))
        _write(descriptor, new.content[: len(old.content)], 0)
        os.ftruncate(descriptor, len(new.content))
        if new.attributes and new.attributes.mode != os.fstat(descriptor).st_mode & 0o7777:
            os.fchmod(descriptor, new.attributes.mode)
        os.fsync(descriptor)


def discard(path: str, temporary: str) -> None:
    with suppress(OSError), beside(path) as (folder, _):
        os.unlink(temporary, dir_fd=folder)


def _write(descriptor: int, data: bytes, offset: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written
