"""One page of a report. Only that page is ever in memory, and Git is stopped once it is full."""

from bisect import bisect_right
from contextlib import aclosing

from herdr_mcp.contract.budget import PAGE_BYTES, json_size
from herdr_mcp.contract.results import Json
from herdr_mcp.workstation import utf8
from herdr_mcp.workstation.git.scope import Output


async def page(output: Output, offset: int, max_bytes: int | None) -> Json:
    """Return the report from `offset` on: `max_bytes` of it, or else what fits the client once escaped."""
    kept = bytearray()
    to_skip, limit = offset, max_bytes or PAGE_BYTES
    async with aclosing(output):
        async for piece in output:
            kept += piece[to_skip:]
            to_skip = max(0, to_skip - len(piece))
            if len(kept) > limit + 3:
                break
    if max_bytes is None:
        limit = bisect_right(range(1, limit + 1), limit, key=lambda size: json_size(_text(kept[:size])))
    shown = utf8.cut(bytes(kept), limit)
    more: Json = {}
    if len(shown) < len(kept):
        if (line_end := shown.rfind(b"\n") + 1) > len(shown) // 2:
            shown = shown[:line_end]
        more = {"truncated": True, "next_offset": offset + len(shown)}
    return {"output": _text(shown), **more}


def _text(data: bytes | bytearray) -> str:
    return data.decode(errors="backslashreplace")
