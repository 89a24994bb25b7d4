"""The owner's view of what changed, and the owner's undo, to which no root or read-only mode applies."""

import sqlite3
import time
from contextlib import closing, suppress
from typing import NamedTuple

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.audit import AuditLog
from herdr_mcp.core.call import Call
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.settings import Settings
from herdr_mcp.workstation.undo.diffs import diff_of
from herdr_mcp.workstation.undo.history import Chosen, History
from herdr_mcp.workstation.undo.records import Change, Origin
from herdr_mcp.workstation.undo.timeline import Timeline, TimelineEntry, beyond_undo, is_by, still_standing


class Selection(NamedTuple):
    """The changes that the owner has picked, to see or to undo."""

    changes: list[Change]  # oldest first
    other_runs: list[TimelineEntry]  # commands and tasks of that time that left nothing to undo
    chosen: Chosen = "by_id"
    complete: bool = True  # False if some changes of that time are no longer kept


class Review:
    """Selects, shows and undoes changes for the owner. Every method blocks."""

    def __init__(self, settings: Settings, history: History) -> None:
        self._settings = settings
        self._history = history
        self.timeline = Timeline(history)

    def newest(self, limit: int) -> list[TimelineEntry]:
        return self.timeline.events(self._history.find(lambda _: True, limit))

    def named(self, change_id: str | None, connector: str | None = None) -> Selection:
        """Select one change. With no id, the newest that stands, so that repeated undos walk back."""
        if change_id is None:
            newest = self._history.find(
                lambda change: _stands(change) and (not connector or is_by(change.origin, connector)), 1
            )
            if not newest:
                return Selection([], [])
            standing = self._history.standing(self._history.whole(newest[0].id))
            return Selection(standing, [], "some")
        return Selection(self._history.whole(change_id), [])

    def since(self, since_ms: int, connector: str | None, *, standing_only: bool) -> Selection:
        """Select all that happened from that time on, or one connector's part in it."""
        changes, others = self._history.since(since_ms), self.timeline.runs_without_changes(since_ms)
        if connector:
            origins = [change.origin for change in changes] + [run.origin for _, _, run in others if run]
            if origins and not any(is_by(origin, connector) for origin in origins):
                names = ", ".join(sorted({origin.caller for origin in origins}))
                raise UserError(printable(f"{connector} changed nothing in that time. These did: {names}."))
            others = [event for event in others if event.run and is_by(event.run.origin, connector)]
            own = [change for change in changes if is_by(change.origin, connector)]
            changes = still_standing(own) if standing_only else own
        return Selection(
            changes, others, "some" if connector else "all", self.timeline.is_complete_since(since_ms)
        )

    def onward(self, first_id: str, last_id: str | None = None) -> Selection:
        """Select a change and all that came after it, or as far as `last_id`."""
        changes = self._history.onward(first_id)
        if last_id:
            last = self._history.whole(last_id)[0]
            changes = [change for change in changes if change.number <= last.number] or changes[:1]
        return Selection(changes, self.timeline.runs_without_changes(changes[0].at_ms), "all")

    def diff(self, change: Change | None) -> str:
        """Return a change's whole diff, secret files included."""
        return "".join(file.text() for file in diff_of(self._history, change)) if change else ""

    def preview(self, selection: Selection) -> Json:
        plan = self.timeline.preview(self._to_undo(selection), selection.other_runs, selection.chosen)
        return plan | {"complete": selection.complete}

    def undo(self, selection: Selection, caller: Caller, *, force: bool) -> Json:
        """Undo the selection as one change, note that in the audit log, and return a payload with `ok`."""
        changes = selection.changes
        call = Call(caller, "herdr_call", {"method": "herdr_mcp.change.undo"}, 0, target=changes[0].id)
        started = time.perf_counter()
        try:
            changes = self._to_undo(selection)
            result = self._history.undo(changes, Origin.of(call, ""), chosen=selection.chosen, force=force)
            payload = (
                {"ok": True} | result | beyond_undo(self.timeline.events(changes) + selection.other_runs)
            )
        except ToolError as error:
            payload = error.payload()
        took_ms = round((time.perf_counter() - started) * 1000, 2)
        with suppress(sqlite3.Error, UserError), closing(AuditLog.open(self._settings.home)) as audit:
            audit.record(call, str(payload.get("code", "ok")), took_ms, payload)
        return payload

    def _to_undo(self, selection: Selection) -> list[Change]:
        """Leave out an id's undone parts. In a span of time, an undo cancels what it undid by itself."""
        return self._history.standing(selection.changes) if selection.chosen == "by_id" else selection.changes


def _stands(change: Change) -> bool:
    return change.state == "applied" and not change.origin.undoes
