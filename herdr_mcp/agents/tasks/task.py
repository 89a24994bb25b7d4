"""One piece of work handed to an agent."""

import json
import secrets
import time
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum

from herdr_mcp.agents.kinds import kind_named
from herdr_mcp.agents.text import shorten
from herdr_mcp.contract.results import Json


class State(StrEnum):
    """Where a task stands. `machine.TRANSITIONS` has the ways between them."""

    SUBMITTED = "submitted"
    RUNNING = "running"
    BLOCKED = "blocked"
    COMPLETED = "completed"
    FAILED = "failed"
    UNCERTAIN = "uncertain"


SETTLED_STATES = (State.BLOCKED, State.COMPLETED, State.FAILED, State.UNCERTAIN)  # these reach the inbox

REASONS = {
    "agent_error": "It stopped with an error.",
    "interrupted": "It was interrupted before it finished.",
    "pane_closed": "Its pane was closed.",
    "agent_exited": "The agent exited.",
    "agent_did_not_start": "The agent didn't start.",
    "not_sent": "The prompt was never given to it.",
    "herdr_unavailable": "Herdr stopped answering, so the outcome isn't known.",
    "no_turn_seen": "The prompt was sent, but no turn was seen to take it. Look before sending it again.",
    "state_unknown": "Herdr can't tell what it is doing.",
    "turn_unfinished": "It looks idle, but its transcript stops in the middle of the turn.",
}
GONE_REASONS = ("pane_closed", "agent_exited", "agent_did_not_start")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_task_id() -> str:
    return f"task_{secrets.token_hex(10)}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """A task as it is stored: what callers see, then what following it needs."""

    task_id: str
    caller_id: str
    pane_id: str
    terminal_id: str  # the pane's identity; its id can change, and be reused
    workspace_id: str
    agent: str
    cwd: str | None = None
    title: str = ""
    prompt: str | None = None  # None for a turn that someone else began
    idempotency_key: str | None = None
    request_id: str | None = None  # of the call that made it, to find its entry in the audit log
    browser_session_ref: str | None = None
    listed: bool = True  # False for one that only serves a watch, and stays out of the inbox
    created_ms: int = 0

    state: State = State.SUBMITTED
    reason: str | None = None  # a key of REASONS
    last_message: str | None = None
    message_truncated: bool = False
    question: str | None = None
    question_kind: str | None = None
    options: tuple[str, ...] = ()
    changes: Json = field(default_factory=dict)  # changed_files, change_id and the like, once settled
    revision: int = 0  # rises with each change of state or question
    acknowledged: bool = False
    updated_ms: int = 0

    followed: bool = True
    launching: bool = False  # the prompt waits for the agent to be ready
    plain_arguments: tuple[str, ...] | None = None  # for a version that rejects its kind's recent flag
    agent_seen: bool = True
    sent_ms: int = 0
    seq: int | None = 0  # Herdr's state_change_seq when its turn could first begin; None if it can't tell
    turns_ahead: int = 0
    begun: bool = False
    interrupted: bool = False
    screen_ending: str | None = None  # how its turn ended by the screen, with no transcript to say
    settled_seq: int | None = None  # tasks that shared a turn have the same
    answered_seq: int | None = None  # Herdr goes on saying "blocked" for a moment after an answer

    session_id: str | None = None
    transcript: str | None = None
    offset: int | None = None
    twins: int = 0
    continued_as: str | None = None  # the prompt that the agent gave itself when its plan was approved

    @property
    def settled(self) -> bool:
        return self.state in SETTLED_STATES

    @property
    def under_way(self) -> bool:
        return self.state in (State.SUBMITTED, State.RUNNING, State.BLOCKED)

    @property
    def ids(self) -> Json:
        suffix = self.task_id.removeprefix("task_")
        return {"task_id": self.task_id, "dispatch_id": f"dispatch_{suffix}", "turn_id": f"turn_{suffix}"}

    def to_json(self) -> Json:
        """Return the task as callers see it."""
        optional = {
            "reason": self.reason,
            "explanation": REASONS.get(self.reason or ""),
            "question_kind": self.question_kind,
            "options": list(self.options),
            "truncated": self.message_truncated,
            "session_id": self.session_id,
            "caveat": kind_named(self.agent).caveat,
        }
        return {
            **self.ids,
            "pane_id": self.pane_id,
            "workspace_id": self.workspace_id,
            "agent": self.agent,
            "title": self.title,
            "prompt": self.prompt and shorten(self.prompt, 300),
            "state": self.state.value,
            "last_message": self.last_message,
            "question": self.question,
            "acknowledged": self.acknowledged,
            "revision": self.revision,
            "browser_session_ref": self.browser_session_ref,
            "created_ms": self.created_ms,
            "updated_ms": self.updated_ms,
            **{key: value for key, value in optional.items() if value},
            **self.changes,
        }

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, text: str) -> "Task":
        """Read a stored task. A field that a later release added is ignored."""
        stored = {key: value for key, value in json.loads(text).items() if key in _FIELDS}
        stored["options"] = tuple(stored.get("options", ()))
        stored["state"] = State(stored.get("state", State.SUBMITTED))
        if stored.get("plain_arguments") is not None:
            stored["plain_arguments"] = tuple(stored["plain_arguments"])
        return cls(**stored)


_FIELDS = frozenset(item.name for item in fields(Task))
