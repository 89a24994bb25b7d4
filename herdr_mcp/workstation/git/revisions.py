"""Turning a caller's `ref` into commit ids. Only those ids reach Git's command line.

A bare blob or tree is refused: with no name to judge it by, it could be any secret.
"""

import os
import re
from contextlib import aclosing

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.git.scope import Scope

_MAX_REF_CHARS = 4096
_RANGE = re.compile(r"(.*?)(\.\.\.?)(.*)")
# A colon within braces, as in main@{2024-01-01 10:00}, doesn't begin a path.
_FILE = re.compile(r"(:[0-3](?=:)|(?:[^:{]|\{[^}]*\})*):(.*)", re.S)


def check(ref: str) -> None:
    try:
        usable = len(ref) <= _MAX_REF_CHARS and not re.search(rb"[\0\r\n]", os.fsencode(ref))
    except UnicodeEncodeError:
        usable = False
    if not usable or ref.startswith("-"):
        raise ToolError(
            "invalid_params", "ref must name a commit; it can't be an option or hold a line break."
        )


def split_file(ref: str) -> tuple[str, str] | None:
    """Split `COMMIT:path` in two. For the index, the first is empty or a stage such as `:2`."""
    found = _FILE.fullmatch(ref)
    return (found[1], found[2]) if found else None


async def entry(scope: Scope, revision: str, path: str) -> tuple[str, str] | None:
    """Return the id and type of what a commit, or a stage of the index such as `:0`, has at a path.

    Git is never given `COMMIT:path`: it would take `x-g1234` for an object's id, and `0:x` for a stage.
    """
    in_index = revision.startswith(":")
    if not path:
        return None if in_index else (revision, "tree")
    listing = ("ls-files", "--stage") if in_index else ("ls-tree", "--full-tree", revision)
    async with aclosing(scope.records(listing[0], "-z", *listing[1:], "--", path)) as records:
        async for record in records:
            about, _, name = os.fsdecode(record).partition("\t")
            if name != path:
                break  # the index has only what is in a folder
            mode, second, third = about.split()
            if not in_index:
                return third, second
            if third == revision[1:]:
                return second, "commit" if mode == "160000" else "blob"
    return None


async def _find(scope: Scope, name: str) -> tuple[str, str] | None:
    """Return an object's id and type."""
    line = await scope.run("cat-file", "--batch-check", stdin=os.fsencode(name) + b"\n")
    found = re.fullmatch(rb"([0-9a-f]+) (\w+) \d+\n", line)
    return (found[1].decode(), found[2].decode()) if found else None


async def commit(scope: Scope, name: str) -> str:
    if scope.base != scope.repository.top and (name.startswith(":") or "^{/" in name):
        # Hit or miss, it would spell out the messages of commits that lie elsewhere.
        raise ToolError("invalid_params", "A ref can search commit messages only at the top of a checkout.")
    found = await _find(scope, f"{name}^{{commit}}")
    if found is None or found[1] != "commit":
        hint = "Give a branch, tag or commit id. To read a file as it was, use show with ref COMMIT:path."
        raise ToolError("unknown_ref", f"{name[:200]} is not a commit in this repository.", hint=hint)
    return found[0]


async def commits(scope: Scope, ref: str) -> str:
    """Spell one commit, or a range `A..B` or `A...B`, in ids."""
    if not (found := _RANGE.fullmatch(ref)):
        return await commit(scope, ref)
    return await commit(scope, found[1] or "HEAD") + found[2] + await commit(scope, found[3] or "HEAD")


async def ends(scope: Scope, ref: str) -> tuple[str, str]:
    """Return the ids at the two ends of a range. One that names a single commit ends at HEAD."""
    found = _RANGE.fullmatch(ref)
    start, end = (found[1], found[3]) if found else (ref, "")
    return await commit(scope, start or "HEAD"), await commit(scope, end or "HEAD")


async def is_unborn(scope: Scope, ref: str) -> bool:
    return ref == "HEAD" and await _find(scope, "HEAD") is None


async def empty_tree(scope: Scope) -> str:
    return (await scope.run("hash-object", "-t", "tree", "--stdin")).decode().strip()
