"""Changes to files, each all or nothing, and each reversible.

A change is recorded as pending, with the content it replaces, before any file is touched. New files
are then staged beside the old ones, and only when all are ready are they switched in. Whoever next
takes the lock and finds a pending change settles it: it stands if every file was switched, and is
rolled back if not. An undo is one more change, so it is as safe, and can itself be undone.
"""

import fcntl
import os
import secrets
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice, zip_longest

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.settings import Settings
from herdr_mcp.workstation.files.names import show_name
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.undo import steps as disk
from herdr_mcp.workstation.undo.snapshots import Snapshot, fingerprint, take
from herdr_mcp.workstation.undo.steps import Step
from herdr_mcp.workstation.undo.store import Change, ChangedFile, Origin, Store

log = get_logger("undo")


class History:
    """Every method blocks. Threads and processes take turns."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self._settings = settings
        self._clock = clock
        self._store = Store(settings.home)
        self._thread_lock = threading.Lock()
        self._process_lock = os.open(settings.home / "undo.lock", os.O_RDWR | os.O_CREAT, 0o600)

    def close(self) -> None:
        with self._thread_lock:
            self._store.close()
            os.close(self._process_lock)

    def tidy(self) -> None:
        """Settle what a crash left, and drop what is past keeping."""
        with self._turn():
            self._prune()

    def wrote(self, path: str, content: Snapshot) -> bool:
        with self._turn():
            return self._store.wrote(path, fingerprint(content))

    def find(
        self, wanted: Callable[[Change], bool], limit: int, before: Change | None = None
    ) -> list[Change]:
        with self._turn():
            self._prune()
            changes = self._store.newest_first(before.number if before else sys.maxsize)
            return list(islice(filter(wanted, changes), limit))

    def get(self, change_id: str) -> Change | None:
        with self._turn():
            self._prune()
            return self._store.get(change_id) if change_id.isascii() else None

    def apply(self, origin: Origin, steps: list[Step], acting: Callable[[], None]) -> str:
        """Returns the change's id. `acting` is called if the files end up changed, or may have."""
        with self._turn():
            return self._apply(origin, steps, acting)

    def undo(self, change_id: str, caller: str, acting: Callable[[], None] = lambda: None) -> Json:
        with self._turn():
            if (change := self._store.get(change_id)) is None:
                raise change_not_found(change_id)
            if change.state != "applied":
                raise ToolError("already_undone", f"{change_id} has already been undone.")
            now = [_take(file.path) for file in change.files]
            if differing := [
                f.path for f, s in zip(change.files, now, strict=True) if fingerprint(s) != f.new
            ]:
                names = list(map(show_name, differing))
                message = f"{names[0]} has changed since {change_id}, so nothing was undone."
                raise ToolError("file_changed", message, hint="Undo the later changes first.", files=names)
            steps = [self._reversal(change, position, current) for position, current in enumerate(now)]
            undo_id = self._apply(Origin(change.origin.root, "undo", caller, change_id), steps, acting)
            disk.remove_empty_folders(change.folders)
        restored = [show_name(step.path) for step in steps]
        return {"restored": restored, "undone_change_id": change_id, "change_id": undo_id}

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._thread_lock:
            fcntl.flock(self._process_lock, fcntl.LOCK_EX)
            try:
                for change in self._store.pending():
                    self._try_to_settle(change)
                yield
            except sqlite3.Error as error:
                full = error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)
                message = f"The undo history can't be written ({error}), so nothing was changed."
                raise ToolError("disk_full" if full else "io_error", message) from error
            finally:
                fcntl.flock(self._process_lock, fcntl.LOCK_UN)

    def _prune(self) -> None:
        oldest_ms = int((self._clock() - self._settings.undo_days * 86400) * 1000)
        with suppress(sqlite3.Error):  # on a full disk, another time
            self._store.prune(oldest_ms, int(self._settings.undo_max_mb * 1024 * 1024))

    def _apply(self, origin: Origin, steps: list[Step], acting: Callable[[], None]) -> str:
        # Deletions come last, so that a moved file is never without a name.
        steps = sorted(_with_moves(steps), key=lambda step: step.after is None)
        change_id = f"chg_{secrets.token_hex(6)}"
        folders = disk.missing_folders(steps)
        self._store.begin(change_id, int(self._clock() * 1000), origin, steps, folders)
        switching = False
        try:
            staged = self._stage(change_id, steps, folders)
            switching = True
            for position, step in enumerate(steps):
                with os_errors(show_name(step.path)):
                    if staged[position]:
                        disk.switch(step, _temporary(change_id, position))
                    else:
                        disk.rewrite_in_place(step)
        except BaseException as error:
            change = self._store.get(change_id)
            if change and not self._try_to_settle(change, failed=True, touched=switching):
                acting()
                message = f"The change failed half-way ({error}), and so did putting the files back."
                hint = "Their old content is kept, and is put back as soon as that can be done."
                raise ToolError("change_incomplete", message, hint=hint) from error
            raise
        acting()
        with suppress(sqlite3.Error):  # then it is settled, as standing, at the next turn
            self._store.finish(change_id)
        self._prune()
        return change_id

    def _stage(self, change_id: str, steps: list[Step], folders: list[str]) -> list[bool]:
        with os_errors(show_name(steps[0].path)):
            disk.make_folders(folders)
        staged = []
        for position, step in enumerate(steps):
            with os_errors(show_name(step.path)):
                staged.append(disk.stage(step, _temporary(change_id, position)))
        rewrites = [step for step, ready in zip(steps, staged, strict=True) if not ready]
        if rewrites or len(steps) > 1:  # one rename is atomic without our help
            self._store.secure(rewrites)
        for step in steps:
            if fingerprint(_take(step.path)) != fingerprint(step.before):
                message = f"{show_name(step.path)} changed while this call was under way."
                raise ToolError("file_changed", message, hint="Read it again.", retryable=True)
        return staged

    def _try_to_settle(self, change: Change, *, failed: bool = False, touched: bool = True) -> bool:
        """False if some file is still in its new state, or between the two."""
        for position, file in enumerate(change.files):
            disk.discard(file.path, _temporary(change.id, position))
        try:
            if touched:
                now = [_take_if_any(file.path) for file in change.files]
                if not failed and all(
                    fingerprint(s) == f.new for f, s in zip(change.files, now, strict=True)
                ):
                    self._store.finish(change.id)
                    return True
                for position in reversed(range(len(now))):
                    self._roll_back(change, position, now[position])
        except (OSError, ToolError, sqlite3.Error) as error:
            log.warning("can't yet settle an interrupted change", change=change.id, error=str(error))
            return False
        disk.remove_empty_folders(change.folders)
        with suppress(sqlite3.Error):
            self._store.forget(change)
        return True

    def _roll_back(self, change: Change, position: int, current: Snapshot | None) -> None:
        file = change.files[position]
        if fingerprint(current) == file.old and file.old != file.new:
            return
        step = self._reversal(change, position, current)
        if fingerprint(current) != file.new and not _is_torn(step, self._store.rewrite(file.path)):
            log.warning("left a file that was changed after a crash", path=show_name(file.path))
            return
        temporary = _temporary(change.id, position)
        if disk.stage(step, temporary):
            disk.switch(step, temporary)
        else:
            disk.rewrite_in_place(step)

    def _reversal(self, change: Change, position: int, current: Snapshot | None) -> Step:
        file, old = change.files[position], self._store.replaced(change, position)
        if old and old.attributes and current and current.attributes:
            # Only what the change did is undone: a chmod since then stays.
            mode = current.attributes.mode if file.new_mode == old.attributes.mode else old.attributes.mode
            old = replace(old, attributes=current.attributes._replace(mode=mode))
        return Step(file.path, current, old)


