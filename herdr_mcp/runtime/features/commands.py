"""The four tools that run commands, and the owner's controls over commands and requests."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from herdr_mcp.contract.budget import PAGE_BYTES, json_size
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.effects import OBSERVE_COMMAND, RUN_COMMAND
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.gates import absolute_path
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.runtime.command_runner import CommandLaunch, CommandRunner
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.edit_first import edit_then_run
from herdr_mcp.runtime.features.files import Edit
from herdr_mcp.runtime.features.herdr_limits import workspace_ids
from herdr_mcp.runtime.features.history import ChangeWatch
from herdr_mcp.runtime.owner_requests import OwnerRequests
from herdr_mcp.runtime.tool import Arguments, ChangingTool, Tool
from herdr_mcp.workstation.commands import following
from herdr_mcp.workstation.commands.following import Wanted
from herdr_mcp.workstation.commands.plan import Plan
from herdr_mcp.workstation.commands.session import CommandSession
from herdr_mcp.workstation.commands.sessions import CommandSessions

_LONGEST_WAIT_MS = 24 * 3600 * 1000
_MOST_BYTES = 1024 * 1024

UntilText = Annotated[str, Field(max_length=1000, description="Answer once this text is printed")]
TailLines = Annotated[
    int | None, Field(ge=1, le=10000, description="Only this many last lines, as plain text")
]
SessionId = Annotated[str, Field(description="The command's session")]


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    """Set up the command runner and the owner's requests for as long as the runtime runs."""
    sessions, requests = CommandSessions(runtime.settings), OwnerRequests(runtime)
    runner = CommandRunner(runtime, sessions)
    runtime.provide(runner)
    runtime.provide(requests)
    runtime.registry.inspect_sections["exec_sessions"] = runner.listing
    runtime.registry.on_revoked.append(requests.revoked)
    runtime.pipeline.pause.on_pause.append(runner.stop_connectors_commands)

    async def list_commands(_: Json) -> Json:
        return {"commands": runner.running()}

    async def look_after_sessions() -> None:
        await runtime.started.wait()  # by then every feature has said what it adds to a report
        sessions.watch_earlier_sessions()
        await runner.confinement.resume()
        known = {session.id for session in sessions.all()}
        await runtime.require(ChangeWatch).end_all_but(known, is_task=False)
        await sessions.tidy_forever()

    runtime.registry.controls |= {
        "command.list": list_commands,
        "command.kill": lambda given: runner.stop(str(given["id"])),
        "request.list": lambda _: requests.listing(),
        "request.approve": lambda given: requests.approve(str(given["id"])),
        "request.deny": lambda given: requests.deny(str(given["id"])),
    }
    upkeep = asyncio.create_task(look_after_sessions())
    try:
        yield
    finally:
        upkeep.cancel()
        sessions.close()
        runner.confinement.close()


class Step(Arguments):
    program: str = Field(description="Its name or path")
    args: list[str] = Field(default_factory=list, description="Its arguments")


class EditBeforeCommand(Edit):
    """An edit whose relative path starts from the folder of the command that follows it."""

    path: str = Field(description="The file: absolute, or relative to the command's folder")


class CommandOptions(ChangingTool):
    """What both ways of starting a command take."""

    effect = RUN_COMMAND
    open_world = True

    stdin: str | None = Field(None, max_length=_MOST_BYTES, description="Text for its standard input")
    tty: bool = Field(False, description="Run on a terminal, to answer its prompts")
    until_text: UntilText | None = None
    timeout_ms: int = Field(30000, ge=1, description="Longest wait, in ms")
    confirm_busy: bool = Field(False, description="Go ahead while an agent works in this root")
    unsandboxed: bool = Field(False, description="Ask the owner to run it outside the sandbox")
    reason: str | None = Field(None, max_length=500, description="Why, for the owner")

    def with_input(self, plan: Plan) -> Plan:
        """Give the plan its standard input or its terminal."""
        if self.tty and self.stdin is not None:
            raise ToolError("invalid_params", "A terminal has no separate stdin.", hint="Type with input.")
        return replace(plan, stdin=self.stdin, tty=self.tty)


