"""The official MCP server, which answers the handshake, discovery and listings on the local doors.

It takes over a second and 45 MiB to import, so only `local_mcp` imports it, when first needed.
"""

import asyncio
import json
from collections.abc import MutableMapping
from typing import Any

import mcp_types as types
from mcp.server.caching import CacheHint
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from herdr_mcp.contract import rpc
from herdr_mcp.contract.catalog import INSTRUCTIONS, runtime_tools
from herdr_mcp.contract.events import EVENTS
from herdr_mcp.contract.results import Json, compact_json

_CACHED = CacheHint(ttl_ms=300_000, scope="private")


def _server(catalog: str) -> Server[Any]:
    tools = [types.Tool.model_validate(tool) for tool in runtime_tools(catalog)]

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def list_events(_context: object, _params: object) -> Json:
        return {"events": EVENTS}

    async def declare_events(ctx: ServerRequestContext[Any], call_next: CallNext) -> HandlerResult:
        result = await call_next(ctx)
        if isinstance(result, dict) and ctx.method in ("initialize", "server/discover"):
            result["capabilities"]["events"] = {}
            if "supportedVersions" in result:  # as an unsupported version's error lists them
                result["supportedVersions"] = list(rpc.VERSIONS)
        return result

    server: Server[Any] = Server(
        rpc.SERVER_INFO["name"],
        title=rpc.SERVER_INFO["title"],
        version=rpc.SERVER_INFO["version"],
        instructions=INSTRUCTIONS[catalog],
        cache_hints={"tools/list": _CACHED, "server/discover": _CACHED},
        on_list_tools=list_tools,
    )
    server.add_request_handler("events/list", types.RequestParams, list_events)
    server.middleware.append(declare_events)
    return server


class SdkServer:
    """Stateless, so each message is put to it as one HTTP request, whichever door it came by."""

    def __init__(self, catalog: str) -> None:
        self._manager = StreamableHTTPSessionManager(_server(catalog), stateless=True, json_response=True)
        self._started = asyncio.Event()
        self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        async with self._manager.run():
            self._started.set()
            await asyncio.Event().wait()

    def close(self) -> None:
        self._task.cancel()

    async def answer(self, message: rpc.Message) -> str:
        await self._started.wait()
        headers = {
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": rpc.MODERN_VERSION if message.modern else rpc.HANDSHAKE_VERSIONS[0],
            "mcp-method": message.method,
        }
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        scope = {"type": "http", "method": "POST", "path": "/mcp", "query_string": b"", "headers": encoded}
        request = {"jsonrpc": "2.0", "id": 0, "method": message.method, "params": message.params}
        body = json.dumps(request, ensure_ascii=False).encode(errors="replace")  # it can't parse a surrogate
        incoming: asyncio.Queue[Json] = asyncio.Queue()
        incoming.put_nowait({"type": "http.request", "body": body})
        chunks: list[bytes] = []

        async def send(event: MutableMapping[str, Any]) -> None:
            chunks.append(event.get("body", b""))

        await self._manager.handle_request(scope, incoming.get, send)
        reply = b"".join(chunks).decode()
        # What it refuses as HTTP comes back as plain text or with no id, and a client would wait for ever.
        if not reply.startswith("{"):
            raise rpc.RpcError(rpc.INVALID_REQUEST, reply[:200] or "The request was refused")
        return compact_json(json.loads(reply) | {"id": message.id})
