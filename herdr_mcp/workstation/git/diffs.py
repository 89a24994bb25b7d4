"""Diffs, as patches or as counts of lines for each file."""

import asyncio
import os
import re
import stat
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

from herdr_mcp.workstation.git import revisions
from herdr_mcp.workstation.git.patch_filter import PatchFilter
from herdr_mcp.workstation.git.quoting import quote
from herdr_mcp.workstation.git.scope import Output, Scope
from herdr_mcp.workstation.git.status import group_untracked
from herdr_mcp.workstation.git.vetted_index import vetted

MAX_UNTRACKED_BYTES = 4 * 1024 * 1024
_BINARY_PROBE_BYTES = 8000  # Git's own rule: a NUL this early
_COUNTS = re.compile(rb"\n?(\d+|-)\t(\d+|-)\t(.*)", re.S)


async def diff(scope: Scope, ref: str | None = None, *, staged: bool = False, counts: bool = False) -> Output:
    against = ["--cached"] if staged else []
    if ref:
        unborn = await revisions.is_unborn(scope, ref)
        against.append(await (revisions.empty_tree(scope) if unborn else revisions.commits(scope, ref)))
    between_commits = bool(against) and ".." in against[-1]
    # Without --ours, a conflict comes in a format that ignores --relative.
    sides = against[-1:] if between_commits else against or ["--ours"]
    parts = [_tracked(scope, sides, counts)]
    if not staged and not between_commits:
        parts += [
            _untracked(scope, counts),
            scope.in_submodules(lambda inner: diff(inner, "HEAD", counts=counts)),
        ]
    for part in parts:
        async with aclosing(part):
            async for piece in part:
                yield piece


async def _tracked(scope: Scope, sides: list[str], counts: bool) -> Output:
    async with AsyncExitStack() as stack:
        if scope.distrusts_index:
            scope = replace(scope, repository=await stack.enter_async_context(vetted(scope.repository)))
        report = line_counts(scope, "diff", *sides) if counts else patch(scope, *sides)
        async for piece in await stack.enter_async_context(aclosing(report)):
            yield piece


async def patch(scope: Scope, *against: str, only_names: Callable[[bytes], bool] | None = None) -> Output:
    """Report a patch without its secrets. A file that `only_names` picks gets one line."""
    label = os.fsdecode(scope.label)
    options = (
        *("--patch", f"--src-prefix=a/{label}", f"--dst-prefix=b/{label}"),
        f"--relative={os.fsdecode(scope.from_top)}",
        "--no-renames" if label else "--find-renames",  # the lines of a rename would lack the label
    )
    secrets = PatchFilter(scope.hides, scope.label, only_names)
    async with aclosing(scope.stream("diff", *options, *against, *scope.pathspec)) as chunks:
        async for chunk in chunks:
            yield secrets.feed(chunk)
    yield secrets.finish()


async def line_counts(scope: Scope, *command: str) -> Output:
    """Run a diff or log with a line `+ADDED -REMOVED NAME` for each file. A log's own lines pass through."""
    options = ("--numstat", "-z", "--find-renames", f"--relative={os.fsdecode(scope.from_top)}")
    async with aclosing(scope.records(command[0], *options, *command[1:], *scope.pathspec)) as records:
        async for record in records:
            if not (found := _COUNTS.fullmatch(record)):
                yield record + b"\n"
                continue
            added, removed, name = found.groups()
            names = [name] if name else [await anext(records), await anext(records)]
            if not any(map(scope.hides, names)):
                shown = b" -> ".join(quote(scope.label + name) for name in names)
                yield b"binary %s\n" % shown if added == b"-" else b"+%s -%s %s\n" % (added, removed, shown)


async def _untracked(scope: Scope, counts: bool) -> Output:
    """Report untracked files as new, with those of crowded folders last.

    It is written here, since Git can only diff these by changing the index or with a process for each.
    """
    listing = scope.records("ls-files", "-z", "--others", "--exclude-standard", *scope.pathspec)
    async with aclosing(listing) as paths:
        names = [path.removeprefix(scope.from_top) async for path in paths]
    for group in sorted((await asyncio.to_thread(group_untracked, scope, names)).values(), key=len):
        for name in group:
            yield await asyncio.to_thread(_new_file, scope.absolute(name), scope.label + name, counts)


def _new_file(path: str, name: bytes, counts: bool) -> bytes:
    new = quote(b"b/" + name)
    try:
        mode, content = _read(path)
    except OSError as error:
        return b"* Untracked %s is not shown: %s\n" % (quote(name), str(error.strerror).encode())
    header = b"diff --git %s %s\nnew file mode %o\n" % (quote(b"a/" + name), new, mode)
    if b"\0" in content[:_BINARY_PROBE_BYTES]:
        return (
            b"binary %s\n" % quote(name)
            if counts
            else header + b"Binary files /dev/null and %s differ\n" % new
        )
    if len(content) > MAX_UNTRACKED_BYTES:
        return b"* Untracked %s is not shown: it is over %d MiB\n" % (quote(name), MAX_UNTRACKED_BYTES >> 20)
    text = content.removesuffix(b"\n")
    lines = text.count(b"\n") + bool(content)
    if counts:
        return b"+%d -0 %s\n" % (lines, quote(name))
    if not content:
        return header
    return b"".join(
        (
            header,
            b"--- /dev/null\n+++ %s%s\n" % (new, b"\t" if b" " in name else b""),
            b"@@ -0,0 +1%s @@\n" % (b",%d" % lines if lines > 1 else b""),
            b"+" + text.replace(b"\n", b"\n+") + b"\n",
            b"\\ No newline at end of file\n" if text == content else b"",
        )
    )


def _read(path: str) -> tuple[int, bytes]:
    """Return Git's mode for a file, and its content up to just past the limit. Follows no symlink."""
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return 0o120000, os.fsencode(os.readlink(path))
    if not stat.S_ISREG(mode):
        raise OSError(0, "it is a repository of its own" if stat.S_ISDIR(mode) else "it is not a plain file")
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return 0o100755 if mode & stat.S_IXUSR else 0o100644, file.read(MAX_UNTRACKED_BYTES + 1)
