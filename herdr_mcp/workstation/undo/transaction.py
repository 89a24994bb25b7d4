"""Changing several files, all or none.

A change is recorded as pending, with the content it replaces, before any file is touched. New files
are then staged beside the old ones, and only when all are ready are they switched in. Whoever next
finds a pending change settles it: it stands if every file was switched, and is rolled back if not.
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
from herdr_mcp.workstation.undo.snapshots import Snapshot, fingerprint, take, take_or_refuse
from herdr_mcp.workstation.undo.steps import Step
from herdr_mcp.workstation.undo.store import Change, Origin, Store

log = get_logger("undo")


def carry_out(store: Store, at_ms: int, origin: Origin, steps: list[Step], acting: Callable[[], None]) -> str:
    # Deletions come last, so that a moved file is never without a name.
    steps = sorted(_with_moves(steps), key=lambda step: step.after is None)
    change = store.begin(at_ms, origin, steps, disk.missing_folders(steps))
    try:
        staged = _stage(store, change, steps)
    except BaseException:
        _drop(store, change)
        raise
    try:
        for position, step in enumerate(steps):
            with os_errors(show_name(step.path)):
                if staged[position]:
                    disk.switch(step, _temporary(change, position))
                else:
                    disk.rewrite_in_place(step)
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
    """False if some file is still in its new state, or between the two."""
    _discard_staged(change)
    try:
        now = [_take_if_any(file.path) for file in change.files]
        if not failed and list(map(fingerprint, now)) == [file.new for file in change.files]:
            store.finish(change)
            return True
        for position in reversed(range(len(now))):
            _roll_back(store, change, position, now[position])
    except (OSError, ToolError, sqlite3.Error) as error:
        log.warning("can't yet settle an interrupted change", change=change.id, cause=error)
        return False
    _drop(store, change)
    return True


def reversal(store: Store, change: Change, position: int, current: Snapshot | None) -> Step:
    file, old = change.files[position], store.replaced(change, position)
    if old and old.attributes and current and current.attributes:
        # Only what the change did is undone: a chmod since then stays.
        mode = current.attributes.mode if file.new_mode == old.attributes.mode else old.attributes.mode
        old = replace(old, attributes=current.attributes._replace(mode=mode))
    return Step(file.path, current, old)


def _stage(store: Store, change: Change, steps: list[Step]) -> list[bool]:
    with os_errors(show_name(steps[0].path)):
        disk.make_folders(change.folders)
    staged = []
    for position, step in enumerate(steps):
        with os_errors(show_name(step.path)):
            staged.append(disk.stage(step, _temporary(change, position)))
    rewrites = [step for step, ready in zip(steps, staged, strict=True) if not ready]
    if rewrites or len(steps) > 1:  # one rename is atomic without our help
        store.secure(change, rewrites)
    for step in steps:
        if fingerprint(take_or_refuse(step.path)) != fingerprint(step.before):
            message = f"{show_name(step.path)} changed while this call was under way."
            raise ToolError("file_changed", message, hint="Read it again.", retryable=True)
    return staged


def _roll_back(store: Store, change: Change, position: int, current: Snapshot | None) -> None:
    file = change.files[position]
    if fingerprint(current) == file.old and file.old != file.new:
        return
    step = reversal(store, change, position, current)
    if fingerprint(current) != file.new and not _is_torn(step, store.rewrite(change, file.path)):
        log.warning("left a file that was changed after a crash", path=show_name(file.path))
    elif disk.stage(step, _temporary(change, position)):
        disk.switch(step, _temporary(change, position))
    else:
        disk.rewrite_in_place(step)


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


def _is_torn(step: Step, new: bytes | None) -> bool:
    """Whether the file is a mix of its old and its new content, and so nobody's later work."""
    if new is None or not step.before or not step.after:
        return False
    found, old = step.before.content, step.after.content
    columns = islice(zip_longest(found, old, new), len(found))
    return len(found) >= min(len(old), len(new)) and all(byte in others for byte, *others in columns)
