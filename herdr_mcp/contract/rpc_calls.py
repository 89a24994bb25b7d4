"""The MCP requests that become calls to the runtime, and how their results become responses."""

from collections.abc import Mapping
from typing import NamedTuple

from herdr_mcp.contract.results import Json, compact_json, decode_result
from herdr_mcp.contract.rpc import INTERNAL_ERROR, INVALID_PARAMS, Message, RpcError

_EVENT_METHODS = ("events/subscribe", "events/unsubscribe")
CALL_METHODS = frozenset({"tools/call", *_EVENT_METHODS})
_MAX_CALLBACK_CHARS = 4096


class ToolRequest(NamedTuple):
    tool: str
    arguments: Json


def tool_request(message: Message, listed: frozenset[str]) -> ToolRequest:
    if message.method in _EVENT_METHODS:
        return ToolRequest(
            message.method, {key: value for key, value in message.params.items() if key != "_meta"}
        )
    name, arguments = message.params.get("name"), message.params.get("arguments")
    if not isinstance(name, str) or name not in listed:
        raise RpcError(INVALID_PARAMS, f"Unknown tool: {str(name)[:100]}")
    if arguments is not None and not isinstance(arguments, dict):
        raise RpcError(INVALID_PARAMS, "arguments must be an object")
    return ToolRequest(name, arguments or {})


def call_response(message: Message, result: str) -> str:
    if message.method not in _EVENT_METHODS:
        return message.response(result)
    payload = decode_result(result)
    if payload.pop("ok"):
        return message.response(compact_json(payload))
    default = INVALID_PARAMS if payload["code"] == "invalid_params" else INTERNAL_ERROR
    raise RpcError(payload.pop("rpc_code", default), payload.pop("message"), data=payload)


def callback_of(headers: Mapping[str, str]) -> Json | None:
    """The webhook that the request's headers name."""
    if not (url := headers.get("x-callback-url", "").strip()):
        return None
    token = headers.get("x-callback-token", "").strip()
    if len(url) + len(token) > _MAX_CALLBACK_CHARS:
        raise RpcError(
            INVALID_PARAMS, f"The callback's URL and token may total {_MAX_CALLBACK_CHARS} characters"
        )
    return {"url": url, "token": token or None}
