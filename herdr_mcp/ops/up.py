"""`up`: the whole chain in one process."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from herdr_mcp.contract.callers import owner
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.edge_server.server import serve_edge
from herdr_mcp.link.run import Link, run_link
from herdr_mcp.ops.enrolment import remote_enrolment
from herdr_mcp.runtime.owner_requests import OwnerRequests
from herdr_mcp.runtime.server import run_runtime


@dataclass(frozen=True)
class Chain:
    """A running runtime, edge and Link, with what `up` tells the owner of them."""

    mcp_url: str
    local_mcp_url: str | None
    roots: list[str]
    readonly: bool
    link: Link
    requests: OwnerRequests


@asynccontextmanager
async def run_chain(settings: Settings) -> AsyncIterator[Chain]:
    """Run the edge, the runtime and the Link. It is entered once the Link is online."""
    remote = remote_enrolment(settings)
    if remote and settings.sources.get("public_url") == "the command line":
        raise UserError(f"--public-url is for the embedded edge, and this computer uses {remote.origin}.")
    async with AsyncExitStack() as edge_and_link:
        if remote:
            origin = remote.origin
        else:
            origin = (await edge_and_link.enter_async_context(serve_edge(settings, embedded=True))).origin
        link_stack = await edge_and_link.enter_async_context(AsyncExitStack())
        # The runtime is inside, so that it stops first and its last answers still get out.
        async with run_runtime(settings) as running:
            link = await link_stack.enter_async_context(run_link(settings, exit_when_offline=False))
            await link.wait_online()
            roots = [root.path for root in running.runtime.policy.roots.of(owner("cli"))]
            requests = running.runtime.require(OwnerRequests)
            yield Chain(f"{origin}/mcp", running.local_mcp_url, roots, settings.readonly, link, requests)
