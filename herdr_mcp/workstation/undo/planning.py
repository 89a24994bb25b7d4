"""Working out the steps that take back one change or many, and whose work they would discard."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.opening import scanning
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.undo.records import Change, ChangedFile
from herdr_mcp.workstation.undo.snapshots import (
    FOLDER,
    FileSnapshot,
    fingerprint,
    spelt_twice,
    take_any,
    unread_fingerprint,
)
from herdr_mcp.workstation.undo.steps import FileStep, folders_above
from herdr_mcp.workstation.undo.store import Store
from herdr_mcp.workstation.undo.transaction import reversal

# Why undoing a file needs force.
CHANGED_SINCE = "changed_since"  # by someone else, after one of these changes
MAYBE_OTHERS = "maybe_others"  # while someone else may have been working too
ONLY_COPY = "only_copy"  # it may hold what its command took from a file that wasn't kept

_LARGE_BYTES = 1024 * 1024  # from here on, a checkpoint may not keep a file


@dataclass(slots=True)
class UndoPlan:
    """The steps that would undo some changes, and the conflicts in their way."""

    changes: list[Change]  # oldest first
    steps: list[FileStep] = field(default_factory=list)
    conflicts: dict[str, str] = field(default_factory=dict)  # each path's reason


class _Touch(NamedTuple):
    """One change's part in the story of one path."""

    change: Change
    position: int | None  # None: a folder that a file tool made on its way
    file: ChangedFile


def plan_undo(store: Store, changes: list[Change], doubtful: set[str]) -> UndoPlan:
    """Plan putting each path back as it was before the first of these changes touched it.

    `doubtful` holds the ids of those that may include the work of someone who isn't being undone.
    """
    stories: dict[str, list[_Touch]] = defaultdict(list)
    for change in changes:
        for folder in change.folders:
            stories[folder].append(_Touch(change, None, ChangedFile(folder, None, FOLDER, None, None)))
        for position, file in enumerate(change.files):
            stories[file.path].append(_Touch(change, position, file))
    plan, twins = UndoPlan(changes), spelt_twice(stories)
    for path, story in stories.items():
        with os_errors(show_name(path)):
            current = take_any(path, as_spelt=path in twins)
            step = _step_back(store, story, current)
            if step is None:
                continue
            plan.steps.append(step)
            if all(touch.file.is_folder for touch in story) and fingerprint(current) in (None, FOLDER):
                continue  # a folder holds no work of its own
            if not _is_unbroken(story, current):
                plan.conflicts[path] = CHANGED_SINCE
            elif any(touch.change.id in doubtful for touch in story):
                plan.conflicts[path] = MAYBE_OTHERS
    plan.conflicts |= {
        path: ONLY_COPY for path in _only_copies(store, plan, stories) if path not in plan.conflicts
    }
    plan.steps = _with_missing_folders(_sparing_full_folders(plan.steps))
    return plan


def _step_back(store: Store, story: list[_Touch], current: FileSnapshot | None) -> FileStep | None:
    """Return the step back to the start of a path's story, or None if it is there already."""
    first = story[0]
    if len(story) > 1 and first.file.old == story[-1].file.new != fingerprint(current):
        return None  # these changes cancel out, and the rest is someone else's
    old = None if first.position is None else store.replaced(first.change, first.position)
    restore_mode = any(touch.file.old_mode != touch.file.new_mode for touch in story)
    step = reversal(first.file.path, old, current, restore_mode=restore_mode)
    if fingerprint(current) != first.file.old:
        return step
    return step if current and step.after and current.mode != step.after.mode else None


def _is_unbroken(story: list[_Touch], current: FileSnapshot | None) -> bool:
    """Return whether these changes alone took the path from its old state to its present one."""
    last = story[-1].file
    if any(earlier.file.new != later.file.old for earlier, later in zip(story, story[1:], strict=False)):  # noqa: RUF007
        return False
    return last.new == fingerprint(current) or (
        current is not None and last.new == unread_fingerprint(os.lstat(last.path))
    )


def _only_copies(store: Store, plan: UndoPlan, stories: dict[str, list[_Touch]]) -> Iterator[str]:
    """Yield the paths whose content may be all that is left of something that can't be brought back.

    After `mv` or `gzip` of a file too large to keep, an undo would remove the new name and not restore
    the old. Nothing shows where a file's content went, so this goes by what else the same run lost.
    """
    runs = filter(None, map(store.run, {change.run_key for change in plan.changes}))
    losses = {run.key: {kind for _, kind in run.not_kept} - {"added"} for run in runs}
    returning = {fingerprint(step.after) for step in plan.steps}
    for step in plan.steps:
        going = step.before
        if not (going and going.is_file and going.content) or fingerprint(going) in returning:
            continue
        for change, _, file in stories[step.path]:
            lost = losses.get(change.run_key or "", set())
            if ("deleted" in lost and file.old is None) or (lost and len(going.content) > _LARGE_BYTES):
                yield step.path


def _sparing_full_folders(steps: list[FileStep]) -> list[FileStep]:
    """Leave out the removal of each folder that would still hold something."""
    leaving = {step.path for step in steps if step.after is None}
    spared = set()
    for step in sorted(steps, key=lambda step: step.path, reverse=True):
        if not fingerprint(step.before) == FOLDER != fingerprint(step.after):
            continue
        with os_errors(show_name(step.path)), scanning(step.path) as entries:
            if all(f"{step.path}/{entry.name}" in leaving for entry in entries):
                continue
        if step.after:
            raise _in_the_way(step.path, "is now a folder with other files in it")
        leaving.remove(step.path)
        spared.add(step.path)
    return [step for step in steps if step.path not in spared]


def _with_missing_folders(steps: list[FileStep]) -> list[FileStep]:
    """Add the folders that returning files need and that someone has since removed."""
    planned = {step.path: step for step in steps}
    standing: set[str] = set()
    for step in filter(lambda step: step.after, steps):
        for folder in folders_above(step.path):
            if folder in standing or (folder in planned and fingerprint(planned[folder].after) == FOLDER):
                break
            with os_errors(show_name(folder)):
                found = take_any(folder)
            if folder not in planned and fingerprint(found) == FOLDER:
                standing.add(folder)
                break
            if found or folder in planned:
                raise _in_the_way(folder, "is no longer a folder")
            planned[folder] = FileStep(folder, None, FileSnapshot(b"", "", is_folder=True))
    return list(planned.values())


def _in_the_way(path: str, why: str) -> ToolError:
    message = f"{show_name(path)} {why}, so nothing was undone."
    return ToolError("file_changed", message, hint="Move it away first.", files=[show_name(path)])
