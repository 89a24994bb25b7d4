"""Closing agents' tabs: when asked, and our own once they have been finished for long enough."""

import zlib
from contextlib import suppress

from herdr_mcp.agents.keyboard import Keyboard
from herdr_mcp.agents.launching import NAME_PREFIX
from herdr_mcp.agents.matching import Profile
from herdr_mcp.agents.records import ClosedSessions, OwnTab, OwnTabs
from herdr_mcp.agents.roster import Roster
from herdr_mcp.agents.tasks.presence import status_of
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import State, now_ms
from herdr_mcp.agents.tasks.tracker import Tracker
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.records import AT_REST, Pane
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.policy.gates import Policy

log = get_logger("agents")


class Closer:
    """Closes agents' tabs, and remembers their sessions so that they can be resumed."""

    def __init__(
        self,
        settings: Settings,
        view: LiveView,
        policy: Policy,
        store: TaskStore,
        tracker: Tracker,
        keyboard: Keyboard,
        roster: Roster,
        own_tabs: OwnTabs,
        closed: ClosedSessions,
    ) -> None:
        self._settings = settings
        self._view = view
        self._policy = policy
        self._store = store
        self._tracker = tracker
        self._keyboard = keyboard
        self._roster = roster
        self._own_tabs = own_tabs
        self._closed = closed

    async def close(self, call: Call, target: Pane) -> Profile:
        """Close an agent that isn't working, in a tab of ours or in our workspace."""
        self._policy.require_writable(target.cwd)
        workspace = self._view.workspaces.get(target.workspace_id)
        in_our_workspace = workspace is not None and workspace.label == self._settings.workspace
        if target.terminal_id not in self._own_tabs.all and not in_our_workspace:
            message = f"I didn't open that tab and it isn't in {self._settings.workspace}, so I left it."
            raise ToolError("not_our_tab", message, hint="The person can close it in Herdr.")
        async with self._keyboard.hold(target.terminal_id, call.seconds_left()) as pane:
            await self._tracker.wind_up(pane)
            profile = await self._roster.profile(pane)
            running = any(task.state == State.RUNNING for task in self._store.on_terminal(pane.terminal_id))
            if running or profile.state == "working":
                raise ToolError("agent_working", "That agent is working, so I left it open. Stop it first.")
            await self._view.require()
            if (fresh := self._view.pane_of_terminal(pane.terminal_id)) is None:
                raise ToolError("agent_not_found", "That agent's pane has been closed already.")
            call.acting()
            await self._close(fresh, profile)
        await self._store.database.require_stored(call)
        return profile

    async def close_finished(self, now: int) -> None:
        """Close the tabs that we opened, once they have rested for long enough just as we left them."""
        for tab in list(self._own_tabs.all.values()):
            if not self._view.available:
                return
            if (pane := self._view.pane_of_terminal(tab.terminal_id)) is None:
                self._own_tabs.forget(tab.terminal_id)
            elif self._settings.close_after_hours:
                with suppress(ToolError):
                    await self._close_if_finished(tab, pane, now)

    async def _close_if_finished(self, tab: OwnTab, pane: Pane, now: int) -> None:
        rest = await self._fingerprint(tab, pane)
        if rest is None or rest != tab.rest or tab.resting_since_ms is None:
            self._own_tabs.save(tab._replace(rest=rest, resting_since_ms=None if rest is None else now))
        elif now - tab.resting_since_ms >= self._settings.close_after_hours * 3_600_000:
            self._policy.require_writable(pane.cwd)
            async with self._keyboard.lock(tab.terminal_id):
                profile = await self._roster.profile(pane)
                screen = await self._keyboard.screen(pane)
                in_use = screen.question(status_of(pane)) or await self._keyboard.typed_text(pane, screen)
                await self._view.require()
                fresh = self._view.pane_of_terminal(tab.terminal_id)
                if fresh and not in_use and await self._fingerprint(tab, fresh) == rest:
                    await self._close(fresh, profile)
                    log.info("closed a finished tab", pane_id=fresh.pane_id, session_id=profile.session_id)

    async def _fingerprint(self, tab: OwnTab, pane: Pane) -> int | None:
        """Return a number that stays the same while nothing happens in a tab.

        None if the tab is in use, or the owner has made it theirs.
        """
        shown = self._view.tabs.get(pane.tab_id)
        renamed = pane.label or (shown and not shown.label.isdigit())
        busy = any(task.under_way for task in self._store.on_terminal(tab.terminal_id))
        if busy or renamed or pane.tab_id != tab.tab_id or not self._alone(pane):
            return None
        if pane.is_agent:
            ours = (pane.name or "").startswith(NAME_PREFIX)  # one started there by hand has no name
            return pane.state_change_seq if ours and pane.agent_status in AT_REST else None
        if not (await self._view.herdr.processes(pane.pane_id)).only_the_shell:
            return None
        return -1 - zlib.crc32((await self._keyboard.screen(pane)).text.encode(errors="replace"))

    def _alone(self, pane: Pane) -> bool:
        return sum(other.tab_id == pane.tab_id for other in self._view.panes.values()) == 1

    async def _close(self, pane: Pane, profile: Profile) -> None:
        """Close a pane, and its tab if it is alone there. The view must be fresh, to tell which."""
        self._closed.add(profile, now_ms())
        if self._alone(pane):
            await self._view.herdr.close_tab(pane.tab_id)
        else:
            await self._view.herdr.close_pane(pane.pane_id)
        self._own_tabs.forget(pane.terminal_id)
        await self._view.refresh()
