"""Answering MCP requests, at every door: calls go to the runtime, and the rest are answered here.

The official SDK's server takes over a second to import, and a client won't wait that long for its tools.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from herdr_mcp.contract import rpc
from herdr_mcp.contract.catalog import INSTRUCTIONS, runtime_tools_json, tool_names
from herdr_mcp.contract.events import EVENTS
from herdr_mcp.contract.results import Json, compact_json, decode_result
from herdr_mcp.contract.rpc import INTERNAL_ERROR, INVALID_PARAMS, Message, RpcError

_EVENT_METHODS = ("events/subscribe", "events/unsubscribe")
CALL_METHODS = frozenset({"tools/call", *_EVENT_METHODS})
_MAX_CALLBACK_CHARS = 4096
_CHAT_KEYS = ("openai/session", "threadId")  # in `_meta`, from ChatGPT and from Codex
_MAX_CHAT_ID_CHARS = 200
_CAPABILITIES: Json = {"tools": {"listChanged": False}, "events": {}}
_CACHING: Json = {"ttlMs": 300_000, "cacheScope": "private"}


class ToolRequest(NamedTuple):
    """What a `tools/call` asks for, and the chat that it came from."""

    tool: str
    arguments: Json
    chat_id: str | None = None  # the client's own word, so only ever for the audit log


async def answer_locally(message: Message, catalog: str, run: Callable[[ToolRequest], Awaitable[str]]) -> str:
    """Answer a client on this computer. `run` makes a call and gives its encoded result."""
    if message.method not in CALL_METHODS:
        return describe(message, catalog, runtime_tools_json(catalog))
    return call_response(message, await run(tool_request(message, tool_names(catalog))))


def describe(message: Message, catalog: str, tools_json: str) -> str:
    """Answer the handshake, discovery, a listing or a ping, none of which needs a runtime."""
    method, about = message.method, {"capabilities": _CAPABILITIES, "instructions": INSTRUCTIONS[catalog]}
    if method == "tools/list":
        caching = f",{compact_json(_CACHING)[1:-1]}" if message.modern else ""
        return message.response(f'{{"tools":{tools_json}{caching}}}')
    result: Json
    if method == "events/list":
        result = {"events": EVENTS}
    elif method == "server/discover":
        result = {"supportedVersions": rpc.VERSIONS, **about, **_CACHING}
    elif method == "ping" and not message.modern:
        result = {}
    elif method == "initialize" and not message.modern:
        if not isinstance(asked := message.params.get("protocolVersion"), str):
            raise RpcError(INVALID_PARAMS, "initialize needs a protocolVersion")
        version = asked if asked in rpc.HANDSHAKE_VERSIONS else rpc.HANDSHAKE_VERSIONS[0]
        result = {"protocolVersion": version, "serverInfo": rpc.SERVER_INFO, **about}
    else:
        raise RpcError(rpc.METHOD_NOT_FOUND, f"Method not found: {method[:100]}")
    return message.response(compact_json(result))


def as_chat_id(value: object) -> str | None:
    """Return `value` if it can stand in the audit log as a chat's id. A bad one never fails the call."""
    if isinstance(value, str) and value and value[:_MAX_CHAT_ID_CHARS].isprintable():
        return value[:_MAX_CHAT_ID_CHARS]
    return None


def tool_request(message: Message, listed: frozenset[str]) -> ToolRequest:
    """Read the call that `message` asks for, which must be of a `listed` tool or an event method."""
    meta = message.params.get("_meta", {})
    chat_id = next(filter(None, (as_chat_id(meta.get(key)) for key in _CHAT_KEYS)), None)
    if message.method in _EVENT_METHODS:
        params = {key: value for key, value in message.params.items() if key != "_meta"}
        return ToolRequest(message.method, params, chat_id)
    name, arguments = message.params.get("name"), message.params.get("arguments")
    if not isinstance(name, str) or name not in listed:
        raise RpcError(INVALID_PARAMS, f"Unknown tool: {str(name)[:100]}")
    if arguments is not None and not isinstance(arguments, dict):
        raise RpcError(INVALID_PARAMS, "arguments must be an object")
    return ToolRequest(name, arguments or {}, chat_id)


def call_response(message: Message, result: str, meta: Json | None = None) -> str:
    """Turn a call's encoded result into the response. An event method's failure is a JSON-RPC error."""
    if message.method not in _EVENT_METHODS:
        return message.response(result, meta)
    payload = decode_result(result)
    if payload.pop("ok"):
        return message.response(compact_json(payload))
    default = INVALID_PARAMS if payload["code"] == "invalid_params" else INTERNAL_ERROR
    raise RpcError(payload.pop("rpc_code", default), payload.pop("message"), data=payload)


def callback_of(headers: Mapping[str, str]) -> Json | None:
    """Return the webhook that the request's headers name."""
    if not (url := headers.get("x-callback-url", "").strip()):
        return None
    token = headers.get("x-callback-token", "").strip()
    if len(url) + len(token) > _MAX_CALLBACK_CHARS:
        raise RpcError(
            INVALID_PARAMS, f"The callback's URL and token may total {_MAX_CALLBACK_CHARS} characters"
        )
    return {"url": url, "token": token or None}
