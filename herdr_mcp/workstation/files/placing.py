"""Deciding where in a file each hunk of a patch belongs. A hunk that could mean two places is refused.

Each hunk starts with every place at which its old lines stand. Its anchors, its line number, the order of
the hunks and the exactness of the match then rule places out, in that order.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from unicodedata import normalize

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.files.closest import closest_place
from herdr_mcp.workstation.files.document import ending_of
from herdr_mcp.workstation.files.encoding import shown
from herdr_mcp.workstation.files.patch_model import Hunk
from herdr_mcp.workstation.files.typography import as_typed

_MAX_PLACES = 1000  # with more, only an anchor or a right line number can choose
_PLACES_LISTED = 50
_CLEARLY_NEARER = 4  # times, for a wrong line number to choose between two places
# Strictest first. Indentation always counts.
_READINGS: tuple[Callable[[str], str], ...] = (
    lambda line: line.removesuffix("\r"),
    str.rstrip,
    lambda line: normalize("NFC", line.rstrip()),
)


def _loosely(line: str) -> str:
    return as_typed(normalize("NFC", line.rstrip()))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


class _File:
    def __init__(self, name: str, lines: list[str]) -> None:
        self.name = name
        self.with_endings = lines
        self.lines = [shown(line.removesuffix(ending_of(line))) for line in lines]
        self._loose = list(map(_loosely, self.lines))
        self._where: dict[str, list[int]] = defaultdict(list)  # by the line without its indentation
        for index, line in enumerate(self._loose):
            self._where[line.lstrip()].append(index)

    def has(self, wanted: list[str], place: int) -> bool:
        return place >= 0 and self._loose[place : place + len(wanted)] == list(map(_loosely, wanted))

    def places(self, wanted: list[str], start: int) -> Iterator[int]:
        wanted = list(map(_loosely, wanted))
        candidates = [self._where.get(line.lstrip(), []) for line in wanted]
        offset, rarest = min(enumerate(candidates), key=lambda pair: len(pair[1]))
        for at in range(bisect_left(rarest, start + offset), len(rarest)):
            place = rarest[at] - offset
            if self._loose[place : place + len(wanted)] == wanted:
                yield place

    def anchors(self, text: str) -> list[int]:
        """Return the lines that are this text, or else those that hold it."""
        text = _loosely(text)
        return self._where.get(text) or [index for index, line in enumerate(self._loose) if text in line]

    def block_end(self, anchor: int) -> int:
        """Return the first line after the anchor that is indented no deeper than it."""
        depth = _indent(self._loose[anchor])
        for index in range(anchor + 1, len(self._loose)):
            line = self._loose[index]
            if line and _indent(line) <= depth and line.strip()[0] not in "{)":
                return index
        return len(self._loose)


@dataclass(slots=True)
class _Choice:
    number: int  # of the hunk, from 1
    hunk: Hunk
    places: list[int]  # those not yet ruled out, in order


def place_hunks(name: str, lines: list[str], hunks: list[Hunk]) -> list[tuple[int, Hunk]]:
    """Return each hunk with the index of its first line, in the file's order."""
    file = _File(name, lines)
    choices = [_Choice(number, hunk, _places(file, number, hunk)) for number, hunk in enumerate(hunks, 1)]
    _follow_line_numbers(choices)
    _follow_order(choices)
    for choice in choices:
        choice.places = _most_exact(file, choice)
    _follow_order(choices)
    for choice in choices:
        if len(choice.places) > 1:
            raise _ambiguous(file, choice)
    choices.sort(key=lambda choice: (choice.places[0], bool(choice.hunk.old), choice.hunk.appends))
    for first, second in pairwise(choices):
        if second.places[0] < first.places[0] + _spacing(first.hunk, second.hunk):
            message = (
                f"Hunks {first.number} and {second.number} both match line {second.places[0] + 1} of {name}."
            )
            hint = "Join them into one hunk, or add context that tells them apart."
            raise ToolError("no_match", message, hint=hint, hunk=max(first.number, second.number))
    return [(choice.places[0], choice.hunk) for choice in choices]


def _places(file: _File, number: int, hunk: Hunk) -> list[int]:
    """Return the places that a hunk's own lines and anchors allow."""
    anchors: list[int] = []
    for text in hunk.anchors:
        found = file.anchors(text)
        if not (anchors := _under(file, anchors, found, offset=1) if anchors else found):
            raise _no_match(file, number, [text])
    old, end = hunk.old, len(file.lines)
    if not old:
        return _places_to_insert(file, number, hunk, anchors)
    if hunk.at_end:
        places = [end - len(old)] if file.has(old, end - len(old)) else []
    else:
        places = list(islice(file.places(old, anchors[0] if anchors else 0), _MAX_PLACES))
    if len(places) == _MAX_PLACES and not (anchors and places[-1] > file.block_end(anchors[-1])):
        if hunk.near is None or not file.has(old, hunk.near):
            raise _ambiguous(file, _Choice(number, hunk, places))
        places = [hunk.near]
    if anchors:
        places = _under(file, anchors, places, offset=0)  # a hunk may repeat its anchor as context
    if not places:
        raise _no_match(file, number, old)
    if len(places) > 1 and hunk.heading and (headings := file.anchors(hunk.heading)):
        return [place for place in places if place + len(old) > headings[0]] or places
    return places


