"""Length-prefixed JSON, as Chrome's Native Messaging and the runtime's socket both frame it."""

import json
from collections.abc import Iterator
from typing import BinaryIO, Literal

Order = Literal["little", "big"]

CHROME_LIMIT_BYTES = 1024 * 1024  # a longer message from a host closes the port
_PART_CHARS = 80_000  # escaped, a character takes at most 12 bytes


class FrameTooLong(Exception):
    """`start` is the beginning of the frame; the rest has been skipped."""

    def __init__(self, start: bytes) -> None:
        self.start = start


def read_frame(stream: BinaryIO, order: Order, limit: int) -> bytes | None:
    """Read one frame. Return None at the end of the stream, even if that is in the middle of a frame."""
    header = stream.read(4)
    if len(header) < 4:
        return None
    size = int.from_bytes(header, order)
    data = stream.read(min(size, limit))
    left = size - len(data)
    while left and (skipped := stream.read(min(left, 65_536))):
        left -= len(skipped)
    if left:
        return None
    if size > limit:
        raise FrameTooLong(data[:100])
    return data


def frame(data: bytes, order: Order) -> bytes:
    return len(data).to_bytes(4, order) + data


def for_chrome(message: bytes) -> Iterator[bytes]:
    """Yield the message, or if it is too long, `{part, more}` pieces that the extension joins again."""
    if len(message) <= CHROME_LIMIT_BYTES:
        yield message
        return
    text = message.decode(errors="replace")
    for start in range(0, len(text), _PART_CHARS):
        end = start + _PART_CHARS
        yield json.dumps({"part": text[start:end], "more": end < len(text)}).encode()
