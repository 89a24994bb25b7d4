"""MCP for local clients. The SDK answers everything but calls, which go straight to the pipeline.

The SDK's own path would cost more than a file read does, and can't carry a name that isn't UTF-8.
"""

import asyncio
import importlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from herdr_mcp.contract import rpc
from herdr_mcp.contract.catalog import tool_names
from herdr_mcp.contract.rpc import Message, RpcError
from herdr_mcp.contract.rpc_calls import CALL_METHODS, ToolRequest, call_response, tool_request

if TYPE_CHECKING:
    from herdr_mcp.runtime.doors.sdk import SdkServer

_HANDSHAKE_METHODS = frozenset({"initialize", "ping", "tools/list", "events/list"})
_MODERN_METHODS = frozenset({"server/discover", "tools/list", "events/list"})


class LocalMcp:
    def __init__(self, catalog: str) -> None:
        self._catalog = catalog
        self._sdk: SdkServer | None = None

    async def answer(self, message: Message, run: Callable[[ToolRequest], Awaitable[str]]) -> str:
        if message.method in CALL_METHODS:
            return call_response(message, await run(tool_request(message, tool_names(self._catalog))))
        if message.method not in (_MODERN_METHODS if message.modern else _HANDSHAKE_METHODS):
            raise RpcError(rpc.METHOD_NOT_FOUND, f"Method not found: {message.method[:100]}")
        if self._sdk is None:
            module = await asyncio.to_thread(importlib.import_module, "herdr_mcp.runtime.doors.sdk")
            self._sdk = self._sdk or module.SdkServer(self._catalog)
        return await self._sdk.answer(message)

    def close(self) -> None:
        if self._sdk:
            self._sdk.close()
