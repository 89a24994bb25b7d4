"""All that a branch adds to another, in one report: its commits, its counts of lines, and its patch."""

import os
from contextlib import aclosing

from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.git import diffs, history, revisions
from herdr_mcp.workstation.git.scope import Output, Scope

# These are long, and written by programs, so their patches would push the rest off the page.
_LOCK_FILES = frozenset(
    b"package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock deno.lock uv.lock poetry.lock "
    b"pdm.lock Pipfile.lock Cargo.lock go.sum Gemfile.lock composer.lock mix.lock pubspec.lock Podfile.lock "
    b"Package.resolved packages.lock.json gradle.lockfile flake.lock".split()
)


async def review(scope: Scope, ref: str | None, max_count: int, *, counts_only: bool = False) -> Output:
    """Report what HEAD has gained since it left `ref`, or what the end of a range has since its start."""
    if not ref:
        raise ToolError("invalid_params", "review needs ref: the branch to compare with, such as main.")
    base, tip = await revisions.ends(scope, ref)

    def is_lock_file(name: bytes) -> bool:
        return os.path.basename(name) in _LOCK_FILES and scope.absolute(name) != scope.only

    parts = [
        history.log(scope, f"{base}..{tip}", max_count),
        diffs.line_counts(scope, "diff", f"{base}...{tip}"),
    ]
    if not counts_only:
        parts.append(diffs.patch(scope, f"{base}...{tip}", only_names=is_lock_file))
    is_empty = True
    for part in parts:
        async with aclosing(part):
            async for piece in part:
                is_empty = is_empty and not piece
                yield piece
    if is_empty:
        where = show_name(scope.only)
        scope.notes["hint"] = (
            f"The branch adds no commit that changes {where}. For uncommitted work, use diff."
        )
