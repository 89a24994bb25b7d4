"""One page of a search through a file or a tree."""

import os
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from herdr_mcp.contract.budget import PAGE_BYTES, json_size
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.opening import reading
from herdr_mcp.workstation.search.deadline import OutOfTime
from herdr_mcp.workstation.search.globs import glob_filter, relative_glob, unmatched_glob_hint
from herdr_mcp.workstation.search.ignoring import rules_above
from herdr_mcp.workstation.search.lines import matches_in
from herdr_mcp.workstation.search.pattern import compile_pattern
from herdr_mcp.workstation.search.ripgrep import files_without_match
from herdr_mcp.workstation.search.tree import Tree

_OUT_OF_TIME = (
    "The search ran out of time, so there may be more. Narrow root or glob, or simplify the pattern."
)
_LOOKS_LIKE_A_REGEX = re.compile(r"\||\\.|\.[*+?]|\A\^|\$\Z|\[.+\]|\(\?")


class Search(NamedTuple):
    """What to search for in `path`, a file or folder that lies in `root` and has passed the gates."""

    path: str
    root: str
    pattern: str
    regex: bool = False
    case_insensitive: bool = False
    glob: str | None = None
    context: int = 0
    max_matches: int = 50
    max_bytes: int = PAGE_BYTES
    offset: int = 0
    output: str = "matches"  # or files


def search(request: Search, tree: Tree) -> Json:
    """Return one page of matching lines, or of the files that have some."""
    is_folder, by_file = os.path.isdir(request.path), request.output == "files"
    if request.glob:
        request = request._replace(glob=relative_glob(request.glob, request.path))
    folder = request.path if is_folder else os.path.dirname(request.path)
    result: Json = {"root": show_name(folder), request.output: [], "truncated": False}
    counts: Counter[str] = Counter()
    try:
        with closing(_matches(request._replace(context=0) if by_file else request, tree, counts)) as matches:
            rows = _files(matches, result) if by_file else matches
            found = _fill_page(result, rows, request)
            for _ in rows if by_file else ():
                pass  # the totals are of every page
        if not found and (hint := _nothing_found_hint(request, tree, counts)):
            result["hint"] = hint
    except OutOfTime:
        result |= {"truncated": True, "timed_out": True, "hint": _OUT_OF_TIME}
    if result["truncated"] and (page := result[request.output]):
        result["next_offset"] = request.offset + len(page)
    return result | {"files_searched": counts.pop("searched", 0), "skipped": dict(sorted(counts.items()))}


def _matches(request: Search, tree: Tree, counts: Counter[str]) -> Generator[Json, None, None]:
    pattern = compile_pattern(request.pattern, regex=request.regex, case_insensitive=request.case_insensitive)
    if os.path.isdir(request.path):
        folder, paths = request.path, _paths_to_read(request, pattern, tree, counts)
    else:
        with reading(request.path):  # for its refusal
            folder, paths = os.path.dirname(request.path), (path for path in [request.path])
    with closing(paths):
        for path in paths:
            name = show_name(path[len(folder) :].lstrip("/"))
            yield from (
                {"file": name, **match} for match in matches_in(path, pattern, request.context, counts)
            )


def _paths_to_read(
    request: Search, pattern: re.Pattern[str], tree: Tree, counts: Counter[str]
) -> Generator[str, None, None]:
    """Walk the tree while `rg` searches it, and yield the files that `rg` doesn't rule out."""
    folder, glob = request.path, request.glob
    options = [] if rules_above(folder, request.root) else ["--no-ignore-parent"]
    if glob and not glob.endswith(("/", "*")):  # `rg` would skip such a folder's files, or enter ignored ones
        options.append("--glob=" + re.sub(r"\A\./", "/", glob))
    with files_without_match(folder, pattern, options, counts) as is_ruled_out:
        wanted, start = glob and glob_filter(glob), len(folder.rstrip("/")) + 1
        # With a glob, `rg` also searches ignored files, which must not count as searched.
        for path, kind in tree.walk(folder, request.root, counts, is_done=None if wanted else is_ruled_out):
            if kind == "dir" or (wanted and not wanted(path[start:], False)):
                continue
            if kind != "file":
                counts["symlink" if kind == "symlink" else "special"] += 1
            elif not is_ruled_out(path):
                yield path


def _files(matches: Iterator[Json], result: Json) -> Iterator[Json]:
    """Yield a count for each file, and keep the totals in `result`."""
    result |= {"total": 0, "total_files": 0}
    for name, lines in groupby(matches, itemgetter("file")):
        count = sum(1 for _ in lines)
        result["total"] += count
        result["total_files"] += 1
        yield {"file": name, "count": count}


def _fill_page(result: Json, rows: Iterator[Json], request: Search) -> bool:
    """Put the rows from the offset on in `result`, as far as they fit. Return whether there were any."""
    page, room, seen = result[request.output], request.max_bytes, 0
    for seen, row in enumerate(rows, 1):
        if seen <= request.offset:
            continue
        while json_size(row) > max(request.max_bytes, PAGE_BYTES) and (row.get("before") or row.get("after")):
            row |= {"before": row["before"][1:], "after": row["after"][:-1], "context_cut": True}
        room -= json_size(row) + 1
        if page and (room < 0 or len(page) == request.max_matches):
            result["truncated"] = True
            break
        page.append(row)
    return seen > 0


def _nothing_found_hint(request: Search, tree: Tree, counts: Counter[str]) -> str | None:
    if request.glob and not counts["searched"] and os.path.isdir(request.path):
        return unmatched_glob_hint(request.glob, tree.file_names(request.path, request.root))
    if not counts["searched"] and counts["ignored"]:
        return "Every file here is ignored. Name an ignored file or folder as root to search it."
    if request.regex:
        return r"In this syntax, \| is a literal bar and | means or." if r"\|" in request.pattern else None
    if _LOOKS_LIKE_A_REGEX.search(request.pattern):
        as_regex = request._replace(regex=True, context=0)
        with suppress(ToolError, OutOfTime), closing(_matches(as_regex, tree, Counter())) as matches:
            if first := next(matches, None):
                place = f"{first['file']}:{first['line']}"
                return f"pattern was taken as literal text. With regex: true it matches, first at {place}."
    return None
