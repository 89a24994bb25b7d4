"""Refusing deep JSON before it is parsed.

On Pyodide the parser overflows the engine's stack instead of raising RecursionError. That ends the
interpreter, and with it every later request to the edge.
"""

import re
from itertools import accumulate

from herdr_mcp.contract.limits import MAX_JSON_DEPTH

_NOT_BRACKETS = re.compile(r"[^\[\]{}]+")
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}


def shallow(text: str) -> str:
    """`text`, for `json.loads`. Raises ValueError if it nests deeper than `MAX_JSON_DEPTH`."""
    if text.count("[") + text.count("{") > MAX_JSON_DEPTH:
        outside_strings = "".join(text.replace("\\\\", "").replace('\\"', "").split('"')[::2])
        depths = accumulate(map(_STEP.__getitem__, _NOT_BRACKETS.sub("", outside_strings)))
        if any(map(MAX_JSON_DEPTH.__lt__, depths)):
            raise ValueError(f"it is nested more than {MAX_JSON_DEPTH} deep")
    return text
