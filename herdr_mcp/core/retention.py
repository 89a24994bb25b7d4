"""Deciding which stored records are old enough to delete, on a computer whose clock may be wrong.

Deleting can't be taken back, so it goes by a trusted time that doesn't leap. The runtime moves that
time on as it runs. A clock that is far ahead of it, after a holiday as after a fault, is believed
only once it has stayed so for three days of running. Until then, records are simply kept longer.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.stored import read_stored, write_stored

DAY_S = 86_400
_BELIEVED_AT_ONCE_MS = 2 * 3_600_000  # longer than the runtime's pause between two calls of `advance`
_BELIEVED_AFTER_MS = 3 * DAY_S * 1000
_FILE = "clock.json"


class _Trust(NamedTuple):
    trusted_ms: int
    leap_ms: int = 0  # the clock's first reading after a leap, moved on by the time measured since
    leap_age_ms: int = 0


def prune_before_ms(home: Path, age_s: float) -> int:
    """Return the time before which a record that is kept for `age_s` may be deleted.

    Whatever deletes by age asks this in place of the clock. It reads one small file.
    """
    now_ms = _wall_ms()
    trusted_ms = _load(home, now_ms).trusted_ms
    return int((now_ms if now_ms <= trusted_ms + _BELIEVED_AT_ONCE_MS else trusted_ms) - age_s * 1000)


def _wall_ms() -> int:
    return int(time.time() * 1000)


def _uptime_ms() -> int:
    """Read a clock that nobody can set, and that goes on while the computer sleeps."""
    return int(time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)) * 1000)


class TrustedClock:
    """Keeps the trusted time. Only the runtime has one, and advances it before it opens any store."""

    def __init__(
        self, home: Path, *, wall_ms: Callable[[], int] = _wall_ms, uptime_ms: Callable[[], int] = _uptime_ms
    ) -> None:
        self._home = home
        self._wall_ms = wall_ms
        self._uptime_ms = uptime_ms
        self._measured_at_ms = uptime_ms()
        self._trust = _load(home, wall_ms())

    def advance(self) -> None:
        """Move the trusted time on, and save it."""
        now_ms, previous_ms, self._measured_at_ms = self._wall_ms(), self._measured_at_ms, self._uptime_ms()
        self._trust = _advanced(self._trust, now_ms, self._measured_at_ms - previous_ms)
        with suppress(UserError):  # on a full disk the older time stands, which only keeps records longer
            write_stored(self._home / _FILE, self._trust._asdict())


def _advanced(trust: _Trust, now_ms: int, measured_ms: int) -> _Trust:
    trusted_ms, leap_ms, leap_age_ms = (value + measured_ms for value in trust)
    if now_ms <= trusted_ms + _BELIEVED_AT_ONCE_MS:
        return _Trust(now_ms)
    if not trust.leap_ms or now_ms < leap_ms - _BELIEVED_AT_ONCE_MS:
        return _Trust(trusted_ms, now_ms)
    if leap_age_ms < _BELIEVED_AFTER_MS:
        return _Trust(trusted_ms, leap_ms, leap_age_ms)
    return _advanced(_Trust(leap_ms), now_ms, 0)  # any later leap now starts its own wait


def _load(home: Path, now_ms: int) -> _Trust:
    try:
        stored = read_stored(
            home / _FILE, lambda data: _Trust(*(int(data[name]) for name in _Trust._fields)), if_damaged=""
        )
        # An earlier release kept no such file, but its journal shows when it last ran.
        return stored or _Trust(int((home / "journal.sqlite3").stat().st_mtime * 1000))
    except FileNotFoundError:
        return _Trust(now_ms)
    except (UserError, OSError):
        return _Trust(0)
