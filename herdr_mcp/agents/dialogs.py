"""Reading a dialog off an agent's screen. An open one is in no transcript.

A dialog is a list of options with a cursor, at the very bottom of the screen. One that the agent
merely quotes has the input box beneath it, and doesn't count.
"""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

from herdr_mcp.agents.text import inert, one_line, shorten

MAX_QUESTION_CHARS = 4000
_MAX_LINES = 120
_MAX_COLUMNS = 1000
_MAX_LINES_BELOW = 16  # of the last option: its description, a preview and the hints

_ROW = re.compile(r" *(?P<cursor>[❯›>] *)?(?P<number>\d{1,2})\. +(?:\[(?P<box>.)\] *)?(?P<label>\S.*)")
_CURSOR_ROW = re.compile(r" *[❯›] +(?=\S)")
_BUTTON = re.compile(r" *(?P<cursor>❯)? *(?P<label>Next|Submit)")
_RULE = re.compile(r"[╭╰]?[─━]{3}")  # an indented one is part of a command or a diff
_HINT = re.compile(r"\b(enter|esc|tab|space|ctrl[+-]\w) to \w|press enter", re.I)
_PREVIEW = re.compile(r" {2,}[┌│└].*")
_SHORTCUT = re.compile(r" \((y|n|esc)\)$")
_PARTS = re.compile(r" *←? *[☐☒]")
_NUMBERED_PART = re.compile(r" *Question \d+/\d+(?: \((\d+) unanswered\))?")
_TRUST = re.compile(r"trust (this|the) (folder|files|contents|directory)|one you trust", re.I)
_REQUEST = re.compile(r"^(Do you want|Would you like) to (?!trust)", re.M)
_YES = re.compile(r"(yes|allow|always|approve|accept|trust)\b", re.I)

FREE_TEXT = "Type something"
_CHROME = ("Chat about this", "Skip interview and plan immediately")

Kind = Literal["question", "review", "permission", "trust", "menu"]


@dataclass(frozen=True, slots=True)
class Option:
    label: str
    number: int | None = None
    ticked: bool | None = None  # None where there is no box
    shortcut: str | None = None
    role: Literal["choice", "text", "button", "chrome"] = "choice"


@dataclass(frozen=True, slots=True)
class Dialog:
    kind: Kind
    question: str
    options: tuple[Option, ...]
    cursor: int  # an index into `options`
    parts_open: int = 1  # of a form with several questions
    previews: bool = False  # then a digit only moves the cursor
    escapable: bool = field(default=False, compare=False)

    @property
    def choices(self) -> list[Option]:
        return [option for option in self.options if option.role == "choice"]

    @property
    def takes_several(self) -> bool:
        return any(option.ticked is not None for option in self.options)

    def index_of(self, role: str) -> int | None:
        return next((index for index, option in enumerate(self.options) if option.role == role), None)

    def same_page(self, other: "Dialog | None") -> bool:
        """Whatever the cursor, the ticks and the typed text."""
        return other is not None and (self.question, self.choices_said) == (
            other.question,
            other.choices_said,
        )

    @property
    def choices_said(self) -> tuple[str, ...]:
        return tuple(option.label for option in self.choices)


def screen_lines(screen: str) -> list[str]:
    lines = [line[:_MAX_COLUMNS].rstrip() for line in inert(screen).rstrip().split("\n")[-_MAX_LINES:]]
    unframed = (line[1:-1].rstrip() if line[:1] == line[-1:] == "│" else line for line in lines)
    return [line.replace("\xa0", " ") for line in unframed]


def parse_dialog(screen: str) -> Dialog | None:
    lines = screen_lines(screen)
    found = _numbered(lines) or _unnumbered(lines)
    if found is None:
        return None
    top, bottom, options, cursor = found
    below = [line for line in lines[bottom + 1 :] if line.strip()]
    hints = " ".join(line for line in below if _HINT.search(line)).lower()
    above = _above(lines[:top])
    parts = _form_header(above, options, hints)
    question = _question([line for line in above if line is not parts])
    kind = _kind(question, options, hints, in_form=parts is not None)
    if len(below) > _MAX_LINES_BELOW or any(map(_is_input_box, below)):
        return None
    if not hints and (kind == "menu" or "?" not in question or _in_input_box(lines, top)):
        return None
    return Dialog(
        kind,
        question,
        tuple(options),
        cursor,
        parts_open=_parts_open(parts),
        previews=any(_PREVIEW.search(line.lstrip()) for line in lines[top : bottom + 1]),
        escapable="esc to" in hints,
    )


def _is_input_box(line: str) -> bool:
    return line.lstrip()[:2] in ("❯", "›", ">", "❯ ", "› ", "> ")


def _in_input_box(lines: list[str], top: int) -> bool:
    return top > 0 and bool(_RULE.match(lines[top - 1]))


_Found = tuple[int, int, list[Option], int]  # first line, last line, options, cursor


