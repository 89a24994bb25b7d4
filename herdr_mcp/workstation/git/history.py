"""The log, one commit, and a file as it was."""

import os
from contextlib import aclosing

from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.roots import within
from herdr_mcp.workstation.git import revisions
from herdr_mcp.workstation.git.diffs import line_counts, patch
from herdr_mcp.workstation.git.quoting import quote
from herdr_mcp.workstation.git.scope import Output, Scope

_LOG_LINE = "--format=%h %as %an%d: %s"
_COMMIT_HEADER = "--format=commit %H%d%nAuthor: %an <%ae>%nDate:   %ai%n%n%w(0,4,4)%B"


async def log(scope: Scope, ref: str, max_count: int, *, counts: bool = False) -> Output:
    if await _has_no_commit(scope, ref):
        return
    options = ("-z", _LOG_LINE, f"--max-count={max_count + 1}", await revisions.commits(scope, ref))
    lines = line_counts(scope, "log", *options) if counts else scope.records("log", *options, *scope.pathspec)
    async with aclosing(lines):
        async for line in lines:
            is_commit = not line.startswith((b"+", b"binary "))
            if is_commit and (max_count := max_count - 1) < 0:
                scope.notes["more_commits"] = True
                return
            yield line if counts else line + b"\n"


async def show(scope: Scope, ref: str | None, *, counts: bool = False) -> Output:
    """Report a commit or a file as it was; with no ref, the last commit that changed anything in scope."""
    if await _has_no_commit(scope, ref or "HEAD"):
        return
    file = revisions.split_file(ref) if ref else None
    async with aclosing(_file(scope, *file) if file else _commit(scope, ref, counts)) as pieces:
        async for piece in pieces:
            yield piece


async def _has_no_commit(scope: Scope, ref: str) -> bool:
    if unborn := await revisions.is_unborn(scope, ref):
        scope.notes["hint"] = "This branch has no commit yet."
    return unborn


async def _commit(scope: Scope, ref: str | None, counts: bool) -> Output:
    if ref:
        commit = await revisions.commit(scope, ref)
    else:
        commit = (await scope.run("log", "-1", "--format=%H", "HEAD", *scope.pathspec)).decode().strip()
    if not commit:
        scope.notes["hint"] = f"No commit has changed {show_name(scope.only)}."
        return
    parents = (await scope.run("log", "-1", "--format=%P", commit, "--")).decode().split()
    before = parents[0] if parents else await revisions.empty_tree(scope)
    # The message of a commit that lies wholly elsewhere is not this caller's to read.
    if scope.only != scope.repository.top and not await scope.run(
        "diff", "--name-only", before, commit, *scope.pathspec
    ):
        scope.notes["hint"] = (
            f"That commit didn't change {show_name(scope.only)}. For a file's text, use ref COMMIT:path."
        )
        return
    yield (await scope.run("log", "-1", _COMMIT_HEADER, commit, "--")).rstrip() + b"\n\n"
    if len(parents) > 1:
        scope.notes["hint"] = "This is a merge, shown against its first parent."
    pieces = line_counts(scope, "diff", before, commit) if counts else patch(scope, before, commit)
    async with aclosing(pieces):
        async for piece in pieces:
            yield piece


async def _file(scope: Scope, revision: str, path: str) -> Output:
    if revision and not revision.startswith(":"):
        revision = await revisions.commit(scope, revision)
    given = os.fsencode(path)
    # Names are shown relative to the caller's folder, but Git's habit is to give them from the top.
    for name in dict.fromkeys((given.removeprefix(scope.label), given.removeprefix(scope.from_top))):
        absolute = scope.absolute(name)
        if not within(absolute, scope.base):
            raise ToolError("outside_managed_roots", f"{show_name(path)} is not in {show_name(scope.base)}.")
        inner = "" if absolute == scope.repository.top else os.path.relpath(absolute, scope.repository.top)
        found = await revisions.entry(scope, revision or ":0", inner)
        if scope.is_secret(absolute, found is not None and found[1] == "tree"):
            raise ToolError("secret_path_denied", f"{show_name(path)} may hold secrets, so tools keep out.")
        if found and found[1] in ("blob", "tree"):
            is_blob = found[1] == "blob"
            async with aclosing(
                _blob(scope, found[0]) if is_blob else _tree(scope, found[0], name)
            ) as pieces:
                async for piece in pieces:
                    yield piece
            return
    hint = "The path is relative to root. For a file in a submodule, make that the root."
    raise ToolError("not_found", f"There is no {show_name(path)} at that ref.", hint=hint)


async def _blob(scope: Scope, object_id: str) -> Output:
    first = True
    async with aclosing(scope.stream("cat-file", "blob", object_id)) as chunks:
        async for chunk in chunks:
            if first and b"\0" in chunk[:8000]:
                scope.notes["hint"] = "This is a binary file, so it is not shown."
                return
            first = False
            yield chunk


async def _tree(scope: Scope, object_id: str, folder: bytes) -> Output:
    async with aclosing(scope.records("ls-tree", "-z", "--full-tree", object_id)) as entries:
        async for entry in entries:
            about, _, name = entry.partition(b"\t")
            name += b"" if b" blob " in about else b"/"
            if not scope.hides(os.path.join(folder, name)):
                yield quote(name) + b"\n"
