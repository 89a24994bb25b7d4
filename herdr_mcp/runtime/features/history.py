"""The methods that list and undo changes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from pydantic import Field

from herdr_mcp.contract.effects import (
    READ,
    WRITE,
)
from herdr_mcp.contract.results import Json
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.tool import Method
from herdr_mcp.workstation.undo.access import CallerHistory
from herdr_mcp.workstation.undo.history import History

_TIDY_EVERY_S = 3600


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    with closing(History(runtime.settings)) as history:
        history.tidy()  # before any call can see a patch that a crash left half applied
        runtime.provide(history)
        runtime.provide(CallerHistory(runtime.policy, history))
        tidying = asyncio.create_task(_keep_tidy(history))
        try:
            yield
        finally:
            tidying.cancel()


async def _keep_tidy(history: History) -> None:
    while True:
        await asyncio.sleep(_TIDY_EVERY_S)
        await asyncio.to_thread(history.tidy)


class ChangeList(Method):
    """Recent changes by the file tools, newest first. `before` continues a list that was cut."""

    tool_name = "herdr_mcp.change.list"
    effect = READ

    root: str | None = None
    limit: int = Field(20, ge=1, le=200)
    before: str | None = None

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(CallerHistory).list(call, self.root, self.limit, self.before)


class ChangeUndo(Method):
    """Put back exactly what a change replaced. Refused if one of its files has changed since."""

    tool_name = "herdr_mcp.change.undo"
    effect = WRITE

    change_id: str
    confirm_busy: bool = False

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(CallerHistory).undo(call, self.change_id, confirm_busy=self.confirm_busy)
