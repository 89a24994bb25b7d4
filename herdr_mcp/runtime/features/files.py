"""The tools that read and change files."""

import asyncio
import json
import os
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, ClassVar

from pydantic import ConfigDict, Field, ValidationInfo, field_validator

from herdr_mcp.contract.budget import PAGE_BYTES, json_size
from herdr_mcp.contract.effects import READ, WRITE
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.gates import Place
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.runtime.arguments import MAY_BE_EMPTY
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.definitions import read_definition
from herdr_mcp.runtime.tool import Arguments, ChangingTool, Tool
from herdr_mcp.workstation.files import views
from herdr_mcp.workstation.files.changes import Consent, FileChanges
from herdr_mcp.workstation.files.notebooks import is_notebook
from herdr_mcp.workstation.files.pages import Span
from herdr_mcp.workstation.files.reading import Reader, read_image
from herdr_mcp.workstation.files.replacing import Replacement
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.search.matching import Search
from herdr_mcp.workstation.search.pool import SearchPool
from herdr_mcp.workstation.undo.history import History

_BATCH_BYTES = 1024 * 1024
_MIN_READ_BYTES = 4096  # what each read still gets once a batch has used up its share
_MAX_FOLDER_FILES = 2000
_JSON_SUFFIXES = ("json", ".jsonc", ".json5", ".ipynb", ".webmanifest")
_GLOB_NEEDS_A_FOLDER = "glob needs a folder as path, and replace_all: true."

FilePath = Annotated[str, Field(description="The file: absolute, or relative to the only root")]
EncodingName = Annotated[str | None, Field(max_length=40, description="Such as gbk; overrides the guess")]


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    runtime.provide(Reader())
    runtime.provide(views.DocumentReader())
    runtime.provide(FileChanges(runtime.policy, runtime.require(History)))
    yield


async def readable_place(call: Call, runtime: Runtime, path: str) -> Place:
    """Pass a path through the gates for reading, and note it for the audit log."""
    place = await asyncio.to_thread(runtime.policy.resolve, call.caller, parse_name(path))
    call.target = show_name(place.path)
    return place


class ReadOptions(Arguments):
    start_line: int = Field(1, ge=1, description="First line, from 1")
    end_line: int | None = Field(None, ge=1, description="Last line")
    line_offset: int = Field(0, ge=0, description="Characters to skip in the first line")
    max_bytes: int = Field(16384, ge=1, le=262144, description="Most bytes of text")
    outline: bool = Field(False, description="List definitions or headings, with their lines")
    symbol: str | None = Field(
        None, max_length=1000, description="Read one definition: run, or Job.run. path may then be a folder"
    )
    encoding: EncodingName = None
    raw: bool = Field(False, description="A notebook's JSON, not its cells")


class OneRead(ReadOptions):
    path: FilePath

    @property
    def has_own_limit(self) -> bool:
        return "max_bytes" in self.model_fields_set

    async def read(self, call: Call, runtime: Runtime, room: int = PAGE_BYTES) -> Json:
        """Read the file. Unless the caller gave a limit, its text takes at most `room` bytes."""
        place = await readable_place(call, runtime, self.path)
        start = place.line if place.line and self.start_line == 1 else self.start_line
        if self.end_line is not None and self.end_line < start:
            raise ToolError("invalid_params", "end_line is before start_line.")
        span = Span(
            start, self.end_line, self.line_offset, self.max_bytes, None if self.has_own_limit else room
        )
        with os_errors(self.path):
            seconds = call.seconds_left() / 2
            page = await self._special_view(runtime, place, span, seconds)
            return page or await runtime.require(Reader).read(place.path, span, seconds, self.encoding)

    async def _special_view(self, runtime: Runtime, place: Place, span: Span, seconds: float) -> Json | None:
        path = place.path
        if self.outline and self.symbol:
            raise ToolError("invalid_params", "Give either outline or symbol.")
        if self.outline:
            return await asyncio.to_thread(views.read_outline, path, span, self.encoding)
        if self.symbol:
            read = partial(views.read_symbol, symbol=self.symbol, span=span, encoding_name=self.encoding)
            if await asyncio.to_thread(os.path.isdir, path):
                return await read_definition(runtime.require(SearchPool), place, self.symbol, read, seconds)
            return await asyncio.to_thread(read, path)
        if self.raw or self.encoding:
            return None
        if kind := views.document_kind(path):
            return await runtime.require(views.DocumentReader).read(path, kind, span, seconds)
        return await asyncio.to_thread(views.read_cells, path, span) if is_notebook(path) else None

    async def answer(self, call: Call, runtime: Runtime, room: int = PAGE_BYTES) -> Json:
        """Read the file as one of a batch, where a refusal is an answer like any other."""
        try:
            return {"ok": True, **await self.read(call, runtime, room)}
        except ToolError as error:
            return {**error.payload(), "path": self.path}


