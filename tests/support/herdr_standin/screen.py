"""Enough of a terminal for shells and coding agents: text, cursor, erasing, scrolling, title and modes.

Of the styles it keeps only faint and inverse, which tell an input box's placeholder from typed text.
"""

import codecs
import re
import unicodedata
from collections import deque

ROWS, COLUMNS = 39, 94  # what a new tab usually gets in a headless Herdr

_TOKEN = re.compile(
    r"\x1b\[(?P<private>[?<=>]?)(?P<numbers>[\d;:]*)[ -/]*(?P<command>[@-~])"
    r"|\x1b\](?P<osc>[^\x07\x1b]*)(?:\x07|\x1b\\)"
    r"|\x1b[P_][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|\x1b(?P<short>[()].|[^\[\]()P_])"
    r"|(?P<plain>[^\x1b]+)",
    re.S,
)


FAINT, INVERSE = 2, 7
_ENDS = {0: {FAINT, INVERSE}, 22: {FAINT}, 27: {INVERSE}}


class Styled(str):
    """A cell that is faint or inverse."""

    styles = frozenset()


class Row:
    def __init__(self):
        self.cells = []
        self.wraps = False

    def text(self):
        return "".join(self.cells)

    def styled(self):
        return "".join(
            f"\x1b[{';'.join(map(str, cell.styles))}m{cell}\x1b[0m" if isinstance(cell, Styled) else cell
            for cell in self.cells
        )


