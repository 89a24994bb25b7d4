"""The tools that read and change files."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from pydantic import Field

from herdr_mcp.contract.effects import (
    READ,
    WRITE,
)
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.gates import Place
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.tool import Arguments, ChangingTool, Tool
from herdr_mcp.workstation.files.changes import Consent, FileChanges
from herdr_mcp.workstation.files.pages import Span
from herdr_mcp.workstation.files.reading import Reader, read_image
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.undo.history import History

_BATCH_BYTES = 1024 * 1024
_MIN_READ_BYTES = 4096  # what each read still gets once a batch has used up its share

FilePath = Annotated[str, Field(description="The file: absolute, or relative to the only root")]


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    runtime.provide(Reader())
    runtime.provide(FileChanges(runtime.policy, runtime.require(History)))
    yield


def readable_place(call: Call, runtime: Runtime, path: str) -> Place:
    """Pass a path through the gates for reading, and note it for the audit log."""
    place = runtime.policy.resolve(call.caller, parse_name(path))
    call.target = show_name(place.path)
    return place


class ReadRange(Arguments):
    start_line: int = Field(1, ge=1, description="First line, from 1")
    end_line: int | None = Field(None, ge=1, description="Last line")
    line_offset: int = Field(0, ge=0, description="Bytes to skip in the first line")
    max_bytes: int = Field(16384, ge=1, le=262144, description="Most bytes of text")


class OneRead(ReadRange):
    path: FilePath


class FsRead(ReadRange, Tool):
    """Read a text file, 200 lines by default, or up to 32 with `reads`. A cut result names the arguments
    that continue it."""

    tool_name = "herdr_fs_read"
    tool_title = "Read files"
    status_lines = ("Reading files", "Read files")
    effect = READ

    path: FilePath | None = None
    reads: list[OneRead] | None = Field(
        None, min_length=1, max_length=32, description="Several reads, in place of path"
    )

    async def run(self, call: Call, runtime: Runtime) -> Json:
        span = Span(self.start_line, self.end_line, self.line_offset, self.max_bytes)
        if self.path is not None and self.reads is None:
            return await _read_one(call, runtime, self.path, span)
        if self.reads is None or self.path is not None:
            raise ToolError("invalid_params", "Give either path or reads.")
        results, room = [], _BATCH_BYTES
        for one in self.reads:
            own = span._replace(**one.model_dump(exclude_unset=True, exclude={"path"}))
            own = own._replace(max_bytes=min(own.max_bytes, max(room, _MIN_READ_BYTES)))
            try:
                results.append({"ok": True, **await _read_one(call, runtime, one.path, own)})
                room -= len(results[-1]["content"].encode())
            except ToolError as error:
                results.append({**error.payload(), "path": one.path})
        call.target = ", ".join(result["path"] for result in results)
        return {"reads": results}


async def _read_one(call: Call, runtime: Runtime, path: str, span: Span) -> Json:
    place = readable_place(call, runtime, path)
    if span.end_line is not None and span.end_line < span.start_line:
        raise ToolError("invalid_params", "end_line is before start_line.")
    with os_errors(path):
        return await runtime.require(Reader).read(place.path, span, call.seconds_left() / 2)


class FsImage(Tool):
    """Look at a PNG, JPEG, GIF or WebP file."""

    tool_name = "herdr_fs_image"
    tool_title = "View an image"
    status_lines = ("Viewing an image", "Viewed an image")
    effect = READ

    path: FilePath
    max_bytes: int = Field(2097152, ge=1, le=8000000, description="Largest file to return, in bytes")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        place = readable_place(call, runtime, self.path)
        with os_errors(self.path):
            result, block = await asyncio.to_thread(read_image, place.path, self.max_bytes)
        call.blocks.append(block)
        return result


class FileGates(Arguments):
    """The arguments with which a caller gets past the guards on a change."""

    confirm_dirty: bool = Field(False, description="Change a file that has uncommitted work")
    confirm_busy: bool = Field(False, description="Go ahead while an agent works in this root")
    expected_sha256: str | None = Field(None, description="Refuse unless the file still has this sha256")

    @property
    def consent(self) -> Consent:
        return Consent(self.confirm_dirty, self.confirm_busy, self.expected_sha256)


class FsEdit(FileGates, ChangingTool):
    """Replace exact text, which must be unique unless replace_all. Keeps the file's encoding and line
    endings, and returns the diff. Pass a read's sha256 as expected_sha256 to edit uncommitted work."""

    tool_name = "herdr_fs_edit"
    tool_title = "Edit a file"
    status_lines = ("Editing", "Edited")
    effect = WRITE

    path: FilePath
    old_string: str = Field(description="The text to replace")
    new_string: str = Field(description="What takes its place")
    replace_all: bool = Field(False, description="Replace every occurrence")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(FileChanges).edit(
            call,
            self.path,
            self.old_string,
            self.new_string,
            everywhere=self.replace_all,
            consent=self.consent,
        )


class FsWrite(FileGates, ChangingTool):
    """Create a file and its folders, or replace one with overwrite."""

    tool_name = "herdr_fs_write"
    tool_title = "Write a file"
    status_lines = ("Writing a file", "Wrote a file")
    effect = WRITE

    path: FilePath
    content: str = Field(description="The file's whole text")
    overwrite: bool = Field(False, description="Replace the file if it exists")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(FileChanges).write_text(
            call, self.path, self.content, overwrite=self.overwrite, consent=self.consent
        )


class FsPatch(FileGates, ChangingTool):
    """Add, update, move and delete files, all or none, with a `*** Begin Patch` patch or a unified diff."""

    tool_name = "herdr_fs_patch"
    tool_title = "Apply a patch"
    status_lines = ("Patching", "Patched")
    effect = WRITE

    root: str = Field(description="The folder that the patch's paths are relative to")
    patch: str = Field(description="The patch's text")
    dry_run: bool = Field(False, description="Check it, and change nothing")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(FileChanges).patch(
            call, self.root, self.patch, dry_run=self.dry_run, consent=self.consent
        )
