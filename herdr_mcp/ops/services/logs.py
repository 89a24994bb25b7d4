"""The services' log files: rotating, reading and following them."""

import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import private_dir
from herdr_mcp.core.redaction import printable, redact

KEPT = 3
_BLOCK = 64 * 1024
_POLL_S = 0.25


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _older(log: Path, number: int) -> Path:
    return log.with_name(f"{log.name}.{number}")


def _shown(line: bytes) -> str:
    return redact(printable(line.decode(errors="replace").rstrip("\r\n")))


def prepare(log: Path) -> None:
    """Create a private log file.

    The manager would make it readable by all, and fails if its folder is missing.
    """
    private_dir(log.parent)
    try:
        open(log, "ab", opener=_private).close()
    except OSError as error:
        raise UserError(f"Can't write {log}: {error.strerror}.") from None


def rotate(log: Path, max_bytes: float) -> None:
    """Rotate a log by copying and truncating, since the service keeps it open for appending."""
    if not log.exists() or log.stat().st_size < max_bytes:
        return
    for number in range(KEPT - 1, 0, -1):
        with suppress(FileNotFoundError):
            _older(log, number).replace(_older(log, number + 1))
    with log.open("r+b") as current, open(_older(log, 1), "wb", opener=_private) as copy:
        shutil.copyfileobj(current, copy)
        current.truncate(0)


def size(log: Path) -> int:
    """Give a log's size in bytes, or 0 if it isn't there."""
    try:
        return log.stat().st_size
    except OSError:
        return 0


def last_lines(log: Path, count: int, end: int | None = None) -> list[str]:
    """Read a log's last lines up to byte `end`, reaching back into the rotated files if need be."""
    lines: list[bytes] = []
    for path in (log, *(_older(log, number + 1) for number in range(KEPT))):
        if len(lines) < count:
            limit = end if path == log and end is not None else size(path)
            lines[:0] = _tail(path, count - len(lines), limit)
    return [_shown(line) for line in lines]


def _tail(path: Path, count: int, end: int) -> list[bytes]:
    wanted = _BLOCK
    while True:
        start = max(0, end - wanted)
        lines = _read(path, start, end - start).splitlines()
        if start == 0 or len(lines) > count:
            return lines[-count:]
        wanted *= 4


def _read(path: Path, start: int, length: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(start)
            return file.read(length)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}.") from None


class _Follower:
    def __init__(self, log: Path, position: int) -> None:
        self._log = log
        self._position = position
        self._head = _read(log, 0, 64)  # tells a rotated file that has since outgrown our position
        self._partial = b""

    def new_lines(self) -> list[str]:
        data, head = self._partial, _read(self._log, 0, 64)
        if size(self._log) < self._position or not head.startswith(self._head):
            data += _read(_older(self._log, 1), self._position, -1)
            self._position = 0
        fresh = _read(self._log, self._position, -1)
        self._head = head
        self._position += len(fresh)
        *lines, self._partial = (data + fresh).split(b"\n")
        return [_shown(line) for line in lines]


def read_logs(logs: Mapping[str, Path], count: int, *, follow: bool) -> Iterator[tuple[str, str]]:
    """Yield (name, line): the last `count` of each log, merged by time; then, if following, each new one."""
    ends = {name: size(log) for name, log in logs.items()}
    followers = {name: _Follower(log, ends[name]) for name, log in logs.items()}
    timed = []
    for name, log in logs.items():
        stamp = ""
        for line in last_lines(log, count, ends[name]):
            if line[:4].isdigit() and line[19:20] == "Z":  # other lines stay with the one before them
                stamp = max(stamp, line[:20])
            timed.append((stamp, name, line))
    yield from ((name, line) for _, name, line in sorted(timed, key=lambda entry: entry[0]))
    while follow:
        time.sleep(_POLL_S)
        for name, follower in followers.items():
            yield from ((name, line) for line in follower.new_lines())
