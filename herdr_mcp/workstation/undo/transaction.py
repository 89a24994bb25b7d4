"""Changing several files, all or none.

A change is recorded as pending, with the content it replaces, before any file is touched. New files
are then staged beside the old ones, and only when all are ready are they switched in. (One whose
folder is itself being changed is staged when its turn comes.) Whoever next finds a pending change
settles it: it stands if every file was switched, and is rolled back, last step first, if not.
Callers hold the history's lock.
"""

import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice, zip_longest

from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.logs import get_logger
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.undo import steps as disk
from herdr_mcp.workstation.undo.records import Change, ChangedFile, Origin
from herdr_mcp.workstation.undo.snapshots import FOLDER, FileSnapshot, fingerprint, spelt_twice, take_any
from herdr_mcp.workstation.undo.steps import FileStep
from herdr_mcp.workstation.undo.store import Store

log = get_logger("undo")


def carry_out(
    store: Store,
    at_ms: int,
    origin: Origin,
    steps: list[FileStep],
    acting: Callable[[], None],
    flips: set[str],
) -> str:
    """Take all the steps or none, and return the change's id. `flips` are the changes that it reverses."""
    twins = spelt_twice(step.path for step in steps)
    steps = _in_order(_with_moves(steps), twins)
    changing = {step.path for step in steps if step.has_folder}
    waiting = {step.path for step in steps if changing and changing & set(disk.folders_above(step.path))}
    folders = disk.missing_folders([step for step in steps if step.path not in waiting])
    change = store.begin(at_ms, origin, steps, folders, flips)
    try:
        staged = _stage(store, change, steps, waiting)
        _require_as_planned(steps, twins)
    except BaseException:
        _drop(store, change)
        raise
    try:
        _switch(store, change, steps, staged)
    except BaseException as error:
        if settle(store, change, failed=True):
            raise
        acting()
        message = f"The change failed half-way, and so did putting the files back. {error}"
        hint = "Their old content is kept, and is put back as soon as that can be done."
        raise ToolError("change_incomplete", message, hint=hint) from error
    acting()
    with suppress(sqlite3.Error):  # then it is settled, as standing, later
        store.finish(change)
    return change.id


def settle(store: Store, change: Change, *, failed: bool = False) -> bool:
    """Finish or roll back a pending change. Return False if some file is still not as it should be."""
    _discard_staged(change)
    twins = spelt_twice(file.path for file in change.files)
    try:
        if not failed and all(_is_new(file, _present(file.path, twins)) for file in change.files):
            store.finish(change)
            return True
        disk.unlock_folders([file.path for file in change.files if file.has_folder])
        for position, file in reversed(list(enumerate(change.files))):
            _roll_back(store, change, position, _present(file.path, twins))
        disk.set_folder_modes(
            {file.path: file.old_mode for file in change.files if file.old == FOLDER and file.old_mode}
        )
    except (OSError, ToolError, sqlite3.Error) as error:
        log.warning("can't yet settle an interrupted change", change=change.id, cause=error)
        return False
    _drop(store, change)
    return True


def reversal(
    path: str, old: FileSnapshot | None, current: FileSnapshot | None, *, restore_mode: bool
) -> FileStep:
    """Return the step that brings `old` back. Only what the change did is undone: a later chmod stays."""
    if old and old.attributes and current and current.attributes and old.is_folder == current.is_folder:
        if current.attributes.identity != old.attributes.identity:
            # It may be a hard link to some other file now, which a rewrite in place would overwrite.
            current = replace(current, irreplaceable=False)
        assert current.attributes
        mode = old.attributes.mode if restore_mode else current.attributes.mode
        extended = old.attributes.extended | current.attributes.extended
        old = replace(old, attributes=current.attributes._replace(mode=mode, extended=extended))
    return FileStep(path, current, old)


def _in_order(steps: list[FileStep], twins: set[str]) -> list[FileStep]:
    """Order the steps so that each can be taken, and so that the reverse order takes them back.

    Deletions come last, so that a moved file is never without a name, unless they are in the way.
    """
    in_the_way = twins | {step.path for step in steps if step.has_folder and step.before and step.after}

    def rank(step: FileStep) -> tuple[int, int]:
        depth = step.path.count("/")
        if step.after:
            return 1, depth if step.after.is_folder else 1 << 30
        early = in_the_way and in_the_way & {step.path, *disk.folders_above(step.path)}
        return 0 if early else 2, -depth if step.has_folder else -1 << 30

    return sorted(steps, key=rank)


