"""The entries that tools may show, in a fixed order. Listing and search both walk through here."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.workstation.opening import scanning, type_of
from herdr_mcp.workstation.search.ignoring import Rules, ignores, rules_above, rules_in

Entry = tuple[str, str]  # an absolute path, and its type


class Tree:
    """Walks folders, leaving out secrets and what is ignored, and counts those in `skipped`."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def walk(
        self, folder: str, root: str, skipped: Counter[str], depth: int | None = None
    ) -> Iterator[Entry]:
        """Go depth first, by name, and follow no symlink. Raises OSError only for `folder` itself."""
        stack = [self._enter(folder, root, rules_above(folder, root), skipped)]
        while stack:
            entries, rules = stack[-1]
            for entry in entries:
                yield entry
                if entry[1] == "dir" and len(stack) != depth:
                    try:
                        stack.append(self._enter(entry[0], root, rules, skipped))
                        break
                    except OSError:
                        skipped["unreadable"] += 1
            else:
                stack.pop()

    def entries(self, folder: str, root: str, skipped: Counter[str]) -> Iterator[Entry]:
        """Return one folder's entries by name, ignored or not."""
        return self._enter(folder, root, None, skipped)[0]

    def file_names(self, folder: str, root: str) -> Iterator[str]:
        """Yield the files of a walk, relative to `folder`."""
        start = len(folder.rstrip("/")) + 1
        return (path[start:] for path, kind in self.walk(folder, root, Counter()) if kind == "file")

    def _enter(
        self, folder: str, root: str, inherited: Rules | None, skipped: Counter[str]
    ) -> tuple[Iterator[Entry], Rules]:
        with scanning(folder) as found:
            types = {
                entry.name: "file" if entry.is_file(follow_symlinks=False) else _type(entry)
                for entry in found
            }
        rules = () if inherited is None else rules_in(folder, types, inherited)
        is_secret, prefix = self._secrets.in_folder(folder, root), folder.rstrip("/") + "/"
        visible = []
        for name in sorted(types.keys() - {".git"}):
            path, kind = prefix + name, types[name]
            if is_secret(name, kind == "dir"):
                skipped["secret"] += 1
            elif rules and ignores(rules, path, kind == "dir"):
                skipped["ignored"] += 1
            else:
                visible.append((path, kind))
        return iter(visible), rules


def _type(entry: os.DirEntry[str]) -> str:
    if entry.is_dir(follow_symlinks=False):
        return "dir"
    with suppress(FileNotFoundError):
        return type_of(entry.stat(follow_symlinks=False).st_mode)
    return "file"  # it has just gone, as any file may before it is read
