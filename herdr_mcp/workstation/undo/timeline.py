"""One timeline of what file tools, commands and agents changed, and what undoing it would do."""

from typing import NamedTuple

from herdr_mcp.contract.results import Json
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.undo.history import Chosen, History, named_steps
from herdr_mcp.workstation.undo.records import Change, Origin, Run
from herdr_mcp.workstation.undo.reports import (
    OUT_OF_REACH,
    describe,
    describe_origin,
    describe_run,
    not_kept_names,
)
from herdr_mcp.workstation.undo.steps import FileStep

_MAX_RUNS = 200


class TimelineEntry(NamedTuple):
    """A change, or a run that has something to tell but nothing to undo."""

    at_ms: int
    change: Change | None
    run: Run | None

    def describe(self, *, with_text: bool = True) -> Json:
        about_run = describe_run(self.run, with_text=with_text) if self.run else {}
        if self.change:
            return describe(self.change) | about_run
        assert self.run
        nothing: Json = {"change_id": None, "at_ms": self.at_ms, "files": [], "undone": False}
        return nothing | describe_origin(self.run.origin) | about_run


class Timeline:
    """Joins changes to the commands and tasks that made them. Every method blocks."""

    def __init__(self, history: History) -> None:
        self._history = history

    def events(self, changes: list[Change]) -> list[TimelineEntry]:
        """Join each change to the command or task that made it."""
        with self._history.turn() as store:
            return [TimelineEntry(change.at_ms, change, store.run(change.run_key)) for change in changes]

    def runs_without_changes(self, since_ms: int) -> list[TimelineEntry]:
        """Return the commands and tasks that only moved a branch, or changed what can't be undone."""
        with self._history.turn() as store:
            runs = store.runs_without_changes(since_ms, _MAX_RUNS)
        return [
            TimelineEntry(run.ended_ms or 0, None, run)
            for run in runs
            if run.moved_refs or run.not_kept or run.fault
        ]

    def version(self) -> str:
        with self._history.turn() as store:
            return store.version()

    def is_complete_since(self, since_ms: int) -> bool:
        """Return whether no change from that time on has been dropped."""
        with self._history.turn() as store:
            return store.pruned_until_ms() < max(since_ms, 1)

    def preview(self, changes: list[Change], others: list[TimelineEntry], chosen: Chosen) -> Json:
        """Say what undoing these changes would do. `others` are the runs among them that made no change."""
        plan, events = self._history.preview(changes, chosen=chosen), self.events(changes)
        files = [
            {"path": show_name(step.path), "action": _undo_action(step)}
            | ({"conflict": plan.conflicts[step.path]} if step.path in plan.conflicts else {})
            for step in named_steps(plan.steps)
        ]
        return {
            "changes": [event.describe() for event in events],
            "files": sorted(files, key=lambda file: ("conflict" not in file, file["path"])),
            "conflicts": len(plan.conflicts),
        } | beyond_undo(events + others)


def beyond_undo(events: list[TimelineEntry]) -> Json:
    """Return what undoing these leaves as it is. That is nothing if only file tools made them."""
    runs = {event.run.key: event.run for event in events if event.run}.values()
    found = {
        "moved_refs": [moved for run in runs for moved in run.moved_refs],
        "not_kept": sorted({name for run in runs for name in not_kept_names(run)}),
        "no_checkpoint": sorted({run.fault for run in runs if run.fault}),
        "hint": OUT_OF_REACH if runs else None,
    }
    return {name: value for name, value in found.items() if value}


def still_standing(changes: list[Change]) -> list[Change]:
    """Leave out those of one connector's changes that are undone, and its undos of them."""
    own = {change.id: change for change in changes}

    def cancels_own(change: Change) -> bool:
        while change.origin.undoes in own:
            change = own[change.origin.undoes]
            if not change.origin.undoes:
                return True
        return False

    return [change for change in own.values() if change.state == "applied" and not cancels_own(change)]


def is_by(origin: Origin, name_or_id: str) -> bool:
    return name_or_id == origin.caller_id or name_or_id.casefold() == origin.caller.casefold()


def _undo_action(step: FileStep) -> str:
    if step.after is None:
        return "remove"
    return "restore" if step.before else "bring_back"
