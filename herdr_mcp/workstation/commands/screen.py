"""Terminal output as the text that a person would see: no colours, and only a progress bar's last state.

Unlike a terminal, this never wraps a line and never forgets one that scrolled away.
"""

import re

from herdr_mcp.workstation.commands.terminal import COLUMNS, ROWS

_ESCAPE = (
    r"\x1b\[(?P<numbers>[0-?]*)[ -/]*(?P<action>[@-~])"
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # a title, a link or the like
    r"|\x1b[ -/]*(?P<short>[0-~])"
)
_ESCAPES = re.compile(_ESCAPE)
_PIECES = re.compile(rf"(?P<text>[^\x00-\x08\x0a-\x1f\x7f]+)|{_ESCAPE}|[\x00-\x1f\x7f]")
_UNFINISHED = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*|\][^\x07\x1b\n]{0,2048})?\Z")


def as_seen(output: str) -> str:
    """Play the output on a screen, and return what is on it."""
    screen = _Screen()
    for piece in _PIECES.finditer(output):
        if piece["text"]:
            screen.write(piece["text"])
        elif piece["action"]:
            screen.obey(piece["action"], piece["numbers"])
        else:
            screen.control(piece["short"] or piece[0])
    while len(screen.lines) > screen.row + 1 and not screen.lines[-1]:
        screen.lines.pop()
    return "\n".join(screen.lines)


def without_codes(output: str) -> str:
    """Drop the escape sequences and keep every word, even one that was later drawn over."""
    return _ESCAPES.sub("", output).replace("\r\n", "\n")


def before_unfinished_code(output: bytes) -> bytes:
    """Leave off an escape sequence whose end is still to come."""
    unfinished = _UNFINISHED.search(output, max(0, len(output) - 4096))
    return output[: unfinished.start()] if unfinished else output


class _Screen:
    def __init__(self) -> None:
        self.lines = [""]
        self.row = self.column = 0
        self._saved = (0, 0)

    @property
    def _top(self) -> int:
        """The first line that hasn't scrolled away."""
        return max(0, len(self.lines) - ROWS)

    def write(self, text: str) -> None:
        line, end = self.lines[self.row], self.column + len(text)
        self.lines[self.row] = line[: self.column].ljust(self.column) + text + line[end:]
        self.column = end

    def control(self, code: str) -> None:
        """Act on a control character, or on the letter of a two-byte escape."""
        match code:
            case "\n":
                self._move(self.row + 1, 0)
            case "\r":
                self.column = 0
            case "\b":
                self._move(self.row, self.column - 1)
            case "M":
                self._move(self.row - 1, self.column)
            case "7" | "s":
                self._saved = (self.row, self.column)
            case "8" | "u":
                self._move(*self._saved)

    def obey(self, action: str, numbers: str) -> None:
        """Act on a control sequence. Those that change no text, such as colours, do nothing."""
        if action == "m" or not (found := re.fullmatch(r"(\d{0,4})(?:;(\d{0,4}))?", numbers)):
            return
        mode, line = int(found[1] or 0), self.lines[self.row]
        count = min(max(mode, 1), COLUMNS)
        before, after = line[: self.column], line[self.column :]
        match action:
            case "A" | "F":
                self._move(self.row - count, self.column if action == "A" else 0)
            case "B" | "E":
                self._move(min(self.row + count, self._top + ROWS - 1), self.column if action == "B" else 0)
            case "C":
                self.column += count
            case "D":
                self._move(self.row, self.column - count)
            case "G":
                self.column = count - 1
            case "H" | "f":
                self._move(self._top + min(count, ROWS) - 1, min(int(found[2] or 1), COLUMNS) - 1)
            case "K":
                self.lines[self.row] = {0: before, 1: " " * (len(before) + 1) + after[1:]}.get(mode, "")
            case "J" if mode == 0:
                self.lines[self.row :] = [before]
            case "J" if mode == 2:
                self.lines[self._top :] = [""] * (len(self.lines) - self._top)
            case "P":
                self.lines[self.row] = before + after[count:]
            case "@":
                self.lines[self.row] = before + " " * count + after
            case "s" | "u":
                self.control(action)

    def _move(self, row: int, column: int) -> None:
        self.row, self.column = max(row, self._top), max(column, 0)
        self.lines += [""] * (self.row + 1 - len(self.lines))
