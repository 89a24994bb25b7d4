"""What the owner's command line can ask of the runtime as a whole, over the private socket."""

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import asdict

from herdr_mcp.contract.callers import owner
from herdr_mcp.contract.catalog import CATALOG_SHA256
from herdr_mcp.contract.results import Json
from herdr_mcp.core.settings import DEFINITIONS
from herdr_mcp.core.tokens import Tokens
from herdr_mcp.policy.roots import within
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.succession import unsaved_limits


class Controls:
    """The runtime's own controls. `announce` tells each Link that `runtime.info` has changed."""

    def __init__(
        self, runtime: Runtime, announce: Callable[[], None], tokens: Tokens, url: str | None
    ) -> None:
        self._runtime = runtime
        self._announce = announce
        self._tokens = tokens
        self._url = url
        self._started_ms = int(time.time() * 1000)
        runtime.registry.controls |= {
            "info": self.info,
            "drain": self.drain,
            "resume": self.stop_draining,  # `update` sends this name, and it must not end a pause
            "set_paused": self.set_paused,
            "roots": self.roots,
            "tokens_revoked": self.tokens_revoked,
        }

    async def info(self, _: Json) -> Json:
        runtime, settings = self._runtime, self._runtime.settings
        return {
            **runtime.info,
            "pid": os.getpid(),
            "started_ms": self._started_ms,
            "running_calls": len(runtime.pipeline.running),
            "paused": runtime.pipeline.pause.paused,
            "readonly": settings.readonly,
            "write_roots": settings.write_roots,
            "unsaved_limits": unsaved_limits(settings),
            "local_mcp_url": self._url,
            "catalog_sha256": CATALOG_SHA256,
        }

    async def drain(self, params: Json) -> Json:
        """Have the edge hold new calls, and wait for those in progress. `drained` says if none is left."""
        runtime = self._runtime
        deadline = time.monotonic() + float(params.get("timeout", runtime.settings.call_timeout))
        runtime.info["draining"] = True
        self._announce()
        while True:
            await asyncio.sleep(0.05)  # also lets the last answers leave
            if not runtime.pipeline.running or time.monotonic() > deadline:
                return {"drained": not runtime.pipeline.running}

    async def stop_draining(self, _: Json) -> Json:
        self._runtime.info["draining"] = False
        self._announce()
        return {}

    async def set_paused(self, params: Json) -> Json:
        return {"stopped_commands": await self._runtime.pipeline.pause.set(bool(params["paused"]))}

    async def roots(self, params: Json) -> Json:
        """List the roots, after dropping those named in `remove` and adding those in `add`."""
        runtime, roots = self._runtime, self._runtime.policy.roots
        before = roots.of(owner("cli"))
        kept = (name for name in roots.named if name not in params.get("remove", ()))
        roots.rename(tuple(dict.fromkeys((*kept, *params.get("add", ())))))
        await runtime.view.catch_up()
        after = [root.path for root in roots.of(owner("cli"))]
        removed = [root.path for root in before if not any(within(root.path, path) for path in after)]
        if removed and params.get("remove"):
            for tell in runtime.registry.on_roots_removed:
                await tell(removed)
        source = runtime.settings.sources.get("roots")
        overrides = {"the command line": "--root", DEFINITIONS["roots"].variable: source}
        return {
            "roots": [asdict(root) for root in roots.of(owner("cli"))],
            "named": roots.named,
            "overridden_by": overrides.get(source or ""),
        }

    async def tokens_revoked(self, _: Json) -> Json:
        revoked = await asyncio.to_thread(self._tokens.revoked_ids)
        for tell in self._runtime.registry.on_revoked:
            tell(revoked)
        return {}
