"""What a change did to each of its files, as a unified diff."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.diffs import LineMatcher, hunk_parts
from herdr_mcp.workstation.files.document import Document
from herdr_mcp.workstation.undo.history import History
from herdr_mcp.workstation.undo.records import Change, ChangedFile
from herdr_mcp.workstation.undo.reports import (
    named_files,
    shown_path,
)
from herdr_mcp.workstation.undo.snapshots import FOLDER, FileSnapshot, fingerprint, is_unread, take
from herdr_mcp.workstation.undo.store import MAX_DIFFED_BYTES

_MAX_LINES_COMPARED = 5000  # difflib is quadratic or worse


class FileDiff(NamedTuple):
    """What one change did to one file."""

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


def diff_of(
    history: History, change: Change, is_secret: Callable[[str], bool] = lambda _: False, start: int = 0
) -> Iterator[FileDiff]:
    """Yield each file's diff from the one at `start`, working it out only when it is asked for."""
    named = {file.path for file in named_files(change.files)}
    files = [(position, file) for position, file in enumerate(change.files) if file.path in named]
    # A secret that was moved aside, or back, is the same secret under a harmless name.
    secrets = {content for _, file in files if is_secret(file.path) for content in (file.old, file.new)}
    secrets -= {None, FOLDER, fingerprint(FileSnapshot.of(b""))}
    for position, file in files[start:]:
        path = shown_path(file, change.origin.root)
        plain = FileDiff(path, file.kind_of_change, file.old_mode, file.new_mode)
        if file.is_folder or is_secret(file.path) or secrets & {file.old, file.new}:
            yield plain._replace(omitted="folder" if file.is_folder else "secret")
        else:
            yield _with_hunks(history, plain, change, position)


def _with_hunks(history: History, diff: FileDiff, change: Change, position: int) -> FileDiff:
    file = change.files[position]
    if is_unread(file.new):
        return diff._replace(omitted="large")
    with history.turn() as store:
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
    for sign, lines in hunk_parts(LineMatcher(old, new, _MAX_LINES_COMPARED), old, new):
        yield from (sign + line for line in lines)
