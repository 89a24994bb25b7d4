"""The history of changes to files. An undo is one more change, so it is as safe, and can itself be undone."""

import fcntl
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import islice, takewhile
from typing import Literal

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.retention import DAY_S, prune_before_ms
from herdr_mcp.core.settings import Settings
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.undo.planning import CHANGED_SINCE, ONLY_COPY, UndoPlan, plan_undo
from herdr_mcp.workstation.undo.records import Change, Origin
from herdr_mcp.workstation.undo.snapshots import FileSnapshot, fingerprint, take_any
from herdr_mcp.workstation.undo.steps import FileStep, folders_above
from herdr_mcp.workstation.undo.store import Store
from herdr_mcp.workstation.undo.transaction import carry_out, settle

log = get_logger("undo")

# How the changes to undo were picked: by an id; all since some time; or some, such as one connector's.
Chosen = Literal["by_id", "all", "some"]


class History:
    """Records, finds and undoes changes. Every method blocks, and threads and processes take turns."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self._settings = settings
        self._clock = clock
        self._store = Store(settings.home)
        self._thread_lock = threading.Lock()
        self._process_lock = os.open(settings.home / "undo.lock", os.O_RDWR | os.O_CREAT, 0o600)
        # Checkpoints set this, so that a change to these paths isn't put down to a running command.
        self.apart_from_runs: Callable[[list[str]], AbstractContextManager[None]] = lambda _: nullcontext()

    def close(self) -> None:
        with self._thread_lock:
            self._store.close()
            os.close(self._process_lock)

    def now_ms(self) -> int:
        return int(self._clock() * 1000)

    def tidy(self) -> None:
        """Settle what a crash left, and drop what is past keeping."""
        try:
            with self.turn():
                self._prune()
        except ToolError as error:
            log.error("the undo history can't be used", cause=error.__cause__)

    @contextmanager
    def turn(self) -> Iterator[Store]:
        """Take the lock, settle any change that a crash left pending, and yield the store."""
        with self._thread_lock:
            fcntl.flock(self._process_lock, fcntl.LOCK_EX)
            try:
                for change in self._store.pending():
                    settle(self._store, change)
                yield self._store
            except sqlite3.Error as error:
                full = getattr(error, "sqlite_errorcode", None) in (
                    sqlite3.SQLITE_FULL,
                    sqlite3.SQLITE_IOERR_WRITE,
                )
                message = f"The undo history can't be written ({error}), so nothing was changed."
                raise ToolError("disk_full" if full else "io_error", message) from error
            finally:
                fcntl.flock(self._process_lock, fcntl.LOCK_UN)

    def wrote(self, path: str, content: FileSnapshot, caller_id: str | None = None) -> bool:
        """Return whether a file tool wrote this content, or a command that was surely this caller's."""
        with self.turn() as store:
            for run_key, shared_with in store.writers(path, fingerprint(content)):
                if run_key is None:
                    return True
                run = store.run(run_key)
                if run is None or run.is_task or run.may_hold_others_work:
                    continue
                agent_too = any(other["is_task"] for other in shared_with)
                others_too = agent_too or _shared_with_others(shared_with, {caller_id})
                if run.origin.caller_id == caller_id and not others_too:
                    return True
            return False

    def find(
        self, wanted: Callable[[Change], bool], limit: int, before: Change | None = None
    ) -> list[Change]:
        """Return the newest changes that are wanted, newest first."""
        with self.turn() as store:
            self._prune()
            changes = store.newest_first(before.number if before else sys.maxsize)
            return list(islice(filter(wanted, changes), limit))

    def since(self, since_ms: int) -> list[Change]:
        """Return every change from that time on, oldest first."""
        far_ahead_ms = self.now_ms() + DAY_S * 1000  # one dated later was made under a wrong clock
        with self.turn() as store:
            self._prune()
            newest_first = store.newest_first(sys.maxsize)
            return list(takewhile(lambda change: since_ms <= change.at_ms < far_ahead_ms, newest_first))[::-1]

    def onward(self, change_id: str) -> list[Change]:
        """Return a change and every later one, oldest first."""
        first = self.whole(change_id)[0]
        with self.turn() as store:
            newest_first = store.newest_first(sys.maxsize)
            return list(takewhile(lambda change: change.number >= first.number, newest_first))[::-1]

    def whole(self, change_id: str) -> list[Change]:
        """Return the changes that an id stands for: for the first of a command or task, all of them."""
        with self.turn() as store:
            self._prune()
            if (change := store.get(change_id)) is None:
                raise change_not_found(change_id)
            parts = store.of_run(change.run_key) if change.run_key else [change]
            return parts if parts[0].id == change_id else [change]

    @staticmethod
    def standing(changes: list[Change]) -> list[Change]:
        """Return what is left to undo of the changes that one id stands for."""
        if left := [change for change in changes if change.state == "applied"]:
            return left
        raise _already_undone(changes[0].id)

    def apply(self, origin: Origin, steps: list[FileStep], acting: Callable[[], None]) -> str:
        """Take the steps and return the change's id. `acting` is called if files change, or may have."""
        with self.apart_from_runs([step.path for step in steps]), self.turn():
            return self._apply(origin, steps, acting, set())

    def preview(self, changes: list[Change], *, chosen: Chosen = "by_id") -> UndoPlan:
        """Plan an undo without doing it."""
        with self.turn():
            return self._plan(changes, chosen)

    def undo(
        self,
        changes: list[Change],
        by: Origin,
        acting: Callable[[], None] = lambda: None,
        *,
        chosen: Chosen = "by_id",
        force: bool = False,
    ) -> Json:
        """Take back these changes, given oldest first, as one change.

        Discarding later work needs `force`, and so does undoing what may be someone else's.
        """
        paths = [file.path for change in changes for file in change.files]
        with self.apart_from_runs(paths), self.turn() as store:
            plan = self._plan(changes, chosen)
            if plan.conflicts and not force:
                raise _conflict(plan)
            if not plan.steps and chosen != "by_id" and len(changes) > 1:
                message = "The files are already as they were before, so nothing was undone."
                raise ToolError("nothing_to_undo", message)
            if not plan.steps:  # it still counts as undone, so that walking back gets past it
                with os_errors(show_name(paths[0])):
                    plan.steps.append(FileStep(paths[0], same := take_any(paths[0]), same))
            flips: set[str] = set()
            for change in changes:
                flips ^= {change.id} | store.flips(change.id)
            origin = by._replace(root=changes[0].origin.root, tool="undo", undoes=changes[0].id)
            undo_id = self._apply(origin, plan.steps, acting, flips)
        restored = [show_name(step.path) for step in named_steps(plan.steps)]
        return {"restored": restored, "undone_change_id": changes[0].id, "change_id": undo_id}

    def _plan(self, changes: list[Change], chosen: Chosen) -> UndoPlan:
        callers = {change.origin.caller_id for change in changes}
        doubtful = set()
        for change in changes:
            if (state := self._store.state(change.id)) is None:
                raise change_not_found(change.id)
            if state != change.state:  # by another process, just now
                raise _already_undone(change.id)
            if run := self._store.run(change.run_key):
                # Whoever names an id was told of the lesser doubts when the change was made.
                unsure = run.is_long_command if chosen == "by_id" else run.may_hold_others_work
                if unsure or (chosen == "some" and _shared_with_others(change.shared_with, callers)):
                    doubtful.add(change.id)
        return plan_undo(self._store, changes, doubtful)

    def _prune(self) -> None:
        oldest_ms = prune_before_ms(self._settings.home, self._settings.undo_days * DAY_S)
        with suppress(sqlite3.Error):  # on a full disk, another time
            self._store.prune(oldest_ms, int(self._settings.undo_max_mb * 1024 * 1024))

    def _apply(
        self, origin: Origin, steps: list[FileStep], acting: Callable[[], None], flips: set[str]
    ) -> str:
        change_id = carry_out(self._store, self.now_ms(), origin, steps, acting, flips)
        self._prune()
        return change_id


