"""Everything about a file that a change must keep or an undo must bring back."""

import base64
import errno
import hashlib
import json
import os
import stat
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.opening import closing, open_in, open_parent, read_whole, scanning
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.undo import extended_attributes

MAX_FILE_BYTES = 64 * 1024 * 1024
FOLDER = "folder:"  # every folder's fingerprint


class Attributes(NamedTuple):
    """A file's mode, owner and extended attributes."""

    mode: int
    uid: int
    gid: int
    extended: dict[str, bytes]
    identity: tuple[int, int]  # device and inode


@dataclass(frozen=True, slots=True)
class FileSnapshot:
    """A file, symlink or folder as it was at one moment."""

    content: bytes = field(repr=False)  # of a symlink, its target
    sha256: str
    attributes: Attributes | None = None  # None: whatever a new file gets
    is_symlink: bool = False
    irreplaceable: bool = False  # a new file under its name would lose its hard links or access list
    executable: bool = False  # asked for a new file
    is_folder: bool = False

    @property
    def is_file(self) -> bool:
        return not self.is_symlink and not self.is_folder

    @property
    def mode(self) -> int | None:
        return self.attributes.mode if self.attributes else None

    @classmethod
    def of(
        cls, content: bytes, like: "FileSnapshot | None" = None, *, executable: bool = False
    ) -> "FileSnapshot":
        attributes = like.attributes if like and not like.is_symlink else None
        return cls(content, hashlib.sha256(content).hexdigest(), attributes, executable=executable)


def fingerprint(snapshot: FileSnapshot | None) -> str | None:
    """Return a text that is equal for equal content, or None for no file."""
    if snapshot is None:
        return None
    if snapshot.is_folder:
        return FOLDER
    return f"symlink:{snapshot.sha256}" if snapshot.is_symlink else snapshot.sha256


def unread_fingerprint(status: os.stat_result) -> str:
    """Return what stands in for the fingerprint of a file that a checkpoint didn't read."""
    return f"unread:{status.st_size}:{status.st_mtime_ns}"


def is_unread(stored_fingerprint: str | None) -> bool:
    return bool(stored_fingerprint and stored_fingerprint.startswith("unread:"))


def attributes_of(status: os.stat_result, extended: dict[str, bytes]) -> Attributes:
    identity = (status.st_dev, status.st_ino)
    return Attributes(stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, extended, identity)


def format_attributes(attributes: Attributes | None) -> str | None:
    if attributes is None:
        return None
    extended = {name: base64.b64encode(value).decode() for name, value in attributes.extended.items()}
    return json.dumps(attributes._asdict() | {"extended": extended})


def parse_attributes(text: str | None) -> Attributes | None:
    if text is None:
        return None
    data = json.loads(text)
    extended = {name: base64.b64decode(value) for name, value in data["extended"].items()}
    return Attributes(data["mode"], data["uid"], data["gid"], extended, tuple(data["identity"]))


def take(path: str) -> FileSnapshot | None:
    """Read the file or symlink that is at `path` now. Anything else there is refused."""
    with suppress(FileNotFoundError), open_parent(path) as (folder, name):
        return take_in(folder, name, path)
    return None


def take_in(folder: int, name: str, path: str, limit: int = MAX_FILE_BYTES) -> FileSnapshot:
    """Read a file or symlink in a folder that is already open."""
    if stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
        target = os.fsencode(os.readlink(name, dir_fd=folder))
        return FileSnapshot(target, hashlib.sha256(target).hexdigest(), is_symlink=True)
    descriptor, status = open_in(folder, name, path)
    with closing(descriptor):
        content = read_whole(descriptor, status, path, limit)
        attributes = attributes_of(status, extended_attributes.read(descriptor))
        special = status.st_nlink > 1 or extended_attributes.has_separate_access_list(descriptor)
    return FileSnapshot(content, hashlib.sha256(content).hexdigest(), attributes, irreplaceable=special)


def take_any(path: str, *, as_spelt: bool = False) -> FileSnapshot | None:
    """Read the file, symlink or folder at `path`. Nothing is there if the way to it isn't all folders.

    With `as_spelt`, a file that the disk finds under another letter case doesn't count.
    """
    try:
        with open_parent(path) as (folder, name):
            status = os.lstat(name, dir_fd=folder)
            if as_spelt and not _is_spelt_so(path):
                return None
            if stat.S_ISDIR(status.st_mode):
                return FileSnapshot(b"", "", attributes_of(status, {}), is_folder=True)
            return take_in(folder, name, path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise


def spelt_twice(paths: Iterable[str]) -> set[str]:
    """Return the paths that a disk which ignores letter case could take for another of them."""
    spellings = defaultdict(set)
    for path in paths:
        spellings[unicodedata.normalize("NFC", path).casefold()].add(path)
    return {path for group in spellings.values() if len(group) > 1 for path in group}


def _is_spelt_so(path: str) -> bool:
    while path != "/":
        path, name = os.path.split(path)
        with suppress(PermissionError), scanning(path) as entries:
            if all(entry.name != name for entry in entries):
                return False
    return True


def take_or_refuse(path: str) -> FileSnapshot | None:
    with os_errors(show_name(path)):
        return take(path)


def give_attributes(descriptor: int, attributes: Attributes) -> bool:
    """Give an open file its owner, attributes and mode. Return False if some of that isn't allowed."""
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
