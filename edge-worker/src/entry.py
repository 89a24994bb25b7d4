"""The edge on Cloudflare: a Worker that only forwards, and the one Durable Object that does the work.

Cloudflare snapshots memory once this module is imported. So no module here may hold a JavaScript
object or use randomness at import time.
"""

from typing import Any, ClassVar

from hosting.gateway import Gateway
from workers import DurableObject, WorkerEntrypoint

HUB_NAME = "hub"  # another name is another, empty object: every grant and device would be lost


class Default(WorkerEntrypoint):  # type: ignore[misc]
    async def fetch(self, request: Any) -> Any:
        # The SDK's wrapper of a stub costs CPU, of which the Free plan allows 10 ms here, and can
        # cut off a forwarded WebSocket when Python collects the response.
        return await self.env._env.HUB.getByName(HUB_NAME).fetch(request.js_object)


class Hub(DurableObject):  # type: ignore[misc]
    """Built anew at each wake from hibernation."""

    _latest: ClassVar["Hub | None"] = None

    def __init__(self, ctx: Any, env: Any) -> None:
        super().__init__(ctx, env)
        self._gateway = Gateway(self.ctx._ctx, self.env._env)
        # The runtime never frees an evicted instance. There is one object, so the last instance is dead.
        if Hub._latest is not None:
            del Hub._latest._gateway
        Hub._latest = self

    async def fetch(self, request: Any) -> Any:
        return await self._gateway.fetch(request.js_object)

    async def webSocketMessage(self, websocket: Any, message: Any) -> None:
        await self._gateway.received(websocket, message)

    async def webSocketClose(self, websocket: Any, *_: Any) -> None:
        await self._gateway.closed(websocket)

    async def webSocketError(self, websocket: Any, *_: Any) -> None:
        await self._gateway.closed(websocket)
