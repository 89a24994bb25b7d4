"""Turning a prompt into a task. It is written down first and typed once, never again."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from herdr_mcp.agents.keyboard import Keyboard, still_starting
from herdr_mcp.agents.kinds import kind_named
from herdr_mcp.agents.prompting import NotSubmitted, Prompter
from herdr_mcp.agents.sessions import AgentSession, AgentSessions
from herdr_mcp.agents.tasks.machine import TaskEvent, after
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import State, Task, new_task_id, now_ms
from herdr_mcp.agents.tasks.tracker import Tracker
from herdr_mcp.agents.text import headline, prompt_from, untitled
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.herdr.client import HerdrError
from herdr_mcp.herdr.records import AT_REST, Pane
from herdr_mcp.policy.gates import Policy

MAX_TASKS_PER_PANE = 20
MAX_REF_CHARS = 256
_FIRST_PROMPT_WAIT_S = 2.0  # for the disk; then it is tried again, after a new look at the screen
_PASSING = ("agent_not_ready", "agent_blocked")  # a first prompt waits these out


class Dispatcher:
    """Makes tasks, and sees that their prompts are typed."""

    def __init__(
        self,
        policy: Policy,
        store: TaskStore,
        tracker: Tracker,
        keyboard: Keyboard,
        prompter: Prompter,
        sessions: AgentSessions,
    ) -> None:
        self.session_ref_for: Callable[[Call, str], str | None] = lambda _call, _workspace_id: None
        self._policy = policy
        self._store = store
        self._tracker = tracker
        self._keyboard = keyboard
        self._prompter = prompter
        self._sessions = sessions

    def draft(self, call: Call, pane: Pane, prompt: str | None, session_ref: str | None = None) -> Task:
        """Make a task for a pane, without saving it."""
        if len(session_ref or "") > MAX_REF_CHARS:
            raise ToolError("invalid_params", f"browser_session_ref is over {MAX_REF_CHARS} characters.")
        return Task(
            task_id=new_task_id(),
            caller_id=call.caller.id,
            pane_id=pane.pane_id,
            terminal_id=pane.terminal_id,
            workspace_id=pane.workspace_id,
            agent=pane.agent or "",
            cwd=pane.cwd,
            title=kind_named(pane.agent).title_of(pane) or headline(prompt or untitled(pane.agent or "")),
            prompt=prompt,
            idempotency_key=call.idempotency_key,
            request_id=call.request_id,
            browser_session_ref=session_ref or self.session_ref_for(call, pane.workspace_id),
            created_ms=now_ms(),
            seq=pane.state_change_seq,
        )

    def under_way(self, terminal_id: str) -> list[Task]:
        return [task for task in self._store.on_terminal(terminal_id) if task.under_way]

    async def submit(
        self, call: Call, target: Pane, text: str, session_ref: str | None = None, *, title: str | None = None
    ) -> Task:
        """Give an agent a prompt, and return its task. A prompt that surely wasn't submitted leaves none."""
        prompt = prompt_from(call.caller, text)
        self._policy.require_writable(target.cwd)
        async with self._keyboard.hold(target.terminal_id, call.seconds_left()) as pane:
            if pane.agent_status in AT_REST:
                await self._tracker.wind_up(pane)
            earlier = self.under_way(pane.terminal_id)
            session = await self._sessions.of_pane(pane)
            await self._require_input_box(pane)
            if len(earlier) >= MAX_TASKS_PER_PANE or any(task.launching for task in earlier):
                message = "The agent has yet to take the prompts it was given. Nothing was sent."
                raise ToolError("agent_not_ready", message, retryable=True)
            draft = self.draft(call, pane, prompt, session_ref)
            if self._tracker.watch:
                await self._tracker.watch.begin(call, draft, pane.foreground_cwd or pane.cwd)
            task = _about_to_send(draft, pane, session, earlier)
            task = self._store.save(replace(task, title=title or task.title))
            try:
                await self._store.database.require_stored(call)
                await self._require_input_box(pane)  # again, since a checkpoint or a lock can take seconds
            except ToolError:
                self._store.withdraw(task)
                raise
            call.acting()
            try:
                await self._prompter.send(pane, prompt, mid_turn=task.turns_ahead > 0)
            except (NotSubmitted, HerdrError) as error:
                if isinstance(error, HerdrError) and error.may_have_run:
                    raise _unconfirmed(task, error) from None
                self._store.withdraw(task)
                call.acted = False
                raise
            finally:
                self._tracker.typed_into(pane.terminal_id)
        return await self._store.as_stored(task)

    async def deliver(self, task: Task) -> None:
        """Give a newly started agent its first prompt."""
        if not await self._store.database.stored(_FIRST_PROMPT_WAIT_S):
            return
        pane = await self._keyboard.agent(task.terminal_id)
        session = await self._sessions.of_pane(pane)
        if pane.launch_pending or self._store.followed.get(task.task_id) != task:
            return
        if task.prompt is None:
            self._store.save(after(task, TaskEvent.FINISHES))
            return
        try:
            self._policy.require_writable(task.cwd)  # the runtime may have restarted with new limits
            await self._prompter.require_empty_box(pane)
        except ToolError as refusal:
            if not isinstance(refusal, HerdrError) and refusal.code not in _PASSING:
                reason = refusal.message
                self._store.amend(task.task_id, lambda task: after(task, TaskEvent.IS_WITHHELD, reason))
            return
        if self._store.followed.get(task.task_id) != task:  # it may have been withheld meanwhile
            return
        self._store.save(_about_to_send(replace(task, launching=False), pane, session, []))
        if not await self._store.database.stored(_FIRST_PROMPT_WAIT_S):
            self._store.amend(task.task_id, _unsent)
            return
        try:
            await self._prompter.require_empty_box(pane)  # again, since storing can take seconds
        except ToolError:
            self._store.amend(task.task_id, _unsent)
            raise
        try:
            await self._prompter.send(pane, task.prompt)
        except (NotSubmitted, HerdrError) as error:
            if isinstance(error, NotSubmitted) or not error.may_have_run:
                self._store.amend(task.task_id, _unsent)
                raise
        self._tracker.typed_into(task.terminal_id)

    async def adopt(self, call: Call, pane: Pane, *, title: str | None) -> Task:
        """Return the pane's latest task, or make one for a turn that someone else began."""
        session = await self._sessions.of_pane(pane)
        if tasks := self.under_way(pane.terminal_id):
            return next((task for task in tasks if task.state == State.BLOCKED), tasks[-1])
        task = replace(self.draft(call, pane, None), state=State.RUNNING, begun=True, listed=False)
        task = self._store.save(
            replace(task, title=title or task.title, session_id=session.id, transcript=session.path)
        )
        self._tracker.wake(pane.terminal_id)
        return task

    async def steer(self, call: Call, target: Pane, text: str) -> None:
        """Add to the turn that is under way. It makes no task."""
        prompt = prompt_from(call.caller, text)
        self._policy.require_writable(target.cwd)
        async with self._keyboard.hold(target.terminal_id, call.seconds_left()) as pane:
            if kind_named(pane.agent).box is None:
                raise ToolError("unsupported_provider", f"A {pane.agent} agent takes no input in mid-turn.")
            session = await self._sessions.of_pane(pane)
            await self._require_input_box(pane)
            if (await self._keyboard.agent(pane.terminal_id)).agent_status != "working":
                raise ToolError("no_active_turn", "The agent isn't in a turn, so nothing was sent.")
            if session.id is None and pane.agent_session is None:
                hint = f"The owner can run `herdr integration install {pane.agent}`."
                raise ToolError("session_not_resolved", "The agent's session isn't known.", hint=hint)
            call.acting()
            await self._prompter.send(pane, prompt, mid_turn=True)

    async def _require_input_box(self, pane: Pane) -> None:
        if pane.agent:
            await self._prompter.require_empty_box(pane)
        if pane.agent is None or pane.launch_pending:
            raise still_starting()


