"""The tools that look at Herdr and speak to it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from herdr_mcp.herdr.program import Printout
from herdr_mcp.herdr.schema import ApiSchema
from herdr_mcp.runtime.catalog.herdr import HerdrCall, Inspect, Methods, Since, Skill
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.herdr_call import call_native
from herdr_mcp.runtime.features.herdr_inspect import inspect, since
from herdr_mcp.runtime.features.herdr_reference import methods, skill


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    schema = Printout(runtime.settings, ("api", "schema", "--json"), ApiSchema)
    native_guide = Printout(runtime.settings, ("--skill",), str.strip)
    runtime.registry.tool(Inspect, partial(inspect, runtime))
    runtime.registry.tool(Since, partial(since, runtime))
    runtime.registry.tool(HerdrCall, partial(call_native, runtime, schema))
    runtime.registry.tool(Methods, partial(methods, runtime, schema))
    runtime.registry.tool(Skill, partial(skill, native_guide))
    yield