class FsRead(ReadOptions, Tool):
    """Read a text file, 200 lines by default, or up to 32 with `reads`; also notebooks, PDF, docx and xlsx.
    For code, outline and symbol save reading it all. A cut result names the arguments that continue it."""

    tool_name = "herdr_fs_read"
    tool_title = "Read files"
    status_lines = ("Reading files", "Read files")
    effect = READ

    path: FilePath | None = None
    reads: list[OneRead] | None = Field(
        None, min_length=1, max_length=32, description="Several reads, in place of path"
    )

    async def run(self, call: Call, runtime: Runtime) -> Json:
        if (self.path is None) == (self.reads is None):
            raise ToolError("invalid_params", "Give either path or reads.")
        shared = self.model_dump(exclude_unset=True, exclude={"reads"})
        if self.reads is None:
            return await OneRead(**shared).read(call, runtime)
        reads = [OneRead(**shared | one.model_dump(exclude_unset=True)) for one in self.reads]
        results = await _read_batch(call, runtime, reads)
        call.target = ", ".join(result["path"] for result in results)
        return {"reads": results}


async def _read_batch(call: Call, runtime: Runtime, reads: list[OneRead]) -> list[Json]:
    """Answer each read. Those with no limit of their own share one page, and the longest are cut to fit."""
    results, left = [], _BATCH_BYTES
    for one in reads:
        if one.has_own_limit:
            one = one.model_copy(update={"max_bytes": min(one.max_bytes, max(left, _MIN_READ_BYTES))})
        results.append(await one.answer(call, runtime))
        left -= len(results[-1].get("content", "").encode())
    sharing = sorted((json_size(results[at]), at) for at, one in enumerate(reads) if not one.has_own_limit)
    room = PAGE_BYTES
    for done, (size, at) in enumerate(sharing):
        share = room // (len(sharing) - done)
        if size > share:
            other_fields = size - json_size(results[at].get("content") or results[at].get("outline"))
            results[at] = await reads[at].answer(call, runtime, share - other_fields)
        room -= json_size(results[at])
    return results


class FsImage(Tool):
    """Look at a PNG, JPEG, GIF or WebP file."""

    tool_name = "herdr_fs_image"
    tool_title = "View an image"
    status_lines = ("Viewing an image", "Viewed an image")
    effect = READ

    path: FilePath
    max_bytes: int = Field(2097152, ge=1, le=8000000, description="Largest file to return, in bytes")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        place = await readable_place(call, runtime, self.path)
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


class Edit(FileGates):
    """The arguments of an edit, which `herdr_fs_edit` and `herdr_exec` both take."""

    path: FilePath
    old_string: str = Field(description="The text to replace")
    new_string: str = Field(description="What takes its place")
    replace_all: bool = Field(False, description="Replace every occurrence")
    whole_word: bool = Field(False, description="Not inside a longer word")
    glob: str | None = Field(None, description="In a folder, only paths like this, such as *.py")
    encoding: EncodingName = None
    raw: bool = Field(False, description="A notebook's JSON, not its cells")


