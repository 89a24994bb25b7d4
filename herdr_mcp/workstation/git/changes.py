"""Status and diffs."""

import asyncio
import os
import stat
from contextlib import aclosing

from herdr_mcp.workstation.git import revisions
from herdr_mcp.workstation.git.patch_filter import PatchFilter
from herdr_mcp.workstation.git.quoting import quote
from herdr_mcp.workstation.git.scope import Output, Scope

MAX_UNTRACKED_BYTES = 4 * 1024 * 1024
_BINARY_PROBE_BYTES = 8000  # Git's own rule: a NUL this early


async def status(scope: Scope, *, branch: bool = True) -> Output:
    """Git's short format."""
    options = ("--porcelain", "-z", "--untracked-files=all", "--branch" if branch else "--no-branch")
    async with aclosing(scope.records("status", *options, *scope.pathspec)) as records:
        async for record in records:
            state, paths = record[:2], [record[3:]]
            if state == b"##":
                yield record + b"\n"
                continue
            if b"R" in state or b"C" in state:
                paths.insert(0, await anext(records))
            names = [path.removeprefix(scope.from_top) for path in paths if path.startswith(scope.from_top)]
            if names and not any(map(scope.hides, names)):
                yield state + b" " + b" -> ".join(quote(scope.label + name) for name in names) + b"\n"
    async with aclosing(scope.in_submodules(lambda inner: status(inner, branch=False))) as lines:
        async for line in lines:
            yield line


async def diff(scope: Scope, ref: str | None = None, *, staged: bool = False) -> Output:
    against = ["--cached"] if staged else []
    if ref:
        unborn = await revisions.is_unborn(scope, ref)
        against.append(await (revisions.empty_tree(scope) if unborn else revisions.commits(scope, ref)))
    between_commits = bool(against) and ".." in against[-1]
    # Without --ours, a conflict comes in a format that ignores --relative.
    parts = [patch(scope, *(against[-1:] if between_commits else against or ["--ours"]))]
    if not staged and not between_commits:
        parts += [_untracked(scope), scope.in_submodules(lambda inner: diff(inner, "HEAD"))]
    for part in parts:
        async with aclosing(part):
            async for piece in part:
                yield piece


async def patch(scope: Scope, *against: str) -> Output:
    label = os.fsdecode(scope.label)
    options = (
        *("--patch", f"--src-prefix=a/{label}", f"--dst-prefix=b/{label}"),
        f"--relative={os.fsdecode(scope.from_top)}",
        "--no-renames" if label else "--find-renames",  # the lines of a rename would lack the label
    )
    secrets = PatchFilter(scope.hides, scope.label)
    async with aclosing(scope.stream("diff", *options, *against, *scope.pathspec)) as chunks:
        async for chunk in chunks:
            yield secrets.feed(chunk)
    yield secrets.finish()


async def _untracked(scope: Scope) -> Output:
    """Written here, since Git can only diff these by changing the index or with a process for each."""
    listing = scope.records("ls-files", "-z", "--others", "--exclude-standard", *scope.pathspec)
    async with aclosing(listing) as paths:
        async for path in paths:
            name = path.removeprefix(scope.from_top)
            if not scope.hides(name):
                yield await asyncio.to_thread(_new_file_patch, scope.absolute(name), scope.label + name)


def _new_file_patch(path: str, name: bytes) -> bytes:
    new = quote(b"b/" + name)
    try:
        mode, content = _read(path)
    except OSError as error:
        return b"* Untracked %s is not shown: %s\n" % (quote(name), str(error.strerror).encode())
    header = b"diff --git %s %s\nnew file mode %o\n" % (quote(b"a/" + name), new, mode)
    if b"\0" in content[:_BINARY_PROBE_BYTES]:
        return header + b"Binary files /dev/null and %s differ\n" % new
    if len(content) > MAX_UNTRACKED_BYTES:
        return b"* Untracked %s is not shown: it is over %d MiB\n" % (quote(name), MAX_UNTRACKED_BYTES >> 20)
    if not content:
        return header
    text = content.removesuffix(b"\n")
    lines = text.count(b"\n") + 1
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
    """Git's mode for a file, and its content up to just past the limit. A symlink is never followed."""
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return 0o120000, os.fsencode(os.readlink(path))
    if not stat.S_ISREG(mode):
        raise OSError(0, "it is a repository of its own" if stat.S_ISDIR(mode) else "it is not a plain file")
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return 0o100755 if mode & stat.S_IXUSR else 0o100644, file.read(MAX_UNTRACKED_BYTES + 1)
