"""Refusing deep or teeming JSON before it is parsed.

On Pyodide the parser overflows the engine's stack instead of raising RecursionError. That ends the
interpreter, and with it every later request to the edge. And a body of `[{},{},...]` parses
into twenty times its size, which is more memory than a Worker has.
"""

import re
from itertools import accumulate

from herdr_mcp.contract.limits import MAX_JSON_DEPTH, MAX_JSON_VALUES

_NOT_BRACKETS = re.compile(r"[^\[\]{}]+")
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}


def _without_escapes(text: str) -> str:
    return text.replace("\\\\", "").replace('\\"', "")


def _outside_strings(unescaped: str) -> str:
    return "".join(unescaped.split('"')[::2])


def modest(text: str) -> str:
    """`shallow`, for what a client sent: it also refuses more than about `MAX_JSON_VALUES` values."""
    if len(text) > 2 * MAX_JSON_VALUES:
        unescaped = _without_escapes(text)
        # A member has at most four quotes. They are counted first, since splitting at them costs memory too.
        if unescaped.count('"') > 4 * MAX_JSON_VALUES or (
            sum(map(_outside_strings(unescaped).count, ",[{")) > MAX_JSON_VALUES
        ):
            raise ValueError(f"it holds more than {MAX_JSON_VALUES} values")
    return shallow(text)


def shallow(text: str) -> str:
    """`text`, for `json.loads`. Raises ValueError if it nests deeper than `MAX_JSON_DEPTH`."""
    if text.count("[") + text.count("{") > MAX_JSON_DEPTH:
        outside_strings = _outside_strings(_without_escapes(text))
        depths = accumulate(map(_STEP.__getitem__, _NOT_BRACKETS.sub("", outside_strings)))
        if any(map(MAX_JSON_DEPTH.__lt__, depths)):
            raise ValueError(f"it is nested more than {MAX_JSON_DEPTH} deep")
    return text
