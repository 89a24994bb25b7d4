"""Closing agents' tabs: when asked, and our own once they have been finished for long enough."""

from contextlib import suppress

from herdr_mcp.agents.keyboard import Keyboard
from herdr_mcp.agents.matching import Profile
from herdr_mcp.agents.records import ClosedSessions, OwnTab, OwnTabs
from herdr_mcp.agents.roster import Roster
from herdr_mcp.agents.tasks.machine import AT_REST
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import now_ms
from herdr_mcp.agents.tasks.tracker import Tracker
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.records import Pane
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.policy.gates import Policy

log = get_logger("agents")


class Closer:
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
        self._policy.require_writable(target.cwd)
        workspace = self._view.workspaces.get(target.workspace_id)
        in_our_workspace = workspace is not None and workspace.label == self._settings.workspace
        if target.terminal_id not in self._own_tabs.all and not in_our_workspace:
            message = f"I didn't open that tab and it isn't in {self._settings.workspace}, so I left it."
            raise ToolError("not_our_tab", message, hint="The person can close it in Herdr.")
        async with self._keyboard.hold(target.terminal_id, call.seconds_left()) as pane:
            await self._tracker.look(pane.terminal_id, settle_s=0)
            profile = await self._roster.profile(pane)
            if profile.state == "working":
                raise ToolError("agent_working", "That agent is working, so I left it open. Stop it first.")
            call.acting()
            await self._close(pane, profile)
        return profile

    async def close_finished(self, now: int) -> None:
        """Only a pane whose terminal is the one that we opened, and that is as we left it."""
        if not self._view.available:
            return
        for tab in list(self._own_tabs.all.values()):
            pane = self._view.pane_of_terminal(tab.terminal_id)
            busy = any(task.under_way for task in self._store.on_terminal(tab.terminal_id))
            if pane is None or (not busy and pane.agent != tab.kind and not pane.launch_pending):
                self._own_tabs.forget(tab.terminal_id)  # what is left is a shell that the owner may use
            elif busy or pane.agent_status not in AT_REST:
                self._own_tabs.save(tab._replace(seq=None, resting_since_ms=None))
            elif tab.resting_since_ms is None or tab.seq != pane.state_change_seq:
                self._own_tabs.save(tab._replace(seq=pane.state_change_seq, resting_since_ms=now))
            elif 0 < self._settings.close_after_hours * 3_600_000 <= now - tab.resting_since_ms:
                with suppress(ToolError):
                    await self._close_if_untouched(tab)

    async def _close_if_untouched(self, tab: OwnTab) -> None:
        async with self._keyboard.hold(tab.terminal_id, 1) as pane:
            self._policy.require_writable(pane.cwd)
            profile = await self._roster.profile(pane)
            shown = self._view.tabs.get(pane.tab_id)
            adopted = (
                pane.tab_id != tab.tab_id or not self._alone(pane) or (shown and not shown.label.isdigit())
            )
            resting = profile.state in AT_REST and pane.state_change_seq == tab.seq
            if resting and not adopted and not await self._keyboard.dialog(pane):
                await self._close(pane, profile)
                log.info("closed a finished agent's tab", pane_id=pane.pane_id, session_id=profile.session_id)

    def _alone(self, pane: Pane) -> bool:
        return sum(other.tab_id == pane.tab_id for other in self._view.panes.values()) == 1

    async def _close(self, pane: Pane, profile: Profile) -> None:
        self._closed.add(profile, now_ms())
        await self._view.require()
        if self._view.panes.get(pane.pane_id, pane).terminal_id != pane.terminal_id:
            raise ToolError("agent_not_found", "That agent's pane has been closed already.")
        if self._alone(pane):
            await self._view.client.call("tab.close", {"tab_id": pane.tab_id})
        else:
            await self._view.client.call("pane.close", {"pane_id": pane.pane_id})
        self._own_tabs.forget(pane.terminal_id)
        await self._view.refresh()
