"""The tools that list and search folders."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from pydantic import Field

from herdr_mcp.contract.budget import PAGE_BYTES
from herdr_mcp.contract.effects import READ
from herdr_mcp.contract.results import Json
from herdr_mcp.core.call import Call
from herdr_mcp.policy.names import parse_name
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.files import readable_place
from herdr_mcp.runtime.tool import Tool
from herdr_mcp.workstation.search.listing import Listing
from herdr_mcp.workstation.search.matching import Search
from herdr_mcp.workstation.search.pool import SearchPool


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    pool = SearchPool(runtime.settings.home, runtime.policy.secrets)
    runtime.provide(pool)
    try:
        yield
    finally:
        await pool.close()


class FsList(Tool):
    """List a folder. Recursive listing respects ignore files."""

    tool_name = "herdr_fs_list"
    tool_title = "List a folder"
    status_lines = ("Listing a folder", "Listed a folder")
    effect = READ

    path: str = Field(description="The folder")
    recursive: bool = Field(False, description="Include subfolders")
    depth: int | None = Field(None, ge=1, le=256, description="Include subfolders, this many levels in all")
    glob: str | None = Field(None, description="Only paths like this, such as *.py")
    max_entries: int = Field(200, ge=1, le=2000, description="Most entries")
    offset: int = Field(0, ge=0, description="Entries to skip: a result's next_offset")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        place = await readable_place(call, runtime, self.path)
        glob = self.glob and parse_name(self.glob)
        room = sys.maxsize if "max_entries" in self.model_fields_set else PAGE_BYTES
        request = Listing(**dict(self), root=place.top, max_bytes=room)._replace(path=place.path, glob=glob)
        return await runtime.require(SearchPool).list(request, call.seconds_left())


class FsGrep(Tool):
    """Search a folder or file for literal text, or a regex. Respects ignore files; says what it skipped."""

    tool_name = "herdr_fs_grep"
    tool_title = "Search files"
    status_lines = ("Searching", "Searched")
    effect = READ

    root: str = Field(description="The folder or file to search")
    pattern: str = Field(min_length=1, max_length=4096, description="The text to find")
    regex: bool = Field(False, description="The pattern is a regular expression")
    glob: str | None = Field(None, description="Only paths like this, such as *.py")
    case_insensitive: bool = Field(False, description="Ignore letter case")
    output: Literal["matches", "files"] = Field(
        "matches", description="files gives only a count for each file"
    )
    context: int = Field(0, ge=0, le=20, description="Lines to show around each match")
    max_matches: int = Field(50, ge=1, le=1000, description="Most matching lines, or files")
    max_bytes: int = Field(PAGE_BYTES, ge=1, le=1048576, description="Most bytes of matches")
    offset: int = Field(0, ge=0, description="Matches to skip: a result's next_offset")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        place = await readable_place(call, runtime, self.root)
        glob = self.glob and parse_name(self.glob)
        request = Search(path=place.path, **dict(self))._replace(root=place.top, glob=glob)
        return await runtime.require(SearchPool).ask(request, call.seconds_left())
