"""One page of a report. Only that page is ever in memory, and Git is stopped once it is full."""

from contextlib import aclosing

from herdr_mcp.contract.results import Json
from herdr_mcp.workstation import utf8
from herdr_mcp.workstation.git.scope import Output


async def page(output: Output, offset: int, max_bytes: int) -> Json:
    kept = bytearray()
    to_skip = offset
    async with aclosing(output):
        async for piece in output:
            kept += piece[to_skip:]
            to_skip = max(0, to_skip - len(piece))
            if len(kept) > max_bytes + 3:
                break
    shown = utf8.cut(bytes(kept), max_bytes)
    more: Json = {}
    if len(shown) < len(kept):
        if (line_end := shown.rfind(b"\n") + 1) > len(shown) // 2:
            shown = shown[:line_end]
        more = {"truncated": True, "next_offset": offset + len(shown)}
    return {"output": shown.decode(errors="backslashreplace"), **more}
