"""Working out, in memory, what a replacement would make of one file or of every file in a folder."""

import os
from collections.abc import Callable
from typing import NamedTuple

from herdr_mcp.contract.budget import PAGE_BYTES, fitting_items
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.diffs import unified_diff
from herdr_mcp.workstation.files.document import Document
from herdr_mcp.workstation.files.encoding import shown
from herdr_mcp.workstation.files.notebooks import Notebook
from herdr_mcp.workstation.files.replacing import Replacement, occurs, replace
from herdr_mcp.workstation.undo.snapshots import MAX_FILE_BYTES, FileSnapshot, take_or_refuse
from herdr_mcp.workstation.undo.steps import FileStep

_SAMPLES = 3
_SAMPLE_CHARS = 120


class _Editable(NamedTuple):
    """A text that can be edited, and the way from it to its file's bytes."""

    document: Document
    encode: Callable[[str], bytes]


def plan_file(path: str, name: str, before: FileSnapshot, wanted: Replacement) -> tuple[list[FileStep], Json]:
    """Plan an edit of one file, which its diff calls `name`."""
    texts = _texts_of(path, before, wanted)
    document, encode = next(
        (text for text in texts if len(texts) > 1 and occurs(text.document, wanted)), texts[0]
    )
    text, count = replace(document, wanted)
    after = FileSnapshot.of(encode(text), like=before)
    diff, cut = unified_diff(show_name(name), document, text)
    result = {"path": document.name, "replacements": count, "diff": diff, "sha256": after.sha256}
    if cut:
        result |= {"truncated": True, "hint": "Only the diff is cut; herdr_fs_read shows the file."}
    return [FileStep(path, before, after)], result


def plan_folder(folder: str, paths: list[str], wanted: Replacement) -> tuple[list[FileStep], Json]:
    """Plan an edit of those of the files that have the text exactly."""
    steps: list[FileStep] = []
    files: list[Json] = []
    sample: list[str] = []
    size = 0
    for path in paths:
        if (before := take_or_refuse(path)) is None or before.is_symlink:
            continue
        document, encode = _texts_of(path, before, wanted)[0]
        if not occurs(document, wanted):
            continue
        text, count = replace(document, wanted)
        if (size := size + len(before.content) + len(text)) > 4 * MAX_FILE_BYTES:
            message = f"The files to change have more than {2 * MAX_FILE_BYTES} bytes in all."
            raise ToolError("file_too_large", message, hint="Narrow path or glob.")
        steps.append(FileStep(path, before, FileSnapshot.of(encode(text), like=before)))
        files.append({"file": show_name(os.path.relpath(path, folder)), "count": count})
        if len(sample) < _SAMPLES:
            sample.append(f"{files[-1]['file']}:{_first_change(document, text, wanted.new)}")
    if not steps:
        raise ToolError("no_match", f"old_string is in no file of {show_name(folder)} that a search covers.")
    listed = fitting_items(files, PAGE_BYTES - 4000)
    total = sum(file["count"] for file in files)
    result = {"path": show_name(folder), "replacements": total, "files": listed, "sample": sample}
    if len(listed) < len(files):
        result |= {"truncated": True, "total_files": len(files), "hint": "Only this list is cut."}
    return steps, result


def _texts_of(path: str, before: FileSnapshot, wanted: Replacement) -> list[_Editable]:
    """Return a file's text and, ahead of it if the file is a notebook, that of its cells."""
    file = Document.decode(path, before.content, wanted.encoding)
    plain = _Editable(file, file.encode)
    if notebook := not wanted.raw and Notebook.parse(file):
        return [_Editable(Document(file.name, notebook.text(outputs=False)), notebook.encode), plain]
    return [plain]


def _first_change(document: Document, text: str, new: str) -> str:
    """Return the first changed line as it now is, after its number."""
    for number, (was, now) in enumerate(
        zip(document.lines(document.text), document.lines(text), strict=False), 1
    ):
        if was != now:
            start = max(now.find(new) - _SAMPLE_CHARS // 2, 0) if len(now) > _SAMPLE_CHARS else 0
            return f"{number}: {shown(now[start : start + _SAMPLE_CHARS]).strip()}"
    return " its last lines"
