"""Which ignore rules hold in a folder. They are read as data; Git is not run."""

import os
import re
from collections.abc import Set
from contextlib import suppress
from functools import lru_cache

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.files.encoding import UTF8, detect_in
from herdr_mcp.workstation.opening import read_whole, reading
from herdr_mcp.workstation.search.globs import Patterns

# Each with the length of its folder's path. The first that has a verdict decides.
Rules = tuple[tuple[int, Patterns], ...]

IGNORE_FILES = (".gitignore", ".ignore", ".rgignore")
_SOURCES = (".git", *IGNORE_FILES)
_MAX_BYTES = 1024 * 1024
_TRAILING_SPACE = re.compile(r"(?<![\\ ]) +\Z")
_EXCLUDES_FILE = re.compile(r'(?im)^[ \t]*excludesfile[ \t]*=[ \t]*"?([^"#;\r\n]*)')


def ignores(rules: Rules, path: str, is_dir: bool) -> bool:
    """Say whether the rules ignore the entry at this absolute path."""
    for length, patterns in rules:
        if (verdict := patterns.verdict(path[length:], is_dir)) is not None:
            return verdict
    return False


def rules_above(folder: str, root: str) -> Rules:
    """Collect the rules from the top of the checkout, or else of the root, down to the folder's parent.

    Rules that would hide everything are left out if they come from above the root, as when a home folder
    is a checkout that ignores `*`, or if the caller named a folder that they ignore.
    """
    chain = [folder]
    while chain[-1] != "/" and not os.path.lexists(os.path.join(chain[-1], ".git")):
        chain.append(os.path.dirname(chain[-1]))
    if not os.path.lexists(os.path.join(chain[-1], ".git")):
        chain = [path for path in chain if len(path) >= len(root)]
    rules: Rules = ()
    for parent in reversed(chain[1:]):
        present = {name for name in _SOURCES if os.path.lexists(os.path.join(parent, name))}
        rules = rules_in(parent, present, rules)
    is_ignored, any_file = ignores(rules, folder, True), os.path.join(folder, "\0")
    return tuple(
        (length, patterns)
        for length, patterns in rules
        if not ((is_ignored or length <= len(root)) and patterns.verdict(any_file[length:], False))
    )


def rules_in(folder: str, names: Set[str], inherited: Rules) -> Rules:
    """Add the rules of a folder, which has these names in it, to those from above."""
    if names.isdisjoint(_SOURCES):
        return inherited
    paths = [os.path.join(folder, name) for name in IGNORE_FILES if name in names]
    if ".git" in names:  # a checkout starts afresh
        paths, inherited = [*_checkout_wide(folder), *paths], ()
    length = len(folder.rstrip("/")) + 1
    return tuple((length, found) for path in reversed(paths) if (found := _parse(_text(path)))) + inherited


def _checkout_wide(top: str) -> list[str]:
    """Return the paths of the owner's global ignore file and of the checkout's `info/exclude`."""
    git = os.path.join(top, ".git")
    if not os.path.isdir(git):  # a submodule or a linked worktree
        git = os.path.join(top, _text(git).removeprefix("gitdir:").strip())
        git = os.path.join(git, _text(_real(os.path.join(git, "commondir"))).strip())
    settings = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    personal = f"{settings}/git/ignore"
    for config in (f"{settings}/git/config", "~/.gitconfig"):
        if found := _EXCLUDES_FILE.findall(_text(_real(config))):
            personal = found[-1].strip()
    return [_real(personal), _real(os.path.join(git, "info/exclude"))]


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


def _text(path: str) -> str:
    with suppress(OSError, ToolError), reading(path) as (descriptor, status):
        data = read_whole(descriptor, status, path, _MAX_BYTES)
        encoding = detect_in(data) or UTF8
        return encoding.decoder().decode(data[len(encoding.bom) :], True).replace("\0", "")
    return ""


@lru_cache(maxsize=1024)
def _parse(text: str) -> Patterns | None:
    lines = [line for line in text.replace("\r\n", "\n").split("\n") if line and not line.startswith("#")]
    return Patterns(_TRAILING_SPACE.sub("", line) for line in lines) if lines else None
