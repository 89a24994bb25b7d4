"""Telling the two patch formats apart, and reading the `*** Begin Patch` one."""

import re

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.files.patch_model import FilePatch, Hunk, invalid_patch
from herdr_mcp.workstation.files.patch_unified import parse_unified

MAX_FILES = 500
_MARKER = re.compile(
    r"""(?ix) \s* \*\*\* \s* (?: (begin\ patch | end\ patch | end\ of\ file) [\s*]*
    | (add\ file | update\ file | delete\ file | move\ to) \s* : (.*) )"""
)
_FILE_MARKERS = ("add file", "update file", "delete file")
_UNIFIED_START = ("diff --git ", "--- ")

_Line = tuple[int, str, str]  # its index, its text, and the marker that it is


class IndentedMarkers(Exception):
    """A context line looks like a marker and is not in its file, so the patch is to be parsed again."""


def parse_patch(text: str, *, indented_markers: bool = False) -> list[FilePatch]:
    """Parse either format. In an update, an indented marker is context unless `indented_markers` is set."""
    lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n")
    files = None
    for index, line in enumerate(lines):
        if line.lstrip().startswith("--- ") and "".join(lines[index + 1 : index + 2]).lstrip().startswith(
            "+++ "
        ):
            line, lines[index + 1] = line.lstrip(), lines[index + 1].lstrip()  # no hunk has begun yet
            lines[index] = line
        if _marker(line)[0] == "begin patch" or line.startswith(_UNIFIED_START):
            if line.endswith("\r"):  # the whole patch has CRLF, not just lines quoted from a file
                lines = [line.removesuffix("\r") for line in lines]
            if line.startswith(_UNIFIED_START):
                files = parse_unified(lines, index)
            else:
                files = _parse_envelope(_dedented(lines, index), index, indented_markers)
            break
    if not files:
        hint = "Send `*** Begin Patch` … `*** End Patch`, or a unified diff with `---`, `+++` and `@@` lines."
        raise ToolError("invalid_patch", "The patch names no file.", hint=hint)
    if len(files) > MAX_FILES:
        raise ToolError("invalid_patch", f"The patch names {len(files)} files; the limit is {MAX_FILES}.")
    for file in files:
        _require_clear_changes(file)
    return files


def _require_clear_changes(file: FilePatch) -> None:
    only_context = [all(sign == " " for sign, _ in hunk.lines) for hunk in file.hunks]
    if file.marker_like:
        return  # not yet known to be context
    if file.hunks and all(only_context) and not file.destination and file.executable is None:
        message = f"The patch has only context lines for {file.path}, so it would change nothing there."
        raise ToolError("invalid_patch", message, hint="Start removed lines with - and added ones with +.")
    for after_context, hunk in zip(only_context, file.hunks[1:], strict=False):
        if after_context and hunk.appends:
            message = f"In {file.path}, added lines could go after the hunk before them or at the end."
            raise ToolError("invalid_patch", message, hint="Put them in one hunk with their context.")


def require_quoted_markers(file: FilePatch, text: str) -> None:
    """Raise `IndentedMarkers` if what was taken for context is a marker that the file's text lacks."""
    if any(line.strip() not in text for line in file.marker_like):
        raise IndentedMarkers


def _marker(line: str) -> tuple[str, str]:
    """Return the marker that a line is, in lower case, and the path it gives. Either may be empty."""
    if not (found := _MARKER.fullmatch(line)):
        return "", ""
    path = (found[3] or "").strip()
    if path.endswith("**"):
        path = path.rstrip("*").rstrip()
    if len(path) > 2 and path[0] == path[-1] and path[0] in "`'\"":
        path = path[1:-1]
    return (found[1] or found[2]).lower(), path


def _dedented(lines: list[str], begin: int) -> list[str]:
    """Take off an indentation that all of the patch shares, as one pasted from a list has."""
    indent = lines[begin][: lines[begin].index("*")]
    end = max(index for index, line in enumerate(lines) if _marker(line)[0])
    if all(line.startswith(indent) or not line.strip() for line in lines[begin:end]):
        return [line.removeprefix(indent) for line in lines]
    return lines


def _parse_envelope(lines: list[str], begin: int, indented_markers: bool) -> list[FilePatch]:
    last_marker = max(index for index, line in enumerate(lines) if _marker(line)[0])
    parts: list[tuple[int, list[_Line]]] = []  # where each file's header is, and the lines under it
    inside = "begin patch"  # the last marker that opened or closed something
    for index in range(begin + 1, len(lines)):
        line = lines[index]
        marker = _marker(line)[0]
        could_be_context = inside == "update file" and line.startswith(" ") and not indented_markers
        if could_be_context and (marker, index) != ("end patch", last_marker):
            marker = ""
        if inside == "end patch":
            if marker in _FILE_MARKERS:
                raise invalid_patch(index, "this comes after `*** End Patch`.")
            inside = marker if marker == "begin patch" else inside
        elif marker == "end patch":
            inside = marker
        elif marker in _FILE_MARKERS:
            inside = marker
            parts.append((index, []))
        elif inside in _FILE_MARKERS:
            parts[-1][1].append((index, line, marker))
        elif line.strip():
            raise invalid_patch(index, "expected `*** Add File:`, `*** Update File:` or `*** Delete File:`.")
    if inside != "end patch":
        raise invalid_patch(len(lines) - 1, "`*** End Patch` is missing, so the patch may be cut short.")
    return [_parse_file(start, lines[start], body) for start, body in parts]


def _parse_file(start: int, header: str, body: list[_Line]) -> FilePatch:
    kind, path = _marker(header)
    if not path:
        raise invalid_patch(start, "this names no file.")
    file = FilePatch(kind.removesuffix(" file"), path)
    while body and not body[-1][1]:
        body.pop()
    hunk = Hunk()
    for index, line, marker in body:
        sign = line[:1] or ("+" if file.action == "add" else " ")
        if line.startswith("\\ "):
            hunk.final_newline = bool(hunk.lines) and hunk.lines[-1][0] == "-"
        elif marker == "end of file":
            hunk.at_end = True
        elif file.action != "update" and sign != ("+" if file.action == "add" else "-"):
            raise invalid_patch(
                index, "each line of a new file starts with +, and a deletion needs no lines."
            )
        elif marker == "move to" and index == start + 1:
            file.destination = _marker(line)[1]
        elif line.startswith("@@"):
            if hunk.lines:
                file.hunks.append(hunk)
                hunk = Hunk()
            hunk.read_header(line)
        elif marker or sign not in " +-":
            raise invalid_patch(index, "a line of a hunk starts with a space, + or -.")
        elif line or hunk.lines:
            hunk.lines.append((sign, line[1:]))
            if _marker(line)[0]:
                file.marker_like.append(line)
    if hunk.lines and file.action != "delete":
        file.hunks.append(hunk)
    if file.action == "update" and not file.hunks and not file.destination:
        raise invalid_patch(start, "this update has no hunk and no move.")
    return file
