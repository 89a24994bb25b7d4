"""MCP's JSON-RPC messages, in the handshake revisions and in the stateless one."""

import base64
import json
import math
from collections.abc import Mapping
from typing import NamedTuple

from herdr_mcp import __version__
from herdr_mcp.contract.limits import MAX_BATCH
from herdr_mcp.contract.nesting import check_depth_and_size
from herdr_mcp.contract.results import Json, compact_json

MODERN_VERSION = "2026-07-28"
HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
VERSIONS = (MODERN_VERSION, *HANDSHAKE_VERSIONS)
BATCHING_VERSION = "2025-03-26"  # also what a request with no version header speaks
SERVER_INFO = {"name": "herdr-mcp", "title": "Herdr MCP", "version": __version__}

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
_MODERN_META = {"io.modelcontextprotocol/serverInfo": SERVER_INFO}

MessageId = str | int | None


class RpcError(Exception):
    """A failure that is answered as a JSON-RPC error."""

    def __init__(
        self, code: int, message: str, *, message_id: MessageId = None, data: Json | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message_id = message_id
        self.data = data

    def response(self, message_id: MessageId = None) -> str:
        """Encode the error as a JSON-RPC response."""
        error = {"code": self.code, "message": str(self)} | ({"data": self.data} if self.data else {})
        known_id = self.message_id if message_id is None else message_id
        return compact_json({"jsonrpc": "2.0", "id": known_id, "error": error})


class Message(NamedTuple):
    """One checked message. `modern` says that it speaks the stateless revision."""

    id: MessageId  # None: a notification or a client's response, which gets no answer
    method: str
    params: Json
    modern: bool

    @property
    def progress_token(self) -> MessageId:
        token = self.params.get("_meta", {}).get("progressToken")
        return token if type(token) in (str, int) else None

    def response(self, result: str, meta: Json | None = None) -> str:
        """Wrap `result`, the text of a JSON object, and give it `meta`. It is spliced in, never parsed."""
        fields: Json = {"_meta": meta} if meta else {}
        if self.modern:
            fields = {"resultType": "complete", "_meta": _MODERN_META | (meta or {})}
        if fields:
            result = f"{compact_json(fields)[:-1]}{'' if result == '{}' else ','}{result[1:]}"
        return f'{{"jsonrpc":"2.0","id":{compact_json(self.id)},"result":{result}}}'


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a JSON number")
    return number


_decode = json.JSONDecoder(parse_constant=_finite, parse_float=_finite).decode


def load(body: bytes) -> object:
    """Parse a request's body, refusing JSON that is too deep, too large or not standard."""
    try:
        return _decode(check_depth_and_size(body.decode("utf-8-sig")))
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"The body is not JSON: {str(error)[:200]}") from None


def batch_items(data: list[object], version: str | None) -> list[object]:
    """Return a batch's items, if this revision has batches and there are not too many."""
    if version not in (None, BATCHING_VERSION):
        raise RpcError(INVALID_REQUEST, f"Only revision {BATCHING_VERSION} has batches")
    if not 0 < len(data) <= MAX_BATCH:
        raise RpcError(INVALID_REQUEST, f"A batch holds 1 to {MAX_BATCH} messages")
    return data


def parse(data: object, headers: Mapping[str, str] | None) -> Message:
    """Check one JSON-RPC message. `headers` has lower-case names, and is None on stdio."""
    if not isinstance(data, dict):
        raise RpcError(INVALID_REQUEST, "A message must be a JSON object")
    if "method" not in data and data.get("jsonrpc") == "2.0" and ("result" in data or "error" in data):
        return Message(None, "", {}, False)
    if "id" in data and type(data["id"]) not in (str, int):
        raise RpcError(INVALID_REQUEST, "id must be a string or an integer")
    message_id, method, params = data.get("id"), data.get("method"), data.get("params")
    try:
        if data.get("jsonrpc") != "2.0" or not isinstance(method, str):
            raise RpcError(INVALID_REQUEST, 'A message needs "jsonrpc": "2.0" and a method')
        params = {} if params is None else params
        if not isinstance(params, dict) or not isinstance(params.get("_meta", {}), dict):
            raise RpcError(INVALID_PARAMS, "params and params._meta must be objects")
        modern = message_id is not None and _is_modern(method, params, headers)
    except RpcError as error:
        error.message_id = message_id
        raise
    return Message(message_id, method, params, modern)


def _is_modern(method: str, params: Json, headers: Mapping[str, str] | None) -> bool:
    meta = params.get("_meta", {})
    stated = meta.get(_VERSION_KEY)
    header = None if headers is None else headers.get("mcp-protocol-version")
    if stated is None and header != MODERN_VERSION and method != "server/discover":
        if header is not None and header not in HANDSHAKE_VERSIONS and method != "initialize":
            raise _unsupported(header)
        return False
    if not isinstance(stated, str) or not isinstance(meta.get(_CAPABILITIES_KEY), dict):
        raise RpcError(INVALID_PARAMS, f"params._meta needs {_VERSION_KEY} and {_CAPABILITIES_KEY}")
    if headers is not None:
        _require_header(headers, "MCP-Protocol-Version", stated)
        _require_header(headers, "Mcp-Method", method)
        if method == "tools/call" and isinstance(params.get("name"), str):
            _require_header(headers, "Mcp-Name", params["name"])
    if stated != MODERN_VERSION:
        raise _unsupported(stated)
    return True


def _unsupported(version: str) -> RpcError:
    data = {"supported": list(VERSIONS), "requested": version[:100]}
    return RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version", data=data)


def _require_header(headers: Mapping[str, str], name: str, expected: str) -> None:
    value: str | None = headers.get(name.lower(), "").strip(" \t")
    if name == "Mcp-Name" and value and value.startswith("=?base64?") and value.endswith("?="):
        try:
            value = base64.b64decode(value[9:-2], validate=True).decode()
        except ValueError:
            value = None
    if value != expected:
        raise RpcError(HEADER_MISMATCH, f"The {name} header is missing or differs from the body")


def progress_notification(token: MessageId, step: int, text: str) -> str:
    params = {"progressToken": token, "progress": step, "message": text}
    return compact_json({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
