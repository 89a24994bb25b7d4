"""One page of a folder's entries."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from herdr_mcp.contract.results import Json
from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.workstation.files.names import show_name
from herdr_mcp.workstation.opening import open_folder, scanning
from herdr_mcp.workstation.search.deadline import OutOfTime
from herdr_mcp.workstation.search.globs import glob_filter
from herdr_mcp.workstation.search.tree import Entry, Tree, type_of_entry


class Listing(NamedTuple):
    path: str
    root: str
    recursive: bool
    glob: str | None
    max_entries: int
    offset: int


def list_folder(request: Listing, secrets: Secrets, tree: Tree) -> Json:
    skipped: Counter[str] = Counter()
    result: Json = {"path": show_name(request.path), "entries": [], "truncated": False}
    try:
        if request.recursive:
            _fill(result, request, tree.walk(request.path, request.root, skipped))
        else:
            with scanning(request.path) as found:
                _fill(result, request, _visible(request, found, secrets, skipped))
    except OutOfTime:
        result |= {"truncated": True, "timed_out": True, "hint": "It ran out of time; list a smaller folder."}
    if result["truncated"] and result["entries"]:
        result["next_offset"] = request.offset + len(result["entries"])
    return result | ({"skipped": dict(skipped)} if skipped else {})


def _visible(
    request: Listing, found: Iterable[os.DirEntry[str]], secrets: Secrets, skipped: Counter[str]
) -> Iterator[Entry]:
    prefix = request.path.rstrip("/") + "/"
    for entry in sorted(found, key=lambda entry: entry.name):
        try:
            path, kind = prefix + entry.name, type_of_entry(entry)
        except FileNotFoundError:
            continue
        if not secrets.hides(path, request.root, is_dir=kind == "dir"):
            yield Entry(path, kind)
        elif entry.name != ".git":
            skipped["secret"] += 1


def _fill(result: Json, request: Listing, entries: Iterator[Entry]) -> None:
    start = len(request.path.rstrip("/")) + 1
    if request.glob:
        wanted = glob_filter(request.glob)
        entries = (entry for entry in entries if wanted(entry.path[start:], entry.type == "dir"))
    with _Sizes() as sizes:
        for index, (path, kind) in enumerate(entries):
            if index >= request.offset + request.max_entries:
                result["truncated"] = True
                return
            if index >= request.offset:
                size = sizes.of(path) if kind == "file" else None
                result["entries"].append({"name": show_name(path[start:]), "type": kind, "size": size})


class _Sizes:
    """Keeps the last folder open, since entries come folder by folder."""

    def __init__(self) -> None:
        self._path: str | None = None
        self._descriptor: int | None = None

    def __enter__(self) -> "_Sizes":
        return self

    def __exit__(self, *_: object) -> None:
        descriptor, self._path, self._descriptor = self._descriptor, None, None
        if descriptor is not None:
            os.close(descriptor)

    def of(self, path: str) -> int | None:
        folder, _, name = path.rpartition("/")
        try:
            if folder != self._path:
                self.__exit__()
                self._descriptor, self._path = open_folder(folder or "/"), folder
            return os.lstat(name, dir_fd=self._descriptor).st_size
        except OSError:
            return None
