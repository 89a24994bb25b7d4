"""Records from a bounded stretch of a JSON Lines file, so that its size doesn't matter."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from herdr_mcp.contract.results import Json


class Lines:
    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor = descriptor
        self.size = size

    def records(self, start: int, length: int) -> list[tuple[int, Json]]:
        """Each with its offset. A line that is cut, half-written or no object is left out."""
        found = []
        for line in os.pread(self._descriptor, length, start).split(b"\n"):
            try:
                record = json.loads(line.decode("utf-8-sig", "replace"))
            except (ValueError, RecursionError):
                record = None
            if isinstance(record, dict):
                found.append((start, record))
            start += len(line) + 1
        return found

    def last_records(self, length: int) -> list[tuple[int, Json]]:
        return self.records(max(0, self.size - length), length)


@contextmanager
def open_lines(path: str) -> Iterator[Lines]:
    """Raises OSError unless it is a regular file that we can read."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        about = os.fstat(descriptor)
        if not stat.S_ISREG(about.st_mode):
            raise OSError(f"{path} is not a regular file")
        yield Lines(descriptor, about.st_size)
    finally:
        os.close(descriptor)
