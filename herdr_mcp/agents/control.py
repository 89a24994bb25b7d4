"""Answering and interrupting an agent, and keeping its tasks in step."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from herdr_mcp.agents.answering import Answerer
from herdr_mcp.agents.dialogs import Dialog
from herdr_mcp.agents.keyboard import Keyboard
from herdr_mcp.agents.tasks import machine
from herdr_mcp.agents.tasks.dispatch import Dispatcher
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.agents.tasks.tracker import Tracker
from herdr_mcp.agents.text import same_words, typeable
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.herdr.client import HerdrError
from herdr_mcp.herdr.records import Pane
from herdr_mcp.policy.gates import Policy

_STOP_WAIT_S = 5.0
_STOP_POLL_S = 0.1


class Control:
    def __init__(
        self, policy: Policy, store: TaskStore, tracker: Tracker, dispatcher: Dispatcher, keyboard: Keyboard
    ) -> None:
        self._policy = policy
        self._store = store
        self._tracker = tracker
        self._dispatcher = dispatcher
        self._keyboard = keyboard

    async def answer(self, call: Call, target: Pane, answer: bool | str, title: str | None = None) -> Task:
        """A yes or no goes to a permission or trust dialog; text goes to a question."""
        if isinstance(answer, str):
            answer = typeable(answer)
        self._policy.require_writable(target.cwd)
        reported = self._dispatcher.under_way(target.terminal_id)
        async with self._keyboard.hold(target.terminal_id, call.seconds_left()) as pane:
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
                    self._answered(pane, task)
        return self._store.get(task.task_id) or task

    async def stop(self, call: Call, target: Pane) -> bool | None:
        """Whether it has stopped; None if it had no turn to interrupt."""
        self._policy.require_writable(target.cwd)
        async with self._keyboard.hold(target.terminal_id, call.seconds_left()) as pane:
            tasks = self._dispatcher.under_way(pane.terminal_id)
            dialog = await self._keyboard.dialog(pane)
            if waiting := [task for task in tasks if task.launching and task.prompt]:
                call.acting()
                for task in waiting:
                    self._store.save(machine.ended(task, "failed", "not_sent"))
                return True
            if pane.launch_pending or (dialog and dialog.kind == "trust"):
                return None  # Esc would end the agent
            if not dialog and not await self._in_a_turn(pane, tasks):
                return None  # a second Esc opens Claude Code's rewind menu
            call.acting()
            await self._keyboard.press(pane, "esc")
            for task in self._dispatcher.under_way(pane.terminal_id):
                if not task.turns_ahead:
                    self._store.save(
                        replace(machine.resumed(task), interrupted=True, answered_seq=pane.state_change_seq)
                    )
            self._tracker.typed_into(pane.terminal_id)
            if await self._comes_to(pane, busy=False, seconds=min(_STOP_WAIT_S, call.seconds_left())):
                return True
            for task in self._dispatcher.under_way(pane.terminal_id):
                self._store.save(replace(task, interrupted=False))
            return False

    async def _in_a_turn(self, pane: Pane, tasks: list[Task]) -> bool:
        """Herdr takes a moment to notice a turn that we have just begun."""
        just_prompted = any(task.prompt and task.seq in (None, pane.state_change_seq) for task in tasks)
        return await self._comes_to(pane, busy=True, seconds=_STOP_WAIT_S if just_prompted else 0)

    async def _comes_to(self, pane: Pane, *, busy: bool, seconds: float) -> bool:
        if (pane.agent_status in ("working", "blocked")) == busy:
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while (
                    (await self._keyboard.agent(pane.terminal_id)).agent_status in ("working", "blocked")
                ) != busy:
                    await asyncio.sleep(_STOP_POLL_S)
                return True
        return False

    def _answered(self, pane: Pane, answered: Task) -> None:
        for task in self._dispatcher.under_way(pane.terminal_id):
            listed = task.listed or (task.task_id == answered.task_id and not task.launching)
            self._store.save(
                replace(machine.resumed(task), answered_seq=pane.state_change_seq, listed=listed)
            )
        self._tracker.typed_into(pane.terminal_id)


def _require_as_reported(dialog: Dialog, tasks: list[Task]) -> None:
    """The person said yes to what we told them, and the agent may since have asked something else."""
    told = {task.question for task in tasks if task.state == "blocked" and task.question_kind != "unknown"}
    if told and not any(same_words(dialog.question, question) for question in told):
        raise ToolError(
            "question_changed",
            "The agent is now asking something else, so nothing was sent.",
            question=dialog.question,
            options=list(dialog.choices_said),
        )
