"""The history of changes to files. An undo is one more change, so it is as safe, and can itself be undone."""

import fcntl
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.settings import Settings
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.undo.snapshots import Snapshot, fingerprint, take_or_refuse
from herdr_mcp.workstation.undo.steps import Step, remove_empty_folders
from herdr_mcp.workstation.undo.store import Change, ChangedFile, Origin, Store
from herdr_mcp.workstation.undo.transaction import carry_out, reversal, settle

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
        try:
            with self._turn():
                self._prune()
        except ToolError as error:
            log.error("the undo history can't be used", cause=error.__cause__)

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
            now = [take_or_refuse(file.path) for file in change.files]
            if differing := [
                f.path for f, s in zip(change.files, now, strict=True) if fingerprint(s) != f.new
            ]:
                names = list(map(show_name, differing))
                message = f"{names[0]} has changed since {change_id}, so nothing was undone."
                raise ToolError("file_changed", message, hint="Undo the later changes first.", files=names)
            steps = [reversal(self._store, change, position, current) for position, current in enumerate(now)]
            undo_id = self._apply(Origin(change.origin.root, "undo", caller, change_id), steps, acting)
            remove_empty_folders(change.folders)
        restored = [show_name(step.path) for step in steps]
        return {"restored": restored, "undone_change_id": change_id, "change_id": undo_id}

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._thread_lock:
            fcntl.flock(self._process_lock, fcntl.LOCK_EX)
            try:
                for change in self._store.pending():
                    settle(self._store, change)
                yield
            except sqlite3.Error as error:
                full = getattr(error, "sqlite_errorcode", None) in (
                    sqlite3.SQLITE_FULL,
                    sqlite3.SQLITE_IOERR_WRITE,
                )
                message = f"The undo history can't be written ({error}), so nothing was changed."
                raise ToolError("disk_full" if full else "io_error", message) from error
            finally:
                fcntl.flock(self._process_lock, fcntl.LOCK_UN)

    def _prune(self) -> None:
        oldest_ms = int((self._clock() - self._settings.undo_days * 86400) * 1000)
        with suppress(sqlite3.Error):  # on a full disk, another time
            self._store.prune(oldest_ms, int(self._settings.undo_max_mb * 1024 * 1024))

    def _apply(self, origin: Origin, steps: list[Step], acting: Callable[[], None]) -> str:
        change_id = carry_out(self._store, int(self._clock() * 1000), origin, steps, acting)
        self._prune()
        return change_id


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
