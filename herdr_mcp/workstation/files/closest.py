"""The place in a file that most resembles text which isn't there, found in bounded time."""

import heapq
from collections import Counter
from difflib import SequenceMatcher

from herdr_mcp.contract.budget import fitting_items
from herdr_mcp.contract.results import Json
from herdr_mcp.workstation.files.encoding import shown

_MAX_LINES_SEARCHED = 200_000
_MAX_LINES_SHOWN = 40
_MAX_LINE_CHARS = 400


def closest_place(lines: list[str], wanted: list[str]) -> Json | None:
    """Find the lines most like `wanted`. `lines` have their endings."""
    sought = [_squeezed(line) for line in wanted[:_MAX_LINES_SHOWN]]
    have = [_squeezed(line) for line in lines[:_MAX_LINES_SEARCHED]]
    if not any(sought) or not have:
        return None

    def likeness(start: int) -> float:
        pairs = zip(sought, have[start : start + len(sought)], strict=False)
        return sum(SequenceMatcher(None, a[:120], b[:120]).ratio() * len(a[:120]) for a, b in pairs)

    start = max(sorted(_likely_starts(have, sought)), key=likeness)
    if likeness(start) == 0:
        return None
    found = lines[start : start + len(sought)]
    cut = (line if len(line) <= _MAX_LINE_CHARS else line[:_MAX_LINE_CHARS] + "…\n" for line in found)
    kept = fitting_items(map(shown, cut))
    return {"start_line": start + 1, "end_line": start + len(kept), "content": "".join(kept)}


def _squeezed(line: str) -> str:
    return " ".join(line[:_MAX_LINE_CHARS].split()).lower()


def _likely_starts(have: list[str], sought: list[str]) -> set[int]:
    """Return where whole lines agree, and where the longest line has most of its three-letter runs."""
    offsets = {line: offset for offset, line in enumerate(sought) if line}
    votes: Counter[int] = Counter()
    for index, line in enumerate(have):
        if line in offsets:
            votes[max(index - offsets[line], 0)] += len(line)
    longest = max(sought, key=len)
    runs = {longest[at : at + 3] for at in range(0, len(longest), len(longest) // 16 + 1)}
    alike = heapq.nlargest(6, range(len(have)), key=lambda index: sum(map(have[index].__contains__, runs)))
    return {start for start, _ in votes.most_common(4)} | {
        max(index - offsets[longest], 0) for index in alike
    }
