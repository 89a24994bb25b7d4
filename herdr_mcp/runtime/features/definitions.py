"""Reading a definition when only its folder is known, which saves a search before the read."""

import asyncio
import os
import re
import sys
import time
from collections.abc import Callable

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.gates import Place
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.workstation.files.grammars import WITH_GRAMMAR, language_of
from herdr_mcp.workstation.search.matching import Search
from herdr_mcp.workstation.search.pool import SearchPool

_MAX_PLACES_NAMED = 30
_NARROW = "Give the file, or a smaller folder, as path."


async def read_definition(
    pool: SearchPool, folder: Place, symbol: str, read: Callable[[str], Json], seconds: float
) -> Json:
    """Return what `read` gives for the one source file in the folder that defines the symbol."""
    deadline = time.monotonic() + seconds
    names = re.findall(r"[\w$]+", symbol)
    if not names:
        raise ToolError("invalid_params", "symbol must be a name, such as run or Job.run.")
    request = Search(folder.path, folder.top, names[-1], max_matches=sys.maxsize, max_bytes=sys.maxsize)
    found = await pool.ask(request._replace(output="files"), seconds)
    if found["truncated"]:
        raise ToolError("timeout", "The search ran out of time.", hint=_NARROW)
    paths = [os.path.join(folder.path, parse_name(row["file"])) for row in found["files"]]
    pages, places = [], []
    for path in (path for path in paths if language_of(path) in WITH_GRAMMAR):
        if time.monotonic() > deadline:
            raise ToolError("timeout", f"Too many files name {symbol} to look in them all.", hint=_NARROW)
        try:
            pages.append(await asyncio.to_thread(read, path))
            places.append({"path": pages[-1]["path"], "line": pages[-1]["lines"]["start"]})
        except ToolError as error:
            if error.code == "ambiguous_match":
                places += ({"path": show_name(path), **each} for each in error.details["outline"])
            elif error.code not in ("not_found", "file_too_large"):  # a file of that size is generated
                raise
    if len(places) > 1:
        message = f"{symbol} is defined in {len(places)} places."
        raise ToolError("ambiguous_match", message, hint=_NARROW, places=places[:_MAX_PLACES_NAMED])
    if not pages:
        message = (
            f"No source file in this folder defines {symbol}, of those in a language that has an outline."
        )
        raise ToolError("not_found", message, hint="herdr_fs_grep searches every file.")
    return pages[0]
