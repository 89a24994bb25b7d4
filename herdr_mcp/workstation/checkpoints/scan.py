"""Finding where a root may differ from its mirror, by file status alone.

As in Git, a file whose inode, size and times are unchanged is taken to be unchanged, unless it was
written so shortly before it was last seen that a further write could have left the same times.
"""

import errno
import os
import stat
import time
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from herdr_mcp.workstation.checkpoints.mirror import Mirror, MirroredFile, MirroredFolder
from herdr_mcp.workstation.checkpoints.rules import OPEN_FOLDER, Folder
from herdr_mcp.workstation.opening import closing, open_parent
from herdr_mcp.workstation.undo.snapshots import FOLDER

LEFT_OUT = "left-out:"  # the fingerprint of a folder or file that the rules leave out
MAX_ENTRIES = 250_000
_UNREADABLE = MirroredFolder(None, None, None, b"")
_GONE_OR_CLOSED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.EPERM)
_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000  # FAT's
_identify = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


class TooLarge(Exception):
    """The root has more entries than a checkpoint takes."""


class Suspect(NamedTuple):
    """An entry that may have changed."""

    folder: bytes
    name: bytes
    old: MirroredFile | None
    status: os.stat_result | None = None  # None: it is gone
    stamp: int | None = None
    kind: str | None = None  # FOLDER, LEFT_OUT, or None for a file or symlink
    may_keep: bool = True
    unwatched: bool = False  # no checkpoint knew what was here, so a difference is nobody's doing


