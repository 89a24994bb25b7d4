"""The edge on Cloudflare: a Worker that only forwards, and the one Durable Object that does the work.

Cloudflare snapshots memory once this module is imported. So no module here may hold a JavaScript
object or use randomness at import time.
"""

from typing import Any, ClassVar

from hosting.gateway import Gateway
from pyodide.code import relaxed_call
from workers import DurableObject, WorkerEntrypoint

HUB_NAME = "hub"  # another name is another, empty object: every grant and device would be lost


class Default(WorkerEntrypoint):  # type: ignore[misc]
    """Forwards each request to the hub, in as little of the Free plan's 10 ms of CPU as it can.

    The runtime builds an instance for each request, and works out the signature of each instance's `fetch`.
    So it is handed the same one every time, whose signature is already in the snapshot.
    """

    def __new__(cls, _ctx: Any, env: Any, *_: Any) -> "Default":
        _forwarder.env = env
        return _forwarder

    async def fetch(self, request: Any) -> Any:
        # The SDK's wrapper of a stub can cut off a forwarded WebSocket when Python collects the response.
        return await self.env.HUB.getByName(HUB_NAME).fetch(request.js_object)


Default.__init__ = lambda *_: None  # type: ignore[method-assign]  # the SDK's would wrap `ctx` and `env`
_forwarder = object.__new__(Default)
relaxed_call(_forwarder.fetch, None).close()


class Hub(DurableObject):  # type: ignore[misc]
    """The one Durable Object, built anew at each wake from hibernation."""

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
