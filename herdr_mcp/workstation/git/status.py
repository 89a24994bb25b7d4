"""What has changed in a checkout, and what Git is in the middle of."""

import asyncio
import os
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from herdr_mcp.workstation.git.quoting import quote
from herdr_mcp.workstation.git.scope import Output, Scope

_CROWD = 100  # more untracked files than this in a folder are a cache or a build, not someone's work
# By what each leaves in Git's folder. A rebase comes first, since it may be stopped in one of the others.
_OPERATIONS = {
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "rebase-merge": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}


class StatusEntry(NamedTuple):
    """One entry of Git's status."""

    state: bytes  # Git's two letters, or ## for the branch
    names: list[bytes]  # the old and the new, for a rename
    files: int = 0  # for a folder that stands for its untracked files


async def status(scope: Scope) -> Output:
    """Report in Git's short format."""
    if operation := await operation_in_progress(scope):
        scope.notes["in_progress"] = operation
    async with aclosing(changes(scope)) as found:
        async for state, names, files in found:
            if files:
                scope.notes["hint"] = "Give a folder as path to list the untracked files in it."
            yield b"%s %s%s\n" % (
                state,
                b" -> ".join(map(quote, names)),
                b" (%d files)" % files if files else b"",
            )


async def changes(scope: Scope, *, branch: bool = True) -> AsyncGenerator[StatusEntry, None]:
    options = ("--porcelain", "-z", "--untracked-files=all", "--branch" if branch else "--no-branch")
    untracked = []
    async with aclosing(scope.records("status", *options, *scope.pathspec)) as records:
        async for record in records:
            state, paths = record[:2], [record[3:]]
            if state == b"##":
                yield StatusEntry(state, paths)
                continue
            if b"R" in state or b"C" in state:
                paths.insert(0, await anext(records))
            names = [path.removeprefix(scope.from_top) for path in paths if path.startswith(scope.from_top)]
            if state == b"??":
                untracked += names
            elif names and not any(map(scope.hides, names)):
                yield StatusEntry(state, [scope.label + name for name in names])
    for shown, names in (await asyncio.to_thread(group_untracked, scope, untracked)).items():
        yield StatusEntry(b"??", [scope.label + shown], 0 if names == [shown] else len(names))
    async with aclosing(scope.in_submodules(lambda inner: changes(inner, branch=False))) as found:
        async for change in found:
            yield change


def group_untracked(scope: Scope, names: list[bytes]) -> dict[bytes, list[bytes]]:
    """Drop the secrets, and put each name under itself or under the crowded folder that holds it."""
    groups = {name: [name] for name in names if not scope.hides(name)}
    named_depth = scope.only.rstrip("/").count("/") - scope.base.rstrip("/").count("/")
    for depth in range(max((name.count(b"/") for name in groups), default=0), named_depth, -1):
        folders = {key: b"/".join(key.split(b"/")[:depth]) + b"/" for key in groups}
        sizes, merged = Counter(folders.values()), dict[bytes, list[bytes]]()
        for key, members in groups.items():
            merged.setdefault(folders[key] if sizes[folders[key]] > _CROWD else key, []).extend(members)
        groups = merged
    return groups


async def operation_in_progress(scope: Scope) -> str | None:
    folder = os.fsdecode((await scope.run("rev-parse", "--absolute-git-dir")).removesuffix(b"\n"))
    present = (name for mark, name in _OPERATIONS.items() if os.path.lexists(os.path.join(folder, mark)))
    return await asyncio.to_thread(next, present, None)
