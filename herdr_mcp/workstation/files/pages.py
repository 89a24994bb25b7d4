"""One page of a text file of any size, in bounded memory."""

import hashlib
import math
import threading
import time
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from herdr_mcp.contract.budget import fitting_text
from herdr_mcp.contract.results import Json
from herdr_mcp.workstation.files.encoding import HEAD_BYTES, Encoding, ReadAt, line_break, shown

CHUNK_BYTES = 256 * 1024
_PIECE_BYTES = 20 * 1024  # one is enough for a page of the default size


class Span(NamedTuple):
    """The part of a file that a caller asks for, and how much of it may be returned."""

    start_line: int
    end_line: int | None
    line_offset: int  # characters of the first line to skip
    max_bytes: int
    room: int | None = None  # bytes that the text may take in the result, escapes included


class _Mark(NamedTuple):
    """A place where decoding can start."""

    line: int
    column: int
    offset: int
    decoder_state: tuple[bytes, int]


class LineIndex:
    """A file's checksum, its number of lines, and where they are. It can stop and go on later."""

    def __init__(self, read_at: ReadAt, encoding: Encoding) -> None:
        self.encoding = encoding
        self.sha256: str | None = None
        self._lock = threading.Lock()
        self._hash = hashlib.sha256(encoding.bom)
        self._decoder = encoding.decoder()
        self._marks = [_Mark(1, 0, len(encoding.bom), self._decoder.getstate())]
        self._break = line_break(encoding.decoder().decode(read_at(HEAD_BYTES, len(encoding.bom))))

    def advance(self, read_at: ReadAt, deadline: float) -> None:
        with self._lock:
            if self.sha256:
                return
            line, column, offset, _ = self._marks[-1]
            for chunk in _chunks(read_at, CHUNK_BYTES, offset):
                self._hash.update(chunk)
                text = self._decoder.decode(chunk)
                last = text.rfind(self._break)
                line += text.count(self._break) if last >= 0 else 0
                column = len(text) - last - 1 if last >= 0 else column + len(text)
                offset += len(chunk)
                self._marks.append(_Mark(line, column, offset, self._decoder.getstate()))
                if time.monotonic() > deadline and len(chunk) == CHUNK_BYTES:
                    return
            self.sha256 = self._hash.hexdigest()

    def reaches(self, span: Span) -> bool:
        return bool(self.sha256) or self._marks[-1][:2] >= (span.start_line, span.line_offset)

    def page(self, read_at: ReadAt, span: Span) -> Json:
        """Read one page of the file, and say where the next begins."""
        last_line = span.end_line or span.start_line + 199
        raw = self._text_from(read_at, span)
        ahead = shown(raw)
        text, line_ended = _fitting(ahead, self._break, last_line - span.start_line + 1, span)
        breaks = text.count(self._break)
        more = len(text) < len(ahead)
        end = span.start_line + breaks - (text.endswith(self._break) or not text)
        final = self._marks[-1]
        total = final.line - (final.column == 0 and not final.decoder_state[0]) if self.sha256 else None
        page: Json = {
            "content": text,
            "lines": {"start": span.start_line, "end": end, "total": total},
            "next_start_line": span.start_line + breaks if more else None,
            "truncated": more and (not line_ended or end != span.end_line),
            "sha256": self.sha256,
        }
        if more and not line_ended:
            page["next_line_offset"] = span.line_offset + len(text)
        if "\r" in text and (endings := _endings(text, self._break)):
            page["line_endings"] = endings
        if not raw.startswith(text):
            page["undecodable_bytes"] = True
        return page | self.encoding.describe()

    def _text_from(self, read_at: ReadAt, span: Span) -> str:
        """Return more than a page can hold, unless the file ends first."""
        index = bisect_left(self._marks, (span.start_line, span.line_offset), key=lambda mark: mark[:2])
        mark = self._marks[max(index - 1, 0)]
        lines = span.start_line - mark.line
        columns = span.line_offset - (0 if lines else mark.column)
        text = ""
        for piece in self._decoded(read_at, mark):
            if lines:
                parts = piece.split(self._break, min(lines, len(piece) + 1))
                lines -= len(parts) - 1
                piece = "" if lines else parts[-1]
            if columns:
                line_end = piece.find(self._break)
                skipped = min(columns, len(piece) if line_end < 0 else line_end)
                columns = columns - skipped if line_end < 0 else 0
                piece = piece[skipped:]
            text += piece
            if len(text) > span.max_bytes:
                break
        return text[: span.max_bytes + 1]

    def _decoded(self, read_at: ReadAt, mark: _Mark) -> Iterator[str]:
        decoder = self.encoding.decoder()
        decoder.setstate(mark.decoder_state)
        yield from map(decoder.decode, _chunks(read_at, _PIECE_BYTES, mark.offset))
        yield decoder.decode(b"", True)


def page_of(data: bytes, encoding: Encoding, span: Span) -> Json:
    """Return a page of a text that is in memory."""

    def read_at(size: int, offset: int) -> bytes:
        return data[offset : offset + size]

    index = LineIndex(read_at, encoding)
    index.advance(read_at, math.inf)
    return index.page(read_at, span)


def _chunks(read_at: ReadAt, size: int, offset: int) -> Iterator[bytes]:
    while chunk := read_at(size, offset):
        offset += len(chunk)
        yield chunk


def _fitting(text: str, line_break: str, lines: int, span: Span) -> tuple[str, bool]:
    """Return whole lines if one fits, or else at least a character, and whether that ends a line."""
    fits = text.encode()[: span.max_bytes].decode(errors="ignore")
    fits = (fits if span.room is None else fitting_text(fits, span.room)) or text[:1]
    parts = fits.split(line_break, min(lines, len(fits) + 1))
    if len(parts) <= lines and len(fits) == len(text):
        return text, True
    if len(parts) == 1:
        return fits, False
    return fits[: len(fits) - len(parts[-1])], True


def _endings(text: str, line_break: str) -> str | None:
    if line_break == "\r":
        return "cr"
    crlf = text.count("\r\n")
    if not crlf:
        return None
    return "crlf" if crlf == text.count("\n") else "mixed"
