"""Reading a terminal screen: its lines, an agent's input box, and the answer above that box."""

import re
from dataclasses import dataclass

from herdr_mcp.agents.text import inert

NOTHING = re.compile(r"(?!)")

_MAX_LINES = 120
_MAX_COLUMNS = 1000
_MAX_FOOTER_LINES = 16  # under an input box: hints, a status line, a list of commands or of jobs
_GUESSED_BOX_LINES = 8
_SCROLLING_ROWS = 3  # a box this tall may have scrolled without saying so

_BORDER = re.compile(r"[╭╰]?[─━]{2}")  # an indented one is part of some text
_ROWS_ABOVE = re.compile(r"^─+ ↑ \d+ more ─")
_DECORATION = re.compile(r"[\s─━╌═▔╭╮╰╯│]*")
_BULLET = re.compile(r"^[⏺●•] ")
_PROMPT_ROW = re.compile(r" *[❯›>]( |$)")
_SHELL_ROW = re.compile(r" *(?:[❯›>] *)?!")
_SHELL_HINT = re.compile(r"(bash|shell) mode", re.I)
_KEY_NAME = re.compile(r"\b(enter|esc)\b", re.I)

_STYLE_CODE = re.compile(r"\x1b\[([\d;:]*)m")
_COLOUR = re.compile(r"\b[345]8;(?:5;\d+|2;\d+;\d+;\d+)")
_FAINT, _INVERSE = "\U000f0000", "\U000f0001"  # private-use characters, in place of those so styled
# A drawn cursor hides the faintness of a suggestion's first character.
_SUGGESTION = re.compile(rf"\A{_INVERSE}(?= ?{_FAINT})|{_FAINT}")


@dataclass(frozen=True, slots=True, kw_only=True)
class BoxStyle:
    """How one kind of agent draws its input box: between two borders, at the bottom of the screen."""

    marker: re.Pattern[str]  # how its first row begins
    long_paste: re.Pattern[str]  # what it shows in place of a long paste
    placeholder: re.Pattern[str] = NOTHING  # what it shows when empty; any faint text counts as that too
    unframed_footer: re.Pattern[str] | None = None  # marks out a box that is drawn with no borders
    starting: re.Pattern[str] = NOTHING  # the footer, while the program is not yet ready
    working: re.Pattern[str] | None = None  # the top border, during a turn that Herdr can't see


@dataclass(frozen=True, slots=True)
class InputBox:
    """An agent's input box: what is typed in it, and where on the screen it is."""

    text: str  # as it is shown, so wrapped, and perhaps scrolled
    top: int  # the index of its first line, border included
    end: int  # and of the line after its last
    may_be_scrolled: bool = False  # so that it shows only the end of its text
    starting: bool = False
    working: bool = False


def screen_lines(screen: str) -> list[str]:
    """Split a screen into plain lines, without the sides of any frame."""
    lines = [line[:_MAX_COLUMNS].rstrip() for line in inert(screen).rstrip().split("\n")[-_MAX_LINES:]]
    unframed = (line[1:-1].rstrip() if line[:1] == line[-1:] == "│" else line for line in lines)
    return [line.replace("\xa0", " ") for line in unframed]


def find_box(lines: list[str], style: BoxStyle) -> InputBox | None:
    """Find the input box, if the screen ends with one."""
    if span := _between_borders(lines):
        top, end = span
        rows = lines[top + 1 : end - 1]
    elif style.unframed_footer and (span := _above_footer(lines, style.marker, style.unframed_footer)):
        top, end = span
        rows = lines[top:end]
    else:
        return None
    scrolled = bool(_ROWS_ABOVE.search(lines[top]))  # and then the row with the marker is out of sight
    marker = style.marker.match(rows[0]) if rows else None
    if not marker and not scrolled:
        return None
    text = "\n".join(rows)[marker.end() if marker else 0 :].strip()
    return InputBox(
        "" if style.placeholder.fullmatch(text) else text,
        top,
        end,
        may_be_scrolled=scrolled or len(rows) >= _SCROLLING_ROWS,
        starting=bool(style.starting.search("\n".join(lines[end:]).strip("\n"))),
        working=bool(style.working and style.working.search(lines[top])),
    )


