"""How large a result may be when the caller names no limit, and how to fit text or a list into it.

Codex cuts the middle out of a result of more than about 32 KB, and Claude Code replaces one of more than
50,000 characters with a preview. A model would then follow `next_offset` past text that it never saw.
"""

from bisect import bisect_right
from collections.abc import Iterable
from typing import TypeVar

from herdr_mcp.contract.results import compact_json

RESULT_BYTES = 32_000  # a whole result's JSON, escapes included
PAGE_BYTES = 28_000  # the text or list in it, which leaves room for paths, hints and other fields

Item = TypeVar("Item")


def json_size(value: object) -> int:
    """Return the bytes that `value` takes in a result, where a newline is two and a control code six."""
    return len(compact_json(value).encode())


def fitting_text(text: str, room: int = PAGE_BYTES) -> str:
    """Return the longest start of `text` that takes at most `room` bytes in a result."""
    text = text[: max(room, 0)]
    if json_size(text) <= room:
        return text
    return text[: bisect_right(range(1, len(text)), room, key=lambda length: json_size(text[:length]))]


def fitting_items(items: Iterable[Item], room: int = PAGE_BYTES) -> list[Item]:
    """Return the first of `items` that fit in `room` bytes; at least one, so that paging always advances."""
    kept: list[Item] = []
    for item in items:
        room -= json_size(item) + 1
        if room < 0 and kept:
            break
        kept.append(item)
    return kept
