"""What became of a task, decided from what was seen. There is no I/O and no clock here.

    submitted ◀──▶ running ◀──▶ blocked        any of them ──▶ completed, failed
         └────────────┴────────────┴──▶ uncertain, and back when better evidence comes

Herdr knows an agent's state but not its turns, so "idle" alone proves nothing: it may be the idle
from before the prompt, or the end of an earlier turn. A task ends on one of two kinds of evidence.

1. The transcript holds this very prompt, and the end of the turn that took it.
2. With no such transcript: the turns that were ahead of it ended, Herdr's `state_change_seq` then
   moved on, and the agent has since been still for the settle time.

With neither, the task is `uncertain`. That is not final while better evidence can still come.

`observe` takes each state that Herdr reports. `conclude` takes a closer look, once the agent is still.
Both only decide which `TaskEvent` has happened; `TRANSITIONS` says where that leads.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from herdr_mcp.agents.kinds.kind import Question
from herdr_mcp.agents.tasks.task import State, Task
from herdr_mcp.agents.text import fitted_message, same_words, shorten
from herdr_mcp.agents.transcripts import Turn
from herdr_mcp.herdr.records import AT_REST, BUSY

STALL_S = 10.0  # beyond the settle time, with no sign of the turn
OUTAGE_S = 15.0
LAUNCH_S = 60.0
DOUBT_S = 3600.0  # how long an uncertain task is still followed

_KEPT_PROMPT_CHARS = 2000


class TaskEvent(Enum):
    """Something seen of an agent that can change its task's state."""

    WAITS = auto()  # for the agent to start, or for an earlier turn to end
    RUNS = auto()
    ASKS = auto()
    FINISHES = auto()
    FAILS = auto()
    IS_INTERRUPTED = auto()
    IS_WITHHELD = auto()  # its prompt will never be submitted
    NEVER_STARTS = auto()
    PANE_CLOSES_MID_TURN = auto()
    AGENT_EXITS_MID_TURN = auto()
    PANE_CLOSES = auto()  # and nothing shows whether the turn had ended
    AGENT_EXITS = auto()
    SHOWS_NO_TURN = auto()
    RESTS_MID_TURN = auto()
    BECOMES_UNREADABLE = auto()
    LOSES_HERDR = auto()


class Transition(NamedTuple):
    """What one event does: the states that it applies in, and the state that it leads to."""

    sources: tuple[State, ...]
    target: State
    reason: str | None = None  # a key of REASONS
    final: bool = False  # the task is followed no further


_UNDER_WAY = (State.SUBMITTED, State.RUNNING, State.BLOCKED)
_OPEN = (*_UNDER_WAY, State.UNCERTAIN)
_NOT_BEGUN = (State.SUBMITTED, State.BLOCKED, State.UNCERTAIN)

# In a state that its row doesn't list, an event changes nothing.
TRANSITIONS = {
    TaskEvent.WAITS: Transition(_NOT_BEGUN, State.SUBMITTED),
    TaskEvent.RUNS: Transition(_OPEN, State.RUNNING),
    TaskEvent.ASKS: Transition(_OPEN, State.BLOCKED),
    TaskEvent.FINISHES: Transition(_OPEN, State.COMPLETED, final=True),
    TaskEvent.FAILS: Transition(_OPEN, State.FAILED, "agent_error", final=True),
    TaskEvent.IS_INTERRUPTED: Transition(_OPEN, State.FAILED, "interrupted", final=True),
    TaskEvent.IS_WITHHELD: Transition(_NOT_BEGUN, State.FAILED, "not_sent", final=True),
    TaskEvent.NEVER_STARTS: Transition(_NOT_BEGUN, State.FAILED, "agent_did_not_start", final=True),
    TaskEvent.PANE_CLOSES_MID_TURN: Transition(_OPEN, State.FAILED, "pane_closed", final=True),
    TaskEvent.AGENT_EXITS_MID_TURN: Transition(_OPEN, State.FAILED, "agent_exited", final=True),
    TaskEvent.PANE_CLOSES: Transition(_OPEN, State.UNCERTAIN, "pane_closed", final=True),
    TaskEvent.AGENT_EXITS: Transition(_OPEN, State.UNCERTAIN, "agent_exited", final=True),
    TaskEvent.SHOWS_NO_TURN: Transition(_OPEN, State.UNCERTAIN, "no_turn_seen"),
    TaskEvent.RESTS_MID_TURN: Transition(_OPEN, State.UNCERTAIN, "turn_unfinished"),
    TaskEvent.BECOMES_UNREADABLE: Transition(_OPEN, State.UNCERTAIN, "state_unknown"),
    TaskEvent.LOSES_HERDR: Transition(_UNDER_WAY, State.UNCERTAIN, "herdr_unavailable"),
}
_ENDINGS = {"failed": TaskEvent.FAILS, "interrupted": TaskEvent.IS_INTERRUPTED}


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """What one look at a task's pane and transcript showed."""

    status: str  # Herdr's; or "starting", "exited", "closed" or "unreachable"
    still_s: float  # since the status changed or we last typed
    seq: int = 0
    turn: Turn | None = None  # None without a transcript
    question: Question | None = None
    screen: str | None = None  # the agent's last words there
    screen_ending: str | None = None  # "failed" or "interrupted", if those words say so
    cut_short: bool = False  # we watched it go while it was working or blocked
    launch_failed: bool = False
    behind_another: bool = False  # an earlier task on this pane is under way
    overtaken: bool = False  # a later one has begun
    in_state_s: float = 0.0  # since the task last had news


