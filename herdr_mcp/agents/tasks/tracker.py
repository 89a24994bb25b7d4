"""Feeding the task machine: one follower for each pane that has tasks, woken by the live view."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from herdr_mcp.agents.keyboard import Keyboard
from herdr_mcp.agents.kinds import kind_named
from herdr_mcp.agents.kinds.kind import Screen
from herdr_mcp.agents.sessions import AgentSession, AgentSessions
from herdr_mcp.agents.tasks import machine
from herdr_mcp.agents.tasks.evidence import evidence_of, find_turn, is_found, session_that_took
from herdr_mcp.agents.tasks.presence import Presence, Standing, status_of
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import State, Task
from herdr_mcp.agents.transcripts import Turn
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.logs import get_logger
from herdr_mcp.herdr.events import Event
from herdr_mcp.herdr.records import AT_REST, Pane
from herdr_mcp.herdr.view import LiveView

log = get_logger("agents")

# A transcript or a question can change with no word from Herdr.
_LAUNCH_LOOK_S = 0.25
_EAGER_LOOK_S = 0.5
_PATIENT_LOOK_S = 3.0
_WORKING_LOOK_S = 30.0

LaunchStep = Callable[[Task], Awaitable[None]]


class TaskWatch(Protocol):
    """Finds out which files change during a task. The checkpoints, in another package, do that."""

    async def begin(self, call: Call, task: Task, folder: str | None) -> None:
        """Take a checkpoint before the agent gets its prompt. Save the task right after."""

    async def changes(self, task: Task) -> Json:
        """Return the fields that tell what has changed since."""


class Tracker:
    """Follows each task from its prompt until it is over."""

    def __init__(
        self, view: LiveView, store: TaskStore, keyboard: Keyboard, sessions: AgentSessions, settle_s: float
    ) -> None:
        self.presence = Presence(view)
        self.watch: TaskWatch | None = None
        self._view = view
        self._store = store
        self._keyboard = keyboard
        self._sessions = sessions
        self._settle_s = settle_s
        self._followers: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}

    def start(self, on_ready: LaunchStep, on_rejected: LaunchStep) -> None:
        """Begin following tasks. Both callbacks get a launching task, with its pane's lock held.

        `on_ready` is called when its agent can take the prompt, and `on_rejected` when the agent has
        refused to start with its kind's recent flag.
        """
        self._on_ready, self._on_rejected = on_ready, on_rejected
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
        """Settle a pane's tasks now, before a new turn or a closing hides how they ended. Hold its lock."""
        if self._store.on_terminal(pane.terminal_id):
            await self._view.refresh()
            await self._look(pane.terminal_id, settle_s=0)

    async def _look(self, terminal_id: str, settle_s: float) -> None:
        """Gather the evidence for each task of a pane, and save what the machine makes of it."""
        standing, pane = self.presence.standing(terminal_id), self.presence.pane(terminal_id)
        if not (tasks := self._store.on_terminal(terminal_id)):
            return
        if standing.status == "unreachable":
            pane = None
        # A look at a working agent's screen would tell us nothing.
        text = await self._view.herdr.screen(pane.pane_id) if pane and standing.status != "working" else ""
        screen = kind_named(tasks[0].agent).read(text)
        if _flag_rejected(tasks[0], screen):
            if pane and pane.agent is None:
                await self._on_rejected(tasks[0])
            return
        session = await self._session(pane, tasks[0])
        behind_another = False
        for at, task in enumerate(tasks):
            located, turn = await self._find_turn(task, pane, standing, session)
            overtaken = any(later.begun and later.prompt for later in tasks[at + 1 :])
            seen = evidence_of(task, standing, screen, turn)
            seen = replace(seen, behind_another=behind_another, overtaken=overtaken)
            after = machine.conclude(located, seen, settle_s)
            if after.settled and after.revision != task.revision:
                changes = await self.watch.changes(task) if self.watch else {}
                after = replace(after, settled_seq=standing.seq, changes=changes)
                if self._view.available:
                    await self._view.refresh()  # an event may be on its way, or lost
            is_stale = self._store.followed.get(task.task_id) != task
            if is_stale or self.presence.standing(terminal_id) is not standing:
                self.wake(terminal_id)
                return
            after = self._store.save(after)
            behind_another = behind_another or after.under_way
            if after.launching and after.followed and pane and not seen.question and _is_ready(pane, screen):
                await self._on_ready(after)

    async def _session(self, pane: Pane | None, task: Task) -> AgentSession:
        if pane and (session := await self._sessions.of_pane(pane)).id:
            return session
        return await self._sessions.find(task.agent, task.session_id)

    async def _find_turn(
        self, task: Task, pane: Pane | None, standing: Standing, session: AgentSession
    ) -> tuple[Task, Turn | None]:
        """Look for a task's turn in the pane's session, and failing that in those written to since."""
        located, turn = await find_turn(task, session)
        if pane is None or pane.agent != task.agent or task.prompt is None or task.launching:
            return located, turn
        # Once the pane has long been still, no new transcript will turn up.
        if not is_found(turn) and standing.still_s < self._settle_s + 2 * machine.STALL_S:
            candidates = (
                [] if self._has_a_double(task) else await self._sessions.candidates(pane, task.sent_ms)
            )
            if taker := await session_that_took(task, candidates):
                located, turn = await find_turn(task, taker)
        if turn and is_found(turn) and not turn.superseded and task.under_way:
            self._sessions.prove(pane, AgentSession(task.agent, located.session_id, located.transcript))
        return located, turn

    def _has_a_double(self, task: Task) -> bool:
        """Tell whether another agent in the same folder has the same prompt, so that it proves nothing."""
        return any(
            other.terminal_id != task.terminal_id
            and (other.agent, other.cwd, other.prompt) == (task.agent, task.cwd, task.prompt)
            and other.offset is None
            for other in self._store.followed.values()
        )

    def _view_changed(self, _: Sequence[Event]) -> None:
        changed = self.presence.sync({task.terminal_id for task in self._store.followed.values()})
        for terminal_id in changed:
            self.wake(terminal_id)
        for task in [task for task in self._store.followed.values() if task.terminal_id in changed]:
            self._store.save(self._observed(task))

    def _observed(self, task: Task) -> Task:
        standing, pane = self.presence.standing(task.terminal_id), self.presence.pane(task.terminal_id)
        if pane is None or standing.status == "unreachable":
            return task
        if pane.agent and pane.agent != task.agent and not task.launching:
            return machine.after(task, machine.TaskEvent.AGENT_EXITS)
        seen = task.agent_seen or pane.agent is not None
        task = replace(
            task,
            pane_id=pane.pane_id,
            workspace_id=pane.workspace_id,
            agent=pane.agent or task.agent,  # it may have been started by another of its names
            agent_seen=seen,
            title=kind_named(pane.agent).title_of(pane) or task.title,
        )
        return machine.observe(task, standing.status, standing.seq)

    async def _follow(self, terminal_id: str, woken: asyncio.Event) -> None:
        try:
            while tasks := self._store.on_terminal(terminal_id):
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._pause(terminal_id, tasks)):
                        await woken.wait()
                if any(task.launching and task.state != State.BLOCKED for task in tasks):
                    await self._ask_if_ready(terminal_id)
                woken.clear()
                try:
                    async with self._keyboard.lock(terminal_id):
                        await self._look(terminal_id, self._settle_s)
                except ToolError as error:
                    log.debug("a task could not be looked at", cause=error)
                    await self._view.refresh()
                except Exception:
                    log.exception("following a task failed")
                    await asyncio.sleep(_PATIENT_LOOK_S)
        finally:
            del self._followers[terminal_id]

    async def _ask_if_ready(self, terminal_id: str) -> None:
        """Ask Herdr about a starting agent. It checks readiness only if asked, and sends no event."""
        with suppress(ToolError):
            await self._keyboard.agent(terminal_id)
        await self._view.refresh()

    def _pause(self, terminal_id: str, tasks: list[Task]) -> float:
        """Say how long to wait before the next look, if nothing wakes us."""
        standing = self.presence.standing(terminal_id)
        if standing.status == "working":
            return _WORKING_LOOK_S if len(tasks) == 1 and tasks[0].begun else _PATIENT_LOOK_S
        if any(task.launching and not task.settled for task in tasks):
            return _LAUNCH_LOOK_S
        if (unsettled := self._settle_s - standing.still_s) > 0:
            return unsettled
        if all(task.state == State.UNCERTAIN for task in tasks):
            return min(max(standing.still_s / 10, _PATIENT_LOOK_S), _WORKING_LOOK_S)
        return _PATIENT_LOOK_S if any(task.state == State.BLOCKED for task in tasks) else _EAGER_LOOK_S


def _is_ready(pane: Pane, screen: Screen) -> bool:
    """Tell whether a new agent can take a prompt. Herdr says so of one that has drawn nothing yet."""
    status = status_of(pane)
    herdr_agrees = status in AT_REST or (status == "unknown" and pane.interactive_ready)
    return herdr_agrees and (screen.kind.box is None or (screen.box is not None and not screen.box.starting))


def _flag_rejected(task: Task, screen: Screen) -> bool:
    complaint = f"unexpected argument '{screen.kind.recent_flag}'"
    return task.launching and task.plain_arguments is not None and complaint in screen.text
