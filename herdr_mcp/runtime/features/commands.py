"""`herdr_exec`, `herdr_exec_start`, `herdr_exec_read` and `herdr_exec_kill`."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from pydantic import Field

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.effects import OBSERVE_COMMAND, RUN_COMMAND
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.gates import Place
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.herdr_limits import workspace_ids
from herdr_mcp.runtime.tool import Arguments, ChangingTool, Tool
from herdr_mcp.workstation.commands import following
from herdr_mcp.workstation.commands.pane import Panes
from herdr_mcp.workstation.commands.plan import Plan
from herdr_mcp.workstation.commands.session import Session
from herdr_mcp.workstation.commands.sessions import Sessions
from herdr_mcp.workstation.os_errors import os_errors

FINISHED_LISTED = 10
_LONGEST_WAIT_MS = 24 * 3600 * 1000


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    sessions = Sessions(runtime.settings)
    tools = CommandTools(runtime, sessions)
    runtime.provide(tools)
    runtime.registry.inspect_sections["exec_sessions"] = tools.listing
    tidying = asyncio.create_task(sessions.tidy_forever())
    try:
        yield
    finally:
        tidying.cancel()
        sessions.close()


class Step(Arguments):
    program: str = Field(description="Its name or path")
    args: list[str] = Field(default_factory=list, description="Its arguments")


class Exec(ChangingTool):
    """Run a shell command, or steps with no shell, as the owner. Check exit_code. One that outlasts
    timeout_ms keeps running: follow its session_id, don't run it again. visible runs it in a Herdr pane."""

    tool_name = "herdr_exec"
    tool_title = "Run a command"
    status_lines = ("Running a command", "Ran a command")
    effect = RUN_COMMAND
    open_world = True

    command: str | None = Field(None, description="A shell command line")
    steps: list[Step] | None = Field(None, min_length=1, max_length=32, description="Programs to run in turn")
    workspace: str | None = Field(None, description="Run in this Herdr workspace's root")
    project_root: str | None = Field(None, description="The folder to run in")
    timeout_ms: int = Field(30000, ge=1, description="Longest wait for its end, in ms")
    max_output_bytes: int = Field(65536, ge=1, le=1048576, description="Most bytes of output")
    intent: Literal["read_only", "idempotent_write", "non_idempotent_write"] | None = Field(
        None, description="A note; it has no effect"
    )
    visible: bool = Field(False, description="Run it in a Herdr pane")
    confirm_busy: bool = Field(False, description="Go ahead while an agent works in this root")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(CommandTools).run(call, self)


class ExecStart(ChangingTool):
    """Start a long shell command in the background."""

    tool_name = "herdr_exec_start"
    tool_title = "Start a command"
    status_lines = ("Starting a command", "Started a command")
    effect = RUN_COMMAND
    open_world = True

    root: str = Field(description="The folder to run in")
    command: str = Field(description="A shell command line")
    confirm_busy: bool = Field(False, description="Go ahead while an agent works in this root")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(CommandTools).start(call, self)


class ExecRead(Tool):
    """Read a command's output from a byte offset. wait_ms waits for more output or its exit."""

    tool_name = "herdr_exec_read"
    tool_title = "Read command output"
    status_lines = ("Reading output", "Read output")
    effect = OBSERVE_COMMAND

    session_id: str = Field(description="The command's session")
    stream: Literal["both", "stdout", "stderr"] = Field("both", description="Which output to read")
    offset: int = Field(0, ge=0, description="Bytes to skip: a result's next_offset")
    limit: int = Field(65536, ge=1, le=1048576, description="Most bytes of output")
    wait_ms: int = Field(0, ge=0, description="Longest wait, in ms")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(CommandTools).read(call, self)


class ExecKill(ChangingTool):
    """End a command and every process it started."""

    tool_name = "herdr_exec_kill"
    tool_title = "Kill a command"
    status_lines = ("Ending a command", "Ended a command")
    effect = RUN_COMMAND

    session_id: str = Field(description="The command's session")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(CommandTools).kill(call, self)


