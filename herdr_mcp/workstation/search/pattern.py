"""A search pattern, and the clues by which files that can't match it are ruled out unread by Python."""

import re
import warnings
from collections.abc import Callable
from re import _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple
from unicodedata import normalize

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.search.globs import POSIX_CLASSES

_MAX_WORDS = 32
MAX_WORD_CHARS = 64
_TELLING_CHARS = 3  # a shorter word is nearly everywhere


class Clues(NamedTuple):
    """A file that matches has one of these ASCII words or, if there are none, a byte that isn't ASCII."""

    words: tuple[bytes, ...]
    any_case: bool  # the words are then in lower case

    def are_in(self, data: bytes) -> bool:
        if not self.words:
            return not data.isascii()
        if self.any_case:
            data = data.lower()
        return any(word in data for word in self.words)

    def for_ripgrep(self) -> str:
        words = "|".join("".join(f"\\x{byte:02x}" for byte in word) for word in self.words)
        return f"(?{'i' * self.any_case}-u)" + (words or r"[\x80-\xff]")


Finder = Callable[[str, int], int]  # as `str.find`: in this text, from this position


class Pattern(NamedTuple):
    regex: re.Pattern[str]
    landmark: Finder | None  # finds what is in every line that matches, in many lines at once
    clues: Clues | None


def compile_pattern(text: str, *, regex: bool, case_insensitive: bool) -> Pattern:
    text = text.removesuffix("\n").removesuffix("\r") or text
    if "\n" in text:
        raise ToolError("invalid_params", "A search matches within one line, and pattern has a line break.")
    # An accent may be part of its letter or follow it, and looks the same either way.
    spellings = sorted({text, normalize("NFC", text), normalize("NFD", text)})
    source = "|".join(map(re.escape, spellings))
    if regex:
        source = re.sub(r"\[:(\w+):\]", lambda found: POSIX_CLASSES.get(found[1], found[0]), text)
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = re.compile(source, re.IGNORECASE if case_insensitive else 0)
            parsed = _parser.parse(source)
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        hint = "The syntax is Python's. Leave regex off to search for the text as it is."
        raise ToolError("invalid_params", f"pattern is not a valid regex: {error}.", hint=hint) from None
    any_case = bool(compiled.flags & re.IGNORECASE)
    words = tuple((word.lower() if any_case else word).encode() for word in _words(parsed))
    landmark = None if regex else _finder(spellings, any_case)
    if regex and words and min(map(len, words)) >= _TELLING_CHARS:
        landmark = _finder([word.decode() for word in words], any_case)
    if regex:
        is_foreign = any(str(operation) == "LITERAL" and value > 127 for operation, value in parsed)
    else:
        is_foreign = not any(map(str.isascii, spellings))
    if is_foreign and min(map(len, words), default=0) < _TELLING_CHARS:
        return Pattern(compiled, landmark, Clues((), any_case))
    return Pattern(compiled, landmark, Clues(words, any_case) if words else None)


def _finder(words: list[str], any_case: bool) -> Finder:
    if len(words) == 1 and not any_case:
        return lambda text, start: text.find(words[0], start)  # several times as quick as `re`
    search = re.compile("|".join(map(re.escape, words)), re.IGNORECASE * any_case).search
    return lambda text, start: found.start() if (found := search(text, start)) else -1


def _words(items: Any) -> list[str]:
    """ASCII words of which every match of a parsed regex holds one; the longer the better."""
    options: list[list[str]] = []
    run = ""
    for operation, value in items:
        name = str(operation)
        if name == "LITERAL" and 0 < value < 128 and value not in b"\r\n":
            run += chr(value)
            continue
        options.append([run[:MAX_WORD_CHARS]])
        run = ""
        if name == "SUBPATTERN" and not value[1]:  # no flags of its own
            options.append(_words(value[3]))
        elif name.endswith("_REPEAT") and value[0] > 0:
            options.append(_words(value[2]))
        elif name == "BRANCH" and all(branches := [_words(branch) for branch in value[1]]):
            options.append([clue for branch in branches for clue in branch])
    options.append([run[:MAX_WORD_CHARS]])
    usable = [option for option in options if 0 < len(option) <= _MAX_WORDS and all(option)]
    return max(usable, key=lambda option: min(map(len, option)), default=[])