class Screen:
    def __init__(self, answer):
        self._answer = answer  # takes the reply to a program's query
        self._styles = frozenset()
        self._top, self._bottom = 0, ROWS - 1  # of the rows that scroll
        self.title = ""
        self.bracketed_paste = False
        self._history = deque(maxlen=2000)
        self._rows = [Row() for _ in range(ROWS)]
        self._main = None  # the rows and cursor that the alternate screen hides
        self._x = self._y = 0
        self._saved = (0, 0)
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._unfinished = ""

    def feed(self, data):
        text = self._unfinished + self._decode(data)
        position = 0
        while position < len(text):
            token = _TOKEN.match(text, position)
            if token is None:
                if "\x1b" not in text[position + 1 : -1] and len(text) - position < 4096:
                    break  # the rest of this sequence is still to come
                position += 1
                continue
            position = token.end()
            if token["plain"]:
                for char in token["plain"]:
                    self._put(char)
            elif token["command"]:
                numbers = [int(part or 0) for part in re.split("[;:]", token["numbers"])]
                if token["private"] == "?":
                    self._set_modes(token["command"], numbers)
                elif not token["private"]:
                    self._control(token["command"], numbers)
            elif (token["osc"] or "")[:2] in ("0;", "2;"):
                self.title = token["osc"][2:]
            elif token["short"] == "7":
                self._saved = (self._x, self._y)
            elif token["short"] == "8":
                self._x, self._y = self._saved
            elif token["short"] == "M" and self._y == self._top:
                self._scroll_down(self._top, 1)
            elif token["short"] == "M":
                self._y = max(self._y - 1, 0)
        self._unfinished = text[position:]

    def read(self, source, lines=None):
        """The text, and whether earlier rows were left out. Blank rows count towards `lines`, as in Herdr."""
        recent = source.startswith("recent")
        rows = [*self._history, *self._rows] if recent and self._main is None else self._rows
        wanted = min(lines if lines is not None else 80 if recent else ROWS, 1000)
        shown = rows[max(len(rows) - wanted, 0) :]
        joined = source == "recent_unwrapped"
        text = "".join(row.text() if joined and row.wraps else row.text().rstrip() + "\n" for row in shown)
        text = text.rstrip("\n")
        return (f"{text}\n" if text and not joined else text), len(rows) > wanted

    def styled(self):
        return "".join(f"{row.styled()}\r\n" for row in self._rows)

    def _put(self, char):
        if char == "\r":
            self._x = 0
        elif char == "\n":
            self._line_feed()
        elif char == "\b":
            self._x = max(self._x - 1, 0)
        elif char == "\t":
            self._x = min(self._x // 8 * 8 + 8, COLUMNS - 1)
        elif char > "\x7f" and (at := self._cell_joined_by(char)) is not None:
            self._rows[self._y].cells[at] += char
        elif char >= " " and char != "\x7f":
            cells = [char, ""] if unicodedata.east_asian_width(char) in "WF" else [char]
            if self._styles:
                cells[0] = Styled(char)
                cells[0].styles = self._styles
            if self._x + len(cells) > COLUMNS:
                self._rows[self._y].wraps = True
                self._x = 0
                self._line_feed()
            row = self._rows[self._y].cells
            row.extend(" " * (self._x - len(row)))
            row[self._x : self._x + len(cells)] = cells
            self._x += len(cells)

    def _cell_joined_by(self, char):
        """An accent, or a further part of an emoji, shares the cell before the cursor."""
        cells = self._rows[self._y].cells
        if not 0 < self._x <= len(cells):
            return None
        at = self._x - (1 if cells[self._x - 1] else 2)  # a wide character takes two
        return at if unicodedata.category(char) in ("Mn", "Cf") or cells[at].endswith("\u200d") else None

    def _line_feed(self):
        if self._y == self._bottom:
            self._scroll_up(self._top, 1)
        else:
            self._y = min(self._y + 1, ROWS - 1)

    def _scroll_up(self, top, count):
        for _ in range(min(count, ROWS)):
            gone = self._rows.pop(top)
            self._rows.insert(self._bottom, Row())
            if self._main is None and top == 0:
                self._history.append(gone)

    def _scroll_down(self, top, count):
        for _ in range(min(count, ROWS)):
            self._rows.pop(self._bottom)
            self._rows.insert(top, Row())

    def _style(self, numbers):
        codes = iter(numbers)
        for code in codes:
            if code in (38, 48, 58):  # a colour, whose numbers are no styles
                for _ in range(3 if next(codes, 0) == 2 else 1):
                    next(codes, 0)
            elif code in (FAINT, INVERSE):
                self._styles |= {code}
            else:
                self._styles -= _ENDS.get(code, set())

    def _control(self, command, numbers):
        first, count = numbers[0], max(numbers[0], 1)
        x, y = self._x, self._y
        if command == "m":
            self._style(numbers)
        elif command == "n" and first == 6:
            self._answer(f"\x1b[{y + 1};{x + 1}R")
        elif command == "c":
            self._answer("\x1b[?62;22c")
        elif command == "r":
            self._top, self._bottom = count - 1, min([*numbers, 0][1] or ROWS, ROWS) - 1
            x = y = 0
        elif command in "SM":
            self._scroll_up(self._top if command == "S" else y, count)
        elif command in "TL":
            self._scroll_down(self._top if command == "T" else y, count)
        elif command in "XP":
            self._rows[y].cells[x : x + count] = " " * count * (command == "X")
        elif command == "d":
            y = count - 1
        elif command in "Hf":
            x, y = max([*numbers, 1][1], 1) - 1, count - 1
        elif command in "ABEF":
            x, y = (x if command in "AB" else 0), (y - count if command in "AF" else y + count)
        elif command in "CDG":
            x = {"C": x + count, "D": x - count, "G": count - 1}[command]
        elif command == "J" and first == 3:
            self._history.clear()
        elif command in "JK":
            row = self._rows[y]
            row.cells = {0: row.cells[:x], 1: [" "] * (x + 1) + row.cells[x + 1 :]}.get(first, [])
            row.wraps = False
            if command == "J":
                for index in {0: range(y + 1, ROWS), 1: range(y)}.get(first, range(ROWS)):
                    self._rows[index] = Row()
        if (x, y) != (self._x, self._y):
            self._x, self._y = min(max(x, 0), COLUMNS - 1), min(max(y, 0), ROWS - 1)

    def _set_modes(self, command, numbers):
        if command not in "hl":
            return
        if 2004 in numbers:
            self.bracketed_paste = command == "h"
        if 1049 in numbers and command == "h" and self._main is None:
            self._main = (self._rows, self._x, self._y)
            self._rows = [Row() for _ in range(ROWS)]
        elif 1049 in numbers and command == "l" and self._main:
            (self._rows, self._x, self._y), self._main = self._main, None