def _stage(store: Store, change: Change, steps: list[FileStep], waiting: set[str]) -> dict[int, bool]:
    """Stage what can be staged now. Return, by position, whether each was, or must be rewritten in place."""
    with os_errors(show_name(steps[0].path)):
        disk.make_folders(change.folders)
    staged, last = {}, _last_file(steps)
    for position, step in enumerate(steps):
        if step.path not in waiting:
            with os_errors(show_name(step.path)):
                staged[position] = disk.stage(step, _temporary(change, position), flush_drive=step is last)
    rewrites = [steps[position] for position, ready in staged.items() if not ready]
    if rewrites or len(steps) > 1:  # one rename is atomic without our help
        store.secure(change, rewrites)
    return staged


def _require_as_planned(steps: list[FileStep], twins: set[str]) -> None:
    for step in steps:
        with os_errors(show_name(step.path)):
            found = take_any(step.path, as_spelt=step.path in twins)
        if fingerprint(found) != fingerprint(step.before):
            message = f"{show_name(step.path)} changed while this call was under way."
            raise ToolError("file_changed", message, hint="Read it again.", retryable=True)


def _switch(store: Store, change: Change, steps: list[FileStep], staged: dict[int, bool]) -> None:
    root, last = show_name(change.origin.root), _last_file(steps)
    with os_errors(root):
        disk.unlock_folders([step.path for step in steps if step.has_folder])
    for position, step in enumerate(steps):
        temporary = _temporary(change, position)
        with os_errors(show_name(step.path)):
            if position not in staged:
                staged[position] = disk.stage(step, temporary, flush_drive=step is last)
                if not staged[position]:
                    store.secure(change, [step])
            if staged[position]:
                disk.switch(step, temporary)
            else:
                disk.rewrite_in_place(step)
    with os_errors(root):
        disk.set_folder_modes(
            {file.path: file.new_mode for file in change.files if file.new == FOLDER and file.new_mode}
        )


def _last_file(steps: list[FileStep]) -> FileStep | None:
    return next((step for step in reversed(steps) if step.after and step.after.is_file), None)


def _is_new(file: ChangedFile, current: FileSnapshot | None) -> bool:
    if fingerprint(current) != file.new:
        return False
    mode_tells = file.new in (FOLDER, file.old) and file.new_mode is not None
    return not mode_tells or (current is not None and current.mode == file.new_mode)


def _roll_back(store: Store, change: Change, position: int, current: FileSnapshot | None) -> None:
    file = change.files[position]
    if fingerprint(current) == file.old and file.old != file.new:
        return
    old = store.replaced(change, position)
    step = reversal(file.path, old, current, restore_mode=file.old_mode != file.new_mode)
    half_swapped = current is None and file.has_folder  # between a file and a folder there is nothing
    ours = half_swapped or fingerprint(current) == file.new
    if not (ours or _is_torn(step, store.rewrite(change, file.path))) or _leaves_content(step):
        log.warning("left a file that was changed after a crash", path=show_name(file.path))
    elif disk.stage(step, _temporary(change, position)):
        disk.switch(step, _temporary(change, position))
    else:
        disk.rewrite_in_place(step)


def _leaves_content(step: FileStep) -> bool:
    """Return whether the step would remove a folder that isn't empty."""
    removes = fingerprint(step.before) == FOLDER != fingerprint(step.after)
    return removes and bool(os.listdir(step.path))


def _drop(store: Store, change: Change) -> None:
    _discard_staged(change)
    disk.remove_empty_folders(change.folders)
    with suppress(sqlite3.Error):
        store.forget(change)


def _discard_staged(change: Change) -> None:
    for position, file in enumerate(change.files):
        disk.discard(file.path, _temporary(change, position))


def _temporary(change: Change, position: int) -> str:
    return f".herdr-mcp-{change.id}-{position}.tmp"


def _present(path: str, twins: set[str]) -> FileSnapshot | None:
    usual = os.path.islink(path) or os.path.isfile(path) or os.path.isdir(path)
    return take_any(path, as_spelt=path in twins) if usual else None


def _with_moves(steps: list[FileStep]) -> list[FileStep]:
    """Mark the files that only move, so that each stays the same file, with its hard links and its time."""
    leaving = {
        step.before.attributes.identity: step
        for step in steps
        if step.before and step.before.attributes and step.before.is_file and not step.after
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


def _is_torn(step: FileStep, new: bytes | None) -> bool:
    """Return whether the file is a mix of its old and its new content, and so nobody's later work."""
    if new is None or not step.before or not step.after:
        return False
    found, old = step.before.content, step.after.content
    columns = islice(zip_longest(found, old, new), len(found))
    return len(found) >= min(len(old), len(new)) and all(byte in others for byte, *others in columns)
