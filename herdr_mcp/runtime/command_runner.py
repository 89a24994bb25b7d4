"""Starting commands behind their gates, and deciding who may follow, type into or end each one."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.policy.gates import Place
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.roots import within
from herdr_mcp.runtime.confinement import Confinement
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.history import ChangeWatch
from herdr_mcp.runtime.owner_requests import OwnerRequests
from herdr_mcp.workstation.commands import following
from herdr_mcp.workstation.commands.pane import Panes
from herdr_mcp.workstation.commands.plan import Plan
from herdr_mcp.workstation.commands.session import CommandSession
from herdr_mcp.workstation.commands.sessions import CommandSessions, new_session_id
from herdr_mcp.workstation.os_errors import os_errors

FINISHED_LISTED = 10
_STOP_WITHIN_S = 15.0


@dataclass(frozen=True)
class CommandLaunch:
    """A command that a caller wants started, and how."""

    place: Place
    plan: Plan
    confirm_busy: bool = False
    unsandboxed: bool = False
    reason: str | None = None
    visible: bool = False
    workspace_id: str | None = None


class CommandRunner:
    """What the four command tools, and the owner's own controls, share."""

    def __init__(self, runtime: Runtime, sessions: CommandSessions) -> None:
        self.sessions = sessions
        self.confinement = Confinement(runtime, sessions)
        self._runtime = runtime
        self._policy = runtime.policy
        self._panes = Panes(runtime.settings, runtime.view, runtime.policy.roots, sessions)
        sessions.on_end.append(self._record_ending)

    async def run(
        self, call: Call, launch: CommandLaunch, follow: Callable[[CommandSession], Awaitable[Json]]
    ) -> Json:
        """Start a command and answer with what `follow` gives. A session that isn't named is dropped."""
        session, keep = await self._start(call, launch), True
        self.confinement.end_if_overtaken(call.caller)
        try:
            result = await self.answer(call, session, follow(session))
            keep = "session_id" in result
            return result
        finally:
            if session.fields.get("refused"):
                call.acted = False  # nothing ran, so the idempotency key is free for another try
            self.sessions.release(session, keep=keep)

    async def answer(self, call: Call, session: CommandSession, following_it: Awaitable[Json]) -> Json:
        """Complete an answer about a session with its report, if it tells of the command's end."""
        try:
            result = await following_it
        except ToolError as error:
            if error.code == "exec_lost":
                error.details |= await self._report(call, session)
            error.details |= await self.confinement.details(session)
            raise
        result |= await self.confinement.details(session, hint=result.get("hint", ""))
        return result if result.get("running") else result | await self._report(call, session)

    async def find(self, call: Call, session_id: str, seconds: float = 0) -> CommandSession:
        """Find a session that this caller may use, waiting up to `seconds` for the owner to approve it."""
        approved = None
        if self.sessions.get(session_id) is None:
            requests = self._runtime.require(OwnerRequests)
            approved = await requests.wait_for_approval(call.caller, session_id, seconds)
        session = self.sessions.get(session_id)
        if session is None and approved:
            message = "It was approved, but there is no record of it now, so its outcome is unknown."
            raise ToolError("exec_lost", message, hint="It won't be run again. Check what it did.")
        if session is None or not self._may_use(call.caller, session):
            hint = "herdr_inspect lists the sessions. Finished ones are kept for a limited time."
            raise ToolError("session_not_found", f"There is no session {session_id[:100]}.", hint=hint)
        call.target = f"{show_name(session.folder)} ({session.fields['program']})"
        return session

    def require_roots_still_given(self, caller: Caller, session: CommandSession) -> None:
        """Refuse to type into a sandbox that still holds a root which this caller has since lost."""
        roots = [show_name(root.path) for root in self._policy.roots.of(caller)]
        reach = () if "exec" in caller.scopes else session.fields.get("roots", ())
        if not all(any(within(held, root) for root in roots) for held in reach):
            message = "That command's sandbox holds a root that is no longer served to this connector."
            raise ToolError("outside_managed_roots", message, hint="End it, and start it again.", roots=roots)

    def listing(self, caller: Caller) -> list[Json]:
        """List the live sessions in the caller's roots, and the last that finished."""
        seen = [session for session in self.sessions.all() if self._policy.sees(caller, session.folder)]
        finished = [session for session in seen if not session.kept][-FINISHED_LISTED:]
        rows = []
        for session in (*(session for session in seen if session.kept), *finished):
            # A command line may hold a secret, so it takes a caller that could have run it.
            name = "command" if self._may_use(caller, session) else "program"
            row = {"session_id": session.id, "root": show_name(session.folder), name: session.fields[name]}
            rows.append(row | session.state())
        return rows

    def running(self) -> list[Json]:
        """List for the owner every command that still has a process, with who started it."""
        names = ("command", "connector", "connector_id", "chat_id", "sandboxed")
        return [
            {"session_id": session.id, "folder": show_name(session.folder)}
            | {name: session.fields.get(name) for name in names}
            | {"started_ms": int(session.fields["started_at"] * 1000)}
            | session.state()
            for session in self.sessions.all()
            if session.kept
        ]

    async def stop(self, session_id: str) -> Json:
        """End a command for the owner, whom no limit on connectors holds back."""
        if (session := self.sessions.get(session_id)) is None:
            hint = "`herdr-mcp command list` shows those that are running."
            raise ToolError("session_not_found", f"There is no command {session_id[:100]}.", hint=hint)
        return await following.kill(session, _STOP_WITHIN_S)

    async def stop_connectors_commands(self) -> int:
        """End the commands of every caller that a pause holds for, and count them."""
        applies_to = self._runtime.pipeline.pause.applies_to
        live = [session for session in self.sessions.all() if session.kept]
        # One from a release that didn't record its caller may be a connector's.
        theirs = [session for session in live if applies_to(session.fields.get("connector_id", ""))]
        results = await asyncio.gather(*(following.kill(session, _STOP_WITHIN_S) for session in theirs))
        await self.confinement.end(applies_to)
        return sum(result["killed"] for result in results)

    async def require_may_start(self, call: Call, launch: CommandLaunch) -> None:
        """Check the owner's limits on a command without starting it, and note it for the audit log."""
        place, plan = launch.place, launch.plan
        call.target, call.command = f"{show_name(place.path)} ({plan.program})", plan.text
        self._policy.require_writable(place.path)
        self._policy.require_no_agent_working(place.root, confirm_busy=launch.confirm_busy)
        # This names macOS privacy protection, which a command would only trip over.
        with os_errors(show_name(place.path)):
            await asyncio.to_thread(lambda: os.scandir(place.path).close())
        if launch.visible and "exec" not in call.caller.scopes:
            message = "visible runs in one of the owner's panes, which takes the exec scope."
            raise ToolError("insufficient_scope", message, hint="Leave it out.", required_scope="exec")

    async def _start(self, call: Call, launch: CommandLaunch) -> CommandSession:
        await self.require_may_start(call, launch)
        place, plan = launch.place, launch.plan
        requests = self._runtime.require(OwnerRequests)
        promised = requests.session_promised_to(call)
        session_id, changes = promised or new_session_id(), self._runtime.require(ChangeWatch)
        if "exec" not in call.caller.scopes:
            if launch.unsandboxed:
                await requests.ask_to_run(call, plan, launch.reason)
            reach = [show_name(root.path) for root in self._policy.roots.of(call.caller)]
            plan = replace(plan, notes=plan.notes | {"roots": reach})
            plan = await self.confinement.sandbox.confine(call.caller, plan, session_id)
        elif promised:
            plan = replace(plan, notes=plan.notes | {"sandboxed": False})
        await changes.before(call, session_id, place.root, plan.text)
        try:
            await self._require_still_allowed(call.caller, place)
            if launch.visible:
                return await self._panes.start(call, plan, session_id, place.root, launch.workspace_id)
            return await self.sessions.start(call, plan, session_id)
        except ToolError:
            await changes.after(session_id)
            raise

    async def _require_still_allowed(self, caller: Caller, place: Place) -> None:
        """Refuse a command if the owner has paused, or removed its root, since the call began."""
        await asyncio.to_thread(self._policy.folder, caller, place.path)
        if refusal := self._runtime.pipeline.pause.refusal(caller.id):
            message = "The owner has paused this workstation, so the command was not run."
            raise ToolError("paused", message, hint=refusal["hint"])

    def _may_use(self, caller: Caller, session: CommandSession) -> bool:
        """Say whether a caller may read or end a session. Another's may hold what a sandbox hides."""
        own = "sandbox" in caller.scopes and session.fields.get("connector_id") == caller.id
        return (own or "exec" in caller.scopes) and self._policy.sees(caller, session.folder)

    async def _report(self, call: Call, session: CommandSession) -> Json:
        report = await self.sessions.report(session, call.seconds_left())
        if report is None:
            hint = "What it changed is still being worked out; herdr_exec_read will say."
            return {"session_id": session.id, "hint": hint}
        return report

    async def _record_ending(self, session: CommandSession) -> Json:
        """Find what an ended command changed, and complete its entry in the audit log."""
        ended_at = session.fields.get("ended_at", 1)  # a lost command may have ended at any time
        changes = await self._runtime.require(ChangeWatch).after(session.id, session.exit_code, ended_at)
        if request_id := session.fields.get("request_id"):
            self._runtime.pipeline.command_ended(request_id, session.exit_code, changes.get("change_id"))
        return changes