class Exec(CommandOptions):
    """Run a shell command, or steps with no shell. Check exit_code. One that outlasts timeout_ms keeps
    running: follow its session_id, don't run it again. With session_id and input, type into a tty.
    To change code and test it in one call, add edit or patch."""

    tool_name = "herdr_exec"
    tool_title = "Run a command"
    status_lines = ("Running a command", "Ran a command")

    command: str | None = Field(None, description="A shell command line")
    steps: list[Step] | None = Field(None, min_length=1, max_length=32, description="Programs to run in turn")
    root: str | None = Field(None, description="The folder to run in")
    project_root: str | None = Field(None, description="The same as root")
    workspace: str | None = Field(None, description="Run in this Herdr workspace's root")
    session_id: SessionId | None = None
    input: str | None = Field(
        None, max_length=_MOST_BYTES, description="Keys for a tty; \\n is Enter, \\u0003 Ctrl-C"
    )
    tail_lines: TailLines = None
    max_output_bytes: int | None = Field(None, ge=1, le=_MOST_BYTES, description="Most bytes of output")
    intent: Literal["read_only", "idempotent_write", "non_idempotent_write"] | None = Field(
        None, description="A note; it has no effect"
    )
    visible: bool = Field(False, description="Run it in a Herdr pane")
    edit: EditBeforeCommand | None = Field(
        None, description="Make this herdr_fs_edit first; if it fails, nothing runs"
    )
    patch: str | None = Field(None, description="Apply this herdr_fs_patch first; if it fails, nothing runs")
    confirm_dirty: bool = Field(False, description="Let edit or patch change uncommitted work")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        following.check_input(self.input or "")
        if self.edit or self.patch:
            return await self._edit_and_run(call, runtime)
        runner, follow = runtime.require(CommandRunner), partial(self._follow, call, PAGE_BYTES)
        if self.session_id is None:
            return await runner.run(call, await self._launch(call.caller, runtime), follow)
        if self.command or self.steps or self.stdin:
            raise ToolError("invalid_params", "With session_id, give input, not command, steps or stdin.")
        session = await runner.find(call, self.session_id)
        _require_terminal(call.caller, session)
        runner.require_roots_still_given(call.caller, session)
        runtime.policy.require_writable(session.folder)
        call.acting()
        return await runner.answer(call, session, follow(session))

    async def _follow(self, call: Call, room: int, session: CommandSession) -> Json:
        if self.input:
            await following.started(session, call.seconds_left())
        seconds = _seconds(call, self.timeout_ms)
        wanted = Wanted(
            seconds, self.max_output_bytes, self.until_text, tail_lines=self.tail_lines, room=room
        )
        return await following.outcome(session, wanted, self.input or "")

    async def _edit_and_run(self, call: Call, runtime: Runtime) -> Json:
        if self.edit and self.patch:
            raise ToolError("invalid_params", "Give either edit or patch.")
        # The owner would approve the command without being shown the edit.
        if self.unsandboxed or self.session_id:
            message = "edit and patch can't go with unsandboxed or session_id."
            raise ToolError("invalid_params", message, hint="Make the change in a call of its own.")
        runner, launch = runtime.require(CommandRunner), await self._launch(call.caller, runtime)
        await runner.require_may_start(call, launch)
        if self.edit:
            path = show_name(absolute_path(parse_name(self.edit.path), launch.place.path, []))
            tool, arguments = "herdr_fs_edit", self.edit.model_dump(exclude_unset=True) | {"path": path}
        else:
            tool, arguments = "herdr_fs_patch", {"root": show_name(launch.place.path), "patch": self.patch}
        arguments |= self.model_dump(include={"confirm_dirty", "confirm_busy"}, exclude_defaults=True)

        async def run(report: Json) -> Json:
            return await runner.run(call, launch, partial(self._follow, call, PAGE_BYTES - json_size(report)))

        return await edit_then_run(call, runtime.pipeline, tool, arguments, run)

    async def _launch(self, caller: Caller, runtime: Runtime) -> CommandLaunch:
        if (self.command is None) == (self.steps is None):
            raise ToolError("invalid_params", "Give either command or steps.")
        if self.input and not self.tty:
            raise ToolError("invalid_params", "input needs tty or a session_id.", hint="Or use stdin.")
        if self.root and self.project_root and self.root != self.project_root:
            raise ToolError("invalid_params", "root and project_root mean the same, and they differ.")
        root = parse_name(given) if (given := self.root or self.project_root) else None
        workspace_id = _workspace_id(runtime, caller, self.workspace, root)
        place = await asyncio.to_thread(runtime.policy.folder, caller, root, workspace=workspace_id)
        if self.steps:
            plan = Plan.of_steps(place.path, [[step.program, *step.args] for step in self.steps])
        else:
            plan = Plan.of_command(place.path, self.command or "")
        options = (self.confirm_busy, self.unsandboxed, self.reason)
        return CommandLaunch(place, self.with_input(plan), *options, self.visible, workspace_id)


