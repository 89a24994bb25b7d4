"""A search pattern, and the clues by which files that can't match it are ruled out unread by Python."""

import re
import warnings
from dataclasses import dataclass
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.search.globs import POSIX_CLASSES

_MAX_CLUES = 32
_MAX_CLUE_CHARS = 64


@dataclass(frozen=True, slots=True)
class Pattern:
    regex: re.Pattern[str]
    is_literal: bool
    clues: tuple[bytes, ...]  # ASCII; every match holds one of them. Empty if no such set is known
    folds_case: bool  # for the clues, which are then in lower case

    def may_be_in(self, data: bytes) -> bool:
        if self.folds_case:
            data = data.lower()
        return any(clue in data for clue in self.clues)


def compile_pattern(text: str, *, regex: bool, case_insensitive: bool) -> Pattern:
    text = text.removesuffix("\n").removesuffix("\r") or text
    if "\n" in text:
        raise ToolError("invalid_params", "A search matches within one line, and pattern has a line break.")
    source = re.escape(text)
    if regex:
        source = re.sub(r"\[:(\w+):\]", lambda found: POSIX_CLASSES.get(found[1], found[0]), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = re.compile(source, re.IGNORECASE if case_insensitive else 0)
            clues = _clues(_parser.parse(source))
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        hint = "The syntax is Python's. Leave regex off to search for the text as it is."
        raise ToolError("invalid_params", f"pattern is not a valid regex: {error}.", hint=hint) from None
    folds = bool(compiled.flags & re.IGNORECASE)
    return Pattern(compiled, not regex, tuple((c.lower() if folds else c).encode() for c in clues), folds)


def _clues(items: Any) -> list[str]:
    options: list[list[str]] = []
    run = ""
    for operation, value in items:
        name = str(operation)
        if name == "LITERAL" and 0 < value < 128 and value not in b"\r\n":
            run += chr(value)
            continue
        options.append([run[:_MAX_CLUE_CHARS]])
        run = ""
        if name == "SUBPATTERN" and not value[1]:  # no flags of its own
            options.append(_clues(value[3]))
        elif name.endswith("_REPEAT") and value[0] > 0:
            options.append(_clues(value[2]))
        elif name == "BRANCH" and all(branches := [_clues(branch) for branch in value[1]]):
            options.append([clue for branch in branches for clue in branch])
    options.append([run[:_MAX_CLUE_CHARS]])
    usable = [option for option in options if 0 < len(option) <= _MAX_CLUES and all(option)]
    return max(usable, key=lambda option: min(map(len, option)), default=[])
