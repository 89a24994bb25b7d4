"""The runtime's hold on the sandbox, whose code is loaded only once a confined caller needs it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.settings import Settings
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.owner_requests import OwnerRequests
from herdr_mcp.workstation.commands.session import CommandSession
from herdr_mcp.workstation.commands.sessions import CommandSessions
from herdr_mcp.workstation.sandbox import redirects

if TYPE_CHECKING:
    from herdr_mcp.workstation.sandbox.service import Sandbox

_ATTEMPTS = 3


def distrusts_git(caller: Caller, settings: Settings) -> bool:
    """Say whether a sandboxed command, this caller's or another's, could have Git show it too much."""
    if "exec" in caller.scopes:
        return False
    return caller.is_confined or (settings.home / redirects.FOLDER).exists()


async def unless_redirected(caller: Caller, settings: Settings, read: Callable[[], Awaitable[Json]]) -> Json:
    """Run a read by Git, again if a sandboxed command could have led it out of the roots."""
    if not distrusts_git(caller, settings):
        return await read()
    for _ in range(_ATTEMPTS):
        before = redirects.stamp(settings.home)
        try:
            result = await read()
        except ToolError:
            if redirects.stamp(settings.home) == before:
                raise
        else:
            if redirects.stamp(settings.home) == before:
                return result
    message = "A sandboxed command keeps making symlinks or moving folders, so Git's answer can't be trusted."
    raise ToolError("git_failed", message, hint="Wait for it, or run git with herdr_exec.", retryable=True)


class Confinement:
    """Loads the sandbox on first use, and closes it with the runtime."""

    def __init__(self, runtime: Runtime, sessions: CommandSessions) -> None:
        self._runtime = runtime
        self._sessions = sessions
        self._ending: set[asyncio.Task[None]] = set()
        self._connectors: dict[str, Caller] = {}  # as the edge last described them
        self._revoked: set[str] = set()
        runtime.registry.on_revoked.append(self._on_revoked)
        runtime.registry.on_limits.append(self._on_limits)
        runtime.registry.on_roots_removed.append(self._on_roots_removed)
        runtime.policy.protected_in = self._protected_in

    @cached_property
    def sandbox(self) -> "Sandbox":
        from herdr_mcp.workstation.sandbox.service import Sandbox

        runtime = self._runtime
        requests = runtime.require(OwnerRequests)
        return Sandbox(runtime.settings, runtime.policy, self._sessions, requests, self._pane_folders)

    async def resume(self) -> None:
        """Give their network back to the confined commands that outlived the last runtime."""
        has_cells = any((self._runtime.settings.home / redirects.FOLDER).glob("*/*.cell"))
        if has_cells or any(one.kept and one.fields.get("sandboxed") for one in self._sessions.all()):
            await self.sandbox.resume()

    async def end(self, chosen: Callable[[str], bool]) -> None:
        """End whatever is left in the sandboxes of the connectors whose ids are chosen."""
        if "sandbox" in vars(self):
            await self.sandbox.end(chosen)

    def end_if_overtaken(self, caller: Caller) -> None:
        """End a command that has just started, if its connector was revoked or narrowed meanwhile."""
        if caller.id in self._revoked:
            self._end_soon(self.end(caller.id.__eq__))
        elif caller.is_confined and (present := self._connectors.get(caller.id, caller)) != caller:
            self._end_soon(self.sandbox.end_narrowed([present]))

    async def _on_roots_removed(self, removed: list[str]) -> None:
        if "sandbox" in vars(self):
            await self.sandbox.end_holders_of(removed)

    def _on_revoked(self, connector_ids: list[str]) -> None:
        self._revoked.update(connector_ids)
        self._end_soon(self.end(connector_ids.__contains__))

    def _on_limits(self, connectors: list[Caller]) -> None:
        self._connectors = {caller.id: caller for caller in connectors}
        if "sandbox" in vars(self):
            self._end_soon(self.sandbox.end_narrowed(connectors))

    def _end_soon(self, ending: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(ending)
        self._ending.add(task)
        task.add_done_callback(self._ending.discard)

    async def details(self, session: CommandSession, *, hint: str | None = None) -> Json:
        """Give what an answer says of a command's sandbox. Given the answer's hint, add ours to it."""
        if not session.fields.get("sandboxed"):
            return {}
        details = await self.sandbox.details(session)
        if (ours := details.pop("hint", None)) and hint is not None:
            details["hint"] = f"{ours} {hint}".strip()
        return details

    def close(self) -> None:
        if "sandbox" in vars(self):
            self.sandbox.close()

    async def _protected_in(self, root: str) -> Callable[[str], bool]:
        return await self.sandbox.surveyor.protected_in(root)

    def _pane_folders(self) -> Iterator[str]:
        return (pane.cwd for pane in self._runtime.view.panes.values() if pane.cwd)
