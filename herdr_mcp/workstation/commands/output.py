"""Stored output as text for a result, cut only between characters. These block, so use a thread."""

from herdr_mcp.contract.results import Json
from herdr_mcp.workstation import utf8
from herdr_mcp.workstation.commands.segments import Reader


def excerpt(store: str, max_bytes: int) -> Json:
    """All of it if it fits, else its head and tail. `next_offset` is where the part not shown begins."""
    reader = Reader(store, "both")
    total = reader.size()
    start, head = reader.read(0, min(total, max_bytes))
    if start == 0 and len(head) == total:
        return {"output": _text(head), "next_offset": total}
    # The end of a log says more than its start.
    head = b"" if start else head[: max_bytes // 3]
    head = head[: utf8.whole_length(head)]
    start, tail = reader.read(max(len(head), total - (max_bytes - len(head))), max_bytes - len(head))
    partial = utf8.next_start(tail)
    tail = tail[partial:]
    gap = f"\n[... {start + partial - len(head)} bytes omitted ...]\n"
    return {
        "output": _text(head) + gap + _text(tail[: utf8.whole_length(tail)]),
        "truncated": True,
        "next_offset": len(head),
        "total_bytes": total,
    }


def page(store: str, stream: str, offset: int, limit: int) -> Json:
    reader = Reader(store, stream)
    start, data = reader.read(offset, limit + 3)
    shown = utf8.cut(data, limit)
    total = reader.size()
    end = min(start + len(shown), total)
    result = {"text": _text(shown), "next_offset": end, "total_bytes": total}
    if start > offset:
        result["skipped_bytes"] = start - offset
    return result | ({"truncated": True} if end < total else {})


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
