"""The public MCP endpoint. It answers all but calls itself, so it works while no workstation does."""

import math
from collections.abc import Mapping

from herdr_mcp.contract import rpc
from herdr_mcp.contract.callers import SCOPES
from herdr_mcp.contract.catalog import DEVICES_TOOL, public_tools_json, tool_names
from herdr_mcp.contract.delivery import NOT_DELIVERED
from herdr_mcp.contract.results import Json, ToolError, decode_result, encode_result
from herdr_mcp.contract.rpc import Message, RpcError
from herdr_mcp.contract.rpc_calls import (
    CALL_METHODS,
    ToolRequest,
    call_response,
    callback_of,
    describe,
    tool_request,
)
from herdr_mcp.contract.rpc_http import Progress, reply_to
from herdr_mcp.edge.answers import has_payload
from herdr_mcp.edge.links import Links
from herdr_mcp.edge.oauth import known_clients
from herdr_mcp.edge.ports import Request, Response
from herdr_mcp.edge.records import Grant
from herdr_mcp.edge.relay import Order
from herdr_mcp.edge.routing import choose_device

# Only a result that starts so is parsed; the rest pass through as text.
_SCOPE_ERROR_START = encode_result({"ok": False, "code": "insufficient_scope"}).partition("}")[0]


class McpEndpoint:
    """Answers an authenticated client's MCP requests, and passes its calls on to a workstation."""

    def __init__(self, links: Links) -> None:
        self._links = links
        self._listed = {
            "workstation": tool_names("workstation") | {DEVICES_TOOL},
            "agents": tool_names("agents"),
        }

    async def handle(self, request: Request, grant: Grant, catalog: str, metadata_url: str) -> Response:
        """Answer one request. `metadata_url` is where a client learns how to sign in to this endpoint."""

        async def answer(message: Message, progress: Progress | None) -> str:
            if message.method not in CALL_METHODS:
                return describe(message, catalog, public_tools_json(catalog))
            asked = tool_request(message, self._listed[catalog])
            try:
                result = await self._call(asked, grant, request.headers, progress)
            except ToolError as error:
                result = encode_result(error.payload())
            if message.method != "tools/call" and not has_payload(result):
                raise RpcError(rpc.INTERNAL_ERROR, "The workstation's answer was malformed.")
            return call_response(message, result, _offer_to_link_again(result, grant, metadata_url))

        return Response(*await reply_to(request.method, request.headers, request.body, answer))

    async def _call(
        self, asked: ToolRequest, grant: Grant, headers: Mapping[str, str], progress: Progress | None
    ) -> str:
        links, tool, arguments = self._links, asked.tool, asked.arguments
        if tool == DEVICES_TOOL:
            return encode_result(self._list_devices(arguments, grant))
        # An event's filter is in its own `arguments`; the workstation is chosen there too.
        holder = arguments.get("arguments") if tool.startswith("events/") else arguments
        named = holder.pop("device", None) if isinstance(holder, dict) else None
        devices = [device for device in links.directory.devices() if _allows(grant, device.device_id)]
        device = choose_device(
            named, tool, arguments, devices, lambda device_id: links.reach(device_id).linked
        )
        callback, timeout_s = callback_of(headers), _client_timeout_s(grant, headers)
        return await links.call(
            Order(
                device.device_id, grant.caller, tool, arguments, progress, callback, timeout_s, asked.chat_id
            )
        )

    def _list_devices(self, arguments: Json, grant: Grant) -> Json:
        if arguments:
            message = f"Unknown argument {next(iter(arguments))[:100]}."
            raise ToolError("invalid_params", message, delivery_state=NOT_DELIVERED)
        if "read" not in grant.caller.scopes:
            message = "This call needs the read scope, which this connector was not given."
            raise ToolError(
                "insufficient_scope", message, delivery_state=NOT_DELIVERED, required_scope="read"
            )
        return {
            "ok": True,
            "devices": [row for row in self._links.describe() if _allows(grant, row["device_id"])],
        }


def _client_timeout_s(grant: Grant, headers: Mapping[str, str]) -> float:
    """Say how soon this client needs its answer. A Home Assistant that registered has another id."""
    by_agent = headers.get("user-agent", "").startswith(known_clients.HOME_ASSISTANT_AGENT)
    if by_agent or grant.client_id == known_clients.HOME_ASSISTANT:
        return known_clients.HOME_ASSISTANT_TIMEOUT_S
    return math.inf


def _allows(grant: Grant, device_id: str) -> bool:
    return grant.devices is None or device_id in grant.devices


def _offer_to_link_again(result: str, grant: Grant, metadata_url: str) -> Json | None:
    """Give the `_meta` that makes ChatGPT offer a new sign-in, if `result` is a scope error."""
    if not result.startswith(_SCOPE_ERROR_START) or not has_payload(result):
        return None
    needed = decode_result(result).get("required_scope")
    if needed not in SCOPES:
        return None
    scopes = " ".join(scope for scope in SCOPES if scope == needed or scope in grant.caller.scopes)
    challenge = (
        f'Bearer resource_metadata="{metadata_url}", error="insufficient_scope", '
        f'error_description="This call needs the {needed} scope", scope="{scopes}"'
    )
    return {"mcp/www_authenticate": [challenge]}
