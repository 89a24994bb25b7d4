"""Reading a dialog off an agent's screen. An open one is in no transcript.

A dialog is a list of options with a cursor, at the very bottom of the screen. One that the agent
merely quotes has the input box beneath it, and doesn't count. What differs between kinds of agent is in
each one's `DialogStyle`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from herdr_mcp.agents.screens import NOTHING, is_decoration
from herdr_mcp.agents.text import one_line, shorten

MAX_QUESTION_CHARS = 4000
_MAX_LINES_BELOW = 16  # of the last option: its description, a preview and the hints

_ROW = re.compile(r" *(?P<cursor>[❯›>] *)?(?P<number>\d{1,2})\. +(?:\[(?P<box>.)\] *)?(?P<label>\S.*)")
_CURSOR_ROW = re.compile(r" *[❯›] +(?=\S)")
_INPUT_ROW = re.compile(r" ?[❯›>]( |$)")
_BUTTON = re.compile(r" *(?P<cursor>❯)? *(?P<label>Next|Submit)")
_BORDER = re.compile(r"[╭╰]?[─━▔]{3}")  # an indented one is part of a command or a diff
_CONVERSATION = ("• ", "⏺ ", "● ", "› ")
_HINT = re.compile(r"\b(enter|esc|tab|space|ctrl[+-]\w) to \w|press enter|\benter \w+ · esc \w", re.I)
_PREVIEW = re.compile(r" {2,}[┌│└].*")
_SHORTCUT = re.compile(r" \((y|n|esc)\)$")
_TRUST = re.compile(r"trust (this|the) (folder|files|contents|directory)|one you trust", re.I)
_REQUEST = re.compile(r"^(Do you want|Would you like) to (?!trust)", re.M)
_YES = re.compile(r"(yes|allow|always|approve|accept|trust)\b", re.I)

# A menu is a list that we don't know, or whose answer is the owner's to give. It is reported, never answered.
DialogKind = Literal["question", "review", "permission", "trust", "menu"]


class FormHeader(NamedTuple):
    """The line that marks a dialog as a question from the model."""

    at: int  # among the lines above the options
    unanswered: int
    last_row_takes_text: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class DialogStyle:
    """What is particular to one kind's dialogs."""

    form_header: Callable[[list[str]], FormHeader | None] | None = None  # from the lines above the options
    text_row: re.Pattern[str] = NOTHING  # the label of the row for an answer in one's own words
    opens_text_row: str | None = None  # the key to press on that row before typing
    not_answers: tuple[str, ...] = ()  # labels of rows that leave the question
    descriptions_beside: bool = False  # on the label's own line, after two spaces
    allow_once: tuple[str, ...] = ()  # further labels, in plain lower-case words, that grant nothing lasting
    own_prompts: Mapping[str, str] = field(default_factory=dict)  # by label: what it then prompts itself with
    refuses_trust: str | None = None  # the key, where no option does
    questions: tuple[str, ...] = ()  # the program's own, which a caller may answer
    for_the_owner: re.Pattern[str] = NOTHING  # how a dialog begins that changes the program's settings


@dataclass(frozen=True, slots=True)
class Option:
    """One row of a dialog that can be chosen."""

    label: str
    number: int | None = None
    ticked: bool | None = None  # None where there is no box
    shortcut: str | None = None
    role: Literal["choice", "text", "button", "not_an_answer"] = "choice"


@dataclass(frozen=True, slots=True)
class Dialog:
    """An open question on an agent's screen, with its options and where the cursor is."""

    kind: DialogKind
    question: str
    options: tuple[Option, ...]
    cursor: int  # an index into `options`
    style: DialogStyle
    parts_open: int = 1  # of a form with several questions
    previews: bool = False  # then a digit only moves the cursor
    escapable: bool = field(default=False, compare=False)

    @property
    def choices(self) -> list[Option]:
        return [option for option in self.options if option.role == "choice"]

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(option.label for option in self.choices)

    @property
    def takes_several(self) -> bool:
        return any(option.ticked is not None for option in self.options)

    def index_of(self, role: str) -> int | None:
        return next((index for index, option in enumerate(self.options) if option.role == role), None)

    def same_page(self, other: "Dialog | None") -> bool:
        """Tell whether `other` asks the same, whatever the cursor, the ticks and the typed text."""
        return other is not None and (self.question, self.labels) == (other.question, other.labels)


class _Rows(NamedTuple):
    """A list of options on the screen."""

    top: int  # its first line
    bottom: int  # and its last
    options: list[Option]
    cursor: int


def parse_dialog(lines: list[str], style: DialogStyle) -> Dialog | None:
    """Read the dialog that a screen's lines end with, if they do."""
    rows = _numbered(lines, style) or _unnumbered(lines)
    if rows is None:
        return None
    below = [line for line in lines[rows.bottom + 1 :] if line.strip()]
    if len(below) > _MAX_LINES_BELOW or any(map(_INPUT_ROW.match, below)):
        return None
    hints = " ".join(line for line in below if _HINT.search(line)).lower()
    above = _above(lines[: rows.top])
    header = _form_header(above, rows.options, hints, style)
    question = _question(above[header.at + 1 :] if header else above, style)
    kind = _kind(question, rows.options, hints, style, in_form=header is not None)
    if not hints and (kind == "menu" or "?" not in question or _under_a_border(lines, rows.top)):
        return None
    previews = any(_PREVIEW.search(line.lstrip()) for line in lines[rows.top : rows.bottom + 1])
    options = _with_text_row(rows.options, header) if kind == "question" and not previews else rows.options
    return Dialog(
        kind,
        question,
        tuple(options),
        rows.cursor,
        style,
        parts_open=max(header.unanswered, 1) if header else 1,
        previews=previews,
        escapable=bool(re.search(r"\besc \w", hints)),
    )


