"""Changes and runs, as callers and the owner are told of them."""

import os

from herdr_mcp.contract.budget import fitting_items
from herdr_mcp.contract.results import Json
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.undo.records import Change, ChangedFile, Origin, Run
from herdr_mcp.workstation.undo.steps import folders_above

OUT_OF_REACH = (
    "Undo restores files in the root. It can't take back a commit, a push, a change to a database or "
    "a service, or anything outside the root."
)
_ACTIONS = {"added": "add", "modified": "update", "deleted": "delete"}
# A command's result is mostly its output, so these lists together stay under 4 KB.
_MAX_LISTED = 50
_FILES_BYTES = 1400
_OTHER_LIST_BYTES = 1000
_LONG_ENOUGH_TO_EDIT_MS = 1000


def run_result(run: Run, changes: list[Change]) -> Json:
    """Return the fields that a command's or task's result gains: none if it changed nothing."""
    root = run.origin.root
    files = {shown_path(file, root): file.kind_of_change for file in named_files(net_effect(changes))}
    result: Json = {"change_id": changes[0].id} if files else {}
    not_kept = {show_name(os.path.relpath(path, root)): kind for path, kind in run.not_kept}
    if files := files | not_kept:
        listed = [{"path": path, "change": kind} for path, kind in sorted(files.items())[:_MAX_LISTED]]
        result["changed_files"] = fitting_items(listed, _FILES_BYTES)
        if len(result["changed_files"]) < (total := len(files) + run.more_not_kept):
            result |= {"changed_files_total": total, "changed_files_truncated": True}
    beyond_undo = {"not_kept": list(not_kept), "moved_refs": run.moved_refs}
    result |= with_short_lists(
        {name: found for name, found in beyond_undo.items() if found}, _OTHER_LIST_BYTES
    )
    if run.more_not_kept:
        result["not_kept_total"] = len(not_kept) + run.more_not_kept
    shared = any(change.shared_with for change in changes)
    if run.overlaps or (files and shared):
        result["overlapped"] = True
    if notes := _notes(run, changed=bool(files), shared=shared):
        result["changes_note"] = " ".join(notes)
    return result | (no_checkpoint(run.fault) if run.fault else {})


def no_checkpoint(reason: str) -> Json:
    return {
        "no_checkpoint": f"There is no checkpoint, because {reason}. Changes may not be listed or undone."
    }


def describe_origin(origin: Origin) -> Json:
    optional = {"undoes": origin.undoes, "connector_id": origin.caller_id, "chat_id": origin.chat_id}
    always = {"root": show_name(origin.root), "tool": origin.tool, "connector": origin.caller}
    return always | {name: value for name, value in optional.items() if value}


def describe(change: Change) -> Json:
    """Return a change as `herdr_mcp.change.list` and `undo --list` give it."""
    sharers = sorted({other["connector"] for other in change.shared_with})
    return {
        "change_id": change.id,
        "at_ms": change.at_ms,
        **describe_origin(change.origin),
        "files": [
            {"path": shown_path(file), "action": _ACTIONS[file.kind_of_change]}
            for file in named_files(change.files)
        ],
        "undone": change.state == "undone",
    } | ({"shared_with": sharers} if sharers else {})


def describe_run(run: Run, *, with_text: bool = True) -> Json:
    """Return what the timeline adds for a command or task."""
    fields = {
        "agent" if run.is_task else "command": run.text if with_text else None,
        "running": run.ended_ms is None,
        "moved_refs": run.moved_refs,
        "not_kept": not_kept_names(run),
        "may_hold_others_work": run.may_hold_others_work,
        "no_checkpoint": [run.fault] if run.fault else None,
    }
    exit_code = {} if run.exit_code is None else {"exit_code": run.exit_code}
    return {name: value for name, value in fields.items() if value} | exit_code


def not_kept_names(run: Run) -> list[str]:
    """Name the files that a run changed beyond undo. Those too many to list are counted, in first place."""
    unlisted = [f"({run.more_not_kept} files besides these)"] if run.more_not_kept else []
    return unlisted + [show_name(path) for path, _ in run.not_kept]


def with_short_lists(fields: Json, room: int) -> Json:
    """Cut each list to `room` bytes, and give the full length of one that was cut as `NAME_total`."""
    short = dict(fields)
    for name, value in fields.items():
        if isinstance(value, list) and len(kept := fitting_items(value, room)) < len(value):
            short |= {name: kept, f"{name}_total": len(value)}
    return short


def net_effect(changes: list[Change]) -> list[ChangedFile]:
    """Return each path's change from before the first of these to after the last."""
    files: dict[str, ChangedFile] = {}
    for file in (file for change in changes for file in change.files):
        files[file.path] = files.get(file.path, file)._replace(new=file.new, new_mode=file.new_mode)
    return [file for file in files.values() if (file.old, file.old_mode) != (file.new, file.new_mode)]


def named_files(files: list[ChangedFile]) -> list[ChangedFile]:
    """Leave out each folder that came or went with a path in it."""
    implied = {folder for file in files for folder in folders_above(file.path)}
    return [file for file in files if not (file.is_folder and file.path in implied and file.old != file.new)]


def shown_path(file: ChangedFile, root: str | None = None) -> str:
    """Spell a path for a result, relative to `root` if one is given. A folder's ends in a slash."""
    path = file.path.removeprefix(f"{root}/") if root else file.path
    return show_name(path) + "/" * file.is_folder


def _notes(run: Run, *, changed: bool, shared: bool) -> list[str]:
    notes = []
    took_ms = (run.ended_ms or 0) - run.started_ms
    if changed and shared:
        notes.append("This overlapped another command or task, whose changes can't be told from its own.")
    if run.overlaps:
        ids = ", ".join(run.overlaps[-3:])
        notes.append(f"Changes made while it overlapped another command or task are in {ids}.")
    if changed and run.doubt:
        notes.append(run.doubt)
    elif changed and took_ms >= _LONG_ENOUGH_TO_EDIT_MS:
        notes.append(
            f"Whatever the owner or another program edited in those {took_ms // 1000} s is listed too."
        )
    if run.not_kept:
        notes.append(
            "Undo can't restore what not_kept lists: it was too large, or is left out of checkpoints."
        )
    if run.moved_refs:
        notes.append("Undo restores files only, not branches, and can't take back a push.")
    return notes
