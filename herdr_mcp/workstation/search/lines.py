"""Matching one file line by line, in any encoding and in bounded memory."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import compress, count

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.workstation.files.encoding import Encoding, detect, line_break, shown
from herdr_mcp.workstation.opening import chunks, reading

_CHUNK_BYTES = 256 * 1024
_MAX_LINE_CHARS = 8 * 1024 * 1024
_SHOWN_CHARS = 400


def matches_in(path: str, pattern: re.Pattern[str], context: int, counts: Counter[str]) -> Iterator[Json]:
    """Yield the file's matching lines, and count it as `searched` or under the reason why it wasn't."""
    try:
        with reading(path) as (descriptor, _):
            encoding = detect(partial(os.pread, descriptor))
            counts["searched" if encoding else "binary"] += 1
            if encoding:
                yield from _matches(_blocks(descriptor, encoding, counts), pattern, context)
    except (OSError, ToolError):
        counts["unreadable"] += 1


def _blocks(descriptor: int, encoding: Encoding, counts: Counter[str]) -> Iterator[str]:
    """Yield whole lines, with LF between them and none after the last."""
    decoder, rest, mark, overlong = encoding.decoder(), "", "", False
    for chunk in chunks(descriptor, _CHUNK_BYTES, len(encoding.bom)):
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


def _matches(blocks: Iterator[str], pattern: re.Pattern[str], context: int) -> Iterator[Json]:
    first = 1  # the number of the block's first line
    earlier: list[str] = []
    waiting: list[Json] = []  # for the lines after them, which may be in the next block
    for block in blocks:
        lines = block.split("\n")
        for match in waiting:
            match["after"] += map(_cut, lines[: context - len(match["after"])])
        for index in compress(count(), map(pattern.search, lines)):
            match = {"line": first + index, **_excerpt(lines[index], pattern)}
            if context:
                before = (earlier + lines[max(index - context, 0) : index])[-context:]
                after = lines[index + 1 : index + 1 + context]
                match |= {"before": list(map(_cut, before)), "after": list(map(_cut, after))}
            waiting.append(match)
            while waiting and len(waiting[0].get("after", ())) == context:
                yield waiting.pop(0)
        first += len(lines)
        earlier = (earlier + lines[-context:])[-context:] if context else []
    yield from waiting


def _excerpt(line: str, pattern: re.Pattern[str]) -> Json:
    if len(line) <= _SHOWN_CHARS or not (found := pattern.search(line)):
        return {"content": shown(line)}
    start = max(found.start() - _SHOWN_CHARS // 4, 0)
    return {"content": shown(line[start : start + _SHOWN_CHARS]), "truncated": True, "line_offset": start}


def _cut(line: str) -> str:
    return shown(line if len(line) <= _SHOWN_CHARS else line[:_SHOWN_CHARS] + "…")
