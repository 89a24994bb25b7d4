"""Listing, showing and undoing changes for a caller, who sees only those that lie wholly in its roots."""

import asyncio
import os
from collections.abc import Callable

from herdr_mcp.contract.budget import PAGE_BYTES, fitting_items, fitting_text
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.gates import Policy
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.policy.roots import Root, within
from herdr_mcp.workstation.undo.diffs import diff_of
from herdr_mcp.workstation.undo.history import History, change_not_found
from herdr_mcp.workstation.undo.records import Change, Origin
from herdr_mcp.workstation.undo.reports import with_short_lists
from herdr_mcp.workstation.undo.timeline import Timeline, TimelineEntry, beyond_undo

_LIST_BYTES = 3000  # for each list of paths in one change


class CallerHistory:
    """The undo history as one caller may see and use it."""

    def __init__(self, policy: Policy, history: History) -> None:
        self._policy = policy
        self._history = history
        self._timeline = Timeline(history)

    async def recent(self, call: Call, root: str | None, limit: int, before: str | None) -> Json:
        call.target = root
        folder = "/"
        if root:
            folder = (await asyncio.to_thread(self._policy.resolve, call.caller, parse_name(root))).path
        roots = self._policy.roots.of(call.caller)

        def wanted(change: Change) -> bool:
            return _lies_in(change, roots) and any(within(file.path, folder) for file in change.files)

        def page() -> Json:
            last = self._whole(before, roots)[0] if before else None
            events = self._events(self._history.find(wanted, limit + 1, last), roots)
            shown = fitting_items(self._describe(call.caller, event) for event in events[:limit])
            more = {"next_before": shown[-1]["change_id"]} if len(events) > len(shown) else {}
            return {"changes": shown, "truncated": bool(more)} | more

        return await asyncio.to_thread(page)

    async def diff(self, call: Call, change_id: str, offset: int) -> Json:
        """Return a page of a change's diff. Files that may hold secrets are named, and not shown."""
        call.target = change_id
        roots = self._policy.roots.of(call.caller)
        is_secret = self._secrecy(roots)

        def page() -> Json:
            changes, pieces, size = self._whole(change_id, roots), [], 0
            for file in (file for change in changes for file in diff_of(self._history, change, is_secret)):
                pieces.append(file.text())
                if (size := size + len(pieces[-1])) > offset + PAGE_BYTES:
                    break
            about = self._describe(call.caller, self._events(changes[:1], roots)[0])
            del about["files"]
            text = fitting_text("".join(pieces)[offset:], PAGE_BYTES - 2 * _LIST_BYTES)
            more = {"next_offset": offset + len(text)} if offset + len(text) < size else {}
            return about | {"diff": text, "truncated": bool(more)} | more

        return await asyncio.to_thread(page)

    async def undo(self, call: Call, change_id: str, *, confirm_busy: bool) -> Json:
        call.target = change_id
        roots = self._policy.roots.of(call.caller)
        changes = await asyncio.to_thread(self._whole, change_id, roots)
        for change in changes:
            await self._admit(call.caller, change, roots, confirm_busy=confirm_busy)

        def undo() -> Json:
            standing = self._history.standing(changes)
            result = self._history.undo(standing, Origin.of(call, ""), call.acting)
            return with_short_lists(result | beyond_undo(self._events(standing, roots)), _LIST_BYTES)

        return await asyncio.to_thread(undo)

    async def _admit(self, caller: Caller, change: Change, roots: list[Root], *, confirm_busy: bool) -> None:
        """Ask the gates. The paths were real when recorded, and an undo follows no symlink to them."""
        is_secret = self._secrecy(roots)
        # A command or an agent may have removed a secret. Whoever could reach it that way may put it back.
        may_restore_secrets = not caller.scopes.isdisjoint({"exec", "agents"})
        guards = {
            root.path: await self._policy.guard_for(caller, root.path)
            for root in roots
            if any(within(file.path, root.path) for file in change.files)
        }
        folders: set[str] = set()
        for file in change.files:
            holding = _holding(file.path, roots)
            guards[holding[0].path](file.path)
            if not may_restore_secrets and is_secret(file.path):
                message = f"{show_name(file.path)} may hold secrets, so tools keep out."
                raise ToolError("secret_path_denied", message, hint="The owner can undo this change.")
            if (folder := os.path.dirname(file.path)) not in folders:
                folders.add(folder)
                self._policy.require_writable(folder)
                self._policy.require_no_agent_working(holding[-1], confirm_busy=confirm_busy)
                await asyncio.sleep(0)  # a command can have changed thousands

    def _whole(self, change_id: str, roots: list[Root]) -> list[Change]:
        changes = self._history.whole(change_id)
        if not all(_lies_in(change, roots) for change in changes):
            raise change_not_found(change_id)
        return changes

    def _describe(self, caller: Caller, event: TimelineEntry) -> Json:
        # A command line may hold a secret, so it is for whoever ran it or could have.
        own = event.run is not None and event.run.origin.caller_id == caller.id
        about = event.describe(with_text=own or "exec" in caller.scopes)
        about.pop("chat_id", None)
        return with_short_lists(about, _LIST_BYTES)

    def _events(self, changes: list[Change], roots: list[Root]) -> list[TimelineEntry]:
        """Join changes to their runs, other than to one in a wider root, whose details lie beyond these."""
        return [
            event if event.run and _holding(event.run.origin.root, roots) else event._replace(run=None)
            for event in self._timeline.events(changes)
        ]

    def _secrecy(self, roots: list[Root]) -> Callable[[str], bool]:
        return lambda path: any(self._policy.secrets.hides(path, root.path) for root in _holding(path, roots))


def _lies_in(change: Change, roots: list[Root]) -> bool:
    return all(_holding(file.path, roots) for file in change.files)


def _holding(path: str, roots: list[Root]) -> list[Root]:
    """Return the roots that hold a path, the outermost first."""
    return sorted((root for root in roots if within(path, root.path)), key=lambda root: len(root.path))
