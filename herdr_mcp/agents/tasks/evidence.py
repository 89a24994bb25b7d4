"""Gathering what the task machine needs to know: the screen, and the task's turn in the transcript."""

import re
from dataclasses import replace

from herdr_mcp.agents import sessions
from herdr_mcp.agents.dialogs import Dialog, parse_dialog
from herdr_mcp.agents.screens import bottom_of, last_words
from herdr_mcp.agents.sessions import Session
from herdr_mcp.agents.tasks.machine import Question, Sight
from herdr_mcp.agents.tasks.presence import Mark
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.agents.transcripts.turns import Bookmark, Turn, latest_turn, turn_of


def question_of(dialog: Dialog) -> Question:
    return Question(dialog.question, dialog.kind, dialog.choices_said)


def question_on(screen: str, status: str) -> Question | None:
    """Herdr takes a dialog that it doesn't know for "idle", so the screen has a say."""
    if status != "working" and (dialog := parse_dialog(screen)):
        return question_of(dialog)
    return Question(bottom_of(screen) or "", "unknown") if status == "blocked" else None


def sight_of(task: Task, mark: Mark, screen: str, turn: Turn | None) -> Sight:
    missing = re.search(
        rf"\b{task.agent}: (command )?not found|(not found|Unknown command): {task.agent}\b", screen
    )
    return Sight(
        status=mark.status,
        still_s=mark.still_s,
        seq=mark.seq,
        turn=turn,
        question=question_on(screen, mark.status),
        screen=bottom_of(screen) if task.launching else last_words(screen),
        cut_short=mark.cut_short,
        launch_failed=task.launching and not task.agent_seen and missing is not None,
    )


async def find_turn(task: Task, current: Session) -> tuple[Task, Turn | None]:
    """The task comes back with what was learnt about where its turn is."""
    if task.launching:
        return task, None
    known = Session(task.agent, task.session_id, task.transcript)
    turn = await _turn_in(task, known)
    found = turn is not None and turn.offset is not None
    if not found and current.id and current != known:  # it has only now been reported, or it was cleared
        task = replace(task, session_id=current.id, transcript=current.path, offset=None)
        turn = await _turn_in(task, current)
    if turn and turn.offset is not None and task.prompt:
        task = replace(task, offset=turn.offset, twins=0)
    return task, turn


async def _turn_in(task: Task, session: Session) -> Turn | None:
    prompt, bookmark = task.prompt, Bookmark(task.offset, task.sent_ms, task.twins)
    if prompt is None:
        return await sessions.read(session, latest_turn)
    return await sessions.read(session, lambda form, path: turn_of(form, path, prompt, bookmark))
