"""`herdr_exec`, `herdr_exec_start`, `herdr_exec_read` and `herdr_exec_kill`."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.gates import Place
from herdr_mcp.runtime.catalog.commands import Exec, ExecKill, ExecRead, ExecStart
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.workstation.commands import following
from herdr_mcp.workstation.commands.pane import Panes
from herdr_mcp.workstation.commands.plan import Plan
from herdr_mcp.workstation.commands.session import Session
from herdr_mcp.workstation.commands.sessions import Sessions
from herdr_mcp.workstation.files.names import parse_name
from herdr_mcp.workstation.os_errors import os_errors

FINISHED_LISTED = 10
_LONGEST_WAIT_MS = 24 * 3600 * 1000


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    sessions = Sessions(runtime.settings)
    tools = CommandTools(runtime, sessions)
    runtime.registry.tool(Exec, tools.run)
    runtime.registry.tool(ExecStart, tools.start)
    runtime.registry.tool(ExecRead, tools.read)
    runtime.registry.tool(ExecKill, tools.kill)
    runtime.registry.inspect_sections["exec_sessions"] = tools.listing
    tidying = asyncio.create_task(sessions.tidy_forever())
    try:
        yield
    finally:
        tidying.cancel()
        sessions.close()


class CommandTools:
    def __init__(self, runtime: Runtime, sessions: Sessions) -> None:
        self._view = runtime.view
        self._policy = runtime.policy
        self._sessions = sessions
        self._panes = Panes(runtime.settings, runtime.view, runtime.policy.roots, sessions)

    async def run(self, call: Call, arguments: Exec) -> Json:
        if (arguments.command is None) == (arguments.steps is None):
            raise ToolError("invalid_params", "Give either command or steps.")
        workspace = self._workspace_id(arguments.workspace)
        root = parse_name(arguments.project_root) if arguments.project_root else None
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
            self._sessions.release(session, keep=keep)

    async def start(self, call: Call, arguments: ExecStart) -> Json:
        place = self._policy.folder(call.caller, parse_name(arguments.root))
        plan = Plan.of_command(place.path, arguments.command)
        self._admit(call, place, plan, confirm_busy=arguments.confirm_busy)
        session = await self._sessions.start(call, plan)
        try:
            return await following.started(session, call.seconds_left())
        finally:
            self._sessions.release(session)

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
            {"session_id": session.id, "root": session.folder, name: session.fields[name], **session.state()}
            for session in (*(session for session in seen if session.kept), *finished)
        ]

    def _admit(self, call: Call, place: Place, plan: Plan, *, confirm_busy: bool) -> None:
        call.target = f"{place.path} ({plan.program})"
        self._policy.require_writable(place.path)
        self._policy.require_no_agent_working(place.root, confirm_busy=confirm_busy)
        with os_errors(place.path):  # names macOS privacy protection, which a command would only trip over
            os.scandir(place.path).close()

    def _find(self, call: Call, session_id: str) -> Session:
        session = self._sessions.get(session_id)
        if session is None or not self._policy.sees(call.caller, session.folder):
            hint = "herdr_inspect lists the sessions. Finished ones are kept for a limited time."
            raise ToolError("session_not_found", f"There is no session {session_id[:100]}.", hint=hint)
        call.target = f"{session.folder} ({session.fields['program']})"
        return session

    def _workspace_id(self, given: str | None) -> str | None:
        """A label is taken too, when just one workspace has it."""
        workspaces = self._view.workspaces
        if not given or given in workspaces:
            return given or None
        labelled = [key for key, item in workspaces.items() if item.label.casefold() == given.casefold()]
        return labelled[0] if len(labelled) == 1 else given


def _seconds(call: Call, wanted_ms: int) -> float:
    return min(min(wanted_ms, _LONGEST_WAIT_MS) / 1000, call.seconds_left())
