"""The entries that tools may show, in a fixed order. Listing and search both walk through here."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.workstation.opening import open_folder, scanning, type_of
from herdr_mcp.workstation.search.ignoring import Rules, ignores, rules_above, rules_in
from herdr_mcp.workstation.versions import Version, settled_version


class Entry(NamedTuple):
    path: str
    type: str


@dataclass(slots=True)
class _Folder:
    version: Version | None
    types: dict[str, str]
    judged_by: tuple[str, Rules] | None = None
    visible: list[Entry] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)  # a reason for each


def _type_of_entry(entry: os.DirEntry[str]) -> str:
    if entry.is_file(follow_symlinks=False):
        return "file"
    return (
        "dir" if entry.is_dir(follow_symlinks=False) else type_of(entry.stat(follow_symlinks=False).st_mode)
    )


class LastFolder:
    """Keeps the last folder open, since a walk's entries come folder by folder."""

    def __init__(self) -> None:
        self._path: str | None = None
        self._descriptor = -1

    def __enter__(self) -> "LastFolder":
        return self

    def __exit__(self, *_: object) -> None:
        if self._path is not None:
            self._path = None
            os.close(self._descriptor)

    def beside(self, path: str) -> tuple[int, str]:
        """The descriptor of the folder that holds `path`, and its name there."""
        folder, _, name = path.rpartition("/")
        if folder != self._path:
            self.__exit__()
            self._descriptor, self._path = open_folder(folder or "/"), folder
        return self._descriptor, name


class Tree:
    """Remembers each folder until it changes, so that a further walk costs one stat per folder."""

    def __init__(self, secrets: Secrets, max_entries_kept: int = 200_000) -> None:
        self._secrets = secrets
        self._max_entries_kept = max_entries_kept
        self._folders: dict[str, _Folder] = {}
        self._entries_kept = 0

    def walk(self, folder: str, root: str, skipped: Counter[str]) -> Iterator[Entry]:
        """Depth first, by name. Symlinks aren't followed. Raises OSError only for `folder` itself."""
        stack = [self._enter(folder, root, rules_above(folder, root), skipped)]
        while stack:
            entries, rules = stack[-1]
            for entry in entries:
                yield entry
                if entry.type == "dir":
                    try:
                        stack.append(self._enter(entry.path, root, rules, skipped))
                        break
                    except OSError:
                        skipped["unreadable"] += 1
            else:
                stack.pop()

    def entries(self, folder: str, root: str, skipped: Counter[str]) -> Iterator[Entry]:
        """Of one folder, by name, ignored or not."""
        return self._visible(folder, self._scan(folder), root, (), skipped)

    def _enter(
        self, path: str, root: str, inherited: Rules, skipped: Counter[str]
    ) -> tuple[Iterator[Entry], Rules]:
        folder = self._scan(path)
        rules = rules_in(path, folder.types, inherited)
        return self._visible(path, folder, root, rules, skipped), rules

    def _visible(
        self, path: str, folder: _Folder, root: str, rules: Rules, skipped: Counter[str]
    ) -> Iterator[Entry]:
        if folder.judged_by != (root, rules):
            folder.judged_by, folder.visible, folder.hidden = None, [], []
            for name, kind in sorted(folder.types.items()):
                entry = Entry(f"{path.rstrip('/')}/{name}", kind)
                if name == ".git":
                    continue
                if self._secrets.hides(entry.path, root, is_dir=kind == "dir"):
                    folder.hidden.append("secret")
                elif ignores(rules, entry.path, kind == "dir"):
                    folder.hidden.append("ignored")
                else:
                    folder.visible.append(entry)
            folder.judged_by = root, rules
        for reason in folder.hidden:
            skipped[reason] += 1
        return iter(folder.visible)

    def _scan(self, path: str) -> _Folder:
        version = settled_version(os.lstat(path))
        if version and (known := self._folders.get(path)) and known.version == version:
            return known
        folder = _Folder(version, {})
        with scanning(path) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    folder.types[entry.name] = _type_of_entry(entry)
        self._entries_kept += len(folder.types) + 1
        if self._entries_kept > self._max_entries_kept:
            self._folders, self._entries_kept = {}, 0
        self._folders[path] = folder
        return folder
