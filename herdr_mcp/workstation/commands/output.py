"""Stored output as text for a result, cut only between characters. These block, so use a thread.

With `plain`, the text is what a person would see on a terminal. Offsets count stored bytes either way.
"""

from collections.abc import Callable

from herdr_mcp.contract.budget import PAGE_BYTES, json_size
from herdr_mcp.contract.results import Json
from herdr_mcp.workstation import utf8
from herdr_mcp.workstation.commands import screen
from herdr_mcp.workstation.commands.segments import OutputReader

_WINDOW_BYTES = 1024 * 1024  # how much is played on a screen, or searched, at a time
_OVERLAP_BYTES = 16 * 1024  # more than the longest text to wait for, with colours in it


def excerpt(store: str, max_bytes: int, offset: int = 0, *, plain: bool = False) -> Json:
    """Give all from `offset` if it fits, else its head and tail.

    `next_offset` is where the part not shown begins.
    """
    reader = OutputReader(store, "both")
    total = reader.size()
    start, head = reader.read(offset, min(total - offset, max(max_bytes, _WINDOW_BYTES * plain)))
    if start == offset and offset + len(head) == total:
        head = screen.before_unfinished_code(head) if plain else head
        text = _text(head, plain)
        if not plain or len(text.encode()) <= max_bytes:
            return {"output": text, "next_offset": offset + len(head)}
    # The end of a log says more than its start.
    head = b"" if start > offset else head[: max_bytes // 3]
    head = head[: utf8.whole_length(head)]
    head = screen.before_unfinished_code(head) if plain else head
    shown_to, room = offset + len(head), max_bytes - len(head)
    start, tail = reader.read(max(shown_to, total - room), room)
    partial = utf8.next_start(tail)
    tail = tail[partial:]
    gap = f"\n[... {start + partial - shown_to} bytes omitted ...]\n"
    return {
        "output": _text(head, plain) + gap + _text(tail[: utf8.whole_length(tail)], plain),
        "truncated": True,
        "next_offset": shown_to,
        "total_bytes": total,
    }


def page(store: str, stream: str, offset: int, limit: int, *, plain: bool = False) -> Json:
    """Give up to `limit` bytes from `offset`."""
    reader = OutputReader(store, stream)
    start, data = reader.read(offset, limit + 3)
    shown = utf8.cut(data, limit)
    if plain:
        shown = screen.before_unfinished_code(shown) or shown
    total = reader.size()
    end = min(start + len(shown), total)
    result = {"text": _text(shown, plain), "next_offset": end, "total_bytes": total}
    if start > offset:
        result["skipped_bytes"] = start - offset
    return result | ({"truncated": True} if end < total else {})


def last_lines(store: str, stream: str, offset: int, count: int, limit: int) -> Json:
    """Give the last `count` lines after `offset`, as plain text of at most `limit` bytes."""
    reader = OutputReader(store, stream)
    total = reader.size()
    start = max(offset, total - _WINDOW_BYTES)
    while True:  # step over what a flood has pushed out
        start, data = reader.read(start, max(0, total - start))
        if not data or start + len(data) >= total:
            break
        start += len(data)
    whole = _text(data[utf8.next_start(data) :], plain=True)
    lines = whole.rstrip("\n").split("\n")
    kept = ("\n".join(lines[-count:]) + "\n" * whole.endswith("\n")).encode()
    result = {"text": kept[-limit:].decode(errors="ignore"), "next_offset": total, "total_bytes": total}
    cut = start > offset or len(lines) > count or len(kept) > limit
    return result | ({"earlier_output": True} if cut else {})


def fitted(cut: Callable[[int], Json], limit: int | None, room: int = PAGE_BYTES) -> Json:
    """Call `cut` with the caller's limit or, with none, with one whose result takes `room` bytes at most."""
    if limit is not None:
        return cut(limit)
    limit = room
    while (size := json_size(result := cut(limit))) > room:
        limit = limit * (room - 256) // size
    return result


class TextWatch:
    """Looks for a text in output that is still growing, whatever colours it is printed in."""

    def __init__(self, store: str, stream: str, offset: int, text: str, typed: str = "") -> None:
        self._reader = OutputReader(store, stream)
        self._first = self._seen = offset
        self._text = text
        self._echoes = [line for line in typed.splitlines() if text in line]

    def found(self) -> bool:
        """Search what has been printed since the last look. A terminal's echo of typing doesn't count."""
        total = self._reader.size()
        while self._seen < total:
            start, data = self._reader.read(max(self._first, self._seen - _OVERLAP_BYTES), _WINDOW_BYTES)
            if start + len(data) <= self._seen:  # a gap follows
                start, data = self._reader.read(self._seen, _WINDOW_BYTES)
            if not data:
                break
            self._seen = start + len(data)
            printed = screen.without_codes(_text(data, plain=False))
            for line in self._echoes if start == self._first else ():
                if line not in printed and line.startswith(printed):
                    return False  # its echo is still arriving
                printed = printed.replace(line, "", 1)
            if self._text in printed:
                return True
        return False


def ends_in_a_prompt(store: str) -> bool:
    """Say whether the output stops in the middle of a line, as a question does."""
    reader = OutputReader(store, "both")
    tail = reader.read(max(0, reader.size() - 4096), 4096).data
    return bool(_text(tail, plain=True).rpartition("\n")[2].strip())


def _text(data: bytes, plain: bool) -> str:
    text = data.decode(errors="replace")
    return screen.as_seen(text) if plain else text
