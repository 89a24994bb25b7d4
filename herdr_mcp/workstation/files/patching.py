"""Working out, in memory, what a patch would make of every file it names."""

import os
from collections.abc import Callable
from dataclasses import replace

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.policy.spelling import folded, ignores_case
from herdr_mcp.workstation.files.document import Document
from herdr_mcp.workstation.files.hunks import apply_hunks
from herdr_mcp.workstation.files.notebooks import Notebook
from herdr_mcp.workstation.files.patch_model import FilePatch
from herdr_mcp.workstation.files.patch_text import require_quoted_markers
from herdr_mcp.workstation.undo.snapshots import MAX_FILE_BYTES, FileSnapshot, fingerprint, take_or_refuse
from herdr_mcp.workstation.undo.steps import FileStep


def locate_all(files: list[FilePatch], locate: Callable[[str, bool], str]) -> list[FilePatch]:
    """Give each file its real path. Deleting or moving a symlink means the link; editing it, its target."""
    located = []
    for file in files:
        path = locate(file.path, file.action == "copy" or (file.action == "update" and not file.destination))
        destination = file.destination and locate(file.destination, False)
        new_name = os.path.basename(parse_name(file.destination or file.path))
        if destination == path and new_name == os.path.basename(path) and _differ_in_case(file):
            message = f"On this disk {file.path} and {file.destination} are the same file."
            raise ToolError("invalid_patch", message, hint="Rename the folder with a command.")
        located.append(replace(file, path=path, destination=destination, new_name=new_name))
    return located


def _differ_in_case(file: FilePatch) -> bool:
    source, destination = os.path.normpath(file.path), os.path.normpath(file.destination or "")
    return source != destination and folded(source) == folded(destination)


def only_source(files: list[FilePatch]) -> str:
    if len(paths := {file.path for file in files}) > 1:
        raise ToolError("invalid_params", "expected_sha256 is for a patch to one file; use confirm_dirty.")
    return paths.pop()


class _Draft:
    """The files as they are, and as the patch has left them so far."""

    def __init__(self) -> None:
        self.before: dict[str, FileSnapshot | None] = {}
        self.after: dict[str, FileSnapshot | None] = {}
        self._respelt: dict[str, str] = {}  # where a name now differs from the disk's only in its spelling
        self._bytes = 0

    def current(self, path: str) -> str:
        return self._respelt.get(path, path)

    def get(self, path: str) -> FileSnapshot | None:
        if path not in self.before:
            self.before[path] = take_or_refuse(path)
            self._count(self.before[path])
        return self.after.get(path, self.before[path])

    def existing(self, path: str) -> FileSnapshot:
        if (found := self.get(path)) is None:
            raise ToolError("not_found", f"{show_name(path)} does not exist.")
        return found

    def create(self, path: str, name: str, snapshot: FileSnapshot) -> str:
        """Add a file and return its path, which ends in `name` even where the disk had another spelling."""
        if taken := self._holder_of(path):
            hint = "Update it, or delete it earlier in the same patch."
            raise ToolError("file_exists", f"{show_name(taken)} already exists.", hint=hint)
        spelt = os.path.join(os.path.dirname(path), name)
        if spelt != path and folded(spelt) == folded(path):
            self._respelt[path] = spelt
            self.before[spelt] = None
            path = spelt
        self._count(snapshot)
        self.after[path] = snapshot
        return path

    def _holder_of(self, path: str) -> str | None:
        if self.get(self.current(path)):
            return self.current(path)
        twins = (
            other for other, snapshot in self.after.items() if snapshot and folded(other) == folded(path)
        )
        return next((twin for twin in twins if ignores_case(twin)), None)

    def steps(self) -> list[FileStep]:
        files = {path for path, snapshot in self.after.items() if snapshot}
        for path in files:
            while (path := os.path.dirname(path)) != "/":
                if path in files:
                    raise ToolError(
                        "not_a_directory", f"{show_name(path)} would be both a file and a folder."
                    )
        steps = [FileStep(path, self.before[path], after) for path, after in self.after.items()]
        if not (steps := [step for step in steps if step.before or step.after]):
            raise ToolError("invalid_patch", "The patch deletes the only files it adds.")
        return steps

    def _count(self, snapshot: FileSnapshot | None) -> None:
        self._bytes += len(snapshot.content) if snapshot else 0
        if self._bytes > 2 * MAX_FILE_BYTES:
            message = f"The files of this patch have more than {2 * MAX_FILE_BYTES} bytes in all."
            raise ToolError("file_too_large", message, hint="Split the patch.")


