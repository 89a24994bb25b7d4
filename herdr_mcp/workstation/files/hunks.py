"""Applying hunks to a document. Lines that stay keep their bytes; new ones follow the file's endings."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from unicodedata import normalize

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.files.closest import closest_place
from herdr_mcp.workstation.files.document import Document, ending_of
from herdr_mcp.workstation.files.encoding import shown
from herdr_mcp.workstation.files.patch_model import Hunk

Reading = Callable[[str], str]
# A looser one is tried only when a stricter one finds nothing. Indentation always counts.
_READINGS: tuple[Reading, ...] = (
    lambda line: line.removesuffix("\r"),
    str.rstrip,
    lambda line: normalize("NFC", line.rstrip()),
)
_PLACES_CONSIDERED = 1000


class _Finder:
    def __init__(self, lines: list[str]) -> None:
        self.lines = [shown(line.removesuffix(ending_of(line))) for line in lines]
        self._indexes: dict[Reading, tuple[list[str], dict[str, list[int]]]] = {}

    def places(self, wanted: list[str], start: int, end: int, reading: Reading) -> Iterator[int]:
        if reading not in self._indexes:
            read = list(map(reading, self.lines))
            where: dict[str, list[int]] = defaultdict(list)
            for index, line in enumerate(read):
                where[line].append(index)
            self._indexes[reading] = read, where
        read, where = self._indexes[reading]
        wanted = list(map(reading, wanted))
        offset = min(range(len(wanted)), key=lambda at: len(where.get(wanted[at], ())))
        rarest = where.get(wanted[offset], [])
        for position in range(bisect_left(rarest, start + offset), len(rarest)):
            if (place := rarest[position] - offset) + len(wanted) > end:
                return
            if read[place : place + len(wanted)] == wanted:
                yield place

    def anchor(self, text: str, start: int) -> int | None:
        exact = next(self.places([text], start, len(self.lines), str.strip), None)
        partial = (index for index in range(start, len(self.lines)) if text in self.lines[index])
        return next(partial, None) if exact is None else exact


def apply_hunks(document: Document, hunks: list[Hunk]) -> str:
    if not hunks:
        return document.text
    lines = document.lines(document.text)
    if document.encoding.bom:  # Git shows it as part of the first line
        hunks[0].lines = [(sign, text.removeprefix("\ufeff")) for sign, text in hunks[0].lines]
    places = _place_all(document, lines, hunks)
    final_newline = not lines or bool(ending_of(lines[-1]))
    usual = document.usual_ending
    if not final_newline:
        lines[-1] += usual
    result: list[str] = []
    done = 0
    for place, hunk in zip(places, hunks, strict=True):
        result += lines[done:place]
        done = _apply(hunk, lines, place, result)
        if hunk.final_newline is not None and done == len(lines):
            final_newline = hunk.final_newline
    result += lines[done:]
    if result and not final_newline:
        result[-1] = result[-1].removesuffix(ending_of(result[-1]))
    return "".join(result)


def _apply(hunk: Hunk, lines: list[str], index: int, result: list[str]) -> int:
    ending = ending_of(lines[max(index - 1, 0)]) if lines else "\n"
    removed: list[str] = []  # their endings go to the lines that replace them, in turn
    # A diff that quotes the file's CRs says exactly which of the new lines have one.
    quotes_endings = any(text.endswith("\r") for text in hunk.old)
    for sign, text in hunk.lines:
        if sign == "+":
            ending = removed.pop(0) if removed else ending
            result.append(text + ("\n" if quotes_endings or text.endswith("\r") else ending))
            continue
        ending = ending_of(lines[index])
        if sign == "-":
            removed.append(ending)
        else:
            removed.clear()
            result.append(lines[index])
        index += 1
    return index


def _place_all(document: Document, lines: list[str], hunks: list[Hunk]) -> list[int]:
    finder = _Finder(lines)
    found: list[tuple[int, Reading]] = []
    cursor = drift = 0
    for number, hunk in enumerate(hunks, 1):
        placed = _place(finder, hunk, cursor, drift)
        if isinstance(placed, list):
            raise ToolError(
                "no_match",
                f"Hunk {number} does not match {document.name}{' after the hunk before it' * (number > 1)}.",
                hint="Copy context and removed lines exactly, and give hunks in the file's order.",
                closest=closest_place(lines, placed),
                hunk=number,
            )
        found.append(placed)
        cursor = placed[0] + len(hunk.old)
        drift = drift if hunk.near is None else placed[0] - hunk.near
    limits = [place for place, _ in found[1:]] + [len(lines)]
    for number, (hunk, (place, reading), limit) in enumerate(zip(hunks, found, limits, strict=True), 1):
        if hunk.old and hunk.near is None and not hunk.anchors and not hunk.at_end:
            rivals = list(islice(finder.places(hunk.old, place, limit, reading), 50))
            if len(rivals) > 1:
                raise ToolError(
                    "ambiguous_match",
                    f"Hunk {number} matches {document.name} in more than one place.",
                    hint="Add context lines, or name a line above it after the @@.",
                    lines=[rival + 1 for rival in rivals],
                    hunk=number,
                )
    return [place for place, _ in found]


def _place(finder: _Finder, hunk: Hunk, cursor: int, drift: int) -> tuple[int, Reading] | list[str]:
    """Where the hunk goes, or the lines that weren't found."""
    end, old, after_anchor = len(finder.lines), hunk.old, 0
    for text in hunk.anchors:
        anchor = finder.anchor(text, max(cursor, after_anchor))
        if anchor is not None:
            cursor, after_anchor = anchor, anchor + 1  # the hunk may repeat its anchor as context
        elif finder.anchor(text, 0) is None or not old:  # else an earlier hunk is under the same anchor
            return [text]
    expected = None if hunk.near is None else hunk.near + drift
    if not old:
        place = end if hunk.at_end else after_anchor or (end if expected is None else expected)
        return min(max(place, cursor), end), _READINGS[0]
    if hunk.at_end:
        cursor = max(cursor, end - len(old))
    for reading in _READINGS:
        if (
            expected is not None
            and expected >= cursor
            and any(True for _ in finder.places(old, expected, expected + len(old), reading))
        ):
            return expected, reading
        if places := list(
            islice(finder.places(old, cursor, end, reading), 1 if expected is None else _PLACES_CONSIDERED)
        ):
            return min(places, key=lambda place: abs(place - (expected or 0))), reading
    return old