def after(task: Task, event: TaskEvent, message: str | None = None, question: Question | None = None) -> Task:
    """Return the task as `event` leaves it. News is unacknowledged, even if the task's last news wasn't."""
    sources, state, reason, final = TRANSITIONS[event]
    if task.state not in sources or not task.followed:
        return task
    task = _with_message(task, message)
    if final:
        task = replace(task, followed=False, prompt=task.prompt and shorten(task.prompt, _KEPT_PROMPT_CHARS))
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


def resumed(task: Task) -> Task:
    """Return the task as it is when nothing holds it up."""
    return after(task, TaskEvent.RUNS if task.begun else TaskEvent.WAITS)


def observe(task: Task, status: str, seq: int) -> Task:
    """Take in a state that Herdr reported, counting off the turns ahead of the task's own."""
    view_is_behind = seq < (task.seq or 0)
    if task.launching or task.state == State.UNCERTAIN or view_is_behind:
        return task
    if not task.turns_ahead and (status == "unknown" or (status in AT_REST and task.seq is None)):
        task = replace(task, seq=None if status == "unknown" else seq)  # a change, but no turn
    elif task.turns_ahead and status in AT_REST and seq != task.seq:
        task = replace(task, turns_ahead=task.turns_ahead - 1, seq=seq)
    elif not task.turns_ahead and (status in BUSY or (status in AT_REST and seq != task.seq)):
        task = replace(task, begun=True)
    if status == "working" or (task.begun and task.state == State.SUBMITTED):
        return resumed(task)
    return task


def conclude(task: Task, seen: Evidence, settle_s: float) -> Task:
    """Take in a closer look, and settle the task if the evidence allows."""
    if task.state == State.UNCERTAIN and seen.in_state_s > DOUBT_S:
        return replace(task, followed=False)
    if seen.status == "unreachable":
        return _out_of_reach(task, seen)
    if task.launching:
        return _launching(task, seen, settle_s)
    turn = seen.turn if seen.turn and (seen.turn.offset is not None or task.prompt is None) else None
    if seen.status in ("closed", "exited"):
        return _gone(task, seen, turn)
    if turn and turn.superseded:
        return _as_recorded(task, turn)
    if task.state == State.UNCERTAIN and not turn and task.reason != "herdr_unavailable":
        return task  # whatever the agent does now may be for someone else
    return _present(task, seen, turn, settle_s)


def _present(task: Task, seen: Evidence, turn: Turn | None, settle_s: float) -> Task:
    """Judge a task whose agent is there, and has its prompt."""
    question = seen.question
    if question and question.kind in ("unknown", "menu") and turn and turn.ending:
        question = None  # the owner opened something after the turn
    if turn:
        task = replace(task, begun=True, turns_ahead=0)
    elif seen.turn is None and task.begun:
        if seen.overtaken:
            return after(task, _ENDINGS.get(task.screen_ending or "", TaskEvent.FINISHES))
        if seen.status in AT_REST and not question:  # a queued prompt may soon wipe the screen
            task = replace(_with_message(task, seen.screen), screen_ending=seen.screen_ending)
    if seen.status == "working" or (task.under_way and not question):
        task = resumed(task)
    if seen.status == "working" or seen.still_s < settle_s:
        return task
    stalled = seen.still_s >= settle_s + STALL_S
    if question is None:
        return _at_rest(task, seen, turn, stalled=stalled)
    if (_just_answered(task, seen) and not stalled) or (seen.behind_another and not task.begun):
        return task
    return after(task, TaskEvent.ASKS, turn.message if turn else None, question)


