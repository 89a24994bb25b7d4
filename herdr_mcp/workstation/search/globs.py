"""Git's wildcard patterns, for ignore files and for the `glob` argument.

A pattern matches one entry and says nothing of what is inside it, since a walk never enters an ignored
folder. Libraries that match whole paths get negations in nested ignore files wrong.
"""

import re
from collections.abc import Callable, Iterable

from herdr_mcp.contract.results import ToolError

POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_TOKEN = re.compile(r"\\.|(?<![^/])\*{2,}(?:/|\Z)|\*+|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]|.", re.S)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.S)
_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_MAX_ALTERNATIVES = 256


class Patterns:
    def __init__(self, lines: Iterable[str]) -> None:
        self._negated: list[bool] = []
        groups: dict[tuple[bool, bool], list[str]] = {}
        for line in lines:
            pattern = line.removeprefix("!")
            if not (body := pattern.removesuffix("/")):
                continue
            regex = "".join(map(_translate, _TOKEN.findall(body.removeprefix("/"))))
            for is_dir in (True, False) if body == pattern else (True,):
                # The empty group comes last, so that a mismatch costs only its first character.
                groups.setdefault((is_dir, "/" in body), []).append(f"{regex}(?P<p{len(self._negated)}>)")
            self._negated.append(pattern != line)
        self._regexes = {key: re.compile("|".join(reversed(group)), re.S) for key, group in groups.items()}

    def verdict(self, relative: str, is_dir: bool) -> bool | None:
        """By the last pattern that matches: True, or False if it is negated. None if none does."""
        last = -1
        for anchored, subject in ((False, relative.rpartition("/")[2]), (True, relative)):
            if (regex := self._regexes.get((is_dir, anchored))) and (found := regex.fullmatch(subject)):
                last = max(last, int((found.lastgroup or "")[1:]))
        return None if last < 0 else not self._negated[last]


def _translate(token: str) -> str:
    if token.startswith("*"):
        return "(?:.*/)?" if token.endswith("/") else "[^/]*" if token == "*" else ".*"
    if token == "?":
        return "[^/]"
    if token.startswith("[") and len(token) > 1:
        negated = token[1] in "!^"
        members = ""
        for name, first, last in _MEMBER.findall(token[1 + negated : -1]):
            upto = f"-{re.escape(last)}" if last > first else ""
            members += POSIX_CLASSES.get(name, "") if name else re.escape(first) + upto
        return f"(?!/)[{'^' * negated}{members}]" if members else "(?!)"
    return re.escape(token[-1])


def glob_filter(glob: str) -> Callable[[str, bool], bool]:
    """As in an ignore file, plus `{a,b}`. A leading `!` excludes, and `dir/` means all that is in it."""
    excludes = glob.startswith("!")
    globs = [glob.removeprefix("!")]
    for index, text in enumerate(globs):
        if braces := _BRACES.search(text):
            globs += (
                text[: braces.start()] + choice + text[braces.end() :] for choice in braces[1].split(",")
            )
            globs[index] = ""
        if len(globs) > _MAX_ALTERNATIVES:
            raise ToolError("invalid_params", f"glob has more than {_MAX_ALTERNATIVES} alternatives.")
    globs = [text[1:] if text.startswith("./") else text for text in globs]
    folders = [text.rstrip("/") for text in globs if text and (excludes or text.endswith("/"))]
    patterns = Patterns([*globs, *(f"{text}/**" if "/" in text else f"**/{text}/**" for text in folders)])
    return lambda relative, is_dir: bool(patterns.verdict(relative, is_dir)) != excludes