class ExecStart(CommandOptions):
    """Start a long shell command, such as a server, in the background. until_text waits until it is ready."""

    tool_name = "herdr_exec_start"
    tool_title = "Start a command"
    status_lines = ("Starting a command", "Started a command")

    root: str = Field(description="The folder to run in")
    command: str = Field(description="A shell command line")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        async def follow(session: CommandSession) -> Json:
            handle = await following.started(session, call.seconds_left())
            if not self.until_text and not self.tty:
                return handle
            wanted = Wanted(_seconds(call, self.timeout_ms), until_text=self.until_text)
            return {"session_id": session.id, "running": False} | await following.outcome(session, wanted)

        place = await asyncio.to_thread(runtime.policy.folder, call.caller, parse_name(self.root))
        plan = self.with_input(Plan.of_command(place.path, self.command))
        launch = CommandLaunch(place, plan, self.confirm_busy, self.unsandboxed, self.reason)
        return await runtime.require(CommandRunner).run(call, launch, follow)


class ExecRead(Tool):
    """Read a command's output from a byte offset, or wait for its exit or for a text."""

    tool_name = "herdr_exec_read"
    tool_title = "Read command output"
    status_lines = ("Reading output", "Read output")
    effect = OBSERVE_COMMAND
    synonyms: ClassVar = {"max_bytes": "limit", "max_output_bytes": "limit"}

    session_id: SessionId
    stream: Literal["both", "stdout", "stderr"] = Field("both", description="Which output to read")
    offset: int = Field(0, ge=0, description="Bytes to skip: a result's next_offset")
    limit: int | None = Field(None, ge=1, le=_MOST_BYTES, description="Most bytes of output")
    wait_ms: int = Field(0, ge=0, description="Longest wait, in ms; with until_*, 0 is as long as allowed")
    until_exit: bool = Field(False, description="Wait for its end")
    until_text: UntilText | None = None
    tail_lines: TailLines = None

    async def run(self, call: Call, runtime: Runtime) -> Json:
        wait_ms = self.wait_ms or (_LONGEST_WAIT_MS if self.until_exit or self.until_text else 0)
        runner, clock = runtime.require(CommandRunner), asyncio.get_running_loop().time
        deadline = clock() + _seconds(call, wait_ms)
        session = await runner.find(call, self.session_id, deadline - clock())
        wanted = Wanted(deadline - clock(), self.limit, self.until_text, self.until_exit, self.tail_lines)
        return await runner.answer(call, session, following.read(session, self.stream, self.offset, wanted))


class ExecKill(ChangingTool):
    """End a command and every process it started."""

    tool_name = "herdr_exec_kill"
    tool_title = "Kill a command"
    status_lines = ("Ending a command", "Ended a command")
    effect = RUN_COMMAND

    session_id: SessionId

    async def run(self, call: Call, runtime: Runtime) -> Json:
        runner, requests = runtime.require(CommandRunner), runtime.require(OwnerRequests)
        if not runner.sessions.get(self.session_id) and await requests.withdraw(call.caller, self.session_id):
            return {"killed": False, "running": False, "exit_code": None, "withdrawn": True}
        session = await runner.find(call, self.session_id)
        runtime.policy.require_writable(session.folder)
        call.acting()
        return await runner.answer(call, session, following.kill(session, call.seconds_left()))


def _require_terminal(caller: Caller, session: CommandSession) -> None:
    """Refuse to type where nothing would read it, or where it would run outside the caller's sandbox."""
    if "exec" not in caller.scopes and not session.fields.get("sandboxed"):
        message = "That command runs outside the sandbox, so typing into it takes the exec scope."
        raise ToolError("insufficient_scope", message, required_scope="exec")
    if not session.has_terminal:
        message = "That command has no terminal."
        raise ToolError("invalid_params", message, hint="Start it with tty, or read it with herdr_exec_read.")
    if not session.running:
        hint = "herdr_exec_read has its output."
        raise ToolError("input_not_taken", "That command has ended.", hint=hint, **session.state())


def _workspace_id(runtime: Runtime, caller: Caller, given: str | None, root: str | None) -> str | None:
    """Find a workspace by id or label. With a root, it only places a visible tab, so it need not exist."""
    if not given:
        return None
    try:
        found = sorted(workspace_ids(runtime, caller, given))
    except ToolError:
        if root is None:
            raise
        return None
    if len(found) > 1 and root is None:
        message = f"Several workspaces are labelled {given[:100]}; give an id."
        raise ToolError("invalid_params", message, workspace_ids=found)
    if found:
        return found[0]
    return None if root else given


def _seconds(call: Call, wanted_ms: int) -> float:
    return min(min(wanted_ms, _LONGEST_WAIT_MS) / 1000, call.seconds_left())
