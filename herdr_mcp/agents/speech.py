"""Results as sentences that can be read aloud: no ids, and no Markdown."""

import re

from herdr_mcp.agents.kinds import kind_named
from herdr_mcp.agents.kinds.kind import Question
from herdr_mcp.agents.matching import UNDETECTED, Profile
from herdr_mcp.agents.tasks.task import GONE_REASONS, REASONS, State, Task
from herdr_mcp.agents.text import listed, one_line, shorten
from herdr_mcp.contract.results import Json

SPOKEN_CHARS = 1500
_SPOKEN_AGENTS = 8

_STATES = {
    "working": "is working",
    "blocked": "is waiting for an answer",
    "done": "has finished",
    "idle": "is idle",
    "starting": "is starting",
    "closed": "is closed",
}
_CODE_BLOCK = re.compile(r"^```.*?(^```|\Z)", re.M | re.S)
_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\([^()\s]{1,500}\)")
_MARKUP = re.compile(r"\*\*|`|^ *(#{1,6}|[-*•>]) +", re.M)


def spoken(message: str) -> str:
    """Shorten a message, and take out its Markdown and code."""
    plain = _MARKUP.sub("", _LINK.sub(r"\1", _CODE_BLOCK.sub("(code left out)", message)))
    return shorten(one_line(plain), SPOKEN_CHARS)


def name(profile: Profile) -> str:
    return f'"{profile.title}"' + (f" in {profile.folder}" if profile.folder else "")


def standing(profile: Profile) -> str:
    return f"{name(profile)} {_STATES.get(profile.state, 'is in a state that Herdr cannot tell')}."


def card(profile: Profile) -> Json:
    """Describe an agent for a result."""
    caveat = None if profile.kind == UNDETECTED else kind_named(profile.kind).caveat
    optional = {"focused": profile.focused, "caveat": caveat}
    return {
        "title": profile.title,
        "state": profile.state,
        "kind": profile.kind,
        "folder": profile.folder,
        "workspace": profile.workspace,
        "pane_id": profile.pane_id,
        "session_id": profile.session_id,
    } | {key: value for key, value in optional.items() if value}


def overview(profiles: list[Profile]) -> str:
    if not profiles:
        return "There are no agents."
    more = len(profiles) - _SPOKEN_AGENTS
    return " ".join([*map(standing, profiles[:_SPOKEN_AGENTS]), *([f"And {more} more."] if more > 0 else [])])


def which_one(profiles: list[Profile]) -> str:
    return f"{len(profiles)} agents fit. {overview(profiles)} Which one do you mean?"


def asking(who: str, question: Question) -> str:
    """Say what an agent asks.

    A command is said exactly as it is shown, since the person is about to approve it.
    """
    text = one_line(question.text)
    if question.kind == "trust":
        return f"{who} asks whether to trust its folder: {shorten(text, 400)}"
    if question.kind == "permission":
        return f"{who} asks for permission: {text}"
    if question.kind in ("question", "review"):
        options = listed(
            [f"{number}, {label}" for number, label in enumerate(question.options, start=1)], "or"
        )
        return f"{who} asks: {text} The options are {options}."
    return (
        f"{who} is waiting for something that I can't answer. Its screen says: {shorten(text, SPOKEN_CHARS)}"
    )


def settled_state(task: Task) -> str:
    """Name a settled task's state as the conversational tools do: done, idle, blocked or closed."""
    if task.reason in GONE_REASONS:
        return "closed"
    return {State.COMPLETED: "done", State.BLOCKED: "blocked"}.get(task.state, "idle")


def outcome(task: Task, title: str) -> str:
    """Say how a task has settled."""
    who = f'"{title}"'
    if task.state == State.BLOCKED:
        return asking(who, Question(task.question or "", task.question_kind or "unknown", task.options))
    said = spoken(task.last_message or "")
    if task.state == State.COMPLETED:
        return f"{who} has finished. {said}".strip()
    verdict = "didn't finish" if task.state == State.FAILED else "may not have finished"
    return f"{who} {verdict}. {REASONS.get(task.reason or '', '')}" + (
        f" It last said: {said}" if said else ""
    )
