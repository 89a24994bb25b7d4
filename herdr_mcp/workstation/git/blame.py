"""Who last changed each line of a file."""

import asyncio
import os
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.git import revisions
from herdr_mcp.workstation.git.quoting import unquote
from herdr_mcp.workstation.git.scope import Output, Scope


async def blame(scope: Scope, ref: str | None, start_line: int, end_line: int | None) -> Output:
    """Report numbered lines, each run of them under its commit. With no ref, the file as it is now."""
    if await asyncio.to_thread(os.path.isdir, scope.only):
        raise ToolError("invalid_params", "blame needs a file as path.")
    if end_line is not None and end_line < start_line:
        raise ToolError("invalid_params", "end_line is before start_line.")
    options = [f"-L{start_line},{end_line or ''}"] if start_line > 1 or end_line else []
    if ref:
        options.append(await revisions.commit(scope, ref))
    described: set[bytes] = set()
    commit = last_commit = number = b""
    facts: dict[bytes, bytes] = {}
    lines = scope.records("blame", "--line-porcelain", *options, *scope.pathspec, separator=b"\n")
    async with aclosing(lines):
        async for line in lines:
            if not commit:
                commit, _, number, *_ = line.split()
            elif not line.startswith(b"\t"):
                key, _, facts[key] = line.partition(b" ")
            elif b"\0" in line:
                scope.notes["hint"] = "This is a binary file, so it is not shown."
                return
            else:
                if commit != last_commit:
                    yield _heading(scope, commit, facts, with_subject=commit not in described)
                    described.add(commit)
                yield number + line + b"\n"
                last_commit, commit = commit, b""


def _heading(scope: Scope, commit: bytes, facts: dict[bytes, bytes], *, with_subject: bool) -> bytes:
    if not commit.strip(b"0"):
        return b"not committed\n"
    heading = b"%s %s %s" % (commit[:8], _date(facts).encode(), facts[b"author"])
    # Blame follows a file that was moved here, and the message of a commit elsewhere is not this caller's.
    name_then = unquote(facts[b"filename"])
    is_ours = name_then.startswith(scope.from_top) and not scope.hides(name_then.removeprefix(scope.from_top))
    return heading + (b": " + facts[b"summary"] if with_subject and is_ours else b"") + b"\n"


def _date(facts: dict[bytes, bytes]) -> str:
    """Return the author's own date, as the log shows it."""
    try:
        zone = facts[b"author-tz"]
        ahead = timedelta(hours=int(zone[:-2]), minutes=int(zone[:1] + zone[-2:]))
        return (datetime.fromtimestamp(int(facts[b"author-time"]), UTC) + ahead).date().isoformat()
    except (ValueError, OverflowError, OSError):
        return "undated"
