"""The gate that protects uncommitted work which isn't ours."""

import asyncio
import os
from collections import defaultdict

from herdr_mcp.contract.budget import fitting_items
from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.roots import checkout_of
from herdr_mcp.policy.spelling import folded, ignores_case
from herdr_mcp.workstation.git.runner import GitError, Repository

_PATHS_PER_RUN = 200
_UNWATCHED = (b"S", b"s", b"h")
_CODE = "file_dirty_confirmation_required"
_HINT = "If you mean to change it, pass the sha256 of your read as expected_sha256, or confirm_dirty: true."


async def require_committed(paths: list[str], seconds: float) -> None:
    """Refuse modified, staged and untracked files. Ignored ones, and those in no checkout, pass."""
    by_checkout = defaultdict(list)
    tops = await asyncio.to_thread(lambda: [checkout_of(os.path.dirname(path)) for path in paths])
    for path, top in zip(paths, tops, strict=True):
        if top:
            by_checkout[top].append(os.path.relpath(path, top))
    dirty: list[str] = []
    for top, names in by_checkout.items():
        try:
            dirty += (show_name(os.path.join(top, name)) for name in await _dirty_in(top, names, seconds))
        except GitError as error:
            message = f"Git can't say whether {show_name(names[0])} has uncommitted work. {error.message}"
            files = [show_name(os.path.join(top, name)) for name in names]
            raise ToolError(_CODE, message, hint=_HINT, files=fitting_items(files)) from error
    if dirty:
        message = f"{dirty[0]} has uncommitted content that these tools didn't write."
        raise ToolError(_CODE, message, hint=_HINT, files=fitting_items(dirty))


async def _dirty_in(top: str, names: list[str], seconds: float) -> list[str]:
    if (repository := await Repository.open(top)) is None:
        return []
    if await asyncio.to_thread(ignores_case, top):  # then Git may track a file under another spelling
        wanted = set(map(folded, names))
        tracked = os.fsdecode(await repository.run("ls-files", "-z", timeout=min(seconds, 20))).split("\0")
        names = [*names, *(name for name in tracked if folded(name) in wanted)]
    dirty: list[str] = []
    for start in range(0, len(names), _PATHS_PER_RUN):
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        batch = names[start : start + _PATHS_PER_RUN]
        changed, tagged = await asyncio.gather(
            repository.run("status", *options, "--", *batch, timeout=min(seconds, 20)),
            repository.run("ls-files", "-v", "-z", "--", *batch, timeout=min(seconds, 20)),
        )
        dirty += (os.fsdecode(record[3:]) for record in changed.split(b"\0") if record)
        # People mark a file skip-worktree or assume-unchanged to keep their own edits out of the status.
        dirty += (os.fsdecode(record[2:]) for record in tagged.split(b"\0") if record[:1] in _UNWATCHED)
    return list(dict.fromkeys(dirty))
