"""Raw keys in, whole screens out."""

import codecs
import os
import select
import sys
import tty

PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
_SEQUENCES = {"\x1b[A": "up", "\x1b[B": "down", "\x1bOA": "up", "\x1bOB": "down"}
_NAMED = {"\r": "enter", "\x1b": "esc", "\t": "tab", "\x03": "ctrl+c", "\x15": "ctrl+u"}


class Paste(str):
    pass


class Terminal:
    def __init__(self, log):
        self._log = log
        self._pending = ""
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        tty.setraw(0)
        self.write("\x1b[?2004h")

    def write(self, text):
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()

    def draw(self, title, lines):
        titled = "" if title is None else f"\x1b]0;{title}\x07"
        self.write(f"{titled}\x1b[2J\x1b[H" + "\r\n".join(lines))

    def key(self, timeout=None):
        """A character, a key's name or a Paste; None if nothing came in time."""
        if not self._pending and not self._fill(timeout):
            return None
        while self._pending.startswith(PASTE_START) and PASTE_END not in self._pending:
            self._fill(None)
        if self._pending.startswith(PASTE_START):
            pasted, _, self._pending = self._pending.removeprefix(PASTE_START).partition(PASTE_END)
            return Paste(pasted.replace("\r", "\n"))
        length = 3 if self._pending[:3] in _SEQUENCES else 1
        pressed, self._pending = self._pending[:length], self._pending[length:]
        return _SEQUENCES.get(pressed) or _NAMED.get(pressed, pressed)

    def _fill(self, timeout):
        if not select.select([0], [], [], timeout)[0]:
            return False
        if not (data := os.read(0, 65536)):
            sys.exit()
        with open(self._log, "ab") as log:
            log.write(data)
        self._pending += self._decode(data)
        return bool(self._pending)
