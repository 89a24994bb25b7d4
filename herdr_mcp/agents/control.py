"""Answering and interrupting an agent, and keeping its tasks in step."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from herdr_mcp.agents.answering import Answerer
from herdr_mcp.agents.dialogs import Dialog
from herdr_mcp.agents.keyboard import Keyboard, still_starting
from herdr_mcp.agents.prompting import Prompter
from herdr_mcp.agents.tasks import machine
from herdr_mcp.agents.tasks.dispatch import Dispatcher
from herdr_mcp.agents.tasks.machine import TaskEvent
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import State, Task
from herdr_mcp.agents.tasks.tracker import Tracker
from herdr_mcp.agents.text import same_words, typeable
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.herdr.client import HerdrError
from herdr_mcp.herdr.records import BUSY, Pane
from herdr_mcp.policy.gates import Policy

_STOP_WAIT_S = 5.0
_RECOGNITION_WAIT_S = 15.0
_POLL_S = 0.1


class Control:
    """Answers agents' dialogs and interrupts their turns."""

    def __init__(
        self,
        policy: Policy,
        store: TaskStore,
        tracker: Tracker,
        dispatcher: Dispatcher,
        keyboard: Keyboard,
        prompter: Prompter,
    ) -> None:
        self._policy = policy
        self._store = store
        self._tracker = tracker
        self._dispatcher = dispatcher
        self._keyboard = keyboard
        self._prompter = prompter

    async def answer(self, call: Call, target: Pane, answer: bool | str, title: str | None = None) -> Task:
        """Answer an agent's dialog: a permission or folder trust with a yes or no, a question with text."""
        if isinstance(answer, str):
            answer = typeable(answer)
        self._policy.require_writable(target.cwd)
        reported = self._dispatcher.under_way(target.terminal_id)
        async with self._keyboard.hold(target.terminal_id, call.seconds_left()) as pane:
            pane = await self._once_recognised(pane, min(_RECOGNITION_WAIT_S, call.seconds_left() / 2))
            answerer = Answerer(self._keyboard, call, pane)
            dialog = await answerer.open_dialog()
            _require_as_reported(dialog, reported)
            task = await self._dispatcher.adopt(call, pane, title=title)
            try:
                if isinstance(answer, str):
                    await answerer.reply(dialog, answer)
                else:
                    await answerer.decide(dialog, allow=answer)
            except HerdrError as error:
                if not call.acted or error.code != "pane_not_found":  # refusing a folder can end the pane
                    raise
            finally:
                if call.acted:
                    self._answered(pane, task, answerer.own_prompt)
        await self._store.database.require_stored(call)
        return await self._store.as_stored(task)

    async def stop(self, call: Call, target: Pane) -> bool | None:
        """Interrupt an agent's turn, and say whether it has stopped. None if it had no turn to interrupt."""
        self._policy.require_writable(target.cwd)
        async with self._keyboard.hold(target.terminal_id, call.seconds_left()) as pane:
            tasks = self._dispatcher.under_way(pane.terminal_id)
            dialog = (await self._keyboard.screen(pane)).dialog
            if waiting := [task for task in tasks if task.launching and task.prompt]:
                call.acting()
                for task in waiting:
                    self._store.amend(task.task_id, lambda task: machine.after(task, TaskEvent.IS_WITHHELD))
                await self._store.database.require_stored(call)  # or a restart would still type it
                return True
            if pane.launch_pending or (dialog and dialog.kind == "trust"):
                return None  # Esc would end the agent
            if not dialog and not await self._in_a_turn(pane, tasks):
                return None  # a second Esc opens Claude Code's rewind menu
            stopped = await self._interrupt(call, pane)
        await self._store.database.require_stored(call)
        return stopped

    async def _once_recognised(self, pane: Pane, seconds: float) -> Pane:
        """Wait for Herdr to recognise a new agent. Until then it refuses keys, though a dialog may show."""
        try:
            async with asyncio.timeout(seconds):
                while pane.launch_pending and pane.agent is None:
                    await asyncio.sleep(_POLL_S)
                    pane = await self._keyboard.agent(pane.terminal_id)
        except TimeoutError:
            raise still_starting() from None
        return pane

    async def _interrupt(self, call: Call, pane: Pane) -> bool:
        """Press Esc, wait for the turn to end, and remove any prompt of ours that this brings back."""
        has_a_draft = await self._keyboard.typed_text(pane, await self._keyboard.screen(pane))
        # Before Esc, since the tracker may settle the stopped task before we hear that the key was sent.
        prompts = [task.prompt for task in self._dispatcher.under_way(pane.terminal_id) if task.prompt]
        call.acting()
        await self._keyboard.press(pane, "esc")
        for task in self._dispatcher.under_way(pane.terminal_id):
            if not task.turns_ahead:
                self._store.save(
                    replace(machine.resumed(task), interrupted=True, answered_seq=pane.state_change_seq)
                )
        self._tracker.typed_into(pane.terminal_id)
        stopped = await self._comes_to(pane, busy=False, seconds=min(_STOP_WAIT_S, call.seconds_left()))
        taken_back = [] if has_a_draft else await self._prompter.take_back(pane, prompts)
        for task in self._dispatcher.under_way(pane.terminal_id):
            if task.prompt in taken_back and not task.interrupted:
                self._store.save(machine.after(replace(task, state=State.SUBMITTED), TaskEvent.IS_WITHHELD))
            elif not stopped:
                self._store.save(replace(task, interrupted=False))
        return stopped

    async def _in_a_turn(self, pane: Pane, tasks: list[Task]) -> bool:
        """Tell whether the agent is in a turn. Herdr takes a moment to notice one that we have just begun."""
        just_prompted = any(task.prompt and task.seq in (None, pane.state_change_seq) for task in tasks)
        return await self._comes_to(pane, busy=True, seconds=_STOP_WAIT_S if just_prompted else 0)

    async def _comes_to(self, pane: Pane, *, busy: bool, seconds: float) -> bool:
        """Wait for the agent to be busy, or not, and say whether that came in time."""
        if busy and pane.agent_status in BUSY:  # an idle `pane` may be from before the turn began
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while ((await self._keyboard.agent(pane.terminal_id)).agent_status in BUSY) != busy:
                    await asyncio.sleep(_POLL_S)
                return True
        return False

    def _answered(self, pane: Pane, answered: Task, own_prompt: str | None) -> None:
        """Let a pane's tasks go on, now that its dialog has been answered."""
        for task in self._dispatcher.under_way(pane.terminal_id):
            listed = task.listed or (task.task_id == answered.task_id and not task.launching)
            going_on = replace(machine.resumed(task), answered_seq=pane.state_change_seq, listed=listed)
            if own_prompt and task.task_id == answered.task_id:  # its work goes on in a turn of its own
                going_on = replace(going_on, continued_as=own_prompt, begun=False, seq=pane.state_change_seq)
            self._store.save(going_on)
        self._tracker.typed_into(pane.terminal_id)


def _require_as_reported(dialog: Dialog, tasks: list[Task]) -> None:
    """Refuse if the agent now asks something else, since the person answered what we told them."""
    told = {
        task.question for task in tasks if task.state == State.BLOCKED and task.question_kind != "unknown"
    }
    if told and not any(same_words(dialog.question, question) for question in told):
        raise ToolError(
            "question_changed",
            "The agent is now asking something else, so nothing was sent.",
            question=dialog.question,
            options=list(dialog.labels),
        )
