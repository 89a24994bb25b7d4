"""What an answer may say about whether its call ran, and the id by which to ask later."""

import re
from typing import Any, NamedTuple

from herdr_mcp.contract.results import Json, ToolError

NOT_DELIVERED = "not_delivered"
DELIVERY_UNKNOWN = "delivery_unknown"
DELIVERED = "delivered"

STATUS_METHOD = "herdr_mcp.request.status"
LOCAL_DEVICE = "local"

_REQUEST_ID = re.compile(r"req\.(\w{1,40})\.(\w{1,40})\.([0-9]{1,15})\.([cr])\.(\w{1,40})", re.ASCII)


class RequestId(NamedTuple):
    """The id of one attempt at a call.

    It names the one journal that can speak for it, and is dated so that a pruned one is known as such.
    """

    device_id: str
    journal_id: str
    issued_ms: int
    changes: bool
    nonce: str

    def __str__(self) -> str:
        kind = "c" if self.changes else "r"
        return f"req.{self.device_id}.{self.journal_id}.{self.issued_ms}.{kind}.{self.nonce}"

    @classmethod
    def parse(cls, text: object) -> "RequestId | None":
        """Read a request id. None for anything else, even another spelling of one."""
        if not isinstance(text, str) or not (match := _REQUEST_ID.fullmatch(text)):
            return None
        device_id, journal_id, issued, kind, nonce = match.groups()
        parsed = cls(device_id, journal_id, int(issued), kind == "c", nonce)
        return parsed if str(parsed) == text else None  # one spelling, so one row


def not_delivered(code: str, message: str, *, retryable: bool = True, **details: Any) -> Json:
    """Make the failure of a call that was never sent, or that the journal has barred from running."""
    return ToolError(code, message, retryable=retryable, delivery_state=NOT_DELIVERED, **details).payload()


def unreachable(code: str, message: str, **details: Any) -> Json:
    """Make the failure of a call that found no workstation, with a plan for trying again."""
    recovery = {
        "action": "retry_read_only_probe",
        "probe_tool": "herdr_inspect",
        "backoff_ms": [5000, 10000, 20000],
    }
    return not_delivered(code, message, retry_after_ms=5000, recovery=recovery, **details)


def overloaded() -> Json:
    """Make the refusal for a call that finds too many others in progress."""
    return not_delivered("overloaded", "Too many calls are in progress; nothing ran.", retry_after_ms=1000)


def delivery_unknown(code: str, message: str, request_id: str, *, changes: bool) -> Json:
    """Make the failure of a call that was sent and not answered."""
    hint = (
        f"It may have run. Before repeating it, ask herdr_inspect {STATUS_METHOD} with this request_id."
        if changes
        else "It changes nothing, so it is safe to send again."
    )
    details = {"delivery_state": DELIVERY_UNKNOWN, "request_id": request_id}
    return ToolError(code, message, hint=hint, retryable=not changes, **details).payload()


def outcome_unknown(message: str, request_id: str) -> Json:
    """Make the failure of a call whose fate the journal itself can't tell, so that asking is no use."""
    hint = "Look at the files or processes it would have changed before you run it again."
    details: Json = {"delivery_state": DELIVERY_UNKNOWN, "request_id": request_id}
    return ToolError("outcome_unknown", message, hint=hint, **details).payload()