def named_steps(steps: list[FileStep]) -> list[FileStep]:
    """Leave out each folder that is named anyway, by a path in it."""
    implied = {folder for step in steps for folder in folders_above(step.path)}
    return [
        step
        for step in steps
        if step.path not in implied or any(side and not side.is_folder for side in (step.before, step.after))
    ]


def change_not_found(change_id: str) -> ToolError:
    return ToolError("change_not_found", f"There is no change {change_id[:100]}, or it is no longer kept.")


def _already_undone(change_id: str) -> ToolError:
    return ToolError("already_undone", f"{change_id} has already been undone.")


def _shared_with_others(shared_with: list[Json], callers: set[str | None]) -> bool:
    return any(other["connector_id"] not in callers for other in shared_with)


def _conflict(plan: UndoPlan) -> ToolError:
    names = list(map(show_name, plan.conflicts))
    reason = next(iter(plan.conflicts.values()))
    if reason == CHANGED_SINCE:
        message = f"{names[0]} has changed since {plan.changes[0].id}, so nothing was undone."
        hint = "Undo the later changes first. The owner can discard them with `herdr-mcp undo --force`."
    elif reason == ONLY_COPY:
        message = f"{names[0]} may be the only copy of something that wasn't kept, so nothing was undone."
        hint = "Move it back by hand if it is. The owner can remove it with `herdr-mcp undo --force`."
    else:
        message = f"The change to {names[0]} may be someone else's work, so nothing was undone."
        hint = "The owner can check it with `herdr-mcp diff`, and undo it with `herdr-mcp undo --force`."
    return ToolError("file_changed", message, hint=hint, files=names[:100])
