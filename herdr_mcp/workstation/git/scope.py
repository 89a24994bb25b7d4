"""The part of a repository that one call may show."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import TypeVar

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.roots import checkout_of, within
from herdr_mcp.workstation.git.runner import GitError, Repository
from herdr_mcp.workstation.os_errors import os_errors

Piece = TypeVar("Piece")
Output = AsyncGenerator[bytes, None]


@dataclass(frozen=True, slots=True)
class Scope:
    """A checkout, the part of it that the caller may see, and what the report has to add."""

    repository: Repository
    folder: str  # the one that the caller named; every name is shown relative to it
    only: str  # nothing outside this file or folder is shown; it is within `folder` and the checkout
    is_secret: Callable[[str, bool], bool]  # given an absolute path, and whether it is a folder
    distrusts_index: bool = False  # sandboxed commands can write it
    hidden: set[str] = field(default_factory=set)  # the secrets met so far
    notes: Json = field(default_factory=dict)  # further fields of the result

    @classmethod
    async def open(cls, folder: str, only: str, is_secret: Callable[[str, bool], bool]) -> "Scope":
        around = await asyncio.to_thread(_inside_checkout, folder, only)
        if (repository := await Repository.open(around)) is None:
            raise ToolError("not_a_git_repository", f"{show_name(only)} is not in a Git checkout.")
        return cls(repository, folder, only, is_secret)

    @property
    def base(self) -> str:
        """The folder that names are relative to: the caller's, or the checkout if that lies below it."""
        return self.folder if within(self.folder, self.repository.top) else self.repository.top

    @property
    def label(self) -> bytes:
        """The prefix of a shown name when the checkout lies below the caller's folder."""
        return _lead(self.base, self.folder)

    @property
    def from_top(self) -> bytes:
        """The prefix that makes a name relative to the top of the checkout."""
        return _lead(self.base, self.repository.top)

    @property
    def pathspec(self) -> tuple[str, ...]:
        top = self.repository.top
        return ("--",) if self.only == top else ("--", os.path.relpath(self.only, top))

    def absolute(self, name: bytes) -> str:
        return os.path.normpath(os.path.join(self.base, os.fsdecode(name)))

    def hides(self, name: bytes) -> bool:
        """Say whether a name is secret or out of scope. It is relative to `base`; a folder's ends in /."""
        path = self.absolute(name)
        if not within(path, self.base):
            return True
        if secret := self.is_secret(path, name.endswith(b"/")):
            self.hidden.add(path)
        return secret

    async def run(self, *args: str, stdin: bytes = b"", ok: Sequence[int] = (0,)) -> bytes:
        return await self.repository.run(*args, stdin=stdin, ok=ok)

    def stream(self, *args: str) -> Output:
        return self.repository.stream(*args)

    async def records(self, *args: str, separator: bytes = b"\0") -> Output:
        """Yield what a command given -z prints, record by record."""
        partial = b""
        async with aclosing(self.stream(*args)) as chunks:
            async for chunk in chunks:
                *whole, partial = (partial + chunk).split(separator)
                for record in whole:
                    yield record

    async def in_submodules(
        self, report: Callable[["Scope"], AsyncGenerator[Piece, None]]
    ) -> AsyncGenerator[Piece, None]:
        """Yield the same report from each submodule that is checked out within this scope."""
        for path in await self._submodule_folders():
            try:
                if repository := await Repository.open(path):
                    async with aclosing(report(replace(self, repository=repository, only=path))) as pieces:
                        async for piece in pieces:
                            yield piece
            except GitError as error:
                warning = f"Skipped the submodule {show_name(path)}. {error.message}"
                self.notes.setdefault("warnings", []).append(warning)

    async def _submodule_folders(self) -> list[str]:
        top = self.repository.top
        listing = os.path.join(top, ".gitmodules")
        if await asyncio.to_thread(lambda: not os.path.isfile(listing) or os.path.islink(listing)):
            return []
        query = ("-z", "--no-includes", "--file", listing, "--get-regexp", r"^submodule\..*\.path$")
        found = await self.run("config", *query, ok=(0, 1))
        names = (os.fsdecode(entry.partition(b"\n")[2]) for entry in found.split(b"\0"))
        checked_out = (
            path
            for path in sorted({os.path.normpath(os.path.join(top, name)) for name in names} - {top})
            if within(path, self.only)
            and os.path.realpath(path) == path == checkout_of(path)
            and checkout_of(os.path.dirname(path)) == top
            and not self.is_secret(path, True)
        )
        return await asyncio.to_thread(list, checked_out)


def _inside_checkout(folder: str, only: str) -> str:
    """Return the path whose checkout is the one to open."""
    with os_errors(show_name(folder)):  # or one closed to us would pass for having no repository
        os.scandir(folder).close()
    # A submodule named as the path is first of all an entry of the checkout around it.
    return os.path.dirname(only) if only != folder and checkout_of(os.path.dirname(only)) else only


def _lead(inner: str, outer: str) -> bytes:
    return b"" if inner == outer else os.fsencode(os.path.relpath(inner, outer)) + b"/"
