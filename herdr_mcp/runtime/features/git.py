"""The tool that reads Git's state and history."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Literal

from pydantic import Field

from herdr_mcp.contract.effects import READ
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.gates import Place
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.policy.roots import within
from herdr_mcp.runtime.confinement import distrusts_git, unless_redirected
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.tool import Tool
from herdr_mcp.workstation.git import diffs, history, revisions
from herdr_mcp.workstation.git.blame import blame
from herdr_mcp.workstation.git.paging import page
from herdr_mcp.workstation.git.review import review
from herdr_mcp.workstation.git.scope import Output, Scope
from herdr_mcp.workstation.git.status import status

MAX_CONCURRENT = 8


class GitTurns(asyncio.Semaphore):
    """Limits how many Git reports are made at once."""


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    runtime.provide(GitTurns(MAX_CONCURRENT))
    yield


async def open_scope(call: Call, runtime: Runtime, folder: Place, only: str) -> Scope:
    """Open the checkout around a folder, limited to `only` and to what this caller may be shown."""

    def is_secret(path: str, is_dir: bool) -> bool:
        return runtime.policy.secrets.hides(path, folder.top, is_dir=is_dir)

    scope = await Scope.open(folder.path, only, is_secret)
    return replace(scope, distrusts_index=distrusts_git(call.caller, runtime.settings))


class Git(Tool):
    """Read Git state. diff includes untracked files. review gives the commits and patch that HEAD adds to
    ref. Continue cut output with offset."""

    tool_name = "herdr_git"
    tool_title = "Read Git"
    status_lines = ("Reading Git", "Read Git")
    effect = READ

    root: str = Field(description="A folder in the repository")
    action: Literal["status", "diff", "log", "show", "blame", "review"] = Field(description="What to report")
    path: str | None = Field(None, description="Only this file or folder; the file to blame")
    ref: str | None = Field(
        None, description="A commit, branch or range such as main...HEAD; COMMIT:path to show a file"
    )
    staged: bool = Field(False, description="Diff what is staged")
    stat: bool = Field(False, description="Count changed lines for each file, in place of the patch")
    start_line: int = Field(1, ge=1, le=2**31, description="First line to blame")
    end_line: int | None = Field(None, ge=1, le=2**31, description="Last line to blame")
    max_count: int = Field(20, ge=1, le=1000, description="Most commits in a log")
    max_bytes: int | None = Field(
        None, ge=1, le=1048576, description="Most bytes of output; by default about 28,000"
    )
    offset: int = Field(0, ge=0, description="Bytes to skip: a result's next_offset")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await unless_redirected(call.caller, runtime.settings, lambda: self._read(call, runtime))

    async def _read(self, call: Call, runtime: Runtime) -> Json:
        policy = runtime.policy
        folder = await asyncio.to_thread(policy.folder, call.caller, parse_name(self.root))
        only, call.target = folder.path, show_name(folder.path)
        if self.path:
            resolve = partial(policy.resolve, base=folder.path, follow=False)
            only = (await asyncio.to_thread(resolve, call.caller, parse_name(self.path))).path
            if not within(only, folder.path):
                raise ToolError("invalid_params", f"path must be inside root, {show_name(folder.path)}.")
            call.target = show_name(only)
        revisions.check(self.ref or "")
        try:
            async with asyncio.timeout(call.seconds_left()), runtime.require(GitTurns):
                scope = await open_scope(call, runtime, folder, only)
                result = await page(self._report(scope), self.offset, self.max_bytes)
        except TimeoutError:
            hint = "Narrow it with path."
            raise ToolError("git_timeout", "Git didn't finish in time.", hint=hint, retryable=True) from None
        return result | scope.notes | ({"secrets_hidden": len(scope.hidden)} if scope.hidden else {})

    def _report(self, scope: Scope) -> Output:
        ref = parse_name(self.ref) if self.ref else None
        match self.action:
            case "status":
                return status(scope)
            case "diff":
                return diffs.diff(scope, ref, staged=self.staged, counts=self.stat)
            case "log":
                return history.log(scope, ref or "HEAD", self.max_count, counts=self.stat)
            case "show":
                return history.show(scope, ref, counts=self.stat)
            case "blame":
                return blame(scope, ref, self.start_line, self.end_line)
            case "review":
                return review(scope, ref, self.max_count, counts_only=self.stat)
