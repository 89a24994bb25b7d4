"""One call on its way through the runtime, as its handler sees it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json


@dataclass(frozen=True, slots=True)
class Webhook:
    """Where to send a task's result, from the `X-Callback-Url` and `-Token` headers. Not yet checked."""

    url: str
    token: str | None = field(default=None, repr=False)


@dataclass(slots=True)
class Call:
    """A call's caller, arguments and deadline, and what its handler has noted about it."""

    caller: Caller
    tool: str
    arguments: Json  # as sent; the handler gets them validated
    deadline: float  # on time.monotonic()
    request_id: str | None = None
    callback: Webhook | None = None
    on_progress: Callable[[str], None] | None = None
    chat_id: str | None = None  # the client's own id for its chat; only logged, and never decides access

    target: str | None = None  # for the audit log: a path, root or pane, never content
    # Also for the audit log, which otherwise finds them in the arguments and the result.
    command: str | None = None
    exit_code: int | None = None
    change_id: str | None = None
    blocks: list[Json] = field(default_factory=list)  # MCP content that follows the JSON, such as an image
    acted: bool = False
    caller_left: bool = False  # a change goes on, but nobody is waiting for its answer

    @property
    def idempotency_key(self) -> str | None:
        key = self.arguments.get("idempotency_key")
        return key if isinstance(key, str) and key else None

    def acting(self) -> None:
        """Mark the call as having acted. Do this just before the first step that changes anything.

        A ToolError raised earlier is a refusal, which frees the idempotency key. A later one keeps it.
        """
        self.acted = True

    def seconds_left(self) -> float:
        """Return how long the handler may still wait, leaving time for its answer to travel."""
        remaining = self.deadline - time.monotonic()
        return max(0.0, remaining - min(2.0, remaining / 4))

    def progress(self, message: str) -> None:
        """Send the client a line of progress, if it asked for that."""
        if self.on_progress:
            self.on_progress(message)
