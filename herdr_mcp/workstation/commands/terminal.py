"""A command's pseudo-terminal, in its keeper. Standard library only.

What a caller types arrives through a named pipe in the session's folder, so that a runtime that
started later can type too.
"""

import os
import selectors
import termios
from contextlib import suppress

from herdr_mcp.workstation.commands import record

ROWS, COLUMNS = 50, 200  # wide, so that programs seldom wrap or cut their lines


class Terminal:
    """Owns the way in. Whoever reads `output` and holds `command_end` closes them."""

    def __init__(self, store: str, selector: selectors.BaseSelector) -> None:
        self._selector = selector
        os.mkfifo(f"{store}/{record.INPUT}", 0o600)
        self._typed = os.open(f"{store}/{record.INPUT}", os.O_RDWR | os.O_NONBLOCK)
        self.output, self.command_end = os.openpty()
        self._keyboard = os.dup(self.output)  # a selector takes each descriptor once
        self._name = os.ttyname(self.command_end)
        self._unsent = b""
        termios.tcsetwinsize(self.command_end, (ROWS, COLUMNS))
        self._waiting_on = self._typed
        selector.register(self._typed, selectors.EVENT_READ, self._pass_on)

    def open(self) -> int:
        """Open the command's end anew: macOS revokes a terminal when the step that controlled it ends."""
        return os.open(self._name, os.O_RDWR | os.O_NOCTTY)

    def attach(self) -> None:
        """Make this the controlling terminal and the standard streams of a process about to start."""
        os.login_tty(self.open())

    def close(self) -> None:
        """Stop taking input."""
        self._selector.unregister(self._waiting_on)
        os.close(self._typed)
        os.close(self._keyboard)
        self._waiting_on = -1

    def _pass_on(self) -> None:
        """Move typed bytes to the terminal. While it is full, the rest waits in the pipe."""
        if self._waiting_on < 0:
            return
        with suppress(OSError):
            self._unsent = self._unsent or os.read(self._typed, 4096)
            self._unsent = self._unsent[os.write(self._keyboard, self._unsent) :]
        self._selector.unregister(self._waiting_on)
        if self._unsent:
            self._waiting_on, event = self._keyboard, selectors.EVENT_WRITE
        else:
            self._waiting_on, event = self._typed, selectors.EVENT_READ
        self._selector.register(self._waiting_on, event, self._pass_on)
