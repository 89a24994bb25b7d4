"""Taking checkpoints around commands and tasks, and deciding whose each difference is."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.retention import DAY_S, prune_before_ms
from herdr_mcp.core.settings import Settings
from herdr_mcp.policy.roots import within
from herdr_mcp.workstation.checkpoints.copying import Copier, Difference
from herdr_mcp.workstation.checkpoints.faults import FAULTS, Lost, Setbacks, explain_fault
from herdr_mcp.workstation.checkpoints.mirror import Mirrors
from herdr_mcp.workstation.checkpoints.refs import moved_refs, read_refs
from herdr_mcp.workstation.checkpoints.scan import Scan
from herdr_mcp.workstation.undo.history import History
from herdr_mcp.workstation.undo.records import Run
from herdr_mcp.workstation.undo.reports import no_checkpoint, run_result
from herdr_mcp.workstation.undo.steps import folders_above

log = get_logger("checkpoints")

TIME_LIMIT_S = 8.0
GRACE_S = 2.0  # for saving what was copied by then
_MAX_LISTED = 200  # in each of a run's lists


class Checkpoints:
    """Watches what commands and tasks change. A fault becomes a sentence in their result.

    Every method blocks. Threads and processes take turns at each root, whose lock is taken before the
    history's.
    """

    def __init__(self, settings: Settings, history: History) -> None:
        self._settings = settings
        self._history = history
        self._mirrors = Mirrors(settings.home)
        self._settings_folder = os.path.realpath(settings.home)
        self._max_bytes = int(settings.undo_max_mb * 1024 * 1024)
        self._setbacks = Setbacks()
        history.apart_from_runs = self._apart_from_runs

    def begin(self, run: Run, deadline: float) -> bool:
        """Take the checkpoint before a run, by a monotonic deadline. Return whether the run was saved."""
        root = run.origin.root
        run.fault = self._setbacks.reason_to_skip(root)
        try:
            if not run.fault:
                self.catch_up(lambda other: other != root and _is_nested(other, root), deadline)
                with self._mirrors.lock(root, deadline):
                    scan = self._checkpoint(root, deadline, fill=True)
                    run.refs = read_refs(root, scan.repositories)
                    run.started_ms = self._history.now_ms()
                    if time.monotonic() > deadline + GRACE_S:  # the command has been let go meanwhile
                        raise TimeoutError
                    self._save(run)
                self._setbacks.note(root, None)
                return True
        except FAULTS as error:
            self._setbacks.note(root, error)
            run.fault = explain_fault(error)
        run.is_watched = False
        with suppress(ToolError):
            self._save(run)
            return True
        return False

    def end(self, key: str, exit_code: int | None, doubt: str | None, deadline: float) -> Json:
        """Take the checkpoint after a run, and return its result's fields.

        Raises ToolError if the history can't be written, and the run then stays open.
        """
        if (run := self._load(key)) is None:
            return {}
        if run.ended_ms is None:
            run = self._end(run, deadline, exit_code, doubt)
        with self._history.turn() as store:
            changes = store.of_run(key)
            if not (changes or run.moved_refs or run.not_kept or run.overlaps or run.fault):
                store.forget_run(key)
        return run_result(run, changes)

    def so_far(self, key: str, deadline: float) -> Json:
        """Take a checkpoint of a run that may go on, and return the fields that `end` would now."""
        try:
            run = self._load(key)
            if run is None:
                return {}
            moved = run.moved_refs
            if run.is_watched and run.ended_ms is None:
                with self._mirrors.lock(run.origin.root, deadline):
                    moved = self._checkpoint_for(run, deadline)
            with self._history.turn() as store:
                run, changes = store.run(key) or run, store.of_run(key)
        except FAULTS as error:
            return no_checkpoint(explain_fault(error))
        return run_result(replace(run, ended_ms=self._history.now_ms(), moved_refs=moved), changes)

    def open_runs(self) -> list[Run]:
        with self._history.turn() as store:
            return store.open_runs()

    def catch_up(self, wanted: Callable[[str], bool] = bool, deadline: float | None = None) -> None:
        """Record what the commands and tasks that are still running in the wanted roots have changed."""
        deadline = deadline or time.monotonic() + TIME_LIMIT_S
        for root in filter(wanted, self._watched_roots()):
            with _logging_faults(root), self._mirrors.lock(root, deadline):
                self._checkpoint(root, deadline)

    def tidy(self) -> None:
        """Drop the mirrors that haven't been used for as long as changes are kept."""
        oldest_ms = prune_before_ms(self._settings.home, self._settings.undo_days * DAY_S)
        with suppress(ToolError):
            self._mirrors.prune(self._watched_roots(), self._max_bytes, oldest_ms)

    def _end(self, run: Run, deadline: float, exit_code: int | None, doubt: str | None) -> Run:
        root, fault = run.origin.root, None
        moved: list[Json] = []
        with ExitStack() as stack:
            if run.is_watched:
                try:
                    stack.enter_context(self._mirrors.lock(root, deadline))
                    moved = self._checkpoint_for(run, deadline)
                except FAULTS as error:
                    fault = explain_fault(error)
            with self._history.turn() as store:
                run = store.run(run.key) or run
                if run.ended_ms is None:
                    run.ended_ms, run.exit_code = self._history.now_ms(), exit_code
                    run.doubt = run.doubt or doubt
                    run.refs, run.moved_refs, run.fault = {}, moved, run.fault or fault
                    store.save_run(run)
        self.catch_up(lambda other: other != root and _is_nested(other, root), deadline)
        return run

    @contextmanager
    def _apart_from_runs(self, paths: list[str]) -> Iterator[None]:
        """Surround a file tool's change or an undo with checkpoints of its folders, where a run is open."""
        folders = {folder for path in paths for folder in folders_above(path)}
        with ExitStack() as stack:
            watched = []
            for root in sorted(filter(self._mirrors.exists, folders)):
                with _logging_faults(root):
                    stack.enter_context(self._mirrors.lock(root, time.monotonic() + TIME_LIMIT_S))
                    if root in self._watched_roots():
                        self._checkpoint(root, time.monotonic() + TIME_LIMIT_S, only=folders)
                        watched.append(root)
            try:
                yield
            finally:
                for root in watched:
                    with _logging_faults(root):
                        deadline = time.monotonic() + TIME_LIMIT_S
                        self._checkpoint(root, deadline, only=folders, exempt=folders.union(paths))

    def _checkpoint_for(self, run: Run, deadline: float) -> list[Json]:
        """Take a checkpoint whose differences are this run's, and return the refs that it has moved."""
        root = run.origin.root
        if not self._mirrors.exists(root):
            raise Lost
        scan = self._checkpoint(root, deadline, author_key=run.key)
        return moved_refs(run.refs, read_refs(root, scan.repositories))

    def _checkpoint(
        self,
        root: str,
        deadline: float,
        *,
        fill: bool = False,
        author_key: str | None = None,
        only: set[str] | None = None,
        exempt: set[str] | None = None,
    ) -> Scan:
        """Update the root's mirror, and record the differences if a run is open there. Hold its lock.

        The differences go to the run with `author_key`, or else the newest; those at `exempt` paths go to
        none. With `fill`, files that earlier checkpoints had no time for are copied too.
        """
        runs = self.open_runs()
        watched = [run for run in runs if run.is_watched]
        here = [run for run in watched if run.origin.root == root]
        roots_in_use = {run.origin.root for run in watched}
        with self._mirrors.open(root) as mirror:
            scan = Scan(root, mirror, deadline, settings_folder=self._settings_folder, mid_run=bool(here))
            scan.run(only)
            if here and scan.is_first:
                self._note_lost_start(here)
            if not scan.listings:
                return scan
            room = self._max_bytes - self._mirrors.size_of(roots_in_use - {root})
            copier = Copier(root, mirror, scan, room, deadline)
            differences = [found for found in copier.copy(fill=fill) if found.file.path not in (exempt or ())]
            if here and differences:
                author = next((run for run in here if run.key == author_key), here[-1])
                self._record(author, runs, copier, differences)
            copier.finish()
        self._mirrors.prune({root, *roots_in_use}, self._max_bytes)
        return scan

    def _record(self, author: Run, runs: list[Run], copier: Copier, differences: list[Difference]) -> None:
        """Put the differences down to `author`, and name the other runs that could have made them."""
        with self._history.turn() as store:
            # A root that holds this one, or lies in it, may have recorded some already.
            fresh = [found for found in differences if not store.has_recorded(found.file, author.started_ms)]
            undoable = [found for found in fresh if found.undoable]
            others = [
                run
                for run in runs
                if run.key != author.key and any(within(found.file.path, run.origin.root) for found in fresh)
            ]
            change_ids = []
            if undoable:
                shared_with = [
                    {"connector": run.origin.caller, "connector_id": run.origin.caller_id}
                    | {"is_task": run.is_task}
                    for run in others
                ]
                change = store.record(self._history.now_ms(), author, copier.records(undoable), shared_with)
                change_ids.append(change.id)
            lost = [[found.file.path, found.file.kind_of_change] for found in fresh if not found.undoable]
            for stale in (author, *others):
                if (run := store.run(stale.key)) is None:
                    continue
                if stale is author:
                    not_kept = list(map(list, dict(run.not_kept + lost).items()))
                    run.not_kept = not_kept[:_MAX_LISTED]
                    run.more_not_kept += len(not_kept[_MAX_LISTED:])
                else:
                    run.overlaps = (run.overlaps + change_ids)[-_MAX_LISTED:]
                store.save_run(run)
        self._history.tidy()

    def _note_lost_start(self, runs: list[Run]) -> None:
        for run in runs:
            run.fault = explain_fault(Lost())
            self._save(run)

    def _load(self, key: str) -> Run | None:
        with self._history.turn() as store:
            return store.run(key)

    def _save(self, run: Run) -> None:
        with self._history.turn() as store:
            store.save_run(run)

    def _watched_roots(self) -> list[str]:
        return sorted({run.origin.root for run in self.open_runs() if run.is_watched})


def _is_nested(one: str, other: str) -> bool:
    return within(one, other) or within(other, one)


@contextmanager
def _logging_faults(root: str) -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        log.warning("a checkpoint failed", root=root, cause=explain_fault(error))
