"""Checking a workstation's result before it is spliced into a response.

A paired computer is trusted for its own answers only. Text that closed the result early could go on to
answer another call of the batch, or another request of the client's, and text that isn't JSON would spoil
the rest of the batch.
"""

import json
from typing import NoReturn

from herdr_mcp.contract.nesting import check_depth_and_size
from herdr_mcp.contract.results import compact_json, decode_result


def _not_a_number(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_decode = json.JSONDecoder(parse_constant=_not_a_number).decode


def is_result(text: str) -> bool:
    """Say whether `text` is exactly one CallToolResult, with no line break to end a stream's event."""
    if not text.startswith("{") or "\n" in text or "\r" in text:
        return False
    try:
        return isinstance(_decode(check_depth_and_size(text)).get("content"), list)
    except ValueError:
        return False


def has_payload(result: str) -> bool:
    """Say whether a result holds a payload that can be turned into a JSON-RPC result or error."""
    try:
        payload = decode_result(result)
        compact_json(payload)  # raises for a number that JSON lacks
        return payload["ok"] is True or (
            payload["ok"] is False
            and type(payload["code"]) is type(payload["message"]) is str
            and type(payload.get("rpc_code", 0)) is int
        )
    except (LookupError, TypeError, ValueError, AttributeError):
        return False
