"""Telling the two patch formats apart, and reading the `*** Begin Patch` one."""

import re

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.files.patch_model import FilePatch, Hunk, invalid_patch
from herdr_mcp.workstation.files.patch_unified import HUNK_HEADER, parse_unified

MAX_FILES = 500
_FILE_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File: *(.*\S)")
_UNIFIED_START = ("diff --git ", "--- ")


def parse_patch(text: str) -> list[FilePatch]:
    lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n")
    files = None
    for index, line in enumerate(lines):
        if line.strip() == "*** Begin Patch" or line.startswith(_UNIFIED_START):
            if line.endswith("\r"):  # the whole patch has CRLF, not just lines quoted from a file
                lines = [line.removesuffix("\r") for line in lines]
            files = (parse_unified if line.startswith(_UNIFIED_START) else _parse_envelope)(lines, index)
            break
    if not files:
        hint = "Send `*** Begin Patch` … `*** End Patch`, or a unified diff with `---`, `+++` and `@@` lines."
        raise ToolError("invalid_patch", "The patch names no file.", hint=hint)
    if len(files) > MAX_FILES:
        raise ToolError("invalid_patch", f"The patch names {len(files)} files; the limit is {MAX_FILES}.")
    return files


def _parse_envelope(lines: list[str], begin: int) -> list[FilePatch]:
    files: list[FilePatch] = []
    start: int | None = begin + 1
    for index in range(begin + 1, len(lines)):
        line = lines[index].rstrip()
        if start is None:
            if line == "*** Begin Patch":
                start = index + 1
            elif _FILE_HEADER.match(line):
                raise invalid_patch(index, "this comes after `*** End Patch`.")
        elif line == "*** End Patch" or _FILE_HEADER.match(line):
            if any(text.strip() for text in lines[start:index]):
                files.append(_parse_file(lines, start, index))
            start = None if line == "*** End Patch" else index
    if start is not None:
        raise invalid_patch(
            len(lines) - 1, "`*** End Patch` is missing, so the patch may have been cut short."
        )
    return files


def _parse_file(lines: list[str], start: int, end: int) -> FilePatch:
    if not (header := _FILE_HEADER.match(lines[start].rstrip())):
        raise invalid_patch(start, "expected `*** Add File: `, `*** Update File: ` or `*** Delete File: `.")
    file = FilePatch(header[1].lower(), header[2])
    while not lines[end - 1]:
        end -= 1
    hunk = Hunk()
    for index in range(start + 1, end):
        line = lines[index]
        sign = line[:1] or ("+" if file.action == "add" else " ")
        if line.startswith("\\ "):
            hunk.final_newline = bool(hunk.lines) and hunk.lines[-1][0] == "-"
        elif line.rstrip() == "*** End of File":
            hunk.at_end = True
        elif file.action != "update" and sign != ("+" if file.action == "add" else "-"):
            raise invalid_patch(
                index, "each line of a new file starts with +, and a deletion needs no lines."
            )
        elif line.startswith("*** Move to:") and index == start + 1:
            file.destination = line.removeprefix("*** Move to:").strip()
        elif line.startswith("@@"):
            if hunk.lines:
                file.hunks.append(hunk)
                hunk = Hunk()
            if numbered := HUNK_HEADER.match(line):
                hunk.near = max(int(numbered[1]) - (numbered[2] != "0"), 0)
            elif anchor := line[2:].strip().removesuffix("@@").strip():
                hunk.anchors.append(anchor)
        elif sign in " +-":
            if line or hunk.lines:
                hunk.lines.append((sign, line[1:]))
        else:
            raise invalid_patch(index, "a line of a hunk starts with a space, + or -.")
    if hunk.lines and file.action != "delete":
        file.hunks.append(hunk)
    if file.action == "update" and not file.hunks and not file.destination:
        raise invalid_patch(start, "this update has no hunk and no move.")
    return file
