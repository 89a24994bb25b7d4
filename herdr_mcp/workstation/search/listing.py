"""One page of a folder's entries."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from herdr_mcp.contract.results import Json
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.workstation.opening import scanning
from herdr_mcp.workstation.search.deadline import OutOfTime
from herdr_mcp.workstation.search.globs import glob_filter
from herdr_mcp.workstation.search.tree import Entry, LastFolder, Tree, type_of_entry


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
    with LastFolder() as folders:
        for index, (path, kind) in enumerate(entries):
            if index >= request.offset + request.max_entries:
                result["truncated"] = True
                return
            if index >= request.offset:
                size = _size(path, folders) if kind == "file" else None
                result["entries"].append({"name": show_name(path[start:]), "type": kind, "size": size})


def _size(path: str, folders: LastFolder) -> int | None:
    try:
        folder, name = folders.beside(path)
        return os.lstat(name, dir_fd=folder).st_size
    except OSError:
        return None
