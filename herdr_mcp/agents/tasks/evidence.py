"""Gathering what the task machine needs to know: the screen, and the task's turn in the transcript."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from herdr_mcp.agents import sessions
from herdr_mcp.agents.kinds.kind import Screen
from herdr_mcp.agents.sessions import AgentSession
from herdr_mcp.agents.tasks.machine import Evidence
from herdr_mcp.agents.tasks.presence import Standing
from herdr_mcp.agents.tasks.task import Task, now_ms
from herdr_mcp.agents.transcripts import Bookmark, Format, Turn, latest_turn, turn_of

_NOT_INSTALLED = (": not found", ": command not found", "command not found: ", "Unknown command: ")


def evidence_of(task: Task, standing: Standing, screen: Screen, turn: Turn | None) -> Evidence:
    """Put together what the pane and the transcript show."""
    # Herdr names some kinds' programs otherwise, as `cursor-agent`, but always beginning with the kind.
    not_installed = any(task.agent in line and any(map(line.count, _NOT_INSTALLED)) for line in screen.lines)
    return Evidence(
        status=standing.status,
        still_s=standing.still_s,
        seq=standing.seq,
        turn=turn,
        question=screen.question(standing.status),
        screen=screen.bottom if task.launching else screen.last_words,
        screen_ending=screen.ending,
        cut_short=standing.cut_short,
        launch_failed=task.launching and not task.agent_seen and not_installed,
        in_state_s=(now_ms() - task.updated_ms) / 1000,
    )


def is_found(turn: Turn | None) -> bool:
    """Tell whether the transcript holds the prompt that was looked for."""
    return turn is not None and turn.offset is not None


async def find_turn(task: Task, current: AgentSession) -> tuple[Task, Turn | None]:
    """Look for a task's turn. The task comes back with what was learnt about where that is."""
    if task.launching:
        return task, None
    known = AgentSession(task.agent, task.session_id, task.transcript)
    turn = await _turn_in(task, known)
    if not is_found(turn) and current.id and current != known:  # only now reported, or it was cleared
        task = replace(task, session_id=current.id, transcript=current.path, offset=None)
        turn = await _turn_in(task, current)
    if turn and turn.offset is not None and task.prompt:
        task = replace(task, offset=turn.offset, twins=0)
    return task, turn


async def session_that_took(task: Task, candidates: Iterable[AgentSession]) -> AgentSession | None:
    """Return the session that has taken the task's prompt since it was sent, if just one has."""
    unplaced = replace(task, offset=None)
    takers = [session for session in candidates if is_found(await _turn_in(unplaced, session))]
    return takers[0] if len(takers) == 1 else None


async def _turn_in(task: Task, session: AgentSession) -> Turn | None:
    def reader(form: Format, path: str) -> Turn:
        about = os.stat(path)
        bookmark = Bookmark(task.offset, task.sent_ms, task.twins)
        prompt = task.prompt and (task.continued_as or task.prompt)
        return _turn(form, path, prompt, bookmark, (about.st_size, about.st_mtime_ns))

    return await sessions.read(session, reader)


@lru_cache(maxsize=128)
def _turn(form: Format, path: str, prompt: str | None, bookmark: Bookmark, _version: object) -> Turn:
    """Read a turn, once for each version of the file: a blocked task is looked at for hours."""
    return latest_turn(form, path) if prompt is None else turn_of(form, path, prompt, bookmark)
