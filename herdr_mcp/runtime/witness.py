"""Noticing that the journal was put back to an earlier state, which the journal itself can't show.

The journal numbers its promises. A small file beside it, the witness, holds the latest number, so a
restored journal is behind its witness. A witness that was restored too gives itself away: the system
dates each change to a file (its ctime), no program can set that date, and the witness holds the time
at which we wrote it.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import private_dir

_WRITE_TAKES_NS = 250_000_000


class Witness:
    """Create it before the journal is opened, since opening and closing a database changes its file."""

    def __init__(self, journal_path: Path) -> None:
        self._journal_path = journal_path
        path = private_dir(journal_path.parent) / "journal.witness"
        try:
            # Kept open, so that it can be written when descriptors have run out.
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            saved = os.pread(self._descriptor, 100, 0).split()
        except OSError as error:
            raise UserError(f"Can't use {path}: {error.strerror}.") from error
        self.serial = 0
        self._journal_mtime_ns = self._mtime_ns()
        self.doubts_journal = bool(saved) and not self._agrees_with(saved)

    def _agrees_with(self, saved: list[bytes]) -> bool:
        try:
            self.serial, journal_mtime_ns, written_ns = map(int, saved)
        except ValueError:
            return False
        # A write-ahead log left by a crash has the latest number, whatever file is put under it.
        has_log = os.path.exists(f"{self._journal_path}-wal")
        swapped_under_log = has_log and journal_mtime_ns != self._journal_mtime_ns
        return not swapped_under_log and self._ctime_ns() <= written_ns + _WRITE_TAKES_NS

    def journal_was_touched(self) -> bool:
        """Tell whether another program has written to the journal's main file since `note`."""
        return self._mtime_ns() != self._journal_mtime_ns

    def note(self, serial: int) -> None:
        """Record the journal's state after we changed it.

        There is no sync: after a power cut the witness may be behind, which accuses no journal.
        """
        self.serial, self._journal_mtime_ns = serial, self._mtime_ns()
        with suppress(OSError):
            self._write(now_ns := time.time_ns())
            if (ctime_ns := self._ctime_ns()) > now_ns + _WRITE_TAKES_NS // 2:  # we were held up
                self._write(ctime_ns)

    def close(self) -> None:
        os.close(self._descriptor)

    def _write(self, now_ns: int) -> None:
        os.pwrite(self._descriptor, f"{self.serial:20} {self._journal_mtime_ns:20} {now_ns:20}\n".encode(), 0)

    def _ctime_ns(self) -> int:
        return os.fstat(self._descriptor).st_ctime_ns

    def _mtime_ns(self) -> int:
        try:
            return self._journal_path.stat().st_mtime_ns
        except OSError:
            return 0