def describe(change: Change) -> Json:
    return {
        "change_id": change.id,
        "at_ms": change.at_ms,
        "root": show_name(change.origin.root),
        "tool": change.origin.tool,
        "connector": change.origin.caller,
        "files": [{"path": show_name(file.path), "action": _action(file)} for file in change.files],
        "undone": change.state == "undone",
    } | ({"undoes": change.origin.undoes} if change.origin.undoes else {})


def change_not_found(change_id: str) -> ToolError:
    return ToolError("change_not_found", f"There is no change {change_id[:100]}, or it is no longer kept.")


def _action(file: ChangedFile) -> str:
    return "add" if file.old is None else "delete" if file.new is None else "update"


def _temporary(change_id: str, position: int) -> str:
    return f".herdr-mcp-{change_id}-{position}.tmp"


def _take(path: str) -> Snapshot | None:
    with os_errors(show_name(path)):
        return take(path)


def _take_if_any(path: str) -> Snapshot | None:
    return take(path) if os.path.islink(path) or os.path.isfile(path) else None


def _with_moves(steps: list[Step]) -> list[Step]:
    """A file that only moves stays the same file, with its hard links and its time."""
    leaving = {
        step.before.attributes.identity: step
        for step in steps
        if step.before and step.before.attributes and not step.after
    }
    moved = []
    for step in steps:
        after = None if step.before else step.after
        source = leaving.get(after.attributes.identity) if after and after.attributes else None
        if after and source and source.before and after.sha256 == source.before.sha256:
            step = replace(
                step, moved_from=source.path if after.attributes == source.before.attributes else None
            )
        moved.append(step)
    return moved


def _is_torn(reversal: Step, new: bytes | None) -> bool:
    """Whether the file is a mix of its old and its new content, and so nobody's later work."""
    if new is None or not reversal.before or not reversal.after:
        return False
    found, old = reversal.before.content, reversal.after.content
    columns = islice(zip_longest(found, old, new), len(found))
    return len(found) >= min(len(old), len(new)) and all(byte in others for byte, *others in columns)
