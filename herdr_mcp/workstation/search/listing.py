"""One page of a folder's entries."""

import os
import sys
from collections import Counter
from itertools import islice
from typing import NamedTuple

from herdr_mcp.contract.budget import json_size
from herdr_mcp.contract.results import Json
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.opening import open_parent
from herdr_mcp.workstation.search.deadline import OutOfTime
from herdr_mcp.workstation.search.globs import glob_filter, relative_glob, unmatched_glob_hint
from herdr_mcp.workstation.search.tree import Tree


class Listing(NamedTuple):
    """What to list of `path`, a folder that lies in `root` and has passed the gates."""

    path: str
    root: str
    recursive: bool = False
    glob: str | None = None
    max_entries: int = 200
    offset: int = 0
    depth: int | None = None
    max_bytes: int = sys.maxsize


def list_folder(request: Listing, tree: Tree) -> Json:
    skipped: Counter[str] = Counter()
    result: Json = {"path": show_name(request.path), "entries": [], "truncated": False}
    try:
        _fill(result, request, tree, skipped)
    except OutOfTime:
        result |= {"truncated": True, "timed_out": True, "hint": "It ran out of time; list a smaller folder."}
    if result["truncated"] and result["entries"]:
        result["next_offset"] = request.offset + len(result["entries"])
    return result | ({"skipped": dict(skipped)} if skipped else {})


def _fill(result: Json, request: Listing, tree: Tree, skipped: Counter[str]) -> None:
    folder, page, room = request.path, result["entries"], request.max_bytes
    start = len(folder.rstrip("/")) + 1
    glob = relative_glob(request.glob or "", folder)
    reaches_down = not glob.startswith("!") and ("**" in glob or "/" in glob.removeprefix("./").strip("/"))
    if request.recursive or request.depth or reaches_down:
        entries = tree.walk(folder, request.root, skipped, request.depth)
    else:
        entries = tree.walk(folder, request.root, skipped, 1, ignoring=False)
    if glob:
        wanted = glob_filter(glob)
        entries = ((path, kind) for path, kind in entries if wanted(path[start:], kind == "dir"))
    for path, kind in islice(entries, min(request.offset, sys.maxsize), None):
        entry = {
            "name": show_name(path[start:]),
            "type": kind,
            "size": _size(path) if kind == "file" else None,
        }
        room -= json_size(entry) + 1
        if page and (room < 0 or len(page) == request.max_entries):
            result["truncated"] = True
            return
        page.append(entry)
    if glob and not page and not request.offset:
        hint = unmatched_glob_hint(glob, tree.file_names(folder, request.root))
        result["hint"] = hint.replace("recursive: true", "a greater depth") if request.depth else hint


def _size(path: str) -> int | None:
    try:
        with open_parent(path) as (folder, name):
            return os.lstat(name, dir_fd=folder).st_size
    except OSError:
        return None
