"""Working out, in memory, what a patch would make of every file it names."""

import os
from collections.abc import Callable
from dataclasses import replace

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.document import Document
from herdr_mcp.workstation.files.encoding import UTF8
from herdr_mcp.workstation.files.hunks import apply_hunks
from herdr_mcp.workstation.files.patch_model import FilePatch
from herdr_mcp.workstation.undo.snapshots import MAX_FILE_BYTES, Snapshot, take_or_refuse
from herdr_mcp.workstation.undo.steps import Step


def locate_all(files: list[FilePatch], locate: Callable[[str, bool], str]) -> list[FilePatch]:
    """The same with real paths. Deleting or moving a symlink means the link; editing it, its target."""
    return [
        replace(
            file,
            path=locate(
                file.path, file.action == "copy" or (file.action == "update" and not file.destination)
            ),
            destination=file.destination and locate(file.destination, False),
        )
        for file in files
    ]


def only_source(files: list[FilePatch]) -> str:
    if len(paths := {file.path for file in files}) > 1:
        raise ToolError("invalid_params", "expected_sha256 is for a patch to one file; use confirm_dirty.")
    return paths.pop()


class _Draft:
    """The files as they are, and as the patch has left them so far."""

    def __init__(self) -> None:
        self.before: dict[str, Snapshot | None] = {}
        self.after: dict[str, Snapshot | None] = {}
        self._bytes = 0

    def get(self, path: str) -> Snapshot | None:
        if path not in self.before:
            self.before[path] = take_or_refuse(path)
            self._count(self.before[path])
        return self.after.get(path, self.before[path])

    def existing(self, path: str) -> Snapshot:
        if (found := self.get(path)) is None:
            raise ToolError("not_found", f"{show_name(path)} does not exist.")
        return found

    def create(self, path: str, snapshot: Snapshot) -> None:
        if self.get(path):
            hint = "Update it, or delete it earlier in the same patch."
            raise ToolError("file_exists", f"{show_name(path)} already exists.", hint=hint)
        self._count(snapshot)
        self.after[path] = snapshot

    def steps(self) -> list[Step]:
        files = {path for path, snapshot in self.after.items() if snapshot}
        for path in files:
            while (path := os.path.dirname(path)) != "/":
                if path in files:
                    raise ToolError(
                        "not_a_directory", f"{show_name(path)} would be both a file and a folder."
                    )
        steps = [Step(path, self.before[path], after) for path, after in self.after.items()]
        if not (steps := [step for step in steps if step.before or step.after]):
            raise ToolError("invalid_patch", "The patch deletes the only files it adds.")
        return steps

    def _count(self, snapshot: Snapshot | None) -> None:
        self._bytes += len(snapshot.content) if snapshot else 0
        if self._bytes > 2 * MAX_FILE_BYTES:
            message = f"The files of this patch have more than {2 * MAX_FILE_BYTES} bytes in all."
            raise ToolError("file_too_large", message, hint="Split the patch.")


def plan(files: list[FilePatch], base: str) -> tuple[list[Step], list[Json]]:
    draft = _Draft()
    affected = []
    for file in files:
        result = _apply(draft, file)
        entry = {
            "path": show_name(os.path.relpath(file.destination or file.path, base)),
            "action": file.action,
        }
        if file.destination:
            action = "move" if file.action == "update" else file.action
            entry |= {"action": action, "from": show_name(os.path.relpath(file.path, base))}
        affected.append(entry | ({"sha256": result.sha256} if result else {}))
    return draft.steps(), affected


def _apply(draft: _Draft, file: FilePatch) -> Snapshot | None:
    if file.action == "add":
        text = apply_hunks(Document(show_name(file.path), "", UTF8), file.hunks)
        result = Snapshot.of(text.encode(), like=draft.get(file.path) or draft.before[file.path])
        result = _with_mode(result, file.executable)
        draft.create(file.path, result)
        return result
    # Git describes a copy against the source as it was before the patch.
    result = (file.action == "copy" and draft.before.get(file.path)) or draft.existing(file.path)
    if file.hunks and not (result.is_symlink and file.action == "delete"):
        if result.is_symlink:
            raise ToolError(
                "invalid_patch", f"{show_name(file.path)} is a symlink; move and edit it separately."
            )
        document = Document.decode(file.path, result.content)
        text = apply_hunks(document, file.hunks)
        if text and file.action == "delete":
            raise ToolError("no_match", f"{document.name} has more lines than the patch deletes.")
        result = Snapshot.of(document.encode(text), like=result)
    if file.action == "delete":
        draft.after[file.path] = None
        return None
    result = _with_mode(result, file.executable)
    if file.action != "copy":
        draft.after[file.path] = None if file.destination else result
    if file.destination:
        draft.create(file.destination, result)
    return result


def _with_mode(snapshot: Snapshot, executable: bool | None) -> Snapshot:
    if executable is None:
        return snapshot
    if snapshot.attributes is None:
        return replace(snapshot, executable=executable)
    mode = snapshot.attributes.mode
    mode = mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
    return replace(snapshot, attributes=snapshot.attributes._replace(mode=mode))