def _places_to_insert(file: _File, number: int, hunk: Hunk, anchors: list[int]) -> list[int]:
    end = len(file.lines)
    if anchors and not hunk.at_end:
        return [anchor + 1 for anchor in anchors]
    if hunk.near is None or hunk.at_end or not end:
        return [end]
    if hunk.near > end + 1:  # one past the end is how many write "append"
        message = f"Hunk {number} goes after line {hunk.near}, but {file.name} has {end} lines."
        raise ToolError("no_match", message, hint="Read the file again, and add context lines.", hunk=number)
    return [min(hunk.near, end)]


def _under(file: _File, anchors: list[int], places: list[int], *, offset: int) -> list[int]:
    """Return the places in an anchor's indented block or, if there are none, those that follow an anchor."""
    inside: set[int] = set()
    following: set[int] = set()
    outside_from = len(places)
    for anchor in anchors:
        first, end = bisect_left(places, anchor + offset), file.block_end(anchor)
        inside.update(places[first : bisect_left(places, end)])
        if any(map(str.strip, file.lines[anchor + 1 : end])):
            outside_from = min(outside_from, first)
        else:  # a heading or a label, which has no block
            following.update(places[first : first + 1])
    return sorted(inside or following.union(places[outside_from:]))


def _follow_line_numbers(choices: list[_Choice]) -> None:
    """Keep the place that a number names, as it stands or shifted as far as a hunk beside it was."""
    numbered = [(choice, choice.hunk.near) for choice in choices if choice.hunk.near is not None]
    shifts = sorted((near, c.places[0] - near) for c, near in numbered if len(c.places) == 1 and c.hunk.old)
    for choice, near in numbered:
        at = bisect_left(shifts, (near,))
        meant = sorted({near, *(near + shift for _, shift in shifts[max(at - 1, 0) : at + 1])})
        if not choice.hunk.old:
            if not choice.hunk.anchors and len(meant) > 1:
                choice.places = meant  # it has no lines of its own to say which
        elif named := [place for place in choice.places if place in meant]:
            choice.places = named
        else:
            distances = [min(abs(place - each) for each in meant) for place in choice.places]
            limit = _CLEARLY_NEARER * min(distances)
            choice.places = [
                place for place, far in zip(choice.places, distances, strict=True) if far <= limit
            ]


def _follow_order(choices: list[_Choice]) -> None:
    """Rule out places that would put the hunks out of order, unless they are out of order anyway."""
    choices = [choice for choice in choices if not choice.hunk.appends]
    numbers = [choice.hunk.near for choice in choices if choice.hunk.near is not None]
    if numbers != sorted(numbers):
        return
    left = [choice.places for choice in choices]
    gaps = [_spacing(first.hunk, second.hunk) for first, second in pairwise(choices)]
    for at, gap in enumerate(gaps):
        left[at + 1] = left[at + 1][bisect_left(left[at + 1], left[at][0] + gap) :]
        if not left[at + 1]:
            return
    for at, gap in reversed(list(enumerate(gaps))):
        left[at] = left[at][: bisect_right(left[at], left[at + 1][-1] - gap)]
    for choice, places in zip(choices, left, strict=True):
        choice.places = places


def _spacing(first: Hunk, second: Hunk) -> int:
    """Return how soon after one hunk's start the next can start. They may share context lines."""
    return len(first.old) - min(first.margins[1], second.margins[0])


def _most_exact(file: _File, choice: _Choice) -> list[int]:
    if len(choice.places) > 1 and (old := choice.hunk.old):
        for read in _READINGS:
            wanted = list(map(read, old))
            if exact := [
                at for at in choice.places if list(map(read, file.lines[at : at + len(old)])) == wanted
            ]:
                return exact
    return choice.places


def _no_match(file: _File, number: int, wanted: list[str]) -> ToolError:
    return ToolError(
        "no_match",
        f"Hunk {number} does not match {file.name}.",
        hint="Copy context and removed lines exactly. What follows @@ is a line above the hunk.",
        closest=closest_place(file.with_endings, wanted),
        hunk=number,
    )


def _ambiguous(file: _File, choice: _Choice) -> ToolError:
    return ToolError(
        "ambiguous_match",
        f"Hunk {choice.number} matches {file.name} in more than one place.",
        hint="Add context lines, or name a line above it after the @@ that the file has only once.",
        lines=[place + 1 for place in choice.places[:_PLACES_LISTED]],
        hunk=choice.number,
    )
