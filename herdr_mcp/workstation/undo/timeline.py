"""One timeline of what file tools, commands and agents changed, with a diff for each change."""

import difflib
import operator
import os
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.document import Document
from herdr_mcp.workstation.undo.history import History, named_steps
from herdr_mcp.workstation.undo.records import Change, ChangedFile, Origin, Run
from herdr_mcp.workstation.undo.reports import (
    OUT_OF_REACH,
    describe,
    describe_origin,
    describe_run,
    named_files,
    shown_path,
)
from herdr_mcp.workstation.undo.snapshots import FOLDER, fingerprint, is_unread, take
from herdr_mcp.workstation.undo.steps import Step
from herdr_mcp.workstation.undo.store import MAX_DIFFED_BYTES

_CONTEXT = 3
_MAX_LINES_COMPARED = 5000  # difflib is quadratic or worse
_MAX_RUNS = 200


class Event(NamedTuple):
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


class FileDiff(NamedTuple):
    path: str  # relative to the change's root
    change: str  # added, modified or deleted
    old_mode: int | None
    new_mode: int | None
    hunks: str = ""
    omitted: str | None = None  # why there are no hunks: secret, binary, large, not_kept or folder

    def text(self) -> str:
        """Return it as a part of a unified diff."""
        name = self.path.replace("\n", "\\n").replace("\r", "\\r")
        lines = [f"diff --git a/{name} b/{name}\n"]
        if self.change != "modified":
            lines.append("new file\n" if self.change == "added" else "deleted file\n")
        elif None not in (self.old_mode, self.new_mode) and self.old_mode != self.new_mode:
            lines += [f"old mode 100{self.old_mode:03o}\n", f"new mode 100{self.new_mode:03o}\n"]
        if self.hunks:
            lines.append("--- /dev/null\n" if self.change == "added" else f"--- a/{name}\n")
            lines += ["+++ /dev/null\n" if self.change == "deleted" else f"+++ b/{name}\n", self.hunks]
        elif self.omitted:
            lines.append(f"({_WHY_OMITTED[self.omitted]})\n")
        return "".join(lines)


_WHY_OMITTED = {
    "secret": "This file may hold secrets, so its content is not shown.",
    "binary": "Binary content is not shown.",
    "large": "Too large to show.",
    "not_kept": "Its new content was not kept.",
    "folder": "A folder.",
}


class Timeline:
    """Every method blocks."""

    def __init__(self, history: History) -> None:
        self._history = history

    def events(self, changes: list[Change]) -> list[Event]:
        """Join each change to the command or task that made it."""
        with self._history.turn() as store:
            return [Event(change.at_ms, change, store.run(change.run_key)) for change in changes]

    def runs_without_changes(self, since_ms: int) -> list[Event]:
        """Return the commands and tasks that only moved a branch, or changed what can't be undone."""
        with self._history.turn() as store:
            runs = store.runs_without_changes(since_ms, _MAX_RUNS)
        return [
            Event(run.ended_ms or 0, None, run) for run in runs if run.moved_refs or run.not_kept or run.fault
        ]

    def version(self) -> str:
        with self._history.turn() as store:
            return store.version()

    def is_complete_since(self, since_ms: int) -> bool:
        """Return whether no change from that time on has been dropped."""
        with self._history.turn() as store:
            return store.pruned_until_ms() < max(since_ms, 1)

    def preview(self, changes: list[Change], others: list[Event], *, sweeping: bool) -> Json:
        """Say what undoing these changes would do. `others` are the runs among them that made no change."""
        plan, events = self._history.preview(changes, sweeping=sweeping), self.events(changes)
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

    def diff(
        self, change: Change, is_secret: Callable[[str], bool] = lambda _: False, start: int = 0
    ) -> Iterator[FileDiff]:
        """Yield each file's diff from the one at `start`, working it out only when it is asked for."""
        named = {file.path for file in named_files(change.files)}
        files = [(position, file) for position, file in enumerate(change.files) if file.path in named]
        for position, file in files[start:]:
            path = shown_path(file, change.origin.root)
            plain = FileDiff(path, file.kind_of_change, file.old_mode, file.new_mode)
            if file.is_folder or is_secret(file.path):
                yield plain._replace(omitted="folder" if file.is_folder else "secret")
            else:
                yield self._with_hunks(plain, change, position)

    def _with_hunks(self, diff: FileDiff, change: Change, position: int) -> FileDiff:
        file = change.files[position]
        if is_unread(file.new):
            return diff._replace(omitted="large")
        with self._history.turn() as store:
            if not store.state(change.id):
                return diff._replace(omitted="not_kept")
            replaced = store.replaced(change, position)
            new = b"" if file.new in (None, FOLDER) else store.brought(change, position)
        old = replaced.content if replaced else b""
        if new is None and (new := _content_if_unchanged(file)) is None:
            return diff._replace(omitted="not_kept")
        if max(len(old), len(new)) > MAX_DIFFED_BYTES:
            return diff._replace(omitted="large")
        try:
            return diff._replace(hunks="".join(_hunks(_lines(old, file.old), _lines(new, file.new))))
        except ToolError:
            return diff._replace(omitted="binary")


def beyond_undo(events: list[Event]) -> Json:
    """Return what undoing these leaves as it is. That is nothing if only file tools made them."""
    runs = {event.run.key: event.run for event in events if event.run}.values()
    found = {
        "moved_refs": [moved for run in runs for moved in run.moved_refs],
        "not_kept": sorted({show_name(path) for run in runs for path, _ in run.not_kept}),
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


def _undo_action(step: Step) -> str:
    if step.after is None:
        return "remove"
    return "restore" if step.before else "bring_back"


def _content_if_unchanged(file: ChangedFile) -> bytes | None:
    try:
        present = take(file.path)
    except (OSError, ToolError):
        return None
    return present.content if present and fingerprint(present) == file.new else None


def _lines(content: bytes, stored_fingerprint: str | None) -> list[str]:
    if stored_fingerprint and stored_fingerprint.startswith("symlink:"):
        return [f"symlink to {show_name(os.fsdecode(content))!r}\n"]
    text = Document.decode("", content).text.encode(errors="replace").decode() if content else ""
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + [f"{rest}\n\\ No newline at end of file\n"] * bool(rest)


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    head, tail = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) <= _MAX_LINES_COMPARED:
        groups = list(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT))
    else:
        groups = [[("replace", 0, len(old), 0, len(new))]]
    for group in groups:
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        yield f"@@ -{_range(head, old_start, old_end)} +{_range(head, new_start, new_end)} @@\n"
        for tag, old_start, old_end, new_start, new_end in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_start:old_end])
            if tag != "equal":
                yield from ("+" + line for line in new[new_start:new_end])


def _common_length(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, old, new)))


def _range(skipped: int, start: int, end: int) -> str:
    return f"{skipped + start + (end > start)},{end - start}"
