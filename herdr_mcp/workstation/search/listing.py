"""One page of a folder's entries."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from herdr_mcp.contract.results import Json
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.search.deadline import OutOfTime
from herdr_mcp.workstation.search.globs import glob_filter
from herdr_mcp.workstation.search.tree import Entry, LastFolder, Tree


class Listing(NamedTuple):
    path: str
    root: str
    recursive: bool
    glob: str | None
    max_entries: int
    offset: int


def list_folder(request: Listing, tree: Tree) -> Json:
    skipped: Counter[str] = Counter()
    result: Json = {"path": show_name(request.path), "entries": [], "truncated": False}
    try:
        entries = tree.walk if request.recursive else tree.entries
        _fill(result, request, entries(request.path, request.root, skipped))
    except OutOfTime:
        result |= {"truncated": True, "timed_out": True, "hint": "It ran out of time; list a smaller folder."}
    if result["truncated"] and result["entries"]:
        result["next_offset"] = request.offset + len(result["entries"])
    return result | ({"skipped": dict(skipped)} if skipped else {})


def _fill(result: Json, request: Listing, entries: Iterator[Entry]) -> None:
    start = len(request.path.rstrip("/")) + 1
    if request.glob:
        wanted = glob_filter(request.glob)
        entries = (entry for entry in entries if wanted(entry.path[start:], entry.type == "dir"))
    page = result["entries"]
    with LastFolder() as folders:
        for path, kind in islice(entries, min(request.offset, sys.maxsize), None):
            if len(page) == request.max_entries:
                result["truncated"] = True
                return
            size = _size(path, folders) if kind == "file" else None
            page.append({"name": show_name(path[start:]), "type": kind, "size": size})


def _size(path: str, folders: LastFolder) -> int | None:
    try:
        folder, name = folders.beside(path)
        return os.lstat(name, dir_fd=folder).st_size
    except OSError:
        return None
