"""Everything about a file that a change must keep or an undo must bring back."""

import errno
import hashlib
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.opening import beside, closing, open_in, read_whole
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.undo import extended_attributes

MAX_FILE_BYTES = 64 * 1024 * 1024


class Attributes(NamedTuple):
    mode: int
    uid: int
    gid: int
    extended: dict[str, bytes]
    identity: tuple[int, int]  # device and inode


@dataclass(frozen=True, slots=True)
class Snapshot:
    content: bytes = field(repr=False)  # of a symlink, its target
    sha256: str
    attributes: Attributes | None = None  # None: whatever a new file gets
    is_symlink: bool = False
    irreplaceable: bool = False  # a new file under its name would lose its hard links or access list
    executable: bool = False  # asked for a new file

    @classmethod
    def of(cls, content: bytes, like: "Snapshot | None" = None, *, executable: bool = False) -> "Snapshot":
        attributes = like.attributes if like and not like.is_symlink else None
        return cls(content, hashlib.sha256(content).hexdigest(), attributes, executable=executable)


def fingerprint(snapshot: Snapshot | None) -> str | None:
    """Equal for equal content; None for no file."""
    if snapshot is None:
        return None
    return f"symlink:{snapshot.sha256}" if snapshot.is_symlink else snapshot.sha256


def take(path: str) -> Snapshot | None:
    """What is there now. A symlink is taken as itself."""
    with suppress(FileNotFoundError), beside(path) as (folder, name):
        if stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
            target = os.fsencode(os.readlink(name, dir_fd=folder))
            return Snapshot(target, hashlib.sha256(target).hexdigest(), is_symlink=True)
        descriptor, status = open_in(folder, name, path)
        with closing(descriptor):
            content = read_whole(descriptor, status, path, MAX_FILE_BYTES)
            extended = extended_attributes.read(descriptor)
            special = status.st_nlink > 1 or extended_attributes.has_separate_access_list(descriptor)
        mode, identity = stat.S_IMODE(status.st_mode), (status.st_dev, status.st_ino)
        attributes = Attributes(mode, status.st_uid, status.st_gid, extended, identity)
        return Snapshot(content, hashlib.sha256(content).hexdigest(), attributes, irreplaceable=special)
    return None


def take_or_refuse(path: str) -> Snapshot | None:
    with os_errors(show_name(path)):
        return take(path)


def give_attributes(descriptor: int, attributes: Attributes) -> bool:
    """False if we may not give all of them, as with another user's file."""
    status = os.fstat(descriptor)
    complete = True
    try:
        if (status.st_uid, status.st_gid) != (attributes.uid, attributes.gid):
            os.fchown(descriptor, attributes.uid, attributes.gid)
        extended_attributes.write(descriptor, attributes.extended)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        complete = False
    try:
        os.fchmod(descriptor, attributes.mode)  # last, since a change of owner clears set-id bits
    except PermissionError:
        return False
    return complete
