"""The entries that tools may show, in a fixed order. Listing and search both walk through here."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.workstation.opening import open_parent, type_of
from herdr_mcp.workstation.search.ignoring import Rules, ignores, rules_above, rules_in

Entry = tuple[str, str]  # an absolute path, and its type

_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _Folder(NamedTuple):
    """A folder that the walk is in."""

    descriptor: int
    prefix: str
    left: Iterator[tuple[str, str]]  # the name and type of each entry still to come
    is_secret: Callable[[str, bool], bool]
    rules: Rules


class Tree:
    """Walks folders, leaving out secrets and what is ignored, and counts those in `skipped`."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def walk(
        self,
        folder: str,
        root: str,
        skipped: Counter[str],
        depth: int | None = None,
        *,
        ignoring: bool = True,
        is_done: Callable[[str], bool] | None = None,
    ) -> Iterator[Entry]:
        """Go depth first, by name, and follow no symlink. Raises OSError only for `folder` itself.

        A file for which `is_done` holds is passed over before the ignore rules, which are the costly part.
        """
        with open_parent(folder) as (parent, name):
            stack = [self._enter(parent, name, folder, root, rules_above(folder, root) if ignoring else None)]
        try:
            while stack:
                descriptor, prefix, left, is_secret, rules = stack[-1]
                for name, kind in left:
                    path = prefix + name
                    if is_secret(name, kind == "dir"):
                        skipped["secret"] += 1
                    elif is_done and kind == "file" and is_done(path):
                        continue
                    elif ignores(rules, path, kind == "dir"):
                        skipped["ignored"] += 1
                    else:
                        yield path, kind
                        if kind == "dir" and len(stack) != depth:
                            try:
                                stack.append(self._enter(descriptor, name, path, root, rules))
                                break
                            except OSError:
                                skipped["unreadable"] += 1
                else:
                    os.close(stack.pop().descriptor)
        finally:
            for each in stack:
                os.close(each.descriptor)

    def file_names(self, folder: str, root: str) -> Iterator[str]:
        """Yield the files of a walk, relative to `folder`."""
        start = len(folder.rstrip("/")) + 1
        return (path[start:] for path, kind in self.walk(folder, root, Counter()) if kind == "file")

    def _enter(self, parent: int, name: str, path: str, root: str, inherited: Rules | None) -> _Folder:
        descriptor = os.open(name, _OPEN_FOLDER, dir_fd=parent)
        try:
            with os.scandir(descriptor) as found:
                types = {
                    entry.name: "file" if entry.is_file(follow_symlinks=False) else _type(entry)
                    for entry in found
                }
            rules = () if inherited is None else rules_in(path, types.keys(), inherited)
        except BaseException:
            os.close(descriptor)
            raise
        types.pop(".git", None)
        left, is_secret = iter(sorted(types.items())), self._secrets.in_folder(path, root)
        return _Folder(descriptor, path.rstrip("/") + "/", left, is_secret, rules)


def _type(entry: os.DirEntry[str]) -> str:
    if entry.is_dir(follow_symlinks=False):
        return "dir"
    with suppress(FileNotFoundError):
        return type_of(entry.stat(follow_symlinks=False).st_mode)
    return "file"  # it has just gone, as any file may before it is read
