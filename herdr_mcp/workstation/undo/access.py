"""Listing and undoing changes for a caller, who sees only those that lie wholly in its roots."""

import asyncio
import os
from collections.abc import Callable

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.gates import Policy
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.policy.roots import within
from herdr_mcp.workstation.undo.history import History, change_not_found, describe
from herdr_mcp.workstation.undo.store import Change


class CallerHistory:
    def __init__(self, policy: Policy, history: History) -> None:
        self._policy = policy
        self._history = history

    async def list(self, call: Call, root: str | None, limit: int, before: str | None) -> Json:
        call.target = root
        folder = self._policy.resolve(call.caller, parse_name(root)).path if root else "/"
        visible = self._visibility(call)

        def wanted(change: Change) -> bool:
            return visible(change) and any(within(file.path, folder) for file in change.files)

        last = await self._get(call, before) if before else None
        changes = await asyncio.to_thread(self._history.find, wanted, limit + 1, last)
        more = {"next_before": changes[limit - 1].id} if len(changes) > limit else {}
        return {"changes": list(map(describe, changes[:limit])), "truncated": bool(more)} | more

    async def undo(self, call: Call, change_id: str, *, confirm_busy: bool) -> Json:
        call.target = change_id
        for file in (await self._get(call, change_id)).files:
            place = self._policy.resolve(call.caller, file.path, follow=False)
            if place.path != file.path:
                raise ToolError("file_changed", f"{show_name(file.path)} now leads somewhere else.")
            self._policy.require_writable(os.path.dirname(place.path))
            self._policy.require_no_agent_working(place.root, confirm_busy=confirm_busy)
        return await asyncio.to_thread(self._history.undo, change_id, call.caller.name, call.acting)

    async def _get(self, call: Call, change_id: str) -> Change:
        change = await asyncio.to_thread(self._history.get, change_id)
        if change is None or not self._visibility(call)(change):
            raise change_not_found(change_id)
        return change

    def _visibility(self, call: Call) -> Callable[[Change], bool]:
        roots = [root.path for root in self._policy.roots.of(call.caller)]
        return lambda change: all(any(within(file.path, root) for root in roots) for file in change.files)