class Scan:
    """One walk of a root. `run` fills in `suspects`, `listings` and `repositories`."""

    def __init__(self, root: str, mirror: Mirror, deadline: float, *, settings_folder: str, mid_run: bool):
        self.suspects: list[Suspect] = []
        self.listings: dict[bytes, MirroredFolder | None] = {}  # to be saved; None is to be removed
        self.repositories: list[str] = []  # folders that have a `.git`
        self._root = root
        self._mirror = mirror
        self._known = mirror.listings()
        self._deadline = deadline
        self._settings_folder = settings_folder
        self._mid_run = mid_run
        self._started_ns = time.time_ns()
        self._entry_count = 0
        self._only: set[str] | None = None

    @property
    def is_first(self) -> bool:
        return b"" not in self._known

    def run(self, only: set[str] | None = None) -> None:
        """Walk the root, or `only` these folders of it. Raises TimeoutError, TooLarge or OSError."""
        self._only = only
        try:
            with open_parent(self._root) as (parent, name):
                descriptor = os.open(name, OPEN_FOLDER, dir_fd=parent)
        except FileNotFoundError:
            self._forget(b"", unwatched=False)
            self.listings[b""] = MirroredFolder(None, None, b"", b"")
            return
        with closing(descriptor):
            self._visit(Folder(descriptor, self._root), b"", unwatched=self.is_first)

    def _visit(self, folder: Folder, key: bytes, *, unwatched: bool) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        listing = self._known.get(key)
        unwatched = unwatched or listing == _UNREADABLE
        own_status = os.fstat(folder.descriptor)
        names, statuses = self._list(folder.descriptor, own_status, listing)
        stamp = hash((_identify(own_status), *map(_identify, statuses)))
        newly_kept: set[bytes] = set()
        if listing is None or listing.stamp != stamp:
            subfolders = self._compare(folder, key, dict(zip(names, statuses, strict=True)), unwatched)
            newly_kept = {name for name, was_left_out in subfolders.items() if was_left_out}
            # Only file systems with fine times are trusted to note every change of a folder's names.
            listing = self.listings[key] = MirroredFolder(
                self._stamp(own_status) if _has_fine_times(own_status) else None,
                stamp if all(map(self._is_settled, (own_status, *statuses))) else None,
                b"\0".join(names),
                b"\0".join(subfolders),
            )
        if b".git" in names:
            self.repositories.append(folder.path)
        for name in listing.subfolders.split(b"\0") if listing.subfolders else ():
            self._enter(folder, key + b"/" + name, name, unwatched=unwatched or name in newly_kept)

    def _enter(self, parent: Folder, key: bytes, name: bytes, *, unwatched: bool) -> None:
        path = f"{parent.path}/{os.fsdecode(name)}"
        if self._only is not None and path not in self._only and not unwatched:
            return
        try:
            descriptor = os.open(name, OPEN_FOLDER, dir_fd=parent.descriptor)
            try:
                self._visit(Folder(descriptor, path, parent), key, unwatched=unwatched)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in _GONE_OR_CLOSED:
                raise
            if key not in self._known:  # so that what it holds isn't later taken for new files
                self.listings[key] = _UNREADABLE

    def _list(
        self, descriptor: int, own_status: os.stat_result, listing: MirroredFolder | None
    ) -> tuple[list[bytes], list[os.stat_result]]:
        if listing and listing.own_stamp == hash(_identify(own_status)):
            names = listing.names.split(b"\0") if listing.names else []
        else:
            names = sorted(map(os.fsencode, os.listdir(descriptor)))
        self._entry_count += len(names)
        if self._entry_count > MAX_ENTRIES:
            raise TooLarge
        try:
            return names, [os.lstat(name, dir_fd=descriptor) for name in names]
        except FileNotFoundError:  # one went just now
            found = {}
            for name in names:
                with suppress(FileNotFoundError):
                    found[name] = os.lstat(name, dir_fd=descriptor)
            return list(found), list(found.values())

    def _compare(
        self, folder: Folder, key: bytes, found: dict[bytes, os.stat_result], unwatched: bool
    ) -> dict[bytes, bool]:
        """Note a folder's suspects. Return its kept subfolders, and whether each used to be left out."""
        entries, subfolders = self._mirror.entries(key), {}
        for name, status in found.items():
            if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                continue
            old = entries.pop(name, None)
            was = old.fingerprint if old else None
            stamp = self._stamp(status)
            if old and stamp is not None and old.stamp == stamp:
                continue
            kind = self._kind(folder, os.fsdecode(name), status, was)
            if kind == FOLDER:
                subfolders[name] = was == LEFT_OUT
            elif was == FOLDER:
                self._forget(key + b"/" + name, unwatched=unwatched or kind == LEFT_OUT)
            if old and kind == was and (kind == LEFT_OUT or old.mode == stat.S_IMODE(status.st_mode)):
                continue
            may_keep = kind is None and folder.may_keep(os.fsdecode(name), status.st_size)
            stamp = None if kind else stamp  # the rules may have changed, so they are asked each time
            self.suspects.append(Suspect(key, name, old, status, stamp, kind, may_keep, unwatched))
        self._note_gone(key, entries, unwatched)
        return subfolders

    def _kind(self, folder: Folder, name: str, status: os.stat_result, was: str | None) -> str | None:
        # A command that changes the rules, by editing `.gitignore`, doesn't take anything out of sight.
        stays = self._mid_run and was not in (None, LEFT_OUT)
        if not stat.S_ISDIR(status.st_mode):
            return LEFT_OUT if not stays and (name == ".git" or folder.is_output(name)) else None
        if f"{folder.path}/{name}" == self._settings_folder:
            return LEFT_OUT
        return LEFT_OUT if not (stays and was == FOLDER) and folder.leaves_out(name) else FOLDER

    def _note_gone(self, key: bytes, entries: dict[bytes, MirroredFile], unwatched: bool) -> None:
        for name, old in entries.items():
            self.suspects.append(Suspect(key, name, old, unwatched=unwatched))
            if old.fingerprint == FOLDER:
                self._forget(key + b"/" + name, unwatched=unwatched)

    def _forget(self, key: bytes, *, unwatched: bool) -> None:
        self.listings[key] = None
        self._note_gone(key, self._mirror.entries(key), unwatched)

    def _stamp(self, status: os.stat_result) -> int | None:
        return hash(_identify(status)) if self._is_settled(status) else None

    def _is_settled(self, status: os.stat_result) -> bool:
        tick_ns = _FINE_TICK_NS if _has_fine_times(status) else _COARSE_TICK_NS
        return abs(self._started_ns - status.st_ctime_ns) > tick_ns and not (
            self._started_ns < status.st_ctime_ns < time.time_ns() + tick_ns  # written during this scan
        )


def _has_fine_times(status: os.stat_result) -> bool:
    return status.st_ctime_ns % 10_000_000 != 0
