"""What became of a task, decided from what was seen. There is no I/O and no clock here.

Herdr knows an agent's state but not its turns, so "idle" alone proves nothing: it may be the idle
from before the prompt, or the end of an earlier turn. A task ends on one of two kinds of evidence.

1. The transcript holds this very prompt, and the end of the turn that took it.
2. With no such transcript: the turns that were ahead of it ended, Herdr's `state_change_seq` then
   moved on, and the agent has since been still for the settle time.

With neither, the task is `uncertain`. That is not final while better evidence can still come.

`observe` takes each state that Herdr reports. `conclude` takes a closer look, once the agent is still.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.agents.text import MAX_MESSAGE_CHARS, inert, same_words, shorten
from herdr_mcp.agents.transcripts.turns import Turn

STALL_S = 10.0  # beyond the settle time, with no sign of the turn
OUTAGE_S = 15.0
LAUNCH_S = 60.0
DOUBT_S = 3600.0  # how long an uncertain task is still followed

_KEPT_PROMPT_CHARS = 2000

AT_REST = ("idle", "done")
_BUSY = ("working", "blocked")


class Question(NamedTuple):
    text: str
    kind: str  # a dialog's kind; "unknown" if Herdr says blocked and we can't read why
    options: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Sight:
    status: str  # Herdr's; or "starting", "exited", "closed" or "unreachable"
    still_s: float  # since the status changed or we last typed
    seq: int = 0
    turn: Turn | None = None  # None without a transcript
    question: Question | None = None
    screen: str | None = None  # the agent's last words there
    cut_short: bool = False  # we watched it go while it was working or blocked
    launch_failed: bool = False
    behind_another: bool = False  # an earlier task on this pane is under way
    overtaken: bool = False  # a later one has begun
    in_state_s: float = 0.0  # since the task last had news


def moved(task: Task, state: str, question: Question | None = None, reason: str | None = None) -> Task:
    """News is unacknowledged, even if the task's last news was."""
    text, kind, options = question or (None, None, ())
    # A screen that we can't read may hold a clock, and each tick of it is no new question.
    same_question = kind == task.question_kind and (kind == "unknown" or same_words(text, task.question))
    if same_question and (state, reason, len(options)) == (task.state, task.reason, len(task.options)):
        return task
    return replace(
        task,
        state=state,
        reason=reason,
        question=text,
        question_kind=kind,
        options=options,
        revision=task.revision + 1,
        acknowledged=False,
    )


def ended(task: Task, state: str, reason: str | None = None, message: str | None = None) -> Task:
    task = _with_message(moved(task, state, reason=reason), message)
    return replace(task, followed=False, prompt=task.prompt and shorten(task.prompt, _KEPT_PROMPT_CHARS))


def observe(task: Task, status: str, seq: int) -> Task:
    if task.launching or task.state == "uncertain" or seq < (task.seq or 0):  # the view can be behind us
        return task
    if not task.turns_ahead and (status == "unknown" or (status in AT_REST and task.seq is None)):
        task = replace(task, seq=None if status == "unknown" else seq)  # a change, but no turn
    elif task.turns_ahead and status in AT_REST and seq != task.seq:
        task = replace(task, turns_ahead=task.turns_ahead - 1, seq=seq)
    elif not task.turns_ahead and (status in _BUSY or (status in AT_REST and seq != task.seq)):
        task = replace(task, begun=True)
    if status == "working" or (task.begun and task.state == "submitted"):
        return resumed(task)
    return task


def resumed(task: Task) -> Task:
    return moved(task, "running" if task.begun else "submitted")