def _about_to_send(task: Task, pane: Pane, session: AgentSession, earlier: list[Task]) -> Task:
    """Note where the transcript and Herdr's state stand, so that the task's own turn can be told later."""
    offset, twins = None, 0
    if session.path:
        with suppress(OSError):
            offset = os.path.getsize(session.path)
    if twin := next((other for other in reversed(earlier) if other.prompt == task.prompt), None):
        offset, twins = twin.offset, twin.twins + 1
    turns_ahead = earlier[-1].turns_ahead + 1 if earlier else int(pane.agent_status == "working")
    return replace(
        task,
        sent_ms=now_ms(),
        seq=None if pane.agent_status == "unknown" else pane.state_change_seq,
        turns_ahead=turns_ahead,
        session_id=session.id or task.session_id,
        transcript=session.path,
        offset=offset,
        twins=twins,
    )


def _unsent(task: Task) -> Task:
    """Return a task as it was before its first prompt, unless it has ended since."""
    return replace(task, launching=True, begun=False, state=State.SUBMITTED) if task.followed else task


def _unconfirmed(task: Task, error: HerdrError) -> ToolError:
    return ToolError(
        "prompt_uncertain",
        f"The prompt may have been delivered: {error.message}",
        hint="Don't send it again. It is being followed: ask herdr_inspect herdr_mcp.agent.task.status.",
        delivery_state="delivery_unknown",
        **task.ids,
    )