def _just_answered(task: Task, seen: Evidence) -> bool:
    """Tell whether Herdr is still reporting a dialog that we have answered."""
    return seen.question is not None and seen.question.kind == "unknown" and seen.seq == task.answered_seq


def _at_rest(task: Task, seen: Evidence, turn: Turn | None, *, stalled: bool) -> Task:
    """Judge a task whose agent has been still for the settle time, and asks nothing."""
    if turn and turn.ending:
        return _as_recorded(task, turn, seen.screen)
    if seen.status in AT_REST:
        if task.interrupted:
            return after(task, TaskEvent.IS_INTERRUPTED, turn.message if turn else seen.screen)
        went_round = stalled or seen.seq != task.seq or task.prompt is None
        if turn and (turn.message or task.prompt is None) and not turn.unfinished and went_round:
            return after(task, _ENDINGS.get(seen.screen_ending or "", TaskEvent.FINISHES), turn.message)
        mistaken = seen.turn is not None and seen.turn.other_prompts
        if task.begun and not mistaken and not (turn and turn.unfinished) and (stalled or not turn):
            return after(task, _ENDINGS.get(seen.screen_ending or "", TaskEvent.FINISHES), seen.screen)
    if not stalled:
        return task
    event = TaskEvent.RESTS_MID_TURN if turn else TaskEvent.SHOWS_NO_TURN
    if seen.status == "unknown":
        event = TaskEvent.BECOMES_UNREADABLE
    doubted = after(task, event, (turn and turn.message) or seen.screen)
    return replace(doubted, followed=seen.turn is not None)  # only a transcript can tell us more


def _as_recorded(task: Task, turn: Turn, last_words: str | None = None) -> Task:
    """End a task as its transcript says."""
    if turn.ending in _ENDINGS:
        return after(task, _ENDINGS[turn.ending], turn.message)
    if turn.unfinished:
        return after(task, TaskEvent.IS_INTERRUPTED, turn.message)
    return after(task, TaskEvent.FINISHES, turn.message or last_words)


def _gone(task: Task, seen: Evidence, turn: Turn | None) -> Task:
    """Judge a task whose pane has closed, or whose agent has exited."""
    if turn and (turn.ending or turn.superseded):
        return _as_recorded(task, turn)
    mid_turn = seen.cut_short or (turn is not None and (turn.unfinished or not turn.message))
    if seen.status == "closed":
        event = TaskEvent.PANE_CLOSES_MID_TURN if mid_turn else TaskEvent.PANE_CLOSES
    else:
        event = TaskEvent.AGENT_EXITS_MID_TURN if mid_turn else TaskEvent.AGENT_EXITS
    return after(task, event, turn.message if turn else None)


def _out_of_reach(task: Task, seen: Evidence) -> Task:
    """Judge a task while Herdr doesn't answer."""
    turn = seen.turn
    if seen.still_s < OUTAGE_S:
        return task
    if turn and turn.offset is not None and (turn.ending or turn.superseded):
        return _as_recorded(task, turn)
    return after(task, TaskEvent.LOSES_HERDR)


def _launching(task: Task, seen: Evidence, settle_s: float) -> Task:
    """Judge a task whose agent has yet to be given its prompt."""
    if seen.status == "closed":
        return after(task, TaskEvent.PANE_CLOSES_MID_TURN)
    if seen.status == "exited" and task.agent_seen:
        return after(task, TaskEvent.AGENT_EXITS_MID_TURN, seen.screen)
    if seen.question and seen.status != "exited":
        too_soon = seen.still_s < (STALL_S if _just_answered(task, seen) else settle_s)
        return task if too_soon else after(task, TaskEvent.ASKS, question=seen.question)
    if seen.launch_failed or (seen.still_s >= LAUNCH_S and task.state != State.BLOCKED):
        return after(task, TaskEvent.NEVER_STARTS, seen.screen)
    return after(task, TaskEvent.WAITS)


def _with_message(task: Task, message: str | None) -> Task:
    if not message:
        return task
    kept, cut = fitted_message(message)
    return replace(task, last_message=kept, message_truncated=cut)
