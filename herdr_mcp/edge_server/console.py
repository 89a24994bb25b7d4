"""Letting the first device in: whoever can read the edge's own output is its owner."""

import asyncio
from collections.abc import AsyncIterator

from herdr_mcp.contract.results import Json
from herdr_mcp.edge_server.server import RunningEdge

CHECK_EVERY_S = 1.0


async def announcements(running: RunningEdge, *, pair: bool) -> AsyncIterator[Json]:
    """Yield first `{origin, local_origin}`; with `address` and `code` if no admin is enrolled, or if `pair`.

    While there is still no admin, a code that expires or runs out of tries is followed by a new one.
    """
    edge = running.edge
    origins = {"origin": running.origin, "local_origin": running.local_origin}

    def has_admin() -> bool:
        return any(device.admin for device in edge.devices())

    if has_admin() and not pair:
        yield origins
        return
    while True:
        path, code = edge.pairing.invite(admin=True, created_by=None)
        yield origins | {"address": running.origin + path, "code": code}
        while edge.pairing.is_open(path):
            await asyncio.sleep(CHECK_EVERY_S)
        if has_admin():
            return
