"""Reading a file as an outline, one definition, a notebook's cells or a document's text."""

import asyncio
import hashlib
import json
import os
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from pathlib import Path

from herdr_mcp.contract.budget import fitting_items
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.document import Document
from herdr_mcp.workstation.files.encoding import UTF8, Encoding, detect_in, line_break, shown
from herdr_mcp.workstation.files.grammars import WITH_GRAMMAR, language_of
from herdr_mcp.workstation.files.notebooks import Notebook
from herdr_mcp.workstation.files.outline import Definition, definitions, find_symbol
from herdr_mcp.workstation.files.pages import Span, page_of
from herdr_mcp.workstation.files.reading import binary_file
from herdr_mcp.workstation.opening import read_whole, reading
from herdr_mcp.workstation.undo.snapshots import MAX_FILE_BYTES

_MAX_PARSED_BYTES = 4 * 1024 * 1024
_PARSING_S = 10
_EXTRACTING_S = 15
_DOCUMENTS_KEPT = 2
_SIGNATURES = {"pdf": b"%PDF-", "docx": b"PK\3\4", "xlsx": b"PK\3\4"}
_CELLS_HINT = "Edit this text as any file's; a line `# %% code` starts a new cell. raw: true gives the JSON."


def read_outline(path: str, span: Span, encoding_name: str | None) -> Json:
    """List the definitions that start within the span's lines."""
    data, _, found = _parsed(path, encoding_name)
    last_line = span.end_line or sys.maxsize
    entries = [
        each.describe() for each in found if each.is_notable and span.start_line <= each.line <= last_line
    ]
    listed = fitting_items(entries, span.max_bytes if span.room is None else span.room)
    result: Json = {"path": show_name(path), "outline": listed, "sha256": _sha256(data)}
    if len(listed) < len(entries):
        next_line = max(entries[len(listed)]["line"], span.start_line + 1)
        result |= {"truncated": True, "next_start_line": next_line}
    return result


def read_symbol(path: str, symbol: str, span: Span, encoding_name: str | None) -> Json:
    """Read one definition. A `start_line` inside it goes on from there."""
    data, encoding, found = _parsed(path, encoding_name)
    first, last = find_symbol(found, symbol)
    start = span.start_line if first < span.start_line <= last else first
    page = page_of(data, encoding, span._replace(start_line=start, end_line=last))
    if not page["truncated"]:
        page["next_start_line"] = None
    return {"path": show_name(path), **page}


def read_cells(path: str, span: Span) -> Json | None:
    """Read a notebook as cells, or return None if only a plain read can show it."""
    with suppress(ToolError):
        data = _read(path, MAX_FILE_BYTES)
        if notebook := Notebook.parse(Document.decode(path, data)):
            return _page_of_text(path, data, notebook.text(outputs=True), span, "cells") | {
                "hint": _CELLS_HINT
            }
    return None


def document_kind(path: str) -> str | None:
    kind = os.path.splitext(path)[1].lower()[1:]
    return kind if kind in _SIGNATURES else None


class DocumentReader:
    """Reads PDF, docx and xlsx files as text, one at a time, each in a process of its own."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._latest: dict[str, Json] = {}  # by checksum, so that each further page needn't take seconds

    async def read(self, path: str, kind: str, span: Span, seconds: float) -> Json | None:
        """Read a page of the text, or return None if only a plain read can show the file."""
        try:
            async with asyncio.timeout(seconds), self._turn:
                data = await asyncio.to_thread(_read, path, MAX_FILE_BYTES)
                if not data.startswith(_SIGNATURES[kind]):
                    return None
                key = await asyncio.to_thread(_sha256, data)
                answer = self._latest.get(key) or await _extract(
                    kind, data, min(seconds * 0.7, _EXTRACTING_S)
                )
        except TimeoutError:
            raise ToolError("timeout", f"{show_name(path)} took too long to turn into text.") from None
        if "text" not in answer:
            if await asyncio.to_thread(detect_in, data):
                return None
            raise _unreadable(path, kind, data, answer)
        self._latest = dict([*self._latest.items(), (key, answer)][-_DOCUMENTS_KEPT:])
        page = await asyncio.to_thread(_page_of_text, path, data, answer["text"], span, kind)
        if answer.get("incomplete"):
            page |= {"incomplete": True, "hint": "The text stops early, at a limit of time or size."}
        return page


async def _extract(kind: str, data: bytes, seconds: float) -> Json:
    program = Path(__file__).with_name("extractor.py")
    command = (sys.executable, "-P", str(program), kind, str(max(int(seconds), 1)))
    # Not in our own folder, often a root, from which a relative PYTHONPATH would have it import.
    process = await asyncio.create_subprocess_exec(*command, cwd="/", stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    try:
        output, _ = await process.communicate(data)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    answer: Json = (
        json.loads(output) if process.returncode == 0 else {"error": "it needs too much memory or time"}
    )
    return answer


def _unreadable(path: str, kind: str, data: bytes, answer: Json) -> ToolError:
    if answer.get("missing"):
        message = f"Reading a {kind} file as text needs the extra `documents`, which is not installed."
        hint = "The owner can add herdr-mcp[documents] by running `bin/setup documents` in the clone."
    else:
        message, hint = f"{show_name(path)} can't be read as a {kind} file: {answer['error']}.", None
    return ToolError("binary_file", message, hint=hint, **binary_file(path, data, len(data)).details)


def _parsed(path: str, encoding_name: str | None) -> tuple[bytes, Encoding, list[Definition]]:
    data, language = _read(path, _MAX_PARSED_BYTES), language_of(path)
    if language is None or language not in (*WITH_GRAMMAR, "markdown"):
        message = (
            "outline and symbol know Python, JavaScript, TypeScript, Go, Rust, Java, C, C++ and Markdown."
        )
        raise ToolError(
            "invalid_params", message, hint="Read it by lines, or find the place with herdr_fs_grep."
        )
    if (encoding := detect_in(data, encoding_name)) is None:
        raise binary_file(path, data, len(data))
    text = shown(encoding.decoder().decode(data[len(encoding.bom) :], True))
    try:
        found = definitions(language, text.replace(line_break(text), "\n"), time.monotonic() + _PARSING_S)
    except TimeoutError:
        raise ToolError(
            "timeout", f"{show_name(path)} took too long to parse.", hint="Read it by lines."
        ) from None
    return data, encoding, found


def _page_of_text(path: str, data: bytes, text: str, span: Span, form: str) -> Json:
    page = page_of(shown(text).encode(), UTF8, span)
    return {"path": show_name(path), "format": form, **page, "sha256": _sha256(data)}


def _read(path: str, limit: int) -> bytes:
    with reading(path) as (descriptor, status):
        return read_whole(descriptor, status, path, limit)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
