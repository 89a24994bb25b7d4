"""Searching a file or a tree, line by line, in bounded memory."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import compress, count
from typing import NamedTuple

from herdr_mcp.contract.results import Json, compact_json
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.encoding import Encoding, detect, line_break, shown
from herdr_mcp.workstation.opening import reading
from herdr_mcp.workstation.search.content import Content
from herdr_mcp.workstation.search.deadline import OutOfTime
from herdr_mcp.workstation.search.globs import glob_filter
from herdr_mcp.workstation.search.pattern import Pattern, compile_pattern
from herdr_mcp.workstation.search.sieve import Sieve
from herdr_mcp.workstation.search.tree import Tree

_MAX_LINE_CHARS = 8 * 1024 * 1024
_SHOWN_CHARS = 400


class Search(NamedTuple):
    path: str
    root: str
    pattern: str
    regex: bool
    case_insensitive: bool
    glob: str | None
    context: int
    max_matches: int
    max_bytes: int
    offset: int


def search(request: Search, tree: Tree, sieve: Sieve) -> Json:
    pattern = compile_pattern(request.pattern, regex=request.regex, case_insensitive=request.case_insensitive)
    counts: Counter[str] = Counter()
    if os.path.isdir(request.path):
        folder, paths = request.path, _files(request, tree, counts)
    else:
        with reading(request.path):
            folder, paths = os.path.dirname(request.path), iter([request.path])
    matches: list[Json] = []
    result: Json = {"root": show_name(folder), "matches": matches, "truncated": False}
    room, seen = request.max_bytes, 0
    candidates = sieve.candidates(folder, paths, pattern.clues, counts)
    try:
        for path, content in candidates:
            name = show_name(path[len(folder) :].lstrip("/"))
            for match in _matches_in(content, pattern, request.context, counts):
                if (seen := seen + 1) <= request.offset:
                    continue
                match = {"file": name, **match}
                room -= len(compact_json(match).encode())
                if matches and (room < 0 or len(matches) == request.max_matches):
                    result["truncated"] = True
                    break
                matches.append(match)
            if result["truncated"]:
                break
    except OutOfTime:
        hint = (
            "The search ran out of time, so there may be more. Narrow root or glob, or simplify the pattern."
        )
        result |= {"truncated": True, "timed_out": True, "hint": hint}
    finally:
        candidates.close()
    if result["truncated"] and matches:
        result["next_offset"] = request.offset + len(matches)
    return result | {"files_searched": counts.pop("searched", 0), "skipped": dict(sorted(counts.items()))}


def _files(request: Search, tree: Tree, counts: Counter[str]) -> Iterator[str]:
    wanted = glob_filter(request.glob) if request.glob else None
    start = len(request.path.rstrip("/")) + 1
    for path, kind in tree.walk(request.path, request.root, counts):
        if wanted and not wanted(path[start:], False):
            continue
        if kind == "file":
            yield path
        elif kind != "dir":
            counts["symlink" if kind == "symlink" else "special"] += 1


def _matches_in(content: Content, pattern: Pattern, context: int, counts: Counter[str]) -> Iterator[Json]:
    reason = "binary"
    try:
        if encoding := detect(content.read_at):
            yield from _matches(_blocks(content, encoding, counts), pattern, context)
            return
    except OSError:
        reason = "unreadable"
    counts.update({reason: 1, "searched": -1})


def _blocks(content: Content, encoding: Encoding, counts: Counter[str]) -> Iterator[str]:
    """Whole lines, with LF between them and none after the last."""
    decoder, rest, mark, overlong = encoding.decoder(), "", "", False
    for chunk in content.chunks(len(encoding.bom)):
        text = decoder.decode(chunk)
        mark = mark or line_break(text)
        if mark == "\r":
            text = text.replace("\n", " ").replace("\r", "\n")
        if "\n" in text:
            block, _, rest = (rest + text[text.find("\n") if overlong else 0 :]).rpartition("\n")
            overlong = False
            yield block.replace("\r\n", "\n").removesuffix("\r") if "\r" in block else block
        elif len(rest) < _MAX_LINE_CHARS:
            rest += text
        elif not overlong:
            overlong = True
            counts["ends_of_long_lines"] += 1
    if rest := rest + decoder.decode(b"", True):
        yield rest


def _matches(blocks: Iterator[str], pattern: Pattern, context: int) -> Iterator[Json]:
    first = 1  # the number of the block's first line
    earlier: list[str] = []
    waiting: list[Json] = []  # for the lines after them, which may be in the next block
    uncounted = None  # the last block, whose lines are counted only if another follows
    for block in blocks:
        first += 0 if uncounted is None else uncounted.count("\n") + 1
        lines = block.split("\n") if context else []
        for match in waiting:
            match["after"] += map(_cut, lines[: context - len(match["after"])])
        for index, line in _matching_lines(block, pattern):
            match = {"line": first + index, **_excerpt(line, pattern)}
            if context:
                before = (earlier + lines[max(index - context, 0) : index])[-context:]
                after = lines[index + 1 : index + 1 + context]
                match |= {"before": list(map(_cut, before)), "after": list(map(_cut, after))}
            waiting.append(match)
            while waiting and len(waiting[0].get("after", ())) == context:
                yield waiting.pop(0)
        uncounted = block
        earlier = (earlier + lines[-context:])[-context:]
    yield from waiting


def _matching_lines(block: str, pattern: Pattern) -> Iterator[tuple[int, str]]:
    if pattern.landmark is None:
        lines = block.split("\n")
        yield from ((index, lines[index]) for index in compress(count(), map(pattern.regex.search, lines)))
        return
    index = counted = end = 0
    while (found := pattern.landmark(block, end)) >= 0:
        index += block.count("\n", counted, found)
        counted, end = found, block.find("\n", found)
        end = len(block) if end < 0 else end
        if pattern.regex.search(line := block[block.rfind("\n", 0, counted) + 1 : end]):
            yield index, line


def _excerpt(line: str, pattern: Pattern) -> Json:
    if len(line) <= _SHOWN_CHARS or not (found := pattern.regex.search(line)):
        return {"content": shown(line)}
    start = max(found.start() - _SHOWN_CHARS // 4, 0)
    return {"content": shown(line[start : start + _SHOWN_CHARS]), "truncated": True, "line_offset": start}


def _cut(line: str) -> str:
    return shown(line if len(line) <= _SHOWN_CHARS else line[:_SHOWN_CHARS] + "…")