def conclude(task: Task, sight: Sight, settle_s: float) -> Task:
    if task.state == "uncertain" and sight.in_state_s > DOUBT_S:
        return replace(task, followed=False)
    if sight.status == "unreachable":
        return _out_of_reach(task, sight)
    if task.launching:
        return _launching(task, sight, settle_s)
    turn = sight.turn if sight.turn and (sight.turn.offset is not None or task.prompt is None) else None
    if sight.status in ("closed", "exited"):
        return _gone(task, sight, turn)
    if turn and turn.superseded:
        return _as_recorded(task, turn, sight)
    if task.state == "uncertain" and not turn and task.reason != "herdr_unavailable":
        return task  # whatever the agent does now may be for someone else
    if turn:
        task = replace(task, begun=True, turns_ahead=0)
    elif sight.turn is None and task.begun:
        if sight.overtaken:
            return ended(task, "completed")
        if sight.status in AT_REST and not sight.question:
            task = _with_message(task, sight.screen)  # a queued prompt may soon wipe it
    if sight.status == "working" or (task.under_way and not sight.question):
        task = resumed(task)
    if sight.status == "working" or sight.still_s < settle_s:
        return task
    stalled = sight.still_s >= settle_s + STALL_S
    if sight.question:
        stale = sight.question.kind == "unknown" and sight.seq == task.answered_seq and not stalled
        if stale or (sight.behind_another and not task.begun):
            return task
        return moved(_with_message(task, turn.message if turn else None), "blocked", sight.question)
    return _at_rest(task, sight, turn, stalled=stalled)


def _at_rest(task: Task, sight: Sight, turn: Turn | None, *, stalled: bool) -> Task:
    if turn and turn.ending:
        return _as_recorded(task, turn, sight)
    if sight.status in AT_REST:
        if task.interrupted:
            return ended(task, "failed", "interrupted", turn.message if turn else sight.screen)
        went_round = stalled or sight.seq != task.seq or task.prompt is None
        if turn and (turn.message or task.prompt is None) and not turn.unfinished and went_round:
            return ended(task, "completed", message=turn.message)
        mistaken = sight.turn is not None and sight.turn.other_prompts
        if task.begun and not mistaken and not (turn and turn.unfinished) and (stalled or not turn):
            return ended(task, "completed", message=sight.screen)
    if not stalled:
        return task
    reason = "state_unknown" if sight.status == "unknown" else "turn_unfinished" if turn else "no_turn_seen"
    doubted = moved(task, "uncertain", reason=reason)
    doubted = _with_message(doubted, (turn and turn.message) or sight.screen)
    return replace(doubted, followed=sight.turn is not None)


def _as_recorded(task: Task, turn: Turn, sight: Sight) -> Task:
    if turn.ending == "failed":
        return ended(task, "failed", "agent_error", turn.message)
    if turn.ending == "interrupted" or turn.unfinished:
        return ended(task, "failed", "interrupted", turn.message)
    return ended(task, "completed", message=turn.message or (None if turn.superseded else sight.screen))


def _gone(task: Task, sight: Sight, turn: Turn | None) -> Task:
    if turn and (turn.ending or turn.superseded):
        return _as_recorded(task, turn, replace(sight, screen=None))
    surely_unfinished = sight.cut_short or (turn is not None and (turn.unfinished or not turn.message))
    reason = "pane_closed" if sight.status == "closed" else "agent_exited"
    return ended(task, "failed" if surely_unfinished else "uncertain", reason, turn.message if turn else None)


def _out_of_reach(task: Task, sight: Sight) -> Task:
    turn = sight.turn
    if sight.still_s < OUTAGE_S:
        return task
    if turn and turn.offset is not None and (turn.ending or turn.superseded):
        return _as_recorded(task, turn, sight)
    return task if task.state == "uncertain" else moved(task, "uncertain", reason="herdr_unavailable")


def _launching(task: Task, sight: Sight, settle_s: float) -> Task:
    if sight.status == "closed":
        return ended(task, "failed", "pane_closed")
    if sight.status == "exited" and task.agent_seen:
        return ended(task, "failed", "agent_exited", sight.screen)
    if sight.question and sight.status != "exited":
        stale = (
            sight.question.kind == "unknown" and sight.seq == task.answered_seq and sight.still_s < STALL_S
        )
        return task if stale or sight.still_s < settle_s else moved(task, "blocked", sight.question)
    if sight.launch_failed or (sight.still_s >= LAUNCH_S and task.state != "blocked"):
        return ended(task, "failed", "agent_did_not_start", sight.screen)
    return moved(task, "submitted")


def _with_message(task: Task, message: str | None) -> Task:
    if not message:
        return task
    kept = shorten(inert(message[: 2 * MAX_MESSAGE_CHARS]), MAX_MESSAGE_CHARS)
    return replace(task, last_message=kept, message_truncated=len(message) > MAX_MESSAGE_CHARS)