def _numbered(lines: list[str]) -> _Found | None:
    """The last run of rows that counts up from 1."""
    rows: list[tuple[int, re.Match[str]]] = []
    for at in reversed(range(len(lines))):
        row = _ROW.fullmatch(lines[at])
        if row and (not rows or _precedes(row, rows[0][1])):
            rows.insert(0, (at, row))
            if int(row["number"]) == 1:
                break
    if len(rows) < 2 or int(rows[0][1]["number"]) != 1:
        return None
    options: list[Option] = []
    cursors = []
    bottom = rows[-1][0]
    for (at, row), end in zip(rows, [*(at for at, _ in rows[1:]), len(lines)], strict=True):
        cursors += [len(options)] if row["cursor"] else []
        options.append(_option(row, lines[at + 1 : end]))
        for following in range(at + 1, end) if row["box"] else ():
            if button := _BUTTON.fullmatch(lines[following]):
                cursors += [len(options)] if button["cursor"] else []
                options.append(Option(button["label"], role="button"))
                bottom = max(bottom, following)
    if len(cursors) != 1:
        return None
    previews = any(_PREVIEW.search(row["label"]) for _, row in rows)
    return rows[0][0], bottom, options if previews else _with_text_row(options), cursors[0]


def _precedes(row: re.Match[str], later: re.Match[str]) -> bool:
    """A numbered list within an option's description is indented further."""
    in_line = abs(row.start("number") - later.start("number")) <= 1
    return in_line and int(row["number"]) == int(later["number"]) - 1


def _option(row: re.Match[str], following: list[str]) -> Option:
    label = _PREVIEW.sub("", row["label"]).strip()
    number, ticked = int(row["number"]), row["box"] != " " if row["box"] else None
    if label.startswith(_CHROME):
        return Option(label, number, role="chrome")
    if label.rstrip(".") == FREE_TEXT:
        return Option(label, number, ticked, role="text")
    # In a narrow pane, "Yes, and don't ask again" can wrap right after a word that looks harmless.
    rest = following[0].strip() if following else ""
    if _YES.match(label) and rest[:1].islower() and not _HINT.search(rest):
        label = f"{label} {rest}"
    shortcut = _SHORTCUT.search(label)
    return Option(one_line(_SHORTCUT.sub("", label)), number, ticked, shortcut[1] if shortcut else None)


def _with_text_row(options: list[Option]) -> list[Option]:
    """Once typed into, the free-text row shows that text, and is known only by its place."""
    roles = [option.role for option in options]
    end = next((index for index, role in enumerate(roles) if role in ("button", "chrome")), 0)
    if "text" in roles or end < 3:
        return options
    return [replace(option, role="text") if at == end - 1 else option for at, option in enumerate(options)]


def _unnumbered(lines: list[str]) -> _Found | None:
    """The rows in line with the cursor's, and only above a hint."""
    at = next((at for at in reversed(range(len(lines))) if _CURSOR_ROW.match(lines[at])), None)
    if at is None or not any(_HINT.search(line) for line in lines[at + 1 :]):
        return None
    column = len(lines[at]) - len(_CURSOR_ROW.sub("", lines[at], 1))

    def in_line(index: int) -> bool:
        line = lines[index] if 0 <= index < len(lines) else ""
        return bool(line) and len(line) - len(line.lstrip()) == column and not _HINT.search(line)

    top = bottom = at
    while in_line(top - 1):
        top -= 1
    while in_line(bottom + 1):
        bottom += 1
    if top == bottom or _in_input_box(lines, top):
        return None
    options = [Option(one_line(line[column:])) for line in lines[top : bottom + 1]]
    answerable = any(_YES.match(option.label) for option in options)
    return (top, bottom, options, at - top) if answerable else None


def _above(lines: list[str]) -> list[str]:
    """Back to the dialog's top border, or to the conversation if it has none."""
    start = len(lines)
    while start and not _RULE.match(lines[start - 1]) and lines[start - 1][:2] not in ("• ", "⏺ ", "› "):
        start -= 1
    return lines[start:]


def _form_header(above: list[str], options: list[Option], hints: str) -> str | None:
    """A command or a diff can hold such a line too, and must not turn a permission into a question."""
    only_choices = all(option.role == "choice" for option in options)
    answerable = "enter to select" in hints or "enter to submit" in hints
    if only_choices and not answerable and any(_YES.match(option.label) for option in options):
        return None
    return next((line for line in above if _PARTS.match(line) or _NUMBERED_PART.match(line)), None)


def _question(lines: list[str]) -> str:
    text = "\n".join(filter(None, (line.strip(" │╌") for line in lines)))
    if len(text) <= MAX_QUESTION_CHARS:
        return text
    half = MAX_QUESTION_CHARS // 2
    return f"{shorten(text, half)}\n{text[-half:]}"


def _kind(question: str, options: list[Option], hints: str, *, in_form: bool) -> Kind:
    if options[0].label == "Submit answers":
        return "review"
    if in_form or any(option.role != "choice" for option in options) or "enter to submit" in hints:
        return "question"
    if any(_YES.match(option.label) for option in options):
        about_trust = _TRUST.search(f"{one_line(question)} {' '.join(o.label for o in options)}")
        return "trust" if about_trust and not _REQUEST.search(question) else "permission"
    return "question" if "enter to select" in hints else "menu"


def _parts_open(header: str | None) -> int:
    if header and (numbered := _NUMBERED_PART.match(header)):
        return int(numbered[1] or 1)
    return max(1, header.count("☐")) if header else 1
