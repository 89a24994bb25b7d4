"""Refusing JSON that is too deep, or has too many values, before it is parsed.

On Pyodide the parser overflows the engine's stack instead of raising RecursionError. That ends the
interpreter, and with it every later request to the edge. And a body of `[{},{},...]` parses
into twenty times its size, which is more memory than a Worker has.
"""

import re
from itertools import accumulate
from json.decoder import scanstring  # type: ignore[attr-defined]

from herdr_mcp.contract.limits import MAX_JSON_DEPTH, MAX_JSON_VALUES

_NOT_BRACKETS = re.compile(r"[^\[\]{}]+")
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}


def check_depth_and_size(text: str) -> str:
    """Return a client's JSON text, or raise ValueError if it is too deep or has too many values."""
    if len(text) <= 2 * MAX_JSON_VALUES:
        return check_depth(text)
    # A member has at most two strings.
    structure = _outside_strings(text, max_strings=2 * MAX_JSON_VALUES)
    if structure is None or sum(map(structure.count, ",[{")) > MAX_JSON_VALUES:
        raise ValueError(f"it holds more than {MAX_JSON_VALUES} values")
    _require_shallow(structure)
    return text


def check_depth(text: str) -> str:
    """Return JSON text, or raise ValueError if it nests deeper than `MAX_JSON_DEPTH`."""
    if text.count("[") + text.count("{") > MAX_JSON_DEPTH:
        _require_shallow(_outside_strings(text, max_strings=len(text)) or "")
    return text


def _outside_strings(text: str, max_strings: int) -> str | None:
    """Return JSON text without its strings, or None if it has too many. A broken one raises ValueError."""
    pieces: list[str] = []
    end = 0
    while (start := text.find('"', end)) >= 0:
        if len(pieces) == max_strings:
            return None
        pieces.append(text[end:start])
        end = scanstring(text, start + 1)[1]
    return "".join(pieces) + text[end:]


def _require_shallow(structure: str) -> None:
    depths = accumulate(map(_STEP.__getitem__, _NOT_BRACKETS.sub("", structure)))
    if any(map(MAX_JSON_DEPTH.__lt__, depths)):
        raise ValueError(f"it is nested more than {MAX_JSON_DEPTH} deep")
