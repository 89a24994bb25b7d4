"""Everything that the edge asks of its host."""

import json
from typing import Any

from js import crypto
from pyodide.ffi import JsException, to_js

from herdr_mcp.edge.ports import Fetched
from hosting import outbound, variables
from hosting.clock import WorkerClock
from hosting.sockets import LinkSocket, LinkSockets
from hosting.storage import BucketBlobs, DurableSql


class WorkerHost:
    """The edge's `Host` in a Durable Object."""

    def __init__(self, ctx: Any, env: Any) -> None:
        bucket = getattr(env, "ARTIFACTS", None)
        self.sql = DurableSql(ctx.storage)
        self.clock = WorkerClock()
        self.blobs = None if bucket is None else BucketBlobs(bucket)
        self.link_sockets = LinkSockets(ctx)
        self._outbound_allow = variables.outbound_allow(env)

    def sockets(self) -> list[LinkSocket]:
        return self.link_sockets.open()

    async def fetch_public(self, url: str, *, max_bytes: int, timeout_ms: int) -> Fetched:
        return await outbound.fetch_public(
            url, allowed=self._outbound_allow, clock=self.clock, max_bytes=max_bytes, timeout_ms=timeout_ms
        )

    async def verify(self, public_key: bytes, message: bytes, signature: bytes) -> bool:
        try:
            key = await crypto.subtle.importKey("raw", to_js(public_key), "Ed25519", False, to_js(["verify"]))
            return bool(await crypto.subtle.verify("Ed25519", key, to_js(signature), to_js(message)))
        except JsException:
            return False

    def log(self, event: str, **fields: object) -> None:
        print(json.dumps({"event": event, **fields}, default=str))
