"""Taking one path from one snapshot to another: first what can fail, then the switch."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from herdr_mcp.core.paths import flush_to_disk
from herdr_mcp.workstation.opening import closing, open_parent
from herdr_mcp.workstation.sandbox import redirects
from herdr_mcp.workstation.undo.snapshots import FOLDER, FileSnapshot, fingerprint, give_attributes


@dataclass(frozen=True, slots=True)
class FileStep:
    """One path, with what is there and what is to be."""

    path: str
    before: FileSnapshot | None
    after: FileSnapshot | None
    moved_from: str | None = None  # the same file, unchanged, is there now

    @property
    def has_folder(self) -> bool:
        return any(side and side.is_folder for side in (self.before, self.after))


def folders_above(path: str) -> Iterator[str]:
    """Yield each folder that holds `path`, the nearest first."""
    while path != "/":
        yield (path := os.path.dirname(path))


def missing_folders(steps: list[FileStep]) -> list[str]:
    """Return the folders that new files need and that don't exist yet, parents first."""
    missing = set()
    for step in steps:
        folder = step.path
        while step.after and not step.before and not os.path.lexists(folder := os.path.dirname(folder)):
            missing.add(folder)
    return sorted(missing)


def make_folders(folders: list[str]) -> None:
    for path in folders:
        with suppress(FileExistsError), open_parent(path) as (parent, name):
            os.mkdir(name, dir_fd=parent)


def remove_empty_folders(folders: list[str]) -> None:
    for path in reversed(folders):
        with suppress(OSError), open_parent(path) as (parent, name):
            os.rmdir(name, dir_fd=parent)


def set_folder_modes(modes: dict[str, int]) -> None:
    """Give each of these paths its mode if it is a folder, the deepest first."""
    for path in sorted(modes, reverse=True):
        _change_folder_mode(path, 0, modes[path])


def unlock_folders(paths: list[str]) -> None:
    """Let the owner change what is in each of these paths that is a folder."""
    for path in sorted(paths):
        _change_folder_mode(path, 0o7777, stat.S_IRWXU)


def _change_folder_mode(path: str, kept_bits: int, added_bits: int) -> None:
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    try:
        with open_parent(path) as (parent, name), closing(os.open(name, flags, dir_fd=parent)) as folder:
            mode = stat.S_IMODE(os.fstat(folder).st_mode)
            if (wanted := mode & kept_bits | added_bits) != mode:
                os.fchmod(folder, wanted)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            raise


def require_permission(step: FileStep) -> None:
    """Refuse to change a read-only file. A rename could replace it, but it is read-only for a reason."""
    if step.before and not step.before.is_symlink and step.after and not os.access(step.path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def stage(step: FileStep, temporary: str, *, flush_drive: bool = True) -> bool:
    """Put the new file beside the old. Return False if the old one must be rewritten in place instead.

    Flushing the drive is slow and covers all that was written before, so only a last step needs it.
    """
    before, after = step.before, step.after
    if after is None or after.is_folder:
        return True
    rewritable = before is not None and before.is_file and after.is_file
    if rewritable and before and before.irreplaceable:
        return False
    with open_parent(step.path) as (folder, _):
        if after.is_symlink:
            os.symlink(after.content, temporary, dir_fd=folder)
            return True
        if step.moved_from:
            with suppress(OSError), open_parent(step.moved_from) as (source, name):
                os.link(name, temporary, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
                return True
        usual_mode = 0o777 if after.executable else 0o666
        mode = 0o600 if after.attributes else usual_mode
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
            if flush_drive:
                flush_to_disk(descriptor)
            else:
                os.fsync(descriptor)
    return True


def switch(step: FileStep, temporary: str) -> None:
    """Put the staged file in the old one's place; or make or remove what the step says."""
    before, after = step.before, step.after
    if fingerprint(before) == fingerprint(after) in (None, FOLDER):
        return  # at most a folder's mode changes
    redirecting = redirects.placing_symlink() if after and after.is_symlink else nullcontext()
    with redirecting, open_parent(step.path) as (folder, name):
        if before and before.is_folder:
            os.rmdir(name, dir_fd=folder)
        elif before and (after is None or after.is_folder):
            os.unlink(name, dir_fd=folder)
        if after is None:
            return
        if after.is_folder:
            os.mkdir(name, 0o700 if after.attributes else 0o777, dir_fd=folder)
            return
        if before is None:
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


def rewrite_in_place(step: FileStep) -> None:
    assert step.before and step.after
    old, new = step.before, step.after
    flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with open_parent(step.path) as (folder, name), closing(os.open(name, flags, dir_fd=folder)) as descriptor:
        if not old.irreplaceable and os.fstat(descriptor).st_nlink > 1:
            raise OSError(errno.EMLINK, "it can't be replaced, and a rewrite would change its hard links too")
        # Growing first means that a full disk is met before any old byte is gone.
        _write(descriptor, new.content[len(old.content) :], len(old.content))
        _write(descriptor, new.content[: len(old.content)], 0)
        os.ftruncate(descriptor, len(new.content))
        if new.attributes and new.attributes.mode != os.fstat(descriptor).st_mode & 0o7777:
            os.fchmod(descriptor, new.attributes.mode)
        flush_to_disk(descriptor)


def discard(path: str, temporary: str) -> None:
    with suppress(OSError), open_parent(path) as (folder, _):
        os.unlink(temporary, dir_fd=folder)


def _write(descriptor: int, data: bytes, offset: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written
