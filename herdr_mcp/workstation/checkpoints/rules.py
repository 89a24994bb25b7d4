"""What a checkpoint keeps and what it leaves out. docs/undo.md states the same rules."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.opening import closing, open_in, read_whole, reading

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_KEPT_BYTES = 16 * 1024 * 1024
MAX_IGNORED_BYTES = 1024 * 1024
MAX_IGNORED_ENTRIES = 1000
OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

REPOSITORY_FOLDERS = frozenset({".git", ".hg", ".svn", ".jj", ".bare"})
CACHE_FOLDERS = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"})
_DEPENDENCY_FOLDERS = frozenset({"node_modules", "bower_components", ".venv", ".tox", ".nox", ".gradle"})
_DEPENDENCY_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")
# People also keep source under these names, so they count as output only where Git ignores them.
_OUTPUT_FOLDERS = frozenset(
    {"build", "dist", "out", "target", "obj", "vendor", "coverage", "htmlcov", "Pods", "DerivedData"}
    | {"_build", ".build", ".next", ".nuxt", ".svelte-kit", ".turbo", ".cache", ".parcel-cache"}
)
_OUTPUT_SUFFIXES = (".pyc", ".o", ".obj", ".class", ".a", ".so", ".dylib")

_MAX_DEPTH = 64  # each level holds a descriptor
_MAX_IGNORE_FILE_BYTES = 64 * 1024
_MAX_INDEX_BYTES = 64 * 1024 * 1024
_MAX_WILDCARDS = 3  # matching a name against more can take minutes


@dataclass
class Folder:
    """An open folder of the root, which judges the entries in it."""

    descriptor: int
    path: str
    parent: "Folder | None" = None

    def leaves_out(self, name: str) -> bool:
        """Return whether the folder of this name is left out of checkpoints."""
        if name in REPOSITORY_FOLDERS or name in CACHE_FOLDERS or self._depth >= _MAX_DEPTH:
            return True
        return self._looks_generated(name) and not self._tracks(name, is_folder=True)

    def is_output(self, name: str) -> bool:
        """Return whether the file of this name is a compiler's output."""
        return name.endswith(_OUTPUT_SUFFIXES) and self._ignores(name) and not self._tracks(name)

    def may_keep(self, name: str, size: int) -> bool:
        """Return whether a file of this name and size is small enough to keep."""
        if size <= MAX_IGNORED_BYTES:
            return True
        return size <= MAX_KEPT_BYTES and (not self._ignores(name) or self._tracks(name))

    def _looks_generated(self, name: str) -> bool:
        if name in _DEPENDENCY_FOLDERS:
            return True
        marks = (f"{name}/{mark}" for mark in _DEPENDENCY_MARKS)
        if any(os.access(mark, os.F_OK, dir_fd=self.descriptor, follow_symlinks=False) for mark in marks):
            return True
        if not self._ignores(name, is_folder=True):
            return False
        return name in _OUTPUT_FOLDERS or _holds_more_than(self.descriptor, name, MAX_IGNORED_ENTRIES)

    def _ignores(self, name: str, *, is_folder: bool = False) -> bool:
        if self._is_ignored:
            return True
        path = f"{self.path}/{name}{'/' * is_folder}"
        folder: Folder | None = self
        while folder:
            if rules := folder._ignore_rules:
                verdict = rules.check_file(path[len(folder.path) + 1 :]).include
                if verdict is not None:
                    return verdict
            folder = folder.parent
        return False

    def _tracks(self, name: str, *, is_folder: bool = False) -> bool:
        """Return whether Git's index lists this file, or one in this folder, as after `git add -f`."""
        folder = self
        while not folder._index and folder.parent:
            folder = folder.parent
        relative = os.fsencode(f"{self.path}/{name}"[len(folder.path) + 1 :])
        # An entry's path follows two bytes that end in its length, and is followed by a NUL.
        entries = re.finditer(re.escape(relative) + (rb"/[^\0]*" if is_folder else rb"(?=\0)"), folder._index)
        return any(
            int.from_bytes(entry.string[entry.start() - 2 : entry.start()]) & 0xFFF == len(entry[0])
            for entry in entries
        )

    @cached_property
    def _depth(self) -> int:
        return self.parent._depth + 1 if self.parent else 0

    @cached_property
    def _is_ignored(self) -> bool:
        return bool(self.parent and self.parent._ignores(os.path.basename(self.path), is_folder=True))

    @cached_property
    def _index(self) -> bytes:
        return read_if_plain(f"{self.path}/.git/index", _MAX_INDEX_BYTES)

    @cached_property
    def _ignore_rules(self) -> "GitIgnoreSpec | None":
        try:
            descriptor, status = open_in(self.descriptor, ".gitignore", self.path)
            with closing(descriptor):
                text = os.fsdecode(read_whole(descriptor, status, self.path, _MAX_IGNORE_FILE_BYTES))
        except (OSError, ToolError):
            return None
        from pathspec import GitIgnoreSpec

        patterns: list[Any] = []
        for line in text.splitlines():
            if len(re.findall(r"\*+", line)) <= _MAX_WILDCARDS:
                with suppress(ValueError, re.error):  # Git skips a line that it can't read, too
                    patterns += GitIgnoreSpec.from_lines([line], backend="simple").patterns
        return GitIgnoreSpec(patterns, backend="simple")


def read_if_plain(path: str, limit: int) -> bytes:
    """Read a regular file that no symlink leads to. Anything else, or a larger file, reads as empty."""
    try:
        with reading(path) as (descriptor, status):
            return read_whole(descriptor, status, path, limit)
    except (OSError, ToolError):
        return b""


def _holds_more_than(parent: int, name: str, limit: int) -> bool:
    with suppress(OSError):
        for _, folders, files, _ in os.fwalk(name, dir_fd=parent):
            if (limit := limit - len(folders) - len(files)) < 0:
                return True
    return False
