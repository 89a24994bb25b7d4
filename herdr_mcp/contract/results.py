"""The shape of a tool's answer: one compact JSON object with `ok`, as the first text block."""

import json
from typing import Any

from herdr_mcp.contract.nesting import check_depth

Json = dict[str, Any]

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def compact_json(value: object) -> str:
    """Encode JSON that is always valid UTF-8: a lone surrogate (an undecodable file name) is escaped."""
    text = _encode(value)
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


class ToolError(Exception):
    """A failure the caller can understand. `details` become further fields of the result."""

    def __init__(
        self, code: str, message: str, *, hint: str | None = None, retryable: bool = False, **details: Any
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.retryable = retryable
        self.details = details

    def payload(self) -> Json:
        """Give the failure as a result's JSON object."""
        hint = {"hint": self.hint} if self.hint else {}
        head = {"ok": False, "code": self.code, "message": self.message, "retryable": self.retryable}
        return head | hint | self.details


def encode_result(payload: Json, blocks: list[Json] | None = None) -> str:
    """Return the text of an MCP `CallToolResult`. The Link and the edge pass it on without parsing it."""
    content = [{"type": "text", "text": compact_json(payload)}, *(blocks or ())]
    return compact_json({"content": content, "isError": not payload["ok"]})


def decode_result(text: str) -> Json:
    """Return the payload that `encode_result` was given."""
    payload: Json = json.loads(check_depth(json.loads(check_depth(text))["content"][0]["text"]))
    return payload
