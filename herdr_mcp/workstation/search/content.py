"""A file under search. It is gone through several times, so its start, often all of it, is read only once."""

import os
from collections.abc import Iterator

_CHUNK_BYTES = 256 * 1024


class Content:
    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor = descriptor
        self._start = os.pread(descriptor, _CHUNK_BYTES, 0)
        self._is_whole = len(self._start) == size < _CHUNK_BYTES

    def read_at(self, size: int, offset: int) -> bytes:
        if self._is_whole or offset + size <= len(self._start):
            return self._start[offset : offset + size]
        return os.pread(self._descriptor, size, offset)

    def chunks(self, offset: int = 0) -> Iterator[bytes]:
        while chunk := self.read_at(_CHUNK_BYTES, offset):
            offset += len(chunk)
            yield chunk