def _under_a_border(lines: list[str], top: int) -> bool:
    """Tell whether the rows begin where an input box's text would."""
    return top > 0 and bool(_BORDER.match(lines[top - 1]))


def _numbered(lines: list[str], style: DialogStyle) -> _Rows | None:
    """Find the last run of rows that counts up from 1."""
    rows: list[tuple[int, re.Match[str]]] = []
    for at in reversed(range(len(lines))):
        row = _ROW.fullmatch(lines[at])
        if row and (not rows or _precedes(row, rows[0][1])):
            rows.insert(0, (at, row))
            if int(row["number"]) == 1:
                break
    if len(rows) < 2 or int(rows[0][1]["number"]) != 1:
        return None
    # Under a question's label stands its description; under any other, the rest of the label.
    in_form = bool(style.form_header and style.form_header(_above(lines[: rows[0][0]])))
    options: list[Option] = []
    cursors = []
    bottom = rows[-1][0]
    for (at, row), end in zip(rows, [*(at for at, _ in rows[1:]), len(lines)], strict=True):
        cursors += [len(options)] if row["cursor"] else []
        wrapped = lines[at + 1].strip() if at + 1 < end and not in_form else ""
        options.append(_option(row, wrapped, style))
        for following in range(at + 1, end) if row["box"] else ():
            if button := _BUTTON.fullmatch(lines[following]):
                cursors += [len(options)] if button["cursor"] else []
                options.append(Option(button["label"], role="button"))
                bottom = max(bottom, following)
    return _Rows(rows[0][0], bottom, options, cursors[0]) if len(cursors) == 1 else None


def _precedes(row: re.Match[str], later: re.Match[str]) -> bool:
    """Tell whether `row` is the option before `later`. A list in a description is indented further."""
    in_line = abs(row.start("number") - later.start("number")) <= 1
    return in_line and int(row["number"]) == int(later["number"]) - 1


def _option(row: re.Match[str], wrapped: str, style: DialogStyle) -> Option:
    label = _PREVIEW.sub("", row["label"]).strip()
    if style.descriptions_beside and "  " in label:
        label, wrapped = label.partition("  ")[0], ""
    number = int(row["number"])
    ticked = row["box"] != " " if row["box"] else None
    if label.startswith(style.not_answers):
        return Option(label, number, role="not_an_answer")
    if style.text_row.fullmatch(label):
        return Option(label, number, ticked, role="text")
    # In a narrow pane, "Yes, and don't ask again" can wrap right after a word that looks harmless.
    if _YES.match(label) and wrapped[:1].islower() and not _HINT.search(wrapped):
        label = f"{label} {wrapped}"
    shortcut = _SHORTCUT.search(label)
    return Option(one_line(_SHORTCUT.sub("", label)), number, ticked, shortcut[1] if shortcut else None)


def _with_text_row(options: list[Option], header: FormHeader | None) -> list[Option]:
    """Mark the free-text row by its place, since once typed into it shows that text for a label."""
    roles = [option.role for option in options]
    last = len(options) if header and header.last_row_takes_text else 0
    end = next((index for index, role in enumerate(roles) if role != "choice"), last)
    if "text" in roles or end < 3:
        return options
    return [replace(option, role="text") if at == end - 1 else option for at, option in enumerate(options)]


def _unnumbered(lines: list[str]) -> _Rows | None:
    """Find the rows in line with the cursor's. They count only above a hint, and if one of them is a yes."""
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
    if top == bottom or _under_a_border(lines, top):
        return None
    options = [Option(one_line(line[column:])) for line in lines[top : bottom + 1]]
    return _Rows(top, bottom, options, at - top) if _offers_yes(options) else None


def _offers_yes(options: list[Option]) -> bool:
    return any(_YES.match(option.label) for option in options)


def _above(lines: list[str]) -> list[str]:
    """Return the lines back to the dialog's top border, or to the conversation if it has none."""
    start = len(lines)
    while start and not _BORDER.match(lines[start - 1]) and not lines[start - 1].startswith(_CONVERSATION):
        start -= 1
    return lines[start:]


def _form_header(
    above: list[str], options: list[Option], hints: str, style: DialogStyle
) -> FormHeader | None:
    """Find a form's header. A command or a diff can hold such a line too, and must stay a permission."""
    only_choices = all(option.role == "choice" for option in options)
    answerable = "enter to select" in hints or "enter to submit" in hints
    if style.form_header is None or (only_choices and not answerable and _offers_yes(options)):
        return None
    return style.form_header(above)


def _question(lines: list[str], style: DialogStyle) -> str:
    said = [line.strip(" │╌") for line in lines if not is_decoration(line)]
    text = said[-1] if said and said[-1] in style.questions else "\n".join(said)
    if len(text) <= MAX_QUESTION_CHARS:
        return text
    half = MAX_QUESTION_CHARS // 2
    return f"{shorten(text, half)}\n{text[-half:]}"


def _kind(
    question: str, options: list[Option], hints: str, style: DialogStyle, *, in_form: bool
) -> DialogKind:
    if options[0].label == "Submit answers":
        return "review"
    if in_form or any(option.role != "choice" for option in options) or "enter to submit" in hints:
        return "question"
    if style.for_the_owner.match(question):
        return "menu"
    if _offers_yes(options):
        about_trust = _TRUST.search(f"{one_line(question)} {' '.join(option.label for option in options)}")
        return "trust" if about_trust and not _REQUEST.search(question) else "permission"
    return "question" if "enter to select" in hints or question in style.questions else "menu"
