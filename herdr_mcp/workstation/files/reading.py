"""Reading text and images."""

import asyncio
import base64
import io
import math
import os
import threading
import time
from functools import partial

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.encoding import HEAD_BYTES, ReadAt, detect, named
from herdr_mcp.workstation.files.pages import CHUNK_BYTES, LineIndex, Span
from herdr_mcp.workstation.opening import read_whole, reading

_COUNTING_S = 15.0
_INDEXES_KEPT = 64
_MAX_IMAGE_SIDE = 8000  # pixels; some clients refuse the whole conversation after a larger image


_Version = tuple[int, ...]


def _version_of(status: os.stat_result) -> _Version:
    """Return what shows that a file is as it was, so that what was learnt of it holds."""
    return status.st_dev, status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size


class Reader:
    """Reads pages of files, and remembers where the lines of recent ones are."""

    def __init__(self) -> None:
        self._indexes: dict[tuple[_Version, str | None], LineIndex] = {}  # so that paging scans a file once
        self._lock = threading.Lock()
        self._large_reads = asyncio.Semaphore(2)  # the rest of the thread pool stays free for other calls

    async def read(self, path: str, span: Span, seconds: float, encoding: str | None = None) -> Json:
        """Return one page of a text file."""
        deadline = time.monotonic() + min(seconds, _COUNTING_S)
        read = partial(self._read, path, span, encoding, deadline)
        if page := await asyncio.to_thread(read, CHUNK_BYTES):
            return page
        async with self._large_reads:
            return await asyncio.to_thread(read, math.inf)

    def _read(self, path: str, span: Span, encoding: str | None, deadline: float, max_size: float) -> Json:
        with reading(path) as (descriptor, status):
            if status.st_size >= max_size:
                return {}
            read_at = partial(os.pread, descriptor)
            index = self._index(path, read_at, status, encoding, deadline)
            index.advance(read_at, deadline)
            if not index.reaches(span):
                message = (
                    f"{show_name(path)} is so large that line {span.start_line} was not reached in time."
                )
                hint = "Ask again; the count goes on from here."
                raise ToolError("timeout", message, hint=hint, retryable=True)
            return {"path": show_name(path), **index.page(read_at, span)}

    def _index(
        self, path: str, read_at: ReadAt, status: os.stat_result, name: str | None, deadline: float
    ) -> LineIndex:
        key = _version_of(status), name
        if index := self._indexes.get(key):
            return index
        head = read_at(HEAD_BYTES, 0)
        encoding = (
            named(name, head) if name else detect(read_at, give_up=lambda: time.monotonic() > deadline + 1)
        )
        if encoding is None:
            raise binary_file(path, head, status.st_size)
        index = LineIndex(read_at, encoding)
        if status.st_size > 4 * CHUNK_BYTES:
            with self._lock:
                self._indexes[key] = index
                if len(self._indexes) > _INDEXES_KEPT:
                    del self._indexes[next(iter(self._indexes))]
        return index


def read_image(path: str, max_bytes: int) -> tuple[Json, Json]:
    """Return the result, and the MCP image block that follows it."""
    with reading(path) as (descriptor, status):
        if not (mime_type := _image_type(os.pread(descriptor, 12, 0))):
            message = f"{show_name(path)} is not a PNG, JPEG, GIF or WebP image."
            raise ToolError("unsupported_image", message, hint="An SVG is text; herdr_fs_read reads it.")
        data = read_whole(descriptor, status, path, max_bytes)
    width, height = _image_size(path, data)
    if max(width, height) > _MAX_IMAGE_SIDE:
        message = f"{show_name(path)} is {width} by {height} pixels, and a side may have {_MAX_IMAGE_SIDE}."
        hint = "Scale or crop a copy with a command (sips, magick), and look at that."
        raise ToolError(
            "file_too_large", message, hint=hint, width=width, height=height, limit=_MAX_IMAGE_SIDE
        )
    block = {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": mime_type}
    return {"path": show_name(path), "mime_type": mime_type, "size": len(data)}, block


def _image_size(path: str, data: bytes) -> tuple[int, int]:
    import imagesize

    width, height = imagesize.get(io.BytesIO(data))
    if width < 0:
        raise ToolError("unsupported_image", f"{show_name(path)} is a damaged image; it states no size.")
    return width, height


def binary_file(path: str, head: bytes, size: int) -> ToolError:
    hint = "herdr_fs_image shows it." if _image_type(head) else None
    message = f"{show_name(path)} is a binary file, not text."
    return ToolError("binary_file", message, hint=hint, size=size, first_bytes=head[:32].hex(" "))


def _image_type(head: bytes) -> str | None:
    if head.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if head.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if head.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    return "image/webp" if head[:4] == b"RIFF" and head[8:12] == b"WEBP" else None
