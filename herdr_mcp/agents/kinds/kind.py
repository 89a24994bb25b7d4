"""The record of all that is particular to one kind of agent, and a screen as that record reads it."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from herdr_mcp.agents import screens
from herdr_mcp.agents.dialogs import Dialog, DialogStyle, parse_dialog
from herdr_mcp.agents.screens import NOTHING, BoxStyle, InputBox
from herdr_mcp.agents.text import headline, listed
from herdr_mcp.agents.transcripts import Format
from herdr_mcp.herdr.records import Pane


class Question(NamedTuple):
    """What an agent waits to be told."""

    text: str
    kind: str  # a dialog's kind; "unknown" for a screen that we can't read
    options: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentKind:
    """How to start, read and follow one kind of agent. The defaults rely on Herdr's state and the screen."""

    name: str  # Herdr's

    # Starting it
    new_session_arguments: Callable[[str], list[str]] | None = None  # if it lets us choose the session's id
    resume_arguments: Callable[[str, str | None], list[str]] | None = None  # from a session's id and file
    recent_flag: str | None = None  # always given; a version that rejects it is started again without

    # Its screen
    box: BoxStyle | None = None
    quotes_paste: Callable[[str], bool] | None = None  # whether it takes this paste for quoted material
    dialogs: DialogStyle = DialogStyle()  # noqa: RUF009 (it is frozen)
    mistaken_for_blocked: bool = False  # by Herdr, while it shows its input box
    plain_title: re.Pattern[str] = NOTHING  # a terminal title that says nothing of its work
    footnote: re.Pattern[str] = NOTHING  # a line under an answer that is no part of it
    failed: re.Pattern[str] = NOTHING  # how the last paragraph of a failed turn begins
    interrupted: re.Pattern[str] = NOTHING  # and that of an interrupted one

    # Its sessions
    transcripts: Format | None = None
    session_of_process: Callable[[int], str | None] | None = None
    misreports_sessions: bool = False  # so the one that Herdr names may be another pane's

    @property
    def caveat(self) -> str | None:
        """Say what is weaker for this kind than for those that we know well."""
        checks = (
            (self.box, "prompts are typed without checking its input box"),
            (
                self.transcripts,
                "results come from Herdr's state and the screen, which can miss an error",
            ),
            (self.resume_arguments, "it can't be resumed"),
        )
        weaker = [weakness for present, weakness in checks if not present]
        return f"For {self.name}, {listed(weaker, 'and')}." if weaker else None

    def title_of(self, pane: Pane) -> str | None:
        """Return the pane's title, unless it is only the program's name, its folder or its state."""
        folder = os.path.basename(pane.cwd or "")
        title = headline((pane.title or "").removesuffix(f" | {folder}"))
        plain = ("", self.name, folder.casefold())
        if not pane.agent or title.casefold() in plain or self.plain_title.search(title):
            return None
        return title

    def read(self, text: str) -> "Screen":
        """Find the input box or the dialog on a screen. What is in or above the box is never a dialog."""
        lines = screens.screen_lines(text)
        box = screens.find_box(lines, self.box) if self.box else None
        dialog = parse_dialog(lines[box.end :] if box else lines, self.dialogs)
        return Screen(self, lines, None if dialog else box, dialog)


@dataclass(frozen=True, slots=True)
class Screen:
    """What an agent's pane shows."""

    kind: AgentKind
    lines: list[str]
    box: InputBox | None
    dialog: Dialog | None

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def bottom(self) -> str | None:
        """Return the last few lines, to show to someone who must decide what to do."""
        return screens.joined(self.lines, 15)

    @property
    def last_words(self) -> str | None:
        """Return the agent's latest answer, for when there is no transcript to read."""
        return screens.joined(self._answer(), 40)

    @property
    def ending(self) -> str | None:
        """Return "failed" or "interrupted" if the latest answer ends so."""
        last_paragraph = "\n".join(self._answer()).strip().rpartition("\n\n")[2].strip()
        if self.kind.interrupted.match(last_paragraph):
            return "interrupted"
        return "failed" if self.kind.failed.match(last_paragraph) else None

    def question(self, status: str) -> Question | None:
        """Say what the agent waits for. Herdr takes a dialog that it doesn't know for "idle"."""
        if status == "working":
            return None
        if self.dialog:
            return Question(self.dialog.question, self.dialog.kind, self.dialog.labels)
        boxless = self.kind.box is not None and self.box is None and status != "exited"
        if status == "blocked" or (boxless and screens.asks_for_a_key(self.lines)):
            return Question(self.bottom or "", "unknown")
        return None

    def _answer(self) -> list[str]:
        lines = screens.latest_answer(self.lines, self.box)
        return [line for line in lines if not self.kind.footnote.match(line.strip())]