def typed_text(styled_screen: str, style: BoxStyle, box: InputBox) -> str:
    """Return the box's text without what is faint: a placeholder, or a suggestion that nobody typed.

    If the styled screen shows something else, as when the owner has scrolled, all of the text counts.
    """
    styled = find_box(screen_lines(styled_screen), style)
    if styled is None or styled.text != box.text:
        return box.text
    plain, marked = (
        "\n".join(screen_lines(screen)[styled.top : styled.end])
        for screen in (styled_screen, _styles_marked(styled_screen))
    )
    marks = _SUGGESTION.sub(_FAINT, marked[plain.rfind(box.text) :])
    return "".join(char for char, mark in zip(box.text, marks, strict=False) if mark != _FAINT).strip()


def latest_answer(lines: list[str], box: InputBox | None) -> list[str]:
    """Return the lines between the last prompt and the input box. With no `box`, its place is guessed."""
    prompts = [at for at, line in enumerate(lines[: box.top] if box else lines) if _PROMPT_ROW.match(line)]
    if box:
        lines = lines[: box.top]
    elif prompts and _looks_like_a_box(lines, prompts[-1]):
        lines = lines[: prompts.pop()]
    return lines[prompts[-1] + 1 :] if prompts else lines


def in_shell_mode(lines: list[str]) -> bool:
    """Tell whether the input box starts with `!`, so that whatever is added would run as a command."""
    rows = [at for at, line in enumerate(lines) if _PROMPT_ROW.match(line) or _SHELL_ROW.match(line)]
    if not rows or not _SHELL_ROW.match(lines[at := rows[-1]]):
        return False
    hinted = len(lines) - at <= _GUESSED_BOX_LINES and any(map(_SHELL_HINT.search, lines[at + 1 :]))
    return hinted or _looks_like_a_box(lines, at)


def asks_for_a_key(lines: list[str]) -> bool:
    """Tell whether the screen ends by naming Enter or Esc, as a program that waits for someone does."""
    return any(map(_KEY_NAME.search, list(filter(None, lines))[-2:]))


def is_decoration(line: str) -> bool:
    """Tell whether a line is blank or holds only a frame's characters."""
    return bool(_DECORATION.fullmatch(line))


def joined(lines: list[str], count: int) -> str | None:
    """Join the last `count` lines that say something."""
    kept = [_BULLET.sub("", line.strip()) for line in lines]
    return "\n".join([line for line in kept if not is_decoration(line)][-count:]) or None


def _between_borders(lines: list[str]) -> tuple[int, int] | None:
    borders = [at for at, line in enumerate(lines) if _BORDER.match(line)]
    if not borders or len(lines) - borders[-1] - 1 > _MAX_FOOTER_LINES:
        return None
    bottom = borders.pop()
    # A rule in the typed text is shorter. A border with a title in wide characters is too, but less so.
    top = next((at for at in reversed(borders) if len(lines[at]) > 0.75 * len(lines[bottom])), None)
    return None if top is None else (top, bottom + 1)


def _above_footer(
    lines: list[str], marker: re.Pattern[str], footer: re.Pattern[str]
) -> tuple[int, int] | None:
    gap = max((at for at, line in enumerate(lines) if not line), default=0)
    top = max((at for at in range(gap) if lines[at][:1].strip()), default=None)
    if top is None or not marker.match(lines[top]) or asks_for_a_key(lines[gap:]):
        return None
    return (top, gap) if any(map(footer.search, lines[gap:])) else None


def _looks_like_a_box(lines: list[str], at: int) -> bool:
    """Tell an input box's row from an echoed prompt, which has text and no border above it."""
    framed = at > 0 and bool(lines[at - 1]) and is_decoration(lines[at - 1])
    return len(lines) - at <= _GUESSED_BOX_LINES and (
        framed or len(lines[at].strip()) == 1 or "›" in lines[at]
    )


def _styles_marked(styled_screen: str) -> str:
    """Replace each faint or inverse character with its mark, so that all keep their places."""
    first, *rest = _STYLE_CODE.split(styled_screen)
    pieces, faint, inverse = [first], False, False
    for codes, text in zip(rest[::2], rest[1::2], strict=True):
        for code in _COLOUR.sub("colour", codes).split(";"):
            faint = code == "2" or (faint and code not in ("", "0", "22"))
            inverse = code == "7" or (inverse and code not in ("", "0", "27"))
        mark = _FAINT if faint else _INVERSE
        pieces.append(re.sub(r"[^\s│]", mark, inert(text)) if faint or inverse else text)
    return "".join(pieces)