class CommandTools:
    def __init__(self, runtime: Runtime, sessions: Sessions) -> None:
        self._runtime = runtime
        self._policy = runtime.policy
        self._sessions = sessions
        self._panes = Panes(runtime.settings, runtime.view, runtime.policy.roots, sessions)

    async def run(self, call: Call, arguments: Exec) -> Json:
        if (arguments.command is None) == (arguments.steps is None):
            raise ToolError("invalid_params", "Give either command or steps.")
        root = parse_name(arguments.project_root) if arguments.project_root else None
        workspace = self._workspace_id(call.caller, arguments.workspace, root)
        place = self._policy.folder(call.caller, root, workspace=workspace)
        if arguments.steps:
            plan = Plan.of_steps(place.path, [[step.program, *step.args] for step in arguments.steps])
        else:
            plan = Plan.of_command(place.path, arguments.command or "")
        self._admit(call, place, plan, confirm_busy=arguments.confirm_busy)
        if arguments.visible:
            session = await self._panes.start(call, plan, place.root, workspace)
        else:
            session = await self._sessions.start(call, plan)
        keep = True
        try:
            result = await following.outcome(
                session, _seconds(call, arguments.timeout_ms), arguments.max_output_bytes
            )
            keep = "session_id" in result
            return result
        finally:
            self._release(call, session, keep=keep)

    async def start(self, call: Call, arguments: ExecStart) -> Json:
        place = self._policy.folder(call.caller, parse_name(arguments.root))
        plan = Plan.of_command(place.path, arguments.command)
        self._admit(call, place, plan, confirm_busy=arguments.confirm_busy)
        session = await self._sessions.start(call, plan)
        try:
            return await following.started(session, call.seconds_left())
        finally:
            self._release(call, session, keep=True)

    async def read(self, call: Call, arguments: ExecRead) -> Json:
        session = self._find(call, arguments.session_id)
        seconds = _seconds(call, arguments.wait_ms)
        return await following.read(session, arguments.stream, arguments.offset, arguments.limit, seconds)

    async def kill(self, call: Call, arguments: ExecKill) -> Json:
        session = self._find(call, arguments.session_id)
        self._policy.require_writable(session.folder)
        call.acting()
        return await following.kill(session, call.seconds_left())

    def listing(self, caller: Caller) -> list[Json]:
        seen = [session for session in self._sessions.all() if self._policy.sees(caller, session.folder)]
        finished = [session for session in seen if not session.kept][-FINISHED_LISTED:]
        # A command line may hold a secret, so it takes the scope that could have run it.
        name = "command" if "exec" in caller.scopes else "program"
        return [
            {"session_id": session.id, "root": show_name(session.folder), name: session.fields[name]}
            | session.state()
            for session in (*(session for session in seen if session.kept), *finished)
        ]

    def _admit(self, call: Call, place: Place, plan: Plan, *, confirm_busy: bool) -> None:
        call.target = f"{show_name(place.path)} ({plan.program})"
        if "exec" not in call.caller.scopes:
            raise ToolError("sandbox_unavailable", "This computer has no working sandbox.")
        self._policy.require_writable(place.path)
        self._policy.require_no_agent_working(place.root, confirm_busy=confirm_busy)
        # This names macOS privacy protection, which a command would only trip over.
        with os_errors(show_name(place.path)):
            os.scandir(place.path).close()

    def _release(self, call: Call, session: Session, *, keep: bool) -> None:
        if session.fields.get("refused"):
            call.acted = False  # nothing ran, so the idempotency key is free for another try
        self._sessions.release(session, keep=keep)

    def _find(self, call: Call, session_id: str) -> Session:
        session = self._sessions.get(session_id)
        if session is None or not self._policy.sees(call.caller, session.folder):
            hint = "herdr_inspect lists the sessions. Finished ones are kept for a limited time."
            raise ToolError("session_not_found", f"There is no session {session_id[:100]}.", hint=hint)
        call.target = f"{show_name(session.folder)} ({session.fields['program']})"
        return session

    def _workspace_id(self, caller: Caller, given: str | None, root: str | None) -> str | None:
        """With a root, a workspace only says where a visible command's tab goes, so it need not exist."""
        if not given:
            return None
        try:
            found = sorted(workspace_ids(self._runtime, caller, given))
        except ToolError:
            if root is None:
                raise
            return None
        if len(found) > 1 and root is None:
            message = f"Several workspaces are labelled {given[:100]}; give an id."
            raise ToolError("invalid_params", message, workspace_ids=found)
        return found[0] if found else None if root else given


def _seconds(call: Call, wanted_ms: int) -> float:
    return min(min(wanted_ms, _LONGEST_WAIT_MS) / 1000, call.seconds_left())
