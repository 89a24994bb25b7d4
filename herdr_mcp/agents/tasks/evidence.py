"""Gathering what the task machine needs to know: the screen, and the task's turn in the transcript."""

import os
from dataclasses import replace
from functools import lru_cache

from herdr_mcp.agents import sessions
from herdr_mcp.agents.dialogs import Dialog, parse_dialog
from herdr_mcp.agents.screens import bottom_of, last_words
from herdr_mcp.agents.sessions import Session
from herdr_mcp.agents.tasks.machine import Question, Sight
from herdr_mcp.agents.tasks.presence import Mark
from herdr_mcp.agents.tasks.task import Task, now_ms
from herdr_mcp.agents.transcripts.entries import Format
from herdr_mcp.agents.transcripts.turns import Bookmark, Turn, latest_turn, turn_of

_SHELL_COMPLAINTS = ("{}: not found", "{}: command not found", "not found: {}", "Unknown command: {}")


def question_of(dialog: Dialog) -> Question:
    return Question(dialog.question, dialog.kind, dialog.choices_said)


def question_on(screen: str, status: str) -> Question | None:
    """Herdr takes a dialog that it doesn't know for "idle", so the screen has a say."""
    if status != "working" and (dialog := parse_dialog(screen)):
        return question_of(dialog)
    return Question(bottom_of(screen) or "", "unknown") if status == "blocked" else None


def sight_of(task: Task, mark: Mark, screen: str, turn: Turn | None) -> Sight:
    not_installed = any(complaint.format(task.agent) in screen for complaint in _SHELL_COMPLAINTS)
    return Sight(
        status=mark.status,
        still_s=mark.still_s,
        seq=mark.seq,
        turn=turn,
        question=question_on(screen, mark.status),
        screen=bottom_of(screen) if task.launching else last_words(screen),
        cut_short=mark.cut_short,
        launch_failed=task.launching and not task.agent_seen and not_installed,
        in_state_s=(now_ms() - task.updated_ms) / 1000,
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
    def reader(form: Format, path: str) -> Turn:
        about = os.stat(path)
        bookmark = Bookmark(task.offset, task.sent_ms, task.twins)
        return _turn(form, path, task.prompt, bookmark, (about.st_size, about.st_mtime_ns))

    return await sessions.read(session, reader)


@lru_cache(maxsize=128)
def _turn(form: Format, path: str, prompt: str | None, bookmark: Bookmark, _version: object) -> Turn:
    """A blocked task is looked at for hours, and its transcript doesn't change."""
    return latest_turn(form, path) if prompt is None else turn_of(form, path, prompt, bookmark)
