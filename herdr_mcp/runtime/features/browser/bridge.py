"""The JSON bridge: a conversation on a site with no connector, calling as a connector of its own."""

from pydantic import Field

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.catalog import runtime_tools
from herdr_mcp.contract.effects import TOOL_EFFECTS, effect_of
from herdr_mcp.contract.results import Json
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.browser.connectors import Scope
from herdr_mcp.runtime.tool import Arguments

_OURS_TO_SET = ("idempotency_key", "browser_session_ref")
_NOT_TEXT = "herdr_fs_image"


class BridgeGrant(Arguments):
    """What the owner chose in the Control Center for one conversation."""

    ref: str = Field(pattern=r"^\w{1,100}$")
    site: str = Field(max_length=40)
    scopes: list[Scope]

    @property
    def caller(self) -> Caller:
        name = f"{self.site} bridge {self.ref[-6:]}"
        return Caller(f"bridge:{self.ref}", name, frozenset(self.scopes), "browser")


class CatalogRequest(Arguments):
    """A request for the tools that a conversation's grant allows."""

    grant: BridgeGrant


class ToolCall(CatalogRequest):
    """One call that a conversation makes under its grant."""

    tool: str = Field(max_length=200)
    arguments: Json
    key: str = Field(min_length=1, max_length=256)


async def catalog(_: Runtime, given: CatalogRequest) -> Json:
    tools = []
    for tool in runtime_tools("workstation"):
        name = tool["name"]
        if name != _NOT_TEXT and (name == "herdr_call" or TOOL_EFFECTS[name].allowed_by(given.grant.scopes)):
            for argument in _OURS_TO_SET:
                tool["inputSchema"]["properties"].pop(argument, None)
            tools.append({field: tool[field] for field in ("name", "description", "inputSchema")})
    return {"tools": tools}


async def call(runtime: Runtime, given: ToolCall) -> Json:
    arguments = {name: value for name, value in given.arguments.items() if name not in _OURS_TO_SET}
    if given.tool == "herdr_prompt":
        arguments["browser_session_ref"] = given.grant.ref
    if effect_of(given.tool, arguments).changes:
        arguments["idempotency_key"] = given.key
    return await runtime.pipeline.call(given.grant.caller, given.tool, arguments)
