"""The unified diff that an edit returns."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from herdr_mcp.workstation.files.document import Document, ending_of
from herdr_mcp.workstation.files.encoding import shown

_CONTEXT = 3
_MAX_LINES_COMPARED = 1000  # difflib is quadratic or worse
_MAX_DIFF_CHARS = 16384
_MAX_LINE_CHARS = 1000


class Stretch(NamedTuple):
    same: bool
    old_start: int
    old_end: int
    new_start: int
    new_end: int


def aligned(old: list[str], new: list[str]) -> list[Stretch]:
    """Stretches that cover both lists."""
    head, tail, shortest = 0, 0, min(len(old), len(new))
    while head < shortest and old[head] == new[head]:
        head += 1
    while tail < shortest - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    old_end, new_end = len(old) - tail, len(new) - tail
    stretches = [
        Stretch(True, 0, head, 0, head),
        *(
            Stretch(same, head + a, head + b, head + c, head + d)
            for same, a, b, c, d in _middle(old[head:old_end], new[head:new_end])
        ),
        Stretch(True, old_end, len(old), new_end, len(new)),
    ]
    return [part for part in stretches if part.old_start < part.old_end or part.new_start < part.new_end]


def _middle(old: list[str], new: list[str]) -> Iterator[Stretch]:
    if min(len(old), len(new)) > 1 and max(len(old), len(new)) <= _MAX_LINES_COMPARED:
        for tag, *bounds in SequenceMatcher(None, old, new).get_opcodes():
            yield Stretch(tag == "equal", *bounds)
    elif len(old) == len(new):
        start = 0
        for end in range(1, len(old) + 1):
            if end == len(old) or (old[end] == new[end]) != (old[start] == new[start]):
                yield Stretch(old[start] == new[start], start, end, start, end)
                start = end
    else:
        yield Stretch(False, 0, len(old), 0, len(new))


def unified_diff(name: str, document: Document, text: str) -> tuple[str, bool]:
    """The diff from the document to `text`, and whether it was cut short."""
    skipped, old, new = _changed_lines(document, text)
    pieces, size, cut = [f"--- a/{name}\n+++ b/{name}\n"], 0, False
    for piece in _hunks(old, new, skipped):
        if len(piece) > _MAX_LINE_CHARS:
            piece, cut = piece[:_MAX_LINE_CHARS] + "…\n", True
        if (size := size + len(piece)) > _MAX_DIFF_CHARS:
            return shown("".join(pieces)), True
        pieces.append(piece)
    return shown("".join(pieces)), cut


def _changed_lines(document: Document, text: str) -> tuple[int, list[str], list[str]]:
    """Leaves out most of what is the same at both ends, without splitting it into lines."""
    old, mark, step = document.text, document.line_break, 512
    head = tail = 0
    shortest = min(len(old), len(text))
    while head + step <= shortest and old[head : head + step] == text[head : head + step]:
        head += step
    while (
        head + tail + step <= shortest
        and old[-tail - step : -tail or None] == text[-tail - step : -tail or None]
    ):
        tail += step
    end = len(old) - tail
    for _ in range(_CONTEXT + 1):
        head = max(old.rfind(mark, 0, head), 0)
        end = old.find(mark, end) + 1 or len(old)
    head += bool(head)
    new_end = end + len(text) - len(old)
    return old.count(mark, 0, head), document.lines(old[head:end]), document.lines(text[head:new_end])


def _hunks(old: list[str], new: list[str], skipped: int) -> Iterator[str]:
    groups: list[list[Stretch]] = []
    for change in (part for part in aligned(old, new) if not part.same):
        if groups and change.old_start - groups[-1][-1].old_end <= 2 * _CONTEXT:
            groups[-1].append(change)
        else:
            groups.append([change])
    for group in groups:
        first, last = group[0], group[-1]
        lead, trail = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
        before = _range(skipped + first.old_start - lead, skipped + last.old_end + trail)
        after = _range(skipped + first.new_start - lead, skipped + last.new_end + trail)
        yield f"@@ -{before} +{after} @@\n"
        done = first.old_start - lead
        for change in group:
            yield from _marked(" ", old[done : change.old_start])
            yield from _marked("-", old[change.old_start : change.old_end])
            yield from _marked("+", new[change.new_start : change.new_end])
            done = change.old_end
        yield from _marked(" ", old[done : done + trail])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _marked(sign: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        ending = ending_of(line)
        yield f"{sign}{line.removesuffix(ending)}\n" + ("" if ending else "\\ No newline at end of file\n")
