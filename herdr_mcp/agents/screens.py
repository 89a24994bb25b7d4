"""An agent's last words as its screen shows them, for when there is no transcript to read."""

import re

from herdr_mcp.agents.dialogs import screen_lines

_KEPT_LINES = 40
_INPUT_BOX_LINES = 8
_INPUT_ROW = re.compile(r" *[❯›>]( |$)")
_SHELL_ROW = re.compile(r" *(?:[❯›>] *)?!")
_SHELL_HINT = re.compile(r"(bash|shell) mode", re.I)
_DECORATION = re.compile(r"[\s─━╌═╭╮╰╯│]*")


def last_words(screen: str) -> str | None:
    """What stands between the last prompt and the input box."""
    lines = screen_lines(screen)
    prompts = [at for at, line in enumerate(lines) if _INPUT_ROW.match(line)]
    if prompts and _is_input_box(lines, prompts[-1]):
        lines = lines[: prompts.pop()]
    start = prompts[-1] + 1 if prompts else 0
    return _joined(lines[start:])


def in_shell_mode(screen: str) -> bool:
    """Whether the input box starts with `!`, so that whatever is added to it would run as a command."""
    lines = screen_lines(screen)
    rows = [at for at, line in enumerate(lines) if _INPUT_ROW.match(line) or _SHELL_ROW.match(line)]
    if not rows or not _SHELL_ROW.match(lines[at := rows[-1]]):
        return False
    hinted = len(lines) - at <= _INPUT_BOX_LINES and any(map(_SHELL_HINT.search, lines[at + 1 :]))
    return hinted or _is_input_box(lines, at)


def bottom_of(screen: str, count: int = 15) -> str | None:
    return _joined([line for line in screen_lines(screen) if line][-count:])


def _is_input_box(lines: list[str], at: int) -> bool:
    """An echoed prompt looks the same, but has text and no border above it."""
    framed = at > 0 and bool(lines[at - 1]) and bool(_DECORATION.fullmatch(lines[at - 1]))
    return len(lines) - at <= _INPUT_BOX_LINES and (framed or len(lines[at].strip()) == 1 or "›" in lines[at])


def _joined(lines: list[str]) -> str | None:
    kept = [line.strip().removeprefix("⏺ ").removeprefix("● ") for line in lines]
    return "\n".join([line for line in kept if not _DECORATION.fullmatch(line)][-_KEPT_LINES:]) or None
