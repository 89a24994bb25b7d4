"""A command's output on disk, bounded however much it prints. Standard library only, for the keeper.

Output goes into append-only segment files named `<stdout bytes before>-<stderr bytes before>.out`. Each
holds frames: a stream number, a length, and that many bytes. The first segments stay for good; of the
later ones only the newest do. The names let a reader seek in either stream or in both, and see a gap.
"""

import os
import re
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

STDOUT, STDERR = 0, 1
STREAMS = {"stdout": (STDOUT,), "stderr": (STDERR,), "both": (STDOUT, STDERR)}

_FRAME = struct.Struct(">BI")
_NAME = re.compile(r"([0-9]+)-([0-9]+)\.out")
_LARGEST_SEGMENT = 1024 * 1024
_SMALLEST_SEGMENT = 256
_FEWEST_SEGMENTS = 8


class Writer:
    """Stores output, and drops its middle once it passes `max_bytes`."""

    def __init__(self, folder: str, max_bytes: int) -> None:
        self._folder = folder
        self._segment_bytes = max(_SMALLEST_SEGMENT, min(_LARGEST_SEGMENT, max_bytes // _FEWEST_SEGMENTS))
        segments = max(_FEWEST_SEGMENTS, max_bytes // self._segment_bytes)
        self._head_left = segments // 2
        self._tail_length = segments - self._head_left
        self._tail: deque[str] = deque()
        self._path = ""
        self._room = 0
        self.totals = [0, 0]
        self.failed = False

    @property
    def largest_write(self) -> int:
        return self._segment_bytes - _FRAME.size

    def write(self, stream: int, data: bytes) -> None:
        """Store a piece of output. What a full disk refuses becomes a gap; the command is not held up."""
        frame = _FRAME.pack(stream, len(data)) + data
        if len(frame) > self._room:
            self._begin_segment()
        self.totals[stream] += len(data)
        written = 0
        with suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                written = os.write(descriptor, frame)
            finally:
                os.close(descriptor)
        self.failed |= written < len(frame)
        self._room = self._room - written if written == len(frame) else 0

    def _begin_segment(self) -> None:
        self._path = f"{self._folder}/{self.totals[STDOUT]}-{self.totals[STDERR]}.out"
        self._room = self._segment_bytes
        if self._head_left:
            self._head_left -= 1
            return
        self._tail.append(self._path)
        if len(self._tail) > self._tail_length:
            with suppress(OSError):
                os.unlink(self._tail.popleft())


class Slice(NamedTuple):
    """A stretch of output, with the offset at which it starts."""

    start: int  # later than asked if the bytes in between weren't kept
    data: bytes


class OutputReader:
    """Reads one of `STREAMS`, while it may still be growing."""

    def __init__(self, folder: str, stream: str) -> None:
        self._folder = folder
        self._streams = STREAMS[stream]

    def size(self) -> int:
        """Count the bytes printed, kept or not."""
        start = 0
        for _ in range(2):  # if a flood has pushed the newest out, the next look starts beyond it
            if segments := self._segments():
                start, name = segments[-1]
                if (content := self._content(name)) is not None:
                    return start + len(content)
        return start

    def read(self, offset: int, limit: int) -> Slice:
        """Read up to `limit` adjoining bytes, from the first kept byte at or after `offset`."""
        data = b""
        segments = self._segments()
        for index, (start, name) in enumerate(segments):
            position = offset + len(data)
            if index + 1 < len(segments) and segments[index + 1][0] <= position:
                continue
            if len(data) >= limit or (data and start > position):
                break
            if (content := self._content(name)) is None:
                continue
            if start > position:
                offset = position = start
            data += content[position - start :][: limit - len(data)]
        return Slice(offset, data)

    def _segments(self) -> list[tuple[int, str]]:
        try:
            names = os.listdir(self._folder)
        except FileNotFoundError:
            return []
        found = sorted(
            (int(match[1]), int(match[2]), match[0]) for match in map(_NAME.fullmatch, names) if match
        )
        return [(sum((out, err)[stream] for stream in self._streams), name) for out, err, name in found]

    def _content(self, name: str) -> bytes | None:
        try:
            with open(f"{self._folder}/{name}", "rb") as file:
                stored = file.read()
        except FileNotFoundError:  # newer output has just pushed it out
            return None
        return b"".join(data for stream, data in _frames(stored) if stream in self._streams)


def _frames(stored: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position + _FRAME.size <= len(stored):
        stream, length = _FRAME.unpack_from(stored, position)
        position += _FRAME.size + length
        if position <= len(stored):  # else it is still being written
            yield stream, stored[position - length : position]
