"""What is known of one command, in its folder. The keeper imports this, so it is standard library only.

`record` holds one JSON object a line, each adding to or replacing the fields of those before:

    {"format": 1, "folder": "/code/app", "program": "make", "command": "make test", "started_at": 1.7e9, ...}
    {"steps": [[4242, 81.20, 81.21, null]]}          each step's `StepRecord`
    {"exit_code": 0, "ended_at": 1.7e9, "steps": ...}
    {"report": {"change_id": ...}}                 what the runtime learnt once it had ended
    {"closed": true}                                 nothing holds its output open any more

Whoever keeps the command holds a lock on that file, so a record that is neither closed nor locked was
abandoned. Output is stored beside it (see `segments`).
"""

import fcntl
import json
import os
import sys
import time
from contextlib import suppress
from typing import Any, NamedTuple

FORMAT = 1
RECORD = "record"
KILL_REQUEST = "kill"  # once this file exists, no further step starts
INPUT = "input"  # a named pipe to the command's terminal
PANE_REQUEST = "request"  # a visible command that no pane has claimed yet


class StepRecord(NamedTuple):
    """One step's process. Times are on `process_clock`.

    From `before` to `reaped`, the pid was this process and no other.
    """

    pid: int
    before: float
    after: float  # by now it had been started
    reaped: float | None = None


def process_clock() -> float:
    """Read the clock on which the kernel notes when a process was born."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.time()


def booted_at() -> float:
    """Say when that clock began. Times from another boot say nothing about today's processes."""
    return time.time() - process_clock()


def line(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields).encode() + b"\n"


def open_for_adding(folder: str) -> int:
    return os.open(f"{folder}/{RECORD}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def add(folder: str, fields: dict[str, Any]) -> None:
    """Append fields to a record."""
    with open(open_for_adding(folder), "wb") as file:
        file.write(line(fields))


def read(folder: str) -> tuple[dict[str, Any], bool]:
    """Return the fields, and whether a keeper holds the record."""
    fields: dict[str, Any] = {}
    with open(f"{folder}/{RECORD}", "rb") as file:
        try:  # first, so that what a keeper wrote just before it left is not missed
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            held = False
        except BlockingIOError:
            held = True
        for text in file:
            with suppress(ValueError, TypeError, RecursionError):  # a line cut short by a crash
                fields.update(json.loads(text))
    return fields, held
