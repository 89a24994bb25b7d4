"""Approving a connector by its code. The edge's client is loaded only then, to keep the runtime small."""

from typing import Literal

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.tool import Arguments

Scope = Literal["read", "write", "exec", "agents"]


class Code(Arguments):
    code: str


class Decision(Code):
    request_id: str
    approve: bool
    scopes: list[Scope]


async def find(runtime: Runtime, given: Code) -> Json:
    from herdr_mcp.net import approvals
    from herdr_mcp.net.edge_client import EdgeClient

    return await approvals.look_up(EdgeClient.enrolled(runtime.settings), given.code)


async def decide(runtime: Runtime, given: Decision) -> Json:
    from herdr_mcp.net import approvals
    from herdr_mcp.net.edge_client import EdgeClient

    client = EdgeClient.enrolled(runtime.settings)
    if not given.approve:
        await approvals.deny(client, given.request_id)
    elif not given.scopes:  # to the edge, none would mean no limit
        raise ToolError("no_scopes", "Choose at least one scope.")
    else:
        await approvals.approve(client, given.code, given.request_id, scopes=given.scopes)
    return {}
