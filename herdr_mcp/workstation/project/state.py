"""A project as it is now: its files, what Git says of it, and what connectors last did there."""

import asyncio
import os
import re
from contextlib import aclosing, closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from herdr_mcp.contract.budget import fitting_items, fitting_text, json_size
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.audit import AuditLog
from herdr_mcp.core.database import open_read_only
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.roots import within
from herdr_mcp.workstation.git import diffs, history, status
from herdr_mcp.workstation.git.paging import page
from herdr_mcp.workstation.git.scope import Scope

_TREE_BYTES = 1500
_OPENED_ENTRIES = 30  # a longer run of names tells a model less than it costs
_CHANGED_BYTES = 1200
_DIFF_BYTES = 3000
_DIFF_FILES = 10  # more would hardly fit, so Git is spared the work
_DIFF_SECONDS = 5
_LINE_BYTES = 140
_RECENT = 5
_CALLS_LOOKED_THROUGH = 50_000
_BRANCH = re.compile(r"(?:No commits yet on )?(.*?)(?:\.\.\.(.*))?")
_CONFLICTS = (b"DD", b"AU", b"UD", b"UA", b"DU", b"AA", b"UU")
_CHANGES = {b"D": "deleted", b"R": "renamed", b"A": "added", b"?": "added"}
_VERBS = {
    "herdr_fs_edit": "edited",
    "herdr_fs_write": "wrote",
    "herdr_fs_patch": "patched",
    "herdr_exec": "ran",
}


def shallow_tree(entries: list[Json]) -> list[str]:
    """Return a listing's top level and what is in its folders, as far as that fits, the smallest first.

    A folder's name ends with a slash. One that isn't opened says how many entries it has.
    """
    inside: dict[str, list[str]] = {}
    for entry in entries:
        top, _, rest = entry["name"].partition("/")
        name = entry["name"] + "/" * (entry["type"] == "dir")
        if rest:
            inside[f"{top}/"].append(name)
        else:
            inside[name] = []
    rows = {name: [f"{name} ({len(names)} entries)" if names else name] for name, names in inside.items()}
    room = _TREE_BYTES - json_size(list(rows.values()))
    for name in sorted(inside, key=lambda name: json_size(inside[name])):
        if 0 < len(inside[name]) <= _OPENED_ENTRIES and (room := room - json_size(inside[name])) >= 0:
            rows[name] = [name, *inside[name]]
    tree = [row for group in rows.values() for row in group]
    if len(shown := fitting_items(tree, _TREE_BYTES)) == len(tree):
        return tree
    return [*shown, f"({len(tree) - len(shown)} more)"]


async def git_state(scope: Scope) -> Json:
    """Return the branch, the uncommitted work, any operation in progress, and the last commits."""
    state: Json = {}
    changed = []
    async with aclosing(status.changes(scope)) as changes:
        async for change in changes:
            if change.state != b"##":
                changed.append(_changed_file(change))
            elif found := _BRANCH.fullmatch(_line(change.names[0])):
                state = {"branch": found[1]} | ({"upstream": found[2]} if found[2] else {})
    state["changed_files"] = fitting_items(changed, _CHANGED_BYTES)
    if more := len(changed) - len(state["changed_files"]):
        state["more_changed_files"] = more
    if 0 < len(changed) <= _DIFF_FILES:
        state |= await _short_diff(scope)
    if operation := await status.operation_in_progress(scope):
        state["in_progress"] = operation
    async with aclosing(history.log(scope, "HEAD", _RECENT)) as commits:
        return state | {"commits": [_line(commit.rstrip()) async for commit in commits]}


async def _short_diff(scope: Scope) -> Json:
    """Return the files' diff against HEAD, if it is short. A part of it could pass for the whole."""
    with suppress(ToolError, TimeoutError):  # the rest stands, and herdr_git will name the cause
        found = await asyncio.wait_for(page(diffs.diff(scope, "HEAD"), 0, _DIFF_BYTES), _DIFF_SECONDS)
        if found["output"] and not found.get("truncated") and not scope.notes.get("warnings"):
            return {"diff": found["output"]}
    return {}


def _changed_file(change: status.StatusEntry) -> Json:
    kind = next((kind for letter, kind in _CHANGES.items() if letter in change.state), "modified")
    row: Json = {"path": show_name(os.fsdecode(change.names[-1]))}
    row["change"] = "conflict" if change.state in _CONFLICTS else kind
    return row | ({"files": change.files} if change.files else {})


def _line(text: bytes) -> str:
    return fitting_text(text.decode(errors="backslashreplace"), _LINE_BYTES)


def recent_activity(settings_folder: Path, folder: str, caller: Caller) -> list[str]:
    """Describe the last edits and commands in the folder, newest first, from the audit log."""
    shown = show_name(folder)
    with closing(open_read_only(settings_folder / "audit.sqlite3")) as database:
        log = AuditLog(database)
        after_id = max((entry["id"] for entry in log.entries(limit=1)), default=0) - _CALLS_LOOKED_THROUGH
        entries = [
            (entry, verb)
            for tool, verb in _VERBS.items()
            for entry in log.entries(limit=100, after_id=after_id, tool=tool, target=shown)
        ]
    entries.sort(key=lambda pair: _order(*pair), reverse=True)
    latest: dict[str, datetime] = {}  # a deed that was repeated is told once
    for entry, verb in entries:
        if len(latest) < _RECENT and (deed := _deed(entry, verb, shown, caller)):
            latest.setdefault(deed, datetime.fromtimestamp(entry["at_ms"] / 1000, UTC))
    return [f"{at:%Y-%m-%dT%H:%MZ} {deed}" for deed, at in latest.items()]


def _order(entry: Json, verb: str) -> tuple[float, int]:
    """Date a command by its call's end, since that call may have made an edit first."""
    return entry["at_ms"] + ((entry["duration_ms"] or 0) if verb == "ran" else 0), entry["id"]


def _deed(entry: Json, verb: str, folder: str, caller: Caller) -> str | None:
    if verb != "ran":
        place, what = entry["target"], os.path.relpath(entry["target"], folder)
        happened = entry["change_id"] is not None
    else:
        place = entry["target"].rpartition(" (")[0]
        # A command's text may name anything on the computer, so it is for those who could have run it.
        may_see = "exec" in caller.scopes or entry["connector_id"] == caller.id
        what = entry["command"] if may_see and entry["command"] else "a command"
        happened = entry["tool"] in ("herdr_exec", "herdr_exec_start") and entry["outcome"] in (
            "ok",
            "exec_timeout",
        )
    if not happened or not within(place, folder):
        return None
    ending = "" if entry["exit_code"] is None else f" (exit {entry['exit_code']})"
    return fitting_text(f"{entry['connector']} {verb} {what}", _LINE_BYTES) + ending
