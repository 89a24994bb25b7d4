"""The protected files without which `git init`, `git clone` and `git worktree add` would fail.

A command never gets to write one. The supervisor writes it, with content that names no program.
"""

import os
import re
import stat
from contextlib import suppress

from herdr_mcp.workstation.sandbox.cell.caller import Entry
from herdr_mcp.workstation.sandbox.cell.rules import Rules, refusal

_MAX_BYTES = 1024 * 1024
_HARMLESS_CONFIG = re.compile(
    rb"""(?x)(?:
      \[core\]\n (?: \t(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase)\ =\ \w+\n )*
    | \[extensions\]\n (?: \tobjectformat\ =\ \w+\n )*
    | \[user\]\n (?: \t(?:name|email)\ =\ [^\x00-\x1f\\"]*\n )*
    | \[remote\ "[\w.-]+"\]\n (?: \t(?:url\ =\ https?://[\w./:~%+-]+ | fetch\ =\ [\w./:*+-]+)\n )*
    | \[branch\ "[\w./-]+"\]\n (?: \t(?:remote\ =\ \w[\w-]* | merge\ =\ [\w./-]+)\n )*
    )*"""
)
# Git concludes this from being refused a symlink in its own folder. The checkout can have them.
_NO_SYMLINKS = b"\tsymlinks = false\n"
# Git drops line ends from the path in a `.git` file, so a name that had one would mean another folder.
_WORKTREE_FILE = re.compile(r"((.+)/worktrees/[^/\r\n]+)/(gitdir|commondir)")


class GitFiles:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._made: set[str] = set()  # the configurations of repositories that were made in this cell
        self._new_worktrees: list[str] = []

    def note_created(self, path: str) -> None:
        found = _WORKTREE_FILE.fullmatch(path)
        if not found or found[3] != "gitdir" or not self._rules.protection.is_git_data(path):
            return
        if self._rules.may_gain_worktree(found[2]):
            self._new_worktrees = [found[1], *self._new_worktrees[:15]]

    def write_pointer(self, entry: Entry) -> bool:
        """Write a new worktree's `commondir` or `.git`, if that is what this missing entry is."""
        found = _WORKTREE_FILE.fullmatch(entry.path)
        if found and found[3] == "commondir" and found[1] in self._new_worktrees:
            _create(entry, b"../..\n")
            return True
        if entry.name == ".git" and not self._rules.protection.covers(entry.path, is_dir=True):
            for folder in self._new_worktrees:
                if _content(f"{folder}/gitdir") == os.fsencode(f"{entry.path}\n"):
                    _create(entry, os.fsencode(f"gitdir: {folder}\n"))
                    return True
        return False

    def replace_config(self, source: Entry, destination: Entry) -> bool:
        """Take the place of Git's move of `config.lock` onto `config`, if that is what this is."""
        is_config = destination.name == "config" and destination.path.endswith("/.git/config")
        if not is_config or source.path != f"{destination.path}.lock":
            return False
        repository = os.path.dirname(destination.path)
        if not self._rules.is_shared(repository):
            return False
        wanted, current = _content(source.path), _content(destination.path)
        if wanted is None:
            raise refusal()
        if wanted != current:  # deleting a branch, for one, rewrites the file as it was
            wanted = wanted.replace(_NO_SYMLINKS, b"")
            is_ours = destination.status() is None or (
                destination.path in self._made and _HARMLESS_CONFIG.fullmatch(current or b"")
            )
            if not is_ours or not _HARMLESS_CONFIG.fullmatch(wanted):
                raise refusal()
            self._rules.require_creatable(repository, stat.S_IFDIR)
            with suppress(FileNotFoundError):
                os.unlink(destination.name, dir_fd=destination.folder)
            _create(destination, wanted)  # a copy, since the command may still have its own file open
            self._made.add(destination.path)
        os.unlink(source.name, dir_fd=source.folder)
        return True


def _content(path: str) -> bytes | None:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(_MAX_BYTES)
    return None


def _create(entry: Entry, content: bytes) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(entry.name, flags, 0o644, dir_fd=entry.folder), "wb") as file:
        file.write(content)
