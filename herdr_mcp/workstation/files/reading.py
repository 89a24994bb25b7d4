"""Reading text and images."""

import asyncio
import base64
import os
import threading
import time
from functools import partial

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.encoding import HEAD_BYTES, detect
from herdr_mcp.workstation.files.pages import CHUNK_BYTES, Span, Survey
from herdr_mcp.workstation.opening import read_whole, reading
from herdr_mcp.workstation.versions import Version, settled_version, version_of

_SURVEY_S = 15.0
_SURVEYS_KEPT = 64
_WORTH_KEEPING_BYTES = 16 * 1024


class Reader:
    def __init__(self) -> None:
        self._surveys: dict[Version, Survey] = {}  # so that paging scans a file once
        self._lock = threading.Lock()
        self._slow_reads = asyncio.Semaphore(2)  # the rest of the thread pool stays free for other calls

    async def read(self, path: str, span: Span, seconds: float) -> Json:
        deadline = time.monotonic() + min(seconds, _SURVEY_S)
        with reading(path) as (descriptor, status):
            if status.st_size < CHUNK_BYTES and self._is_utf8(descriptor, status):
                return self._page(path, descriptor, status, span, deadline)
        async with self._slow_reads:
            return await asyncio.to_thread(self._read_slowly, path, span, deadline)

    def _is_utf8(self, descriptor: int, status: os.stat_result) -> bool:
        if known := self._surveys.get(version_of(status)):
            return known.encoding.codec == "utf-8"
        try:
            os.pread(descriptor, CHUNK_BYTES, 0).decode()
        except UnicodeDecodeError:
            return False
        return True

    def _read_slowly(self, path: str, span: Span, deadline: float) -> Json:
        with reading(path) as (descriptor, status):
            return self._page(path, descriptor, status, span, deadline)

    def _page(self, path: str, descriptor: int, status: os.stat_result, span: Span, deadline: float) -> Json:
        survey = self._survey(path, descriptor, status, deadline)
        survey.advance(descriptor, deadline)
        if not survey.reaches(span):
            message = f"{show_name(path)} is so large that line {span.start_line} was not reached in time."
            raise ToolError(
                "timeout", message, hint="Ask again; the count goes on from here.", retryable=True
            )
        return {"path": show_name(path), **survey.page(descriptor, span)}

    def _survey(self, path: str, descriptor: int, status: os.stat_result, deadline: float) -> Survey:
        version = version_of(status)
        if survey := self._surveys.get(version):
            return survey
        encoding = detect(partial(os.pread, descriptor), give_up=lambda: time.monotonic() > deadline + 1)
        if encoding is None:
            raise binary_file(path, os.pread(descriptor, HEAD_BYTES, 0), status.st_size)
        survey = Survey(descriptor, encoding)
        if status.st_size > 4 * CHUNK_BYTES or (
            status.st_size > _WORTH_KEEPING_BYTES and settled_version(status)
        ):
            with self._lock:
                self._surveys[version] = survey
                if len(self._surveys) > _SURVEYS_KEPT:
                    del self._surveys[next(iter(self._surveys))]
        return survey


def read_image(path: str, max_bytes: int) -> tuple[Json, Json]:
    """The result, and the MCP image block that follows it."""
    with reading(path) as (descriptor, status):
        if not (mime_type := _image_type(os.pread(descriptor, 12, 0))):
            message = f"{show_name(path)} is not a PNG, JPEG, GIF or WebP image."
            raise ToolError("unsupported_image", message, hint="An SVG is text; herdr_fs_read reads it.")
        data = read_whole(descriptor, status, path, max_bytes)
    block = {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": mime_type}
    return {"path": show_name(path), "mime_type": mime_type, "size": len(data)}, block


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
