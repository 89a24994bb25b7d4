"""The seven file tools, and the methods that list and undo what they changed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from pydantic import Field

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.gates import Place, Policy
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.runtime.catalog.base import Arguments, FileGates
from herdr_mcp.runtime.catalog.files import (
    FsEdit,
    FsGrep,
    FsImage,
    FsList,
    FsPatch,
    FsRead,
    FsWrite,
    ReadRange,
)
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.workstation.files.changes import Consent, FileChanges
from herdr_mcp.workstation.files.pages import Span
from herdr_mcp.workstation.files.reading import Reader, read_image
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.search.listing import Listing
from herdr_mcp.workstation.search.matching import Search
from herdr_mcp.workstation.search.pool import SearchPool
from herdr_mcp.workstation.undo.access import CallerHistory
from herdr_mcp.workstation.undo.history import History

_BATCH_BYTES = 1024 * 1024
_MIN_READ_BYTES = 4096  # what each read still gets once a batch has used up its share
_TIDY_EVERY_S = 3600


class ChangeList(Arguments):
    """Recent changes by the file tools, newest first. `before` continues a list that was cut."""

    root: str | None = None
    limit: int = Field(20, ge=1, le=200)
    before: str | None = None


class ChangeUndo(Arguments):
    """Put back exactly what a change replaced. Refused if one of its files has changed since."""

    change_id: str
    confirm_busy: bool = False


class _Reads:
    def __init__(self, policy: Policy, pool: SearchPool) -> None:
        self._policy = policy
        self._pool = pool
        self._reader = Reader()

    async def read(self, call: Call, arguments: FsRead) -> Json:
        if arguments.path is not None and arguments.reads is None:
            return await self._read_one(call, arguments.path, _span(arguments))
        if arguments.reads is None or arguments.path is not None:
            raise ToolError("invalid_params", "Give either path or reads.")
        results, room = [], _BATCH_BYTES
        for one in arguments.reads:
            span = _span(arguments)._replace(**one.model_dump(exclude_unset=True, exclude={"path"}))
            span = span._replace(max_bytes=min(span.max_bytes, max(room, _MIN_READ_BYTES)))
            try:
                results.append({"ok": True, **await self._read_one(call, one.path, span)})
                room -= len(results[-1]["content"].encode())
            except ToolError as error:
                results.append({**error.payload(), "path": one.path})
        call.target = ", ".join(result["path"] for result in results)
        return {"reads": results}

    async def image(self, call: Call, arguments: FsImage) -> Json:
        place = self._place(call, arguments.path)
        with os_errors(arguments.path):
            result, block = await asyncio.to_thread(read_image, place.path, arguments.max_bytes)
        call.blocks.append(block)
        return result

    async def list(self, call: Call, arguments: FsList) -> Json:
        place = self._place(call, arguments.path)
        glob = arguments.glob and parse_name(arguments.glob)
        request = Listing(
            place.path, place.top, arguments.recursive, glob, arguments.max_entries, arguments.offset
        )
        return await self._pool.list(request, call.seconds_left())

    async def grep(self, call: Call, arguments: FsGrep) -> Json:
        place = self._place(call, arguments.root)
        glob = arguments.glob and parse_name(arguments.glob)
        request = Search(path=place.path, **dict(arguments))._replace(root=place.top, glob=glob)
        return await self._pool.ask(request, call.seconds_left())

    async def _read_one(self, call: Call, path: str, span: Span) -> Json:
        place = self._place(call, path)
        if span.end_line is not None and span.end_line < span.start_line:
            raise ToolError("invalid_params", "end_line is before start_line.")
        with os_errors(path):
            return await self._reader.read(place.path, span, call.seconds_left() / 2)

    def _place(self, call: Call, path: str) -> Place:
        place = self._policy.resolve(call.caller, parse_name(path))
        call.target = show_name(place.path)
        return place


def _span(given: ReadRange) -> Span:
    return Span(given.start_line, given.end_line, given.line_offset, given.max_bytes)


def _consent(given: FileGates) -> Consent:
    return Consent(given.confirm_dirty, given.confirm_busy, given.expected_sha256)


def _register_changes(runtime: Runtime, history: History) -> None:
    changes = FileChanges(runtime.policy, history)
    past = CallerHistory(runtime.policy, history)

    async def edit(call: Call, given: FsEdit) -> Json:
        old, new = given.old_string, given.new_string
        return await changes.edit(
            call, given.path, old, new, everywhere=given.replace_all, consent=_consent(given)
        )

    async def write(call: Call, given: FsWrite) -> Json:
        return await changes.write_text(
            call, given.path, given.content, overwrite=given.overwrite, consent=_consent(given)
        )

    async def patch(call: Call, given: FsPatch) -> Json:
        return await changes.patch(
            call, given.root, given.patch, dry_run=given.dry_run, consent=_consent(given)
        )

    async def list_changes(call: Call, given: ChangeList) -> Json:
        return await past.list(call, given.root, given.limit, given.before)

    async def undo(call: Call, given: ChangeUndo) -> Json:
        return await past.undo(call, given.change_id, confirm_busy=given.confirm_busy)

    runtime.provide(changes)
    runtime.registry.tool(FsEdit, edit)
    runtime.registry.tool(FsWrite, write)
    runtime.registry.tool(FsPatch, patch)
    runtime.registry.method("herdr_mcp.change.list", ChangeList, list_changes)
    runtime.registry.method("herdr_mcp.change.undo", ChangeUndo, undo)


async def _keep_tidy(history: History) -> None:
    while True:
        await asyncio.sleep(_TIDY_EVERY_S)
        await asyncio.to_thread(history.tidy)


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    pool = SearchPool(runtime.settings.home, runtime.policy.secrets)
    reads = _Reads(runtime.policy, pool)
    runtime.registry.tool(FsRead, reads.read)
    runtime.registry.tool(FsImage, reads.image)
    runtime.registry.tool(FsList, reads.list)
    runtime.registry.tool(FsGrep, reads.grep)
    with closing(History(runtime.settings)) as history:
        history.tidy()  # before any call can see a patch that a crash left half applied
        _register_changes(runtime, history)
        tidying = asyncio.create_task(_keep_tidy(history))
        try:
            yield
        finally:
            tidying.cancel()
            await pool.close()
