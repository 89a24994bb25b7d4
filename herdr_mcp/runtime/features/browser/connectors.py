"""Approving a connector by its code. The edge's client is loaded only then, to keep the runtime small."""

import asyncio
from typing import Literal

from herdr_mcp.contract.callers import owner
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.offer import Workstation, make_offer
from herdr_mcp.policy.pins import Pins
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.tool import Arguments
from herdr_mcp.workstation.sandbox.availability import sandbox_problem

Scope = Literal["read", "write", "sandbox", "exec", "agents"]


class Code(Arguments):
    """The code that a connector's approval page shows."""

    code: str


class ConnectorDecision(Code):
    """The owner's answer to a connector's request, with the limits chosen."""

    request_id: str
    approve: bool
    scopes: list[Scope]
    # A flag of its own, since an empty list arrives as none, and "no root" must never mean "every root".
    limit_roots: bool = False
    roots: list[str] | None = None


async def find(runtime: Runtime, given: Code) -> Json:
    """Describe the request with this code. Its `offer` is what the terminal shows too."""
    from herdr_mcp.net import approvals
    from herdr_mcp.net.edge_client import EdgeClient

    request = await approvals.look_up(EdgeClient.enrolled(runtime.settings), given.code)
    roots = [(root.path, root.kind) for root in runtime.policy.roots.of(owner("browser"))]
    problem = await asyncio.to_thread(sandbox_problem)
    here = Workstation(roots, runtime.settings.pane_roots, " ".join(problem) if problem else None)
    return request | {"offer": make_offer(request, here)}


async def decide(runtime: Runtime, given: ConnectorDecision) -> Json:
    """Approve or deny the request that `find` described."""
    from herdr_mcp.net import approvals
    from herdr_mcp.net.edge_client import EdgeClient

    client = EdgeClient.enrolled(runtime.settings)
    if not given.approve:
        await approvals.deny(client, given.request_id)
        return {}
    # To the edge, an empty limit is no limit.
    if not given.scopes:
        raise ToolError("no_scopes", "Choose at least one scope.")
    if given.limit_roots and not given.roots:
        raise ToolError("no_roots", "Choose at least one root.")
    await asyncio.to_thread(lambda: Pins(runtime.settings.home).pin(given.roots or ()))
    limits = {"scopes": given.scopes, "roots": given.roots or ()}
    return {"connector": await approvals.approve(client, given.code, given.request_id, **limits)}
