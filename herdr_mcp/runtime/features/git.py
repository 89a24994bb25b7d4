"""`herdr_git`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.policy.roots import within
from herdr_mcp.runtime.catalog.commands import Git
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.workstation.git import changes, history, revisions
from herdr_mcp.workstation.git.paging import page
from herdr_mcp.workstation.git.scope import Output, Scope

MAX_CONCURRENT = 8


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    policy = runtime.policy
    turns = asyncio.Semaphore(MAX_CONCURRENT)

    async def git(call: Call, arguments: Git) -> Json:
        folder = policy.folder(call.caller, parse_name(arguments.root))
        only, call.target = folder.path, show_name(folder.path)
        if arguments.path:
            only = policy.resolve(
                call.caller, parse_name(arguments.path), base=folder.path, follow=False
            ).path
            if not within(only, folder.path):
                raise ToolError("invalid_params", f"path must be inside root, {show_name(folder.path)}.")
            call.target = show_name(only)
        revisions.check(arguments.ref or "")

        def is_secret(path: str, is_dir: bool) -> bool:
            return policy.secrets.hides(path, folder.top, is_dir=is_dir)

        try:
            async with asyncio.timeout(call.seconds_left()), turns:
                scope = await Scope.open(folder.path, only, is_secret)
                result = await page(_report(scope, arguments), arguments.offset, arguments.max_bytes)
        except TimeoutError:
            hint = "Narrow it with path."
            raise ToolError("git_timeout", "Git didn't finish in time.", hint=hint, retryable=True) from None
        return result | scope.notes | ({"secrets_hidden": len(scope.hidden)} if scope.hidden else {})

    runtime.registry.tool(Git, git)
    yield


def _report(scope: Scope, arguments: Git) -> Output:
    ref = parse_name(arguments.ref) if arguments.ref else None
    match arguments.action:
        case "status":
            return changes.status(scope)
        case "diff":
            return changes.diff(scope, ref, staged=arguments.staged)
        case "log":
            return history.log(scope, ref or "HEAD", arguments.max_count)
        case "show":
            return history.show(scope, ref)
