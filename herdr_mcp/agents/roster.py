"""The agents that a caller may see, ours and the owner's alike, and which of them a phrase means."""

import asyncio
import os

from herdr_mcp.agents import matching, sessions, speech
from herdr_mcp.agents.kinds import KNOWN, kind_named
from herdr_mcp.agents.matching import Profile
from herdr_mcp.agents.records import ClosedSessions, OwnTabs
from herdr_mcp.agents.sessions import AgentSession, AgentSessions
from herdr_mcp.agents.tasks.presence import status_of
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.tracker import Tracker
from herdr_mcp.agents.text import headline, shorten, untitled
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import ToolError
from herdr_mcp.herdr.records import Pane
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.policy.gates import Policy

SEARCHED_TRANSCRIPTS = 200
_MAX_CANDIDATES = 20
_URGENCY = {"blocked": 0, "working": 1, "starting": 1}


class Roster:
    """Lists agents, open and closed, and finds the one that a caller means."""

    def __init__(
        self,
        view: LiveView,
        policy: Policy,
        store: TaskStore,
        tracker: Tracker,
        known_sessions: AgentSessions,
        own_tabs: OwnTabs,
        closed: ClosedSessions,
    ) -> None:
        self._view = view
        self._policy = policy
        self._store = store
        self._tracker = tracker
        self._sessions = known_sessions
        self._own_tabs = own_tabs
        self._closed = closed

    async def target(self, caller: Caller, target: str) -> Pane:
        """Find an agent by its pane id or Herdr's name for it, and by nothing looser."""
        await self._view.require()
        panes = self._panes(caller)
        for pane in panes:
            if target in (pane.pane_id, pane.name):
                return pane
        known = [{"pane_id": pane.pane_id, "name": pane.name, "agent": pane.agent} for pane in panes]
        message = f"No agent has the pane id or name {shorten(target, 100)}."
        raise ToolError("agent_not_found", message, agents=known[:_MAX_CANDIDATES])

    async def live(self, caller: Caller) -> list[Profile]:
        """List the open agents, the most urgent first."""
        await self._view.require()
        profiles = await asyncio.gather(*map(self.profile, self._panes(caller)))
        return sorted(profiles, key=lambda profile: (_URGENCY.get(profile.state, 2), -profile.active_ms))

    async def resolve(self, caller: Caller, said: str) -> tuple[Profile, Pane]:
        """Find the one agent that a phrase means, or refuse. Nothing is done on a guess."""
        live = await self.live(caller)
        fitting = matching.resolve(live, said)
        if len(fitting) == 1 and (pane := self._view.pane_of_terminal(fitting[0].terminal_id or "")):
            return fitting[0], pane
        if len(fitting) > 1:
            raise ambiguous(fitting)
        if len(closed := matching.resolve(await self.closed(caller, live), said)) == 1:
            message = f"{speech.name(closed[0])} is closed. It can be resumed."
            raise ToolError("agent_closed", message, session_id=closed[0].session_id)
        message = f"No agent matches {shorten(said, 100)}. {speech.overview(live)}"
        raise ToolError(
            "agent_not_found", message, candidates=[speech.card(p) for p in live[:_MAX_CANDIDATES]]
        )

    async def closed(self, caller: Caller, live: list[Profile], *, on_disk: bool = False) -> list[Profile]:
        """List the sessions that we closed; with `on_disk`, the latest transcripts too."""
        profiles = await self._closed.all()
        if on_disk:
            profiles += await asyncio.to_thread(
                lambda: list(map(_past, sessions.on_disk(SEARCHED_TRANSCRIPTS)))
            )
        unique = {profile.session_id: profile for profile in reversed(profiles)}
        for profile in live:
            unique.pop(profile.session_id, None)
        visible = [profile for profile in unique.values() if self._policy.sees(caller, profile.cwd)]
        return sorted(visible, key=lambda profile: -profile.active_ms)

    async def past(self, caller: Caller, session_id: str) -> Profile | None:
        """Find a session by its id, however old."""
        closed = await self._closed.all()
        profile = next((known for known in closed if known.session_id == session_id), None)
        for kind in KNOWN:
            if (session := await self._sessions.find(kind, session_id)).path:
                recorded = await asyncio.to_thread(_past, session)
                profile = recorded if recorded.cwd or profile is None else profile
        return profile if profile and self._policy.sees(caller, profile.cwd) else None

    async def profile(self, pane: Pane) -> Profile:
        """Describe a pane's agent as a person knows it."""
        session = await self._sessions.of_pane(pane)
        recorded = (
            await asyncio.to_thread(sessions.recorded, session) if session.path else sessions.Recorded()
        )
        tasks = [task for task in self._store.on_terminal(pane.terminal_id) if task.under_way]
        kind = pane.agent or (tasks[0].agent if tasks else matching.UNDETECTED)
        ours = self._own_tabs.all.get(pane.terminal_id)
        asked = (ours.title if ours else None, *(task.title for task in tasks))
        titles = [title for title in (kind_named(pane.agent).title_of(pane), recorded.title, *asked) if title]
        workspace, tab = self._view.workspaces.get(pane.workspace_id), self._view.tabs.get(pane.tab_id)
        labels = [label for label in (pane.label, tab and tab.label) if label and not label.isdigit()]
        standing = self._tracker.presence.standing(pane.terminal_id)
        state = status_of(pane)
        if state not in ("working", "blocked") and tasks:
            # We know of a turn, or a dialog, that Herdr has yet to notice or can't.
            known = {"blocked": "blocked", "submitted": "starting" if tasks[0].launching else "working"}
            state = known.get(tasks[0].state, state)
        return Profile(
            title=headline(next(iter(titles + labels), untitled(kind))),
            kind=kind,
            state=state,
            cwd=pane.cwd,
            pane_id=pane.pane_id,
            terminal_id=pane.terminal_id,
            session_id=session.id,
            transcript=session.path,
            workspace=workspace.label if workspace else None,
            workspace_id=pane.workspace_id,
            name=pane.name,
            other_names=(*titles, *labels, *self._checkout_name(pane)),
            focused=pane.focused,
            active_ms=max(
                recorded.written_ms, standing.since_ms if standing.witnessed or not recorded.written_ms else 0
            ),
        )

    def _checkout_name(self, pane: Pane) -> list[str]:
        root = self._policy.roots.of_pane(pane.cwd)[1]
        return [os.path.basename(root.path)] if root else []

    def _panes(self, caller: Caller) -> list[Pane]:
        return [pane for pane in self._view.agents.values() if self._policy.sees(caller, pane.cwd)]


def ambiguous(fitting: list[Profile]) -> ToolError:
    return ToolError(
        "ambiguous_agent",
        speech.which_one(fitting),
        hint="Nothing was done. Ask the person, then pass that agent's pane_id or session_id.",
        candidates=[speech.card(profile) for profile in fitting[:_MAX_CANDIDATES]],
    )


def _past(session: AgentSession) -> Profile:
    recorded = sessions.recorded(session)
    return Profile(
        title=recorded.title or untitled(session.kind),
        kind=session.kind,
        state="closed",
        cwd=recorded.cwd,
        session_id=session.id,
        transcript=session.path,
        active_ms=recorded.written_ms,
    )