class FsEdit(Edit, ChangingTool):
    """Replace exact text, which must be unique unless replace_all. Keeps the file's encoding and line
    endings, and returns the diff. With replace_all, path may be a folder: one call renames across it.
    Pass a read's sha256 as expected_sha256 to edit uncommitted work."""

    tool_name = "herdr_fs_edit"
    tool_title = "Edit a file"
    status_lines = ("Editing", "Edited")
    effect = WRITE

    async def run(self, call: Call, runtime: Runtime) -> Json:
        wanted = Replacement(
            self.old_string, self.new_string, self.replace_all, self.whole_word, self.encoding, self.raw
        )
        files = runtime.require(FileChanges)
        call.target = self.path
        if self.glob and not self.replace_all:
            raise ToolError("invalid_params", _GLOB_NEEDS_A_FOLDER)
        place, is_folder = await files.place_to_edit(
            call, self.path, self.consent, may_be_a_folder=self.replace_all
        )
        if is_folder:
            found = await self._search(call, runtime, place)
            names = [entry["file"] for entry in found["files"]]
            result = await files.edit_folder(call, place, names, wanted, self.consent)
            return result | ({"skipped": found["skipped"]} if found.get("skipped") else {})
        if self.glob:
            raise ToolError("invalid_params", _GLOB_NEEDS_A_FOLDER)
        return await files.edit(call, self.path, place, wanted, self.consent)

    async def _search(self, call: Call, runtime: Runtime, folder: Place) -> Json:
        """Find the files that may hold the text, by its longest part that JSON would not escape."""
        part = max(re.split(r'[\r\n\t"\\]', self.old_string), key=len) or self.old_string.strip("\r\n")
        if not part or "\n" in part:
            raise ToolError("invalid_params", "For a folder, old_string needs some text to search for.")
        request = Search(folder.path, folder.top, part[:4096], glob=self.glob and parse_name(self.glob))
        request = request._replace(output="files", max_matches=_MAX_FOLDER_FILES, max_bytes=sys.maxsize)
        found = await runtime.require(SearchPool).ask(request, call.seconds_left() / 2)
        if found.get("timed_out"):
            raise ToolError("timeout", "The search ran out of time.", hint="Narrow path or glob.")
        if found["truncated"]:
            message = f"old_string may be in more than {_MAX_FOLDER_FILES} files, the limit for one change."
            raise ToolError("invalid_params", message, hint="Narrow path or glob.")
        if not found["files"]:
            message = f"old_string is in no file of {show_name(folder.path)} that a search covers."
            raise ToolError("no_match", message, hint=found.get("hint"), skipped=found.get("skipped"))
        return found


class Attachment(Arguments):
    """A file as ChatGPT hands it to a tool. It rejects a schema with any other fields."""

    model_config = ConfigDict(extra="ignore")

    download_url: str = Field(max_length=8192, description="Where it is")
    file_id: str = Field(description="Its id")
    mime_type: str | None = Field(None, description="Its type")
    file_name: str | None = Field(None, description="Its name")


class FsWrite(FileGates, ChangingTool):
    """Create a file and its folders, or replace one with overwrite."""

    tool_name = "herdr_fs_write"
    tool_title = "Write a file"
    status_lines = ("Writing a file", "Wrote a file")
    client_hints: ClassVar[Json] = {"openai/fileParams": ["file"]}
    effect = WRITE

    path: FilePath
    content: Annotated[str | None, MAY_BE_EMPTY] = Field(None, description="The file's whole text")
    file: Attachment | None = Field(None, description="An attachment to save, in place of content")
    overwrite: bool = Field(False, description="Replace the file if it exists")
    encoding: EncodingName = None

    @field_validator("content", mode="before")
    @classmethod
    def _json_as_text(cls, content: object, info: ValidationInfo) -> object:
        """Take an object or an array for a JSON file's text, as models often send it."""
        if isinstance(content, dict | list) and info.data.get("path", "").lower().endswith(_JSON_SUFFIXES):
            return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        return content

    async def run(self, call: Call, runtime: Runtime) -> Json:
        files = runtime.require(FileChanges)
        if self.file and not self.content and not self.encoding:
            await files.writable_place(call, self.path, self.consent)  # a refused call makes no request
            from herdr_mcp.workstation.artifacts import download  # its TLS would weigh on an idle runtime

            url = self.file.download_url
            data = await download(runtime.settings, url, seconds=call.seconds_left(), redirects=5)
            return await files.write_bytes(
                call, self.path, data, overwrite=self.overwrite, consent=self.consent
            )
        if self.file or self.content is None:
            raise ToolError("invalid_params", "Give either content, with its encoding if you like, or file.")
        return await files.write_text(
            call,
            self.path,
            self.content,
            overwrite=self.overwrite,
            consent=self.consent,
            encoding=self.encoding,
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
