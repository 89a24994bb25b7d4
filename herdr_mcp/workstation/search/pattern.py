"""Compiling a search pattern, which is literal text or a regex in Python's syntax."""

import re
import warnings
from unicodedata import normalize

from herdr_mcp.contract.results import ToolError

_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": " \t-\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


def without_posix_classes(text: str) -> str:
    """Spell out classes such as `[:digit:]`, which neither `re` nor `pathspec` knows."""
    return re.sub(r"\[:(\w+):\]", lambda found: _POSIX_CLASSES.get(found[1], found[0]), text)


def compile_pattern(text: str, *, regex: bool, case_insensitive: bool) -> re.Pattern[str]:
    text = text.removesuffix("\n").removesuffix("\r") or text
    if "\n" in text:
        raise ToolError("invalid_params", "A search matches within one line, and pattern has a line break.")
    # An accent may be part of its letter or follow it, and looks the same either way.
    spellings = sorted({text, normalize("NFC", text), normalize("NFD", text)})
    source = without_posix_classes(text) if regex else "|".join(map(re.escape, spellings))
    try:
        with warnings.catch_warnings(action="ignore"):
            return re.compile(source, re.IGNORECASE if case_insensitive else 0)
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        hint = "The syntax is Python's. Leave regex off to search for the text as it is."
        raise ToolError("invalid_params", f"pattern is not a valid regex: {error}.", hint=hint) from None
