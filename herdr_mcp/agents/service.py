"""Everything about agents, put together. Other features get this object from the runtime."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from herdr_mcp.agents.closing import Closer
from herdr_mcp.agents.control import Control
from herdr_mcp.agents.database import AgentsDatabase, open_agents_database, storable
from herdr_mcp.agents.folders import Folders
from herdr_mcp.agents.keyboard import Keyboard
from herdr_mcp.agents.launching import Launch, Launcher
from herdr_mcp.agents.notify.callbacks import Callbacks
from herdr_mcp.agents.notify.outbox import Outbox
from herdr_mcp.agents.notify.subscriptions import Subscriptions
from herdr_mcp.agents.prompting import Prompter
from herdr_mcp.agents.records import ClosedSessions, OwnTabs
from herdr_mcp.agents.roster import Roster
from herdr_mcp.agents.sessions import AgentSessions
from herdr_mcp.agents.tasks import machine
from herdr_mcp.agents.tasks.advisory import Advisor
from herdr_mcp.agents.tasks.dispatch import Dispatcher
from herdr_mcp.agents.tasks.inbox import Inbox
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import Task, now_ms
from herdr_mcp.agents.tasks.tracker import Tracker
from herdr_mcp.agents.text import prompt_from
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.effects import OBSERVE_AGENT
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.retention import prune_before_ms
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.policy.gates import Policy

_TIDY_EVERY_S = 30.0
_PRUNE_EVERY_MS = 3_600_000
_OWED_TO_CALLERS = ("callbacks", "subscriptions", "outbox")


class Agents:
    """The parts that drive agents, wired to each other."""

    def __init__(self, settings: Settings, view: LiveView, policy: Policy, database: AgentsDatabase) -> None:
        # Given a workspace id, the browser conversation that a task dispatched now belongs to.
        self.default_session_ref: Callable[[str], str | None] | None = None
        self.settings = settings
        self.view = view
        self.policy = policy
        self._database = database
        self.store = store = TaskStore(database)
        self.keyboard = keyboard = Keyboard(view)
        own_tabs, self._closed = OwnTabs(database), ClosedSessions(database)
        sessions = AgentSessions(view, own_tabs)
        prompter = Prompter(keyboard)
        self.tracker = tracker = Tracker(view, store, keyboard, sessions, settings.settle)
        self.dispatcher = Dispatcher(policy, store, tracker, keyboard, prompter, sessions)
        self.dispatcher.session_ref_for = self._session_ref_for
        self.control = Control(policy, store, tracker, self.dispatcher, keyboard, prompter)
        self.launcher = Launcher(settings, view, store, tracker, self.dispatcher, own_tabs)
        self.roster = Roster(view, policy, store, tracker, sessions, own_tabs, self._closed)
        self.closer = Closer(
            settings, view, policy, store, tracker, keyboard, self.roster, own_tabs, self._closed
        )
        self.inbox = Inbox(policy, store)
        self.advisor = Advisor(settings)
        self._connectors: dict[str, Caller] = {}  # as the edge last described them
        self.outbox = Outbox(settings, database)
        self.outbox.may_hear = self._may_hear
        self.callbacks = Callbacks(settings, database, self.outbox)
        self.subscriptions = Subscriptions(settings, policy, database, self.outbox)
        store.on_settled += [self.callbacks.settled, self.subscriptions.settled]

    def subscribe(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Call `listener` after any change to a task. Returns the way to stop."""
        return self.store.subscribe(listener)

    async def steer(self, call: Call, pane_id: str, text: str, terminal_id: str | None = None) -> Json:
        """Add to a running turn; with none, nothing is sent."""
        pane = await self.roster.target(call.caller, pane_id)
        if terminal_id not in (None, pane.terminal_id):
            raise ToolError("stale_target", "That pane id now belongs to another terminal.")
        call.target = pane.pane_id
        await self.dispatcher.steer(call, pane, text)
        return {"steered": True, "pane_id": pane.pane_id}

    async def start(
        self,
        call: Call,
        prompt: str,
        kind: str,
        folder: str | None,
        workspace: str | None,
        ref: str | None = None,
    ) -> Task:
        """Start an agent of any kind that Herdr knows, and return its task."""
        prompt = prompt_from(call.caller, prompt, "prompt")
        await self.view.require()
        cwd = await asyncio.to_thread(
            lambda: Folders(self.policy, call.caller, self.settings.code_dir).find(folder)
        )
        return await self.launcher.launch(call, Launch.new(kind.strip().lower(), cwd, prompt, workspace, ref))

    def revoked(self, caller_ids: list[str]) -> None:
        """Stop sending anything to these callers, and typing anything for them."""
        ended = set(caller_ids) - self.subscriptions.ended_callers
        if not ended:
            return
        self._database.write(lambda connection: _owe_nothing(connection, ended))
        self.subscriptions.ended_callers |= ended
        self.callbacks.ended_callers |= ended
        for task in list(self.store.followed.values()):
            if task.launching and task.caller_id in ended:
                self.store.save(machine.after(task, machine.TaskEvent.IS_WITHHELD))

    def limited(self, connectors: list[Caller]) -> None:
        """Hold these connectors' webhooks and subscriptions to their present scopes and roots."""
        edited = [caller for caller in connectors if caller != self._connectors.get(caller.id)]
        self._connectors = {caller.id: caller for caller in connectors}

        def apply(connection: sqlite3.Connection) -> None:
            self.subscriptions.limit(connection, edited)
            _owe_nothing(
                connection, {each.id for each in edited if not OBSERVE_AGENT.allowed_by(each.scopes)}
            )

        if edited:
            self._database.write(apply)

    async def keep_tidy(self) -> None:
        """Close finished tabs and delete old records, for as long as the runtime runs."""
        pause = min(_TIDY_EVERY_S, max(self.settings.close_after_hours * 3600 / 4, 0.1))
        pruned_ms = 0
        while True:
            now = now_ms()
            if now - pruned_ms > _PRUNE_EVERY_MS:
                pruned_ms = now
                self._prune(await asyncio.to_thread(prune_before_ms, self.settings.home, 0))
            await self._database.idle()  # no tab is closed while its session can't be remembered
            await self.closer.close_finished(now_ms())
            await asyncio.sleep(pause if self.settings.close_after_hours else _TIDY_EVERY_S)

    def _may_hear(self, caller_id: str, cwd: str | None) -> bool:
        """Judge a delivery as it is sent, since it may have been promised before an edit of its connector."""
        if (caller := self._connectors.get(caller_id)) is None:
            return True
        return OBSERVE_AGENT.allowed_by(caller.scopes) and (cwd is None or self.policy.sees(caller, cwd))

    def _prune(self, now: int) -> None:
        self.store.prune(now)
        self._closed.prune(now)
        for table in _OWED_TO_CALLERS:
            self._database.execute(f"DELETE FROM {table} WHERE expires_ms <= ?", now)

    def _session_ref_for(self, call: Call, workspace_id: str) -> str | None:
        from_the_panel = (call.caller.via, call.caller.id) == ("browser", "extension")
        return (
            self.default_session_ref(workspace_id)
            if self.default_session_ref and not from_the_panel
            else None
        )


def _owe_nothing(connection: sqlite3.Connection, caller_ids: set[str]) -> None:
    for table in _OWED_TO_CALLERS:
        query = f"DELETE FROM {table} WHERE caller_id = ?"
        connection.executemany(query, [(storable(caller_id),) for caller_id in caller_ids])


@asynccontextmanager
async def run_agents(settings: Settings, view: LiveView, policy: Policy) -> AsyncIterator[Agents]:
    """Follow tasks and send their results until the block is left."""
    async with open_agents_database(settings.home) as database:
        agents = Agents(settings, view, policy, database)
        database.write(agents.callbacks.recover)
        view.second_opinion = agents.keyboard.second_opinion
        agents.tracker.start(agents.dispatcher.deliver, agents.launcher.start_plainly)
        background = [asyncio.create_task(agents.outbox.run()), asyncio.create_task(agents.keep_tidy())]
        try:
            yield agents
        finally:
            agents.advisor.close()
            for job in background:
                job.cancel()
            await asyncio.gather(agents.tracker.stop(), *background, return_exceptions=True)
