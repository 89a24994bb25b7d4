"""The methods that list, show and undo changes, and the checkpoints around commands and tasks."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from typing import TypeVar

from pydantic import Field

from herdr_mcp.contract.effects import READ, WRITE
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.redaction import redact_command
from herdr_mcp.policy.roots import Root
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.tool import Method
from herdr_mcp.workstation.checkpoints.faults import explain_fault
from herdr_mcp.workstation.checkpoints.runs import GRACE_S, TIME_LIMIT_S, Checkpoints
from herdr_mcp.workstation.undo.access import CallerHistory
from herdr_mcp.workstation.undo.history import History
from herdr_mcp.workstation.undo.records import Origin, Run
from herdr_mcp.workstation.undo.reports import no_checkpoint

T = TypeVar("T")

_TIDY_EVERY_S = 3600
_THREADS = 4
_MAX_COMMAND_CHARS = 2000
_LATE_S = 5.0
_STUCK = "the disk didn't answer in time"


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    with closing(History(runtime.settings)) as history:
        history.tidy()  # before any call can see a patch that a crash left half applied
        checkpoints = Checkpoints(runtime.settings, history)
        with closing(ChangeWatch(runtime, checkpoints)) as watch:
            for service in (history, checkpoints, watch, CallerHistory(runtime.policy, history)):
                runtime.provide(service)
            tidying = asyncio.create_task(_keep_tidy(history, checkpoints))
            try:
                yield
            finally:
                tidying.cancel()


async def _keep_tidy(history: History, checkpoints: Checkpoints) -> None:
    while True:
        await asyncio.to_thread(checkpoints.tidy)
        await asyncio.sleep(_TIDY_EVERY_S)
        await asyncio.to_thread(history.tidy)


class ChangeWatch:
    """Checkpoints around commands and tasks. No method raises, or waits much past its time limit."""

    def __init__(self, runtime: Runtime, checkpoints: Checkpoints) -> None:
        self._runtime = runtime
        self._checkpoints = checkpoints
        # Threads of their own, so that commands queueing for a large root hold up no other call.
        self._threads = ThreadPoolExecutor(_THREADS, "checkpoint")
        self._started_ms = int(time.time() * 1000)
        self._unsaved: dict[str, str] = {}  # why each run that the history doesn't know has no checkpoint
        self._unended: set[str] = set()  # runs whose end couldn't be saved, as on a full disk

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def before(self, call: Call, key: str, root: Root, text: str, *, is_task: bool = False) -> None:
        """Take the first checkpoint of a command, or of a task. `text` is the command, or the agent."""
        if self._unended:
            await self.after(self._unended.pop(), ended_at=1)
        run = Run(key, Origin.of(call, root.path), int(time.time() * 1000), is_task)
        if is_task or self._runtime.settings.audit_commands:
            shown = redact_command(text[: 4 * _MAX_COMMAND_CHARS])[:_MAX_COMMAND_CHARS]
            run.text = shown.encode(errors="replace").decode()
        if not is_task and self._agent_is_working(root):
            run.doubt = "An agent was working in the root meanwhile, so some of these may be its changes."
        seconds = min(TIME_LIMIT_S, call.seconds_left() / 3)
        if not await self._in_time(partial(self._checkpoints.begin, run), seconds):
            self._unsaved[key] = run.fault or _STUCK

    async def so_far(self, key: str) -> Json:
        """Take a checkpoint of a run that may go on, and return the fields that `after` would now."""
        if key in self._unsaved:
            return no_checkpoint(self._unsaved[key])
        result = await self._in_time(partial(self._checkpoints.so_far, key), TIME_LIMIT_S)
        return no_checkpoint(_STUCK) if result is None else result

    async def after(self, key: str, exit_code: int | None = None, ended_at: float | None = None) -> Json:
        """Take the last checkpoint, and return the fields that the result gains."""
        doubt = None
        if ended_at and time.time() - ended_at > _LATE_S:
            doubt = "Its end was noticed late, so these include whatever was edited since."
        fault = self._unsaved.pop(key, None)
        try:
            result = await self._in_time(partial(self._checkpoints.end, key, exit_code, doubt), TIME_LIMIT_S)
        except ToolError as error:
            if not fault:
                self._unended.add(key)
            return no_checkpoint(explain_fault(error))
        return no_checkpoint(fault or _STUCK) if fault or result is None else result

    async def end_all_but(self, keys: set[str], *, is_task: bool) -> None:
        """End the commands, or the tasks, that an earlier runtime began and that no longer exist."""
        with suppress(ToolError):
            for run in await asyncio.to_thread(self._checkpoints.open_runs):
                if run.is_task == is_task and run.key not in keys and run.started_ms < self._started_ms:
                    await self.after(run.key, ended_at=1)

    async def _in_time(self, work: Callable[[float], T], seconds: float) -> T | None:
        """Run `work` with a deadline, and stop waiting for it soon after that."""
        future = asyncio.get_running_loop().run_in_executor(self._threads, work, time.monotonic() + seconds)
        done, _ = await asyncio.wait([future], timeout=seconds + 2 * GRACE_S)
        return future.result() if done else None

    def _agent_is_working(self, root: Root) -> bool:
        try:
            self._runtime.policy.require_no_agent_working(root, confirm_busy=False)
        except ToolError:
            return True
        return False


class ChangeList(Method):
    """Recent changes by file tools, commands and agents, newest first. `before` continues a cut list."""

    tool_name = "herdr_mcp.change.list"
    effect = READ

    root: str | None = None
    limit: int = Field(20, ge=1, le=200)
    before: str | None = None

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(CallerHistory).recent(call, self.root, self.limit, self.before)


class ChangeDiff(Method):
    """A change's unified diff, without secret files' content. `offset` continues one that was cut."""

    tool_name = "herdr_mcp.change.diff"
    effect = READ

    change_id: str
    offset: int = Field(0, ge=0)

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(CallerHistory).diff(call, self.change_id, self.offset)


class ChangeUndo(Method):
    """Put back what an edit, command or task replaced. Refused if one of its files has changed since."""

    tool_name = "herdr_mcp.change.undo"
    effect = WRITE

    change_id: str
    confirm_busy: bool = False

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(CallerHistory).undo(call, self.change_id, confirm_busy=self.confirm_busy)
