"""`herdr_methods` and `herdr_skill`: what a model reads to learn what it can call."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import Field

from herdr_mcp.contract.budget import PAGE_BYTES, fitting_items, fitting_text, json_size
from herdr_mcp.contract.effects import READ, method_effect
from herdr_mcp.contract.results import Json
from herdr_mcp.core.call import Call
from herdr_mcp.herdr.program import Printout, ProgramUnavailable
from herdr_mcp.herdr.schema import ApiSchema, Parameters
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.tool import Tool

_NATIVE_HEADING = """
# Herdr's own guide

It is written for an agent inside a Herdr pane. Its ideas hold; for its commands, use `herdr_call`.

"""


class HerdrReference:
    """What the installed Herdr prints about itself."""

    def __init__(self, runtime: Runtime) -> None:
        self.schema = Printout(runtime.settings, ("api", "schema", "--json"), ApiSchema)
        self.guide = Printout(runtime.settings, ("--skill",), str.strip)


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    runtime.provide(HerdrReference(runtime))
    yield


class Skill(Tool):
    """A short guide: which tool when, and when a call may be repeated."""

    tool_name = "herdr_skill"
    tool_title = "Read the guide"
    status_lines = ("Reading the guide", "Read the guide")
    effect = READ

    refresh: bool = Field(False, description="Ask Herdr for its guide again")
    include_native_reference: bool = Field(True, description="Append Herdr's own guide")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await _guide(runtime.require(HerdrReference).guide, self)


class Methods(Tool):
    """Find methods for herdr_call and herdr_inspect, with their parameters."""

    tool_name = "herdr_methods"
    tool_title = "Find methods"
    status_lines = ("Finding methods", "Found methods")
    effect = READ

    query: str | None = Field(None, description="Words to look for, such as pane")
    max_bytes: int = Field(PAGE_BYTES, ge=1, le=1048576, description="Most bytes of methods")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await _find_methods(runtime, runtime.require(HerdrReference).schema, self)


async def _find_methods(runtime: Runtime, schema: Printout[ApiSchema], arguments: Methods) -> Json:
    rows, warnings = [], []
    for name, entry in sorted(runtime.registry.methods.items()):
        own = entry.model.model_json_schema()
        description = " ".join((entry.model.__doc__ or "").split())
        rows.append(_row(name, {"description": description} | Parameters(own, own).described()))
    try:
        rows += [_row(name, about) for name, about in (await schema.get()).descriptions.items()]
    except ProgramUnavailable as error:
        warnings.append(f"Herdr's own methods aren't listed. {error.message} {error.hint}")
    found = _matching(rows, arguments.query or "")
    return _fitted(found, arguments.max_bytes) | ({"warnings": warnings} if warnings else {})


def _fitted(rows: list[Json], room: int) -> Json:
    if not rows:
        return {"methods": [], "hint": "Nothing matches. Try one word, such as pane, or no query."}
    if json_size(rows) <= room:
        return {"methods": rows}
    names = fitting_items(({"method": row["method"], "scope": row["scope"]} for row in rows), room)
    hint = f"There are too many ({len(rows)}) to describe. Give a name or a word as query for the parameters."
    return {"methods": names, "truncated": True, "hint": hint}


def _row(name: str, about: Json) -> Json:
    return {"method": name, "scope": method_effect(name).scope} | about


def _matching(rows: list[Json], query: str) -> list[Json]:
    """Keep the rows with every word in their name; failing that, anywhere in their entry."""
    words = re.findall(r"[^\s,*]+", query.lower())
    by_name = [row for row in rows if all(word in row["method"] for word in words)]
    return by_name or [row for row in rows if all(word in str(row).lower() for word in words)]


async def _guide(native_guide: Printout[str], arguments: Skill) -> Json:
    content = Path(__file__).with_name("herdr_guide.md").read_text(encoding="utf-8")
    if not arguments.include_native_reference:
        return {"content": content}
    try:
        native = await native_guide.get(refresh=arguments.refresh)
    except ProgramUnavailable as error:
        return {"content": content, "warnings": [f"Herdr's own guide is left out. {error.message}"]}
    whole = content + _NATIVE_HEADING + native
    shown = fitting_text(whole)
    cut = {"truncated": True, "hint": "`herdr --skill` prints the rest."}
    return {"content": shown} | (cut if shown != whole else {})
