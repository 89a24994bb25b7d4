"""The one way we run Git: for reading, bounded, and never through a program that a repository names.

A checkout's config can name programs for Git to run while it merely reads. Each is switched off here.
Git is also kept from entering submodules, whose config we haven't seen: open each as its own Repository.
"""

import asyncio
import os
import signal
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Self

from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.roots import checkout_of

TIMEOUT_S = 30.0
MAX_OUTPUT_BYTES = 16 * 1024 * 1024
_CHUNK_BYTES = 64 * 1024
_MAX_COMPLAINT_BYTES = 2000

_INHERITED = (
    *("HOME", "PATH", "TMPDIR", "XDG_CONFIG_HOME", "DEVELOPER_DIR"),
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"),
)
_EMPTY_VARIABLE = "HERDR_MCP_EMPTY"
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # stops the lazy fetch of a Git too old for the line above
    _EMPTY_VARIABLE: "",
}
_CONFIG = (
    "core.fsmonitor=",  # before Git 2.35, "false" would be a program's name
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
    "core.bigFileThreshold=32m",
    "diff.autoRefreshIndex=false",  # it would lock the index in spite of GIT_OPTIONAL_LOCKS
    "diff.orderFile=/dev/null",
    "status.submoduleSummary=false",
    "submodule.recurse=false",
    "safe.bareRepository=explicit",
    "log.follow=false",
    "gpg.program=/dev/null",
    "gpg.x509.program=/dev/null",
    "gpg.ssh.program=/dev/null",
)
_NO_DIFF_PROGRAMS = ("--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short")
# The subcommands that may run. These flags have no config form that a repository can't override.
_GUARDS: dict[str, tuple[str, ...]] = {
    "status": ("--ignore-submodules=dirty",),
    "diff": (*_NO_DIFF_PROGRAMS, "--ignore-submodules=dirty"),
    "log": (*_NO_DIFF_PROGRAMS, "--no-show-signature", "--encoding=UTF-8"),
    # Git would quote a line of whatever file a repository names as its list of commits to ignore.
    "blame": ("--no-textconv", "--no-ignore-revs-file", "--encoding=UTF-8"),
    "grep": ("--no-textconv", "--no-color"),
    **dict.fromkeys(("cat-file", "config", "hash-object", "ls-files", "ls-tree", "rev-parse"), ()),
    "update-index": ("--no-split-index", "--force-write-index"),  # only ever on our own copy
}


class GitError(ToolError):
    """Git is missing, failed, took too long, printed too much, or keeps its files elsewhere."""


@dataclass(frozen=True, slots=True)
class Repository:
    """One checkout, in which Git's reading commands can be run."""

    top: str  # the checkout's folder
    _no_filters: tuple[str, ...] = ()
    index_copy: str | None = None  # read in place of the checkout's index

    @classmethod
    async def open(cls, folder: str) -> Self | None:
        """Open the checkout that holds this real path, if any. Do so for each call: config changes."""
        if (top := await asyncio.to_thread(checkout_of, folder)) is None:
            return None
        plain = cls(top)
        wanted = r"^(filter\..*\.(clean|smudge|process|required)|core\.worktree)$"
        found = await plain.run("config", "-z", "--name-only", "--get-regexp", wanted, ok=(0, 1))
        keys = set(os.fsdecode(found).split("\0")) - {""}
        if "core.worktree" in keys:
            keys.remove("core.worktree")
            work_tree = await plain.run("rev-parse", "--show-toplevel")
            if await asyncio.to_thread(os.path.realpath, os.fsdecode(work_tree[:-1])) != top:
                message = f"The repository in {show_name(top)} keeps its files elsewhere (core.worktree)."
                raise GitError("git_work_tree_elsewhere", message)
        return cls(top, tuple(flag for key in sorted(keys) for flag in _emptied(key)))

    async def run(
        self,
        subcommand: str,
        *args: str,
        stdin: bytes = b"",
        ok: Sequence[int] = (0,),
        timeout: float = TIMEOUT_S,
    ) -> bytes:
        """Return all that Git prints. Put "--" before paths; they are literal, and relative to the top."""
        output = bytearray()
        chunks = self.stream(subcommand, *args, stdin=stdin, ok=ok, timeout=timeout)
        async with aclosing(chunks):
            async for chunk in chunks:
                output += chunk
                if len(output) > MAX_OUTPUT_BYTES:
                    message = f"git {subcommand} printed over {MAX_OUTPUT_BYTES >> 20} MiB."
                    raise GitError("git_output_too_large", message, hint="Narrow it with path.")
        return bytes(output)

    async def stream(
        self,
        subcommand: str,
        *args: str,
        stdin: bytes = b"",
        ok: Sequence[int] = (0,),
        timeout: float = TIMEOUT_S,
    ) -> AsyncGenerator[bytes, None]:
        """Yield what Git prints, in pieces. Use it under `aclosing`, which ends Git if you stop early."""
        deadline = asyncio.get_running_loop().time() + timeout
        process = await self._spawn([subcommand, *_GUARDS[subcommand], *args])
        assert process.stdin and process.stdout and process.stderr
        complaint = asyncio.create_task(_last_words(process.stderr))
        try:
            process.stdin.write(stdin)
            process.stdin.close()
            while True:
                async with asyncio.timeout_at(deadline):
                    if not (chunk := await process.stdout.read(_CHUNK_BYTES)):
                        if await process.wait() not in ok:
                            raise _failure(subcommand, await complaint)
                        return
                yield chunk
                await asyncio.sleep(0)  # a read of buffered output wouldn't let other calls in
        except TimeoutError:
            message = f"git {subcommand} didn't finish in {timeout:g} s."
            raise GitError("git_timeout", message, hint="Narrow it with path.", retryable=True) from None
        finally:
            complaint.cancel()
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            with suppress(TimeoutError):  # asyncio frees the pipe only once it is read to its end
                async with asyncio.timeout(1):
                    await process.stdout.read()
                    await process.wait()

    async def _spawn(self, args: list[str]) -> asyncio.subprocess.Process:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | _ENVIRONMENT
        # Always from the top: below it, Git could take files that anyone wrote for a repository.
        environment["GIT_CEILING_DIRECTORIES"] = os.path.dirname(self.top)
        config = [flag for setting in _CONFIG for flag in ("-c", setting)]
        if self.index_copy:
            environment["GIT_INDEX_FILE"] = self.index_copy
            config += ("-c", "index.sparse=false", "-c", "core.splitIndex=false")
        pipe = asyncio.subprocess.PIPE
        try:
            return await asyncio.create_subprocess_exec(
                *("git", "--no-pager", "-C", self.top, *config, *self._no_filters, *args),
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            hint = "Ask the owner to install Git." if isinstance(error, FileNotFoundError) else None
            raise GitError("git_unavailable", f"Can't run git: {error.strerror}.", hint=hint) from None


def _emptied(key: str) -> tuple[str, ...]:
    # -c would split such a key at its own "=". A Git too old for --config-env refuses to run, which is safe.
    return (f"--config-env={key}={_EMPTY_VARIABLE}",) if "=" in key else ("-c", f"{key}=")


async def _last_words(stderr: asyncio.StreamReader) -> str:
    kept = b""
    while chunk := await stderr.read(_CHUNK_BYTES):
        kept = (kept + chunk)[-_MAX_COMPLAINT_BYTES:]
    return kept.decode(errors="replace").strip()


def _failure(subcommand: str, complaint: str) -> GitError:
    return GitError("git_failed", f"git {subcommand} failed: {complaint or 'it gave no reason'}")
