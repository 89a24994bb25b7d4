"""Feeding the task machine: one follower for each pane that has tasks, woken by the live view."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from herdr_mcp.agents.keyboard import Keyboard
from herdr_mcp.agents.sessions import Session, Sessions
from herdr_mcp.agents.tasks import machine
from herdr_mcp.agents.tasks.changes import TaskWatch
from herdr_mcp.agents.tasks.evidence import find_turn, sight_of
from herdr_mcp.agents.tasks.presence import Mark, Presence
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.agents.titles import shown_title
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.logs import get_logger
from herdr_mcp.herdr.events import Event
from herdr_mcp.herdr.records import Pane
from herdr_mcp.herdr.view import LiveView

log = get_logger("agents")

# A transcript or a question can change with no word from Herdr.
_LAUNCH_LOOK_S = 0.25
_EAGER_LOOK_S = 0.5
_PATIENT_LOOK_S = 3.0
_WORKING_LOOK_S = 30.0


class Tracker:
    def __init__(
        self, view: LiveView, store: TaskStore, keyboard: Keyboard, sessions: Sessions, settle_s: float
    ) -> None:
        self.presence = Presence(view)
        self.watch: TaskWatch | None = None
        self._view = view
        self._store = store
        self._keyboard = keyboard
        self._sessions = sessions
        self._settle_s = settle_s
        self._followers: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}
        self._on_ready: Callable[[Task], Awaitable[None]] | None = None

    def start(self, on_ready: Callable[[Task], Awaitable[None]]) -> None:
        """`on_ready` gets a launching task whose agent can take its prompt, with the pane's lock held."""
        self._on_ready = on_ready
        self._stop_listening = self._view.listen(self._view_changed)
        self._view_changed(())

    async def stop(self) -> None:
        self._stop_listening()
        followers = [follower for follower, _ in self._followers.values()]
        for follower in followers:
            follower.cancel()
        await asyncio.gather(*followers, return_exceptions=True)

    def wake(self, terminal_id: str) -> None:
        if terminal_id not in self._followers:
            woken = asyncio.Event()
            self._followers[terminal_id] = asyncio.create_task(self._follow(terminal_id, woken)), woken
        self._followers[terminal_id][1].set()

    def typed_into(self, terminal_id: str) -> None:
        self.presence.touch(terminal_id)
        self.wake(terminal_id)

    async def wind_up(self, pane: Pane) -> None:
        """Before a new turn or a closing hides how the last turn ended. The caller holds the pane's lock."""
        if self._store.on_terminal(pane.terminal_id):
            await self._view.refresh()
            await self._look(pane.terminal_id, settle_s=0)

    async def _look(self, terminal_id: str, settle_s: float) -> None:
        mark, pane = self.presence.mark(terminal_id), self.presence.pane(terminal_id)
        if not (tasks := self._store.on_terminal(terminal_id)):
            return
        screen, session = await self._around(pane, mark, tasks[0])
        behind_another = False
        for at, task in enumerate(tasks):
            located, turn = await find_turn(task, session)
            overtaken = any(later.begun and later.prompt for later in tasks[at + 1 :])
            sight = sight_of(task, mark, screen, turn)
            sight = replace(sight, behind_another=behind_another, overtaken=overtaken)
            after = machine.conclude(located, sight, settle_s)
            if after.settled and after.revision != task.revision:
                changes = await self.watch.changes(task) if self.watch else {}
                after = replace(after, settled_seq=mark.seq, changes=changes)
                if self._view.available:
                    await self._view.refresh()  # an event may be on its way, or lost
            if self.presence.mark(terminal_id) is not mark or self._store.get(task.task_id) != task:
                self.wake(terminal_id)
                return
            after = self._store.save(after)
            behind_another = behind_another or after.under_way
            ready = mark.status in machine.AT_REST or (
                mark.status == "unknown" and pane and pane.interactive_ready
            )
            if after.launching and after.followed and ready and not sight.question and self._on_ready:
                await self._on_ready(after)

    async def _around(self, pane: Pane | None, mark: Mark, task: Task) -> tuple[str, Session]:
        screen = ""
        if pane and mark.status != "unreachable":
            if mark.status != "working":
                screen = await self._keyboard.screen(pane)
            if (session := await self._sessions.of_pane(pane)).id:
                return screen, session
        return screen, await self._sessions.find(task.agent, task.session_id)

    def _view_changed(self, _: Sequence[Event]) -> None:
        changed = self.presence.sync({task.terminal_id for task in self._store.followed.values()})
        for terminal_id in changed:
            self.wake(terminal_id)
        for task in [task for task in self._store.followed.values() if task.terminal_id in changed]:
            self._store.save(self._observed(task))

    def _observed(self, task: Task) -> Task:
        mark, pane = self.presence.mark(task.terminal_id), self.presence.pane(task.terminal_id)
        if pane is None or mark.status == "unreachable":
            return task
        if pane.agent and pane.agent != task.agent and not task.launching:
            return machine.ended(task, "uncertain", "agent_exited")
        seen = task.agent_seen or pane.agent is not None
        task = replace(task, pane_id=pane.pane_id, workspace_id=pane.workspace_id, agent_seen=seen)
        return machine.observe(replace(task, title=shown_title(pane) or task.title), mark.status, mark.seq)

    async def _follow(self, terminal_id: str, woken: asyncio.Event) -> None:
        try:
            while tasks := self._store.on_terminal(terminal_id):
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._pause(terminal_id, tasks)):
                        await woken.wait()
                if any(task.launching and task.state != "blocked" for task in tasks):
                    await self._ask_if_ready(terminal_id)
                woken.clear()
                try:
                    async with self._keyboard.lock(terminal_id):
                        await self._look(terminal_id, self._settle_s)
                except (ToolError, sqlite3.Error) as error:
                    log.debug("a task could not be looked at", cause=error)
                    await self._view.refresh()
                except Exception:
                    log.exception("following a task failed")
                    await asyncio.sleep(_PATIENT_LOOK_S)
        finally:
            del self._followers[terminal_id]

    async def _ask_if_ready(self, terminal_id: str) -> None:
        """No event says so, and a headless Herdr works it out only when asked about that very agent."""
        with suppress(ToolError):
            await self._keyboard.agent(terminal_id)
        await self._view.refresh()

    def _pause(self, terminal_id: str, tasks: list[Task]) -> float:
        mark = self.presence.mark(terminal_id)
        if mark.status == "working":
            return _WORKING_LOOK_S if len(tasks) == 1 and tasks[0].begun else _PATIENT_LOOK_S
        if any(task.launching and not task.settled for task in tasks):
            return _LAUNCH_LOOK_S
        if (unsettled := self._settle_s - mark.still_s) > 0:
            return unsettled
        if all(task.state == "uncertain" for task in tasks):
            return min(max(mark.still_s / 10, _PATIENT_LOOK_S), _WORKING_LOOK_S)
        return _PATIENT_LOOK_S if any(task.state == "blocked" for task in tasks) else _EAGER_LOOK_S
