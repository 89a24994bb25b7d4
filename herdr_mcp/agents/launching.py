"""Opening a tab and starting an agent in it. The tracker gives it its prompt once it is ready."""

import asyncio
import secrets
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace

from herdr_mcp.agents.records import OwnTab, OwnTabs
from herdr_mcp.agents.tasks import machine
from herdr_mcp.agents.tasks.dispatch import Dispatcher
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.agents.tasks.tracker import Tracker
from herdr_mcp.agents.text import headline
from herdr_mcp.agents.words import squashed
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.client import HerdrError, HerdrRefusal
from herdr_mcp.herdr.records import Pane
from herdr_mcp.herdr.view import LiveView

NAME_PREFIX = "mcp-"
MAX_OWN_TABS = 100
_SHELL_WAIT_S = 15.0
_SHELL_POLL_S = 0.1


@dataclass(frozen=True, slots=True)
class Launch:
    kind: str
    cwd: str
    prompt: str | None
    workspace: str | None = None
    arguments: list[str] = field(default_factory=list)
    session_id: str | None = None
    title: str | None = None
    session_ref: str | None = None

    def as_new_session(self) -> "Launch":
        """Claude Code lets us choose the id, so its transcript can be found without Herdr's hook."""
        session_id = str(uuid.uuid4())
        chosen = replace(self, session_id=session_id, arguments=[f"--session-id={session_id}"])
        return chosen if self.kind == "claude" else self


class Launcher:
    def __init__(
        self,
        settings: Settings,
        view: LiveView,
        store: TaskStore,
        tracker: Tracker,
        dispatcher: Dispatcher,
        own_tabs: OwnTabs,
    ) -> None:
        self._settings = settings
        self._view = view
        self._store = store
        self._tracker = tracker
        self._dispatcher = dispatcher
        self._own_tabs = own_tabs
        self._opening = asyncio.Lock()  # two at once would each create the workspace

    async def launch(self, call: Call, launch: Launch) -> Task:
        async with self._opening:
            await self._view.require()
            self._require_room(launch)
            pane = await self._open_tab(call, launch)
            await self._view.refresh()
            draft = self._dispatcher.draft(call, pane, launch.prompt, launch.session_ref)
            if self._tracker.watch and launch.prompt:
                await self._tracker.watch.begin(call, replace(draft, agent=launch.kind), launch.cwd)
            title = launch.title or draft.title
            self._own_tabs.save(OwnTab(pane.terminal_id, pane.tab_id, launch.kind, launch.session_id, title))
            task = self._store.save(
                replace(
                    draft,
                    agent=launch.kind,
                    cwd=launch.cwd,
                    title=title,
                    session_id=launch.session_id,
                    listed=launch.prompt is not None,
                    launching=True,
                    agent_seen=False,
                )
            )
        call.target = pane.pane_id
        try:
            await self._start_agent(call, pane, launch)
        except HerdrError as error:
            if not error.may_have_run:
                self._store.save(machine.ended(task, "failed", "agent_did_not_start", error.message))
                with suppress(HerdrError):
                    await self._view.herdr.close_tab(pane.tab_id)
                raise
        finally:
            self._tracker.typed_into(pane.terminal_id)
        return self._store.get(task.task_id) or task

    def _require_room(self, launch: Launch) -> None:
        ours = [tab for tab in self._own_tabs.all.values() if self._view.pane_of_terminal(tab.terminal_id)]
        if len(ours) >= MAX_OWN_TABS:
            raise ToolError("too_many_agents", f"{MAX_OWN_TABS} agents are open already. Close some first.")
        starting = (task for task in self._store.followed.values() if task.launching)
        if launch.session_id and any(task.session_id == launch.session_id for task in starting):
            raise ToolError("agent_not_ready", "That session is being resumed already.", retryable=True)

    async def _open_tab(self, call: Call, launch: Launch) -> Pane:
        label = headline(launch.workspace or "") or self._settings.workspace
        workspace_id = self._workspace_id(label)
        call.acting()
        if workspace_id:
            return await self._view.herdr.open_tab(workspace_id, launch.cwd)
        return await self._view.herdr.open_workspace(label, launch.cwd)

    def _workspace_id(self, label: str) -> str | None:
        """Never the label itself: Herdr would take a numeric one for a position."""
        workspaces = self._view.workspaces.values()
        fitting = (
            [workspace for workspace in workspaces if workspace.label == label]
            or [workspace for workspace in workspaces if workspace.workspace_id == label]
            or [
                workspace
                for workspace in workspaces
                if squashed(workspace.label) == (squashed(label) or None)
            ]
        )
        return fitting[0].workspace_id if fitting else None

    async def _start_agent(self, call: Call, pane: Pane, launch: Launch) -> None:
        name = f"{NAME_PREFIX}{secrets.token_hex(4)}"
        deadline = time.monotonic() + min(_SHELL_WAIT_S, call.seconds_left())
        while True:
            try:
                await self._view.herdr.start_agent(
                    pane.pane_id, launch.kind, launch.arguments, name=name, seconds=machine.LAUNCH_S
                )
                return
            except HerdrRefusal as refusal:  # the new shell is still reading its start-up files
                if refusal.code != "agent_pane_busy" or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(_SHELL_POLL_S)
