"""Git's wildcard patterns, for ignore files and for the `glob` argument. `pathspec` reads the syntax."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.search.pattern import without_posix_classes

_NAME_AT_ANY_DEPTH = re.compile(r"(?:/?(?:\*\*/)+)?([^/]+)")
_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_MAX_ALTERNATIVES = 256
_NAMES_TRIED_FOR_A_HINT = 50_000


class Patterns:
    """The lines of one ignore file.

    A pattern is asked about one entry, never about the folders above it, since a walk doesn't enter an
    ignored folder. The patterns are joined: trying each in turn would cost more than searching the file.
    """

    def __init__(self, lines: Iterable[str]) -> None:
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

        self._negated: list[bool] = []
        groups: dict[tuple[bool, bool], list[str]] = {}
        for line in lines:
            pattern = line.removeprefix("!")
            body = re.sub(r"(^|/)\*\*$", r"\1**/*", without_posix_classes(pattern.removesuffix("/")))
            name = _NAME_AT_ANY_DEPTH.fullmatch(body)
            with suppress(ValueError, re.error):  # like Git, pass over a pattern that makes no sense
                regex = GitIgnoreSpecPattern("/" + (name[1] if name else body.removeprefix("/"))).regex
                if regex is None:
                    continue
                unnamed = re.sub(r"\(\?P<\w+>", "(?:", regex.pattern)
                for is_dir in (True,) if pattern.endswith("/") else (True, False):
                    groups.setdefault((is_dir, not name), []).append(f"{unnamed}(?P<p{len(self._negated)}>)")
                self._negated.append(pattern != line)
        self._regexes = {key: re.compile("|".join(reversed(group)), re.S) for key, group in groups.items()}

    def verdict(self, relative: str, is_dir: bool) -> bool | None:
        """Judge by the last pattern that matches: True, or False if it is negated. None if none does."""
        last = -1
        for anchored, subject in ((False, relative.rpartition("/")[2]), (True, relative)):
            if (regex := self._regexes.get((is_dir, anchored))) and (found := regex.fullmatch(subject)):
                last = max(last, int((found.lastgroup or "")[1:]))
        return None if last < 0 else not self._negated[last]


def glob_filter(glob: str) -> Callable[[str, bool], bool]:
    """Return a test of a relative name and whether it is a folder.

    The syntax is an ignore file's, plus `{a,b}`. A leading `!` excludes, and `dir/` means all that is in it.
    """
    excludes = glob.startswith("!")
    globs = [glob.removeprefix("!")]
    for index, text in enumerate(globs):
        if braces := _BRACES.search(text):
            before, after = text[: braces.start()], text[braces.end() :]
            globs += (before + choice + after for choice in braces[1].split(","))
            globs[index] = ""
        if len(globs) > _MAX_ALTERNATIVES:
            raise ToolError("invalid_params", f"glob has more than {_MAX_ALTERNATIVES} alternatives.")
    globs = [text[1:] if text.startswith("./") else text for text in globs if text]
    folders = [text.rstrip("/") for text in globs if excludes or text.endswith("/")]
    patterns = Patterns([*globs, *(f"{text}/**" if "/" in text else f"**/{text}/**" for text in folders)])
    return lambda relative, is_dir: bool(patterns.verdict(relative, is_dir)) != excludes


def relative_glob(glob: str, folder: str) -> str:
    """Rewrite a glob that is a full path into `folder` so that it starts there. Others are left alone."""
    body, prefix = glob.removeprefix("!"), folder.rstrip("/") + "/"
    if body.startswith(("/", "~/")) and "\0" not in body:
        path = os.path.realpath(os.path.expanduser(body)) + "/" * body.endswith("/")
        if path.startswith(prefix):
            return glob.removesuffix(body) + "/" + (path.removeprefix(prefix) or "**")
    return glob


def unmatched_glob_hint(glob: str, names: Iterable[str]) -> str:
    """Say which nearby glob would have matched one of `names`, the files at every depth."""
    names = list(islice(names, _NAMES_TRIED_FOR_A_HINT))
    inner = glob.removeprefix("./").lstrip("/")
    listed = "{" + glob.replace(" ", "") + "}"
    for nearby in (glob, f"**/{inner}", f"{inner}/", listed, os.path.basename(glob) or glob):
        wanted = glob_filter(nearby)
        if example := next((name for name in names if wanted(name, False)), None):
            change = "recursive: true" if nearby == glob else f"glob {show_name(nearby)}"
            return f"No name matches glob. With {change}, {show_name(example)} would."
    return "No name matches glob, which is relative to the folder given and passes over ignored files."