def plan(files: list[FilePatch], base: str) -> tuple[list[FileStep], list[Json]]:
    """Return the steps that carry a patch out, and an entry of `affected_files` for each of its parts."""
    draft = _Draft()
    affected = []
    for file in files:
        path = _apply(draft, file)
        entry: Json = {"path": show_name(os.path.relpath(path, base)), "action": file.action}
        if file.destination:
            action = "move" if file.action == "update" else file.action
            entry |= {"action": action, "from": show_name(os.path.relpath(file.path, base))}
        if result := draft.after[path]:
            entry["sha256"] = result.sha256
            if file.hunks and fingerprint(result) == fingerprint(draft.before[path]):
                entry["content_unchanged"] = True
        affected.append(entry)
    return draft.steps(), affected


def _apply(draft: _Draft, file: FilePatch) -> str:
    """Apply one file's part to the draft, and return the path at which the file ends up."""
    path = draft.current(file.path)
    if file.action == "add":
        empty = Document(show_name(path), "")
        data = empty.encode(apply_hunks(empty, file.hunks))
        result = FileSnapshot.of(data, like=draft.get(path) or draft.before[path])
        return draft.create(file.path, file.new_name, _with_mode(result, file.executable))
    # Git describes a copy against the source as it was before the patch.
    result = (file.action == "copy" and draft.before.get(path)) or draft.existing(path)
    if file.hunks and not (result.is_symlink and file.action == "delete"):
        result = _with_hunks(result, file)
    result = _with_mode(result, file.executable)
    if file.action != "copy":
        draft.after[path] = None if file.destination or file.action == "delete" else result
    return draft.create(file.destination, file.new_name, result) if file.destination else path


def _with_hunks(snapshot: FileSnapshot, file: FilePatch) -> FileSnapshot:
    if snapshot.is_symlink:
        raise ToolError("invalid_patch", f"{show_name(file.path)} is a symlink; move and edit it separately.")
    document = Document.decode(file.path, snapshot.content)
    require_quoted_markers(file, document.text)
    if file.action != "delete" and (data := _with_hunks_in_cells(document, file)):
        return FileSnapshot.of(data, like=snapshot)
    text = apply_hunks(document, file.hunks)
    if text and file.action == "delete":
        raise ToolError("no_match", f"{document.name} has more lines than the patch deletes.")
    return FileSnapshot.of(document.encode(text), like=snapshot)


def _with_hunks_in_cells(document: Document, file: FilePatch) -> bytes | None:
    """Patch a notebook's cells as a read shows them. None if the hunks are not for those."""
    quotes_nothing = any(hunk.near is not None and not hunk.old for hunk in file.hunks)
    if quotes_nothing or (notebook := Notebook.parse(document)) is None:
        return None
    try:
        return notebook.encode(apply_hunks(Document(document.name, notebook.text(outputs=True)), file.hunks))
    except ToolError as error:
        if error.code != "no_match":
            raise
        return None


def _with_mode(snapshot: FileSnapshot, executable: bool | None) -> FileSnapshot:
    if executable is None:
        return snapshot
    if snapshot.attributes is None:
        return replace(snapshot, executable=executable)
    mode = snapshot.attributes.mode
    mode = mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
    return replace(snapshot, attributes=snapshot.attributes._replace(mode=mode))
