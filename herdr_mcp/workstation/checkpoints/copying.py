"""Bringing a mirror up to date with a scan, and telling what really changed."""

import os
import stat
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from typing import NamedTuple

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.checkpoints.mirror import ROW_BYTES, Mirror, MirroredFile
from herdr_mcp.workstation.checkpoints.rules import CACHE_FOLDERS, MAX_KEPT_BYTES
from herdr_mcp.workstation.checkpoints.scan import LEFT_OUT, Scan, Suspect, TooLarge
from herdr_mcp.workstation.opening import closing, open_folder
from herdr_mcp.workstation.undo.records import ChangedFile
from herdr_mcp.workstation.undo.snapshots import (
    FOLDER,
    MAX_FILE_BYTES,
    FileSnapshot,
    attributes_of,
    fingerprint,
    is_unread,
    take_in,
    unread_fingerprint,
)
from herdr_mcp.workstation.undo.store import FileRecord

_SMALL_BYTES = 64 * 1024
_NOTHING = MirroredFile(0, None, "", None)


class Difference(NamedTuple):
    """One file that differs from the mirror's copy."""

    file: ChangedFile
    old: MirroredFile | None
    new: MirroredFile | None
    undoable: bool


class Copier:
    """One update of a mirror. The old entries stay readable until `finish`."""

    def __init__(self, root: str, mirror: Mirror, scan: Scan, max_bytes: int, deadline: float) -> None:
        self._root = root
        self._mirror = mirror
        self._scan = scan
        self._deadline = deadline
        self._replaced: list[int] = []
        self._room = max_bytes - mirror.size()
        for suspect in scan.suspects:
            self._room += mirror.content_bytes(suspect.old.id) + ROW_BYTES if suspect.old else 0
            self._room -= ROW_BYTES if suspect.status else 0
        if self._room < 0 and scan.is_first:
            raise TooLarge

    def copy(self, *, fill: bool) -> list[Difference]:
        """Copy the suspects and return what differs.

        Unchanged files that an earlier checkpoint left uncopied are copied only with `fill`.
        """
        differences = []
        for key, group in groupby(_by_priority(self._scan.suspects), lambda suspect: suspect.folder):
            path = self._root + os.fsdecode(key)
            with ExitStack() as stack:
                try:
                    folder = stack.enter_context(closing(open_folder(path)))
                except OSError:
                    folder = None
                for suspect in group:
                    if _is_backlog(suspect) and (not fill or time.monotonic() > self._deadline):
                        self._put_off(suspect)
                    elif difference := self._copy_one(suspect, folder, f"{path}/{os.fsdecode(suspect.name)}"):
                        differences.append(difference)
        return sorted(differences, key=lambda difference: difference.file.path)

    def records(self, differences: list[Difference]) -> Iterator[FileRecord]:
        """Yield what the history keeps of each difference, one at a time since there may be many."""
        for file, old, new, _ in differences:
            before = self._mirror.snapshot(old.id) if old and file.old else None
            after = self._mirror.snapshot(new.id) if new and not is_unread(new.fingerprint) else None
            yield file, before, after.content if after else None

    def finish(self) -> None:
        self._mirror.remove(self._replaced)
        self._mirror.set_listings(self._scan.listings)

    def _copy_one(self, suspect: Suspect, folder: int | None, path: str) -> Difference | None:
        old, status = suspect.old, suspect.status
        new = self._add(suspect, status, folder, path) if status else None
        if old:
            self._replaced.append(old.id)
        before, after = old or _NOTHING, new or _NOTHING
        file = ChangedFile(
            path, before.fingerprint or None, after.fingerprint or None, before.mode, after.mode
        )
        if (
            suspect.unwatched
            or _is_backlog(suspect)
            or (file.old, file.old_mode) == (file.new, file.new_mode)
        ):
            return None
        if file.new == LEFT_OUT:  # only a file that stood in its place is a loss
            return Difference(file, old, new, undoable=False) if file.old not in (None, FOLDER) else None
        if file.old == LEFT_OUT:
            lost = new is None and os.fsdecode(suspect.name) not in CACHE_FOLDERS
            return Difference(file, old, new, undoable=False) if lost else None
        too_large_to_replace = status is not None and status.st_size > MAX_FILE_BYTES
        return Difference(file, old, new, undoable=not is_unread(file.old) and not too_large_to_replace)

    def _add(self, suspect: Suspect, status: os.stat_result, folder: int | None, path: str) -> MirroredFile:
        entry = MirroredFile(0, suspect.stamp, suspect.kind or unread_fingerprint(status), _mode_of(status))
        kept, deflated = None, b""
        if suspect.kind == FOLDER:
            kept = FileSnapshot(b"", "", attributes_of(status, {}), is_folder=True)
        elif suspect.may_keep and status.st_size // 10 < self._room:  # few files shrink more than that
            if time.monotonic() > self._deadline or folder is None:
                self._put_off(suspect)
                entry = entry._replace(stamp=None)
            elif kept := _read(folder, suspect.name, path):
                deflated = zlib.compress(kept.content, 1)
                if (needed := len(deflated) * 9 // 8) > self._room:  # with what SQLite's pages waste
                    kept, deflated = None, b""
                else:
                    self._room -= needed
                    entry = entry._replace(fingerprint=fingerprint(kept) or "", mode=kept.mode)
        return self._mirror.add(suspect.folder, suspect.name, entry, kept, deflated)

    def _put_off(self, suspect: Suspect) -> None:
        """Have the next checkpoint look into this file's folder again."""
        if listing := self._scan.listings.get(suspect.folder):
            self._scan.listings[suspect.folder] = listing._replace(stamp=None)


def _is_backlog(suspect: Suspect) -> bool:
    """Return whether this is an unchanged file that could be kept, and hasn't been copied yet."""
    old, status = suspect.old, suspect.status
    if old is None or status is None or not suspect.may_keep:
        return False
    return (old.fingerprint, old.mode) == (unread_fingerprint(status), _mode_of(status))


def _mode_of(status: os.stat_result) -> int | None:
    return None if stat.S_ISLNK(status.st_mode) else stat.S_IMODE(status.st_mode)


def _by_priority(suspects: list[Suspect]) -> list[Suspect]:
    """Order them in case room or time runs out: changed files, small ones, and folders with recent work."""
    newest: dict[bytes, float] = defaultdict(float)
    for suspect in suspects:
        if suspect.status:
            newest[suspect.folder] = max(newest[suspect.folder], suspect.status.st_mtime)

    def priority(suspect: Suspect) -> tuple[bool, int, float, bytes]:
        size = suspect.status.st_size if suspect.status else 0
        return _is_backlog(suspect), size // _SMALL_BYTES, -newest[suspect.folder], suspect.folder

    return sorted(suspects, key=priority)


def _read(folder: int, name: bytes, path: str) -> FileSnapshot | None:
    try:
        return take_in(folder, os.fsdecode(name), path, MAX_KEPT_BYTES)
    except (OSError, ToolError):
        return None
