"""Setting one value in an editor's JSON settings, which may hold comments and trailing commas.

The value is spliced into the text, so that every other byte of the file stays as the owner left it.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*.*?\*/", re.S)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])", re.S)
_SEPARATORS = re.compile(r"[\s,:]*")
_value_at = json.JSONDecoder().raw_decode


def parse(text: str) -> Any:
    """Return what `text` holds, or raise ValueError. An empty file holds an empty object."""
    return json.loads(_plain(text).rstrip() or "{}")


def with_value(text: str, keys: Sequence[str], value: object) -> str:
    """Return `text` with `value` under `keys`. It must parse, with an object or nothing at each step."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if not _plain(text).strip():
        text = f"{text.rstrip()}{newline}{{}}{newline}".lstrip()
    plain = _plain(text)
    indent = found[1] if (found := re.search(r'^([ \t]+)"', plain, re.M)) else "  "

    def written(item: object, depth: int) -> str:
        return json.dumps(item, indent=indent).replace("\n", newline + indent * depth)

    start = end = plain.index("{")
    for depth, key in enumerate(keys, 1):
        members = _members(plain, start)
        if key not in members:
            for inner in reversed(keys[depth:]):
                value = {inner: value}
            member = f"{newline}{indent * depth}{json.dumps(key)}: {written(value, depth)}"
            after = "," if members else newline + indent * (depth - 1)
            return text[: start + 1] + member + after + text[start + 1 :]
        start, end = members[key]
    return text[:start] + written(value, len(keys)) + text[end:]


def _plain(text: str) -> str:
    """Turn comments and trailing commas into spaces, so that positions and line numbers hold."""
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    return text


def _members(plain: str, start: int) -> dict[str, tuple[int, int]]:
    """Find where each value starts and ends, in the object that opens at `start`."""

    def next_token(position: int) -> int:
        found = _SEPARATORS.match(plain, position)
        return found.end() if found else position

    members, position = {}, next_token(start + 1)
    while plain[position] != "}":
        key, position = _value_at(plain, position)
        value_start = next_token(position)
        value_end = _value_at(plain, value_start)[1]
        members[key] = value_start, value_end
        position = next_token(value_end)
    return members
