"""Opening a tab and starting an agent in it. The tracker gives it its prompt once it is ready."""

import asyncio
import secrets
import shlex
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from herdr_mcp.agents.kinds import kind_named
from herdr_mcp.agents.records import OwnTab, OwnTabs
from herdr_mcp.agents.tasks import machine
from herdr_mcp.agents.tasks.dispatch import Dispatcher
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.agents.tasks.tracker import Tracker
from herdr_mcp.agents.text import headline, squashed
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
    """An agent to be started: a new session, or an old one resumed."""

    kind: str
    cwd: str
    prompt: str | None
    workspace: str | None = None
    arguments: list[str] = field(default_factory=list)
    session_id: str | None = None
    title: str | None = None
    session_ref: str | None = None

    @classmethod
    def new(
        cls, kind: str, cwd: str, prompt: str, workspace: str | None, session_ref: str | None
    ) -> "Launch":
        """Plan a new session. Choosing its id, where we may, finds its transcript without Herdr's hook."""
        launch = cls(kind, cwd, prompt, workspace, session_ref=session_ref)
        if arguments_for := kind_named(kind).new_session_arguments:
            session_id = str(uuid.uuid4())
            return replace(launch, session_id=session_id, arguments=arguments_for(session_id))
        return launch


class Launcher:
    """Opens tabs and starts agents in them."""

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
        """Open a tab and start the agent in it. Its task comes back before the prompt is typed."""
        flag = kind_named(launch.kind).recent_flag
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
                    plain_arguments=tuple(launch.arguments) if flag else None,
                    agent_seen=False,
                )
            )
        call.target = pane.pane_id
        if not await self._store.database.stored_for(call):
            self._store.withdraw(task)
            with suppress(HerdrError):
                await self._view.herdr.close_tab(pane.tab_id)
                call.acted = False
            raise self._store.database.unavailable(call)
        try:
            arguments = [*launch.arguments, flag] if flag else launch.arguments
            await self._start_agent(
                pane.pane_id, launch.kind, arguments, min(_SHELL_WAIT_S, call.seconds_left())
            )
        except HerdrError as error:
            if not error.may_have_run:
                if error.code == "unsupported_agent_kind":  # a wrong argument, so no task
                    self._store.withdraw(task)
                else:
                    event, reason = machine.TaskEvent.NEVER_STARTS, error.message
                    self._store.amend(task.task_id, lambda task: machine.after(task, event, reason))
                with suppress(HerdrError):
                    await self._view.herdr.close_tab(pane.tab_id)
                raise
        finally:
            self._tracker.typed_into(pane.terminal_id)
        return await self._store.as_stored(task)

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
        """Find a workspace's id. Given the label itself, Herdr would take a numeric one for a position."""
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

    async def start_plainly(self, task: Task) -> None:
        """Start a task's agent again without its kind's recent flag, which this version has rejected."""
        herdr, arguments = self._view.herdr, task.plain_arguments or ()
        if not (await herdr.processes(task.pane_id)).only_the_shell:
            return
        self._store.amend(task.task_id, lambda task: replace(task, plain_arguments=None, agent_seen=False))
        try:
            await self._start_agent(task.pane_id, task.agent, arguments, patience_s=0)
        except HerdrRefusal as refusal:
            if refusal.code != "agent_pane_busy":
                raise
            # Herdr never saw the first one, is still waiting for it, and will take this one for it.
            await herdr.enter_line(task.pane_id, shlex.join([task.agent, *arguments]))

    async def _start_agent(
        self, pane_id: str, kind: str, arguments: Sequence[str], patience_s: float
    ) -> None:
        name = f"{NAME_PREFIX}{secrets.token_hex(4)}"
        deadline = time.monotonic() + patience_s
        while True:
            try:
                await self._view.herdr.start_agent(
                    pane_id, kind, arguments, name=name, seconds=machine.LAUNCH_S
                )
                return
            except HerdrRefusal as refusal:  # the new shell is still reading its start-up files
                if refusal.code != "agent_pane_busy" or time.monotonic() > deadline:
                    raise
            await asyncio.sleep(_SHELL_POLL_S)
