"""The unified diff that an edit returns."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import chain, groupby, takewhile
from operator import eq
from typing import Any

from herdr_mcp.contract.budget import fitting_items
from herdr_mcp.workstation.files.document import Document, ending_of
from herdr_mcp.workstation.files.encoding import shown

_CONTEXT = 3
_BLOCK = 512  # characters compared at once, so that a huge file is never split into lines
_MAX_LINES_COMPARED = 1000  # difflib is quadratic or worse
_MAX_LINE_CHARS = 1000


class LineMatcher(SequenceMatcher[str]):
    """A matcher that leaves out the lines which both sides start and end with, and stays fast on the rest."""

    def __init__(self, old: list[str], new: list[str], max_compared: int = _MAX_LINES_COMPARED) -> None:
        super().__init__()
        self._old, self._new, self._max_compared = old, new, max_compared

    def get_opcodes(self) -> list[Any]:
        head = sum(takewhile(bool, map(eq, self._old, self._new)))
        tail = sum(takewhile(bool, map(eq, reversed(self._old[head:]), reversed(self._new[head:]))))
        old, new = (lines[head : len(lines) - tail] for lines in (self._old, self._new))
        middle: list[Any] = [("replace", 0, len(old), 0, len(new))]
        if max(len(old), len(new)) <= self._max_compared:
            middle = SequenceMatcher(None, old, new).get_opcodes()
        elif len(old) == len(new):
            runs = [
                (same, list(run)) for same, run in groupby(range(len(old)), lambda at: old[at] == new[at])
            ]
            middle = [("equal" if same else "replace", *(run[0], run[-1] + 1) * 2) for same, run in runs]
        start = [("equal", -head, 0, -head, 0)] if head else []
        end = [("equal", len(old), len(old) + tail, len(new), len(new) + tail)] if tail else []
        return [(tag, *(head + at for at in bounds)) for tag, *bounds in start + middle + end]


def unified_diff(name: str, document: Document, text: str, room: int = 16384) -> tuple[str, bool]:
    """Return the diff from the document to `text` in about `room` bytes, and whether it was cut short."""
    lines = map(shown, _hunks(*_changed_stretch(document, text)))
    short = (line if len(line) <= _MAX_LINE_CHARS else line[:_MAX_LINE_CHARS] + "…\n" for line in lines)
    kept = fitting_items(chain(short, [""]), room)  # the empty line fits only if all before it did
    cut = bool(kept[-1]) or any(len(line) > _MAX_LINE_CHARS for line in kept)
    return "".join([f"--- a/{name}\n+++ b/{name}\n", *kept]), cut


def _changed_stretch(document: Document, text: str) -> tuple[list[str], list[str], int]:
    """Return the old and new lines around the changes and how many lines come before them."""
    old, mark = document.text, document.line_break
    head = tail = 0
    while len(block := old[head : head + _BLOCK]) == _BLOCK and text.startswith(block, head):
        head += _BLOCK
    while len(old) - tail - _BLOCK >= head and text.endswith(
        old[-tail - _BLOCK : -tail or None], head, len(text) - tail
    ):
        tail += _BLOCK
    end = len(old) - tail
    for _ in range(_CONTEXT + 1):
        head, end = max(old.rfind(mark, 0, head), 0), old.find(mark, end) + 1 or len(old)
    head += bool(head)
    new_end = end + len(text) - len(old)
    return document.lines(old[head:end]), document.lines(text[head:new_end]), old.count(mark, 0, head)


def _hunks(old: list[str], new: list[str], skipped: int) -> Iterator[str]:
    for sign, lines in hunk_parts(LineMatcher(old, new), old, new, skipped):
        yield from _marked(sign, lines) if sign else lines


def hunk_parts(
    matcher: LineMatcher, old: list[str], new: list[str], skipped: int = 0
) -> Iterator[tuple[str, list[str]]]:
    """Yield a diff as runs of lines, each with its sign. A hunk's heading has none."""
    for group in matcher.get_grouped_opcodes(_CONTEXT):
        first, last = group[0], group[-1]
        before, after = _range(skipped, first[1], last[2]), _range(skipped, first[3], last[4])
        yield "", [f"@@ -{before} +{after} @@\n"]
        for tag, old_start, old_end, new_start, new_end in group:
            yield " " if tag == "equal" else "-", old[old_start:old_end]
            if tag != "equal":
                yield "+", new[new_start:new_end]


def _range(skipped: int, start: int, end: int) -> str:
    return f"{skipped + start + (end > start)},{end - start}"


def _marked(sign: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        ending = ending_of(line)
        yield f"{sign}{line.removesuffix(ending)}\n" + ("" if ending else "\\ No newline at end of file\n")
