"""Starting a command in a new Herdr tab, where the owner can watch it.

The command itself is never typed. What is typed, once, is a fixed line that replaces the tab's shell
with `pane_keeper`, which takes the command from a file. Removing that file is how the pane claims the
command and also how we take it back, so exactly one of the two happens and we know which.
"""

import asyncio
import os
import shlex
import time
from contextlib import suppress
from pathlib import Path

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.api import Herdr
from herdr_mcp.herdr.client import HerdrError
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.policy.roots import Root, Roots, within
from herdr_mcp.workstation.commands import record
from herdr_mcp.workstation.commands.environment import SECRET_VARIABLES
from herdr_mcp.workstation.commands.launcher import helper_argv
from herdr_mcp.workstation.commands.plan import Plan
from herdr_mcp.workstation.commands.session import CommandSession
from herdr_mcp.workstation.commands.sessions import CommandSessions
from herdr_mcp.workstation.os_errors import os_errors

CLAIM_TIMEOUT_S = 20.0  # a heavy shell profile can take seconds
_POLL_S = 0.025


class Panes:
    """Starts visible commands."""

    def __init__(self, settings: Settings, view: LiveView, roots: Roots, sessions: CommandSessions) -> None:
        self._settings = settings
        self._view = view
        self._roots = roots
        self._sessions = sessions

    async def start(
        self, call: Call, plan: Plan, session_id: str, root: Root, workspace_id: str | None
    ) -> CommandSession:
        """Start a command in a new tab, as `CommandSessions.start` does. If this raises, it can never run."""
        await self._view.require()
        session, request = await self._sessions.create(call, plan, session_id)
        try:
            line = await asyncio.to_thread(_prepare, session, request, plan)
            pane_id = await self._open_tab(call, plan, root, workspace_id)
            await self._hand_over(call, session, pane_id, line)
        except ToolError:
            self._sessions.release(session, keep=False)
            raise
        await session.note({"pane_id": pane_id})
        session.update(None)
        self._sessions.watch(session)
        return session

    async def _open_tab(self, call: Call, plan: Plan, root: Root, workspace_id: str | None) -> str:
        # A pane makes its checkout a root, so it must not sit where that would serve more than now.
        brings = self._roots.of_pane(root.path)[1]
        cwd = root.path if brings and brings.path == root.path else os.path.expanduser("~")
        try:
            if workspace_id := self._workspace(root, workspace_id):
                pane = await self._herdr(call).open_tab(workspace_id, cwd, printable(plan.program))
            else:
                pane = await self._herdr(call).open_workspace(self._settings.workspace, cwd)
        except HerdrError as error:
            raise _not_run(f"Herdr didn't open a tab: {error.message}") from None
        return pane.pane_id

    def _workspace(self, root: Root, asked: str | None) -> str | None:
        """Choose the workspace asked for, else the project's, else ours."""
        workspaces = self._view.workspaces
        panes = self._view.panes.values()
        candidates = (
            asked,
            *(pane.workspace_id for pane in panes if within(self._roots.of_pane(pane.cwd)[0], root.path)),
            *(key for key, item in workspaces.items() if item.label == self._settings.workspace),
        )
        return next((key for key in candidates if key in workspaces), None)

    async def _hand_over(self, call: Call, session: CommandSession, pane_id: str, line: str) -> None:
        request = Path(session.store, record.PANE_REQUEST)
        problem = "The new pane's shell didn't start the command in time."
        try:
            await self._herdr(call).enter_line(pane_id, line)
            typed = True
        except HerdrError as error:
            problem, typed = error.message, error.may_have_run
        deadline = time.monotonic() + min(CLAIM_TIMEOUT_S, call.seconds_left() * 0.8) * typed
        while request.exists() and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
        try:
            request.unlink()
        except FileNotFoundError:
            call.acting()  # only now: until the claim, we could still make sure that nothing ran
            return
        with suppress(HerdrError):
            await self._herdr(call).close_pane(pane_id)
        raise _not_run(problem)

    def _herdr(self, call: Call) -> Herdr:
        return self._view.herdr.within(call.seconds_left() / 2)


def _prepare(session: CommandSession, request: Json, plan: Plan) -> str:
    """Write what the pane needs, and return the line to type."""
    script = Path(session.store, "run")
    if not str(script).isprintable():
        raise _not_run("The path of the settings folder holds a control character, so it can't be typed.")
    lines = [plan.folder, *f"$ {plan.text}".split("\n")]
    request = request | {"title": "\n".join(map(printable, lines)), "unset": sorted(SECRET_VARIABLES)}
    with os_errors(session.store):
        script.write_bytes(os.fsencode(f"exec {shlex.join(helper_argv('pane_keeper', session.store))}\n"))
        Path(session.store, record.PANE_REQUEST).write_bytes(record.line(request))
    return f" exec /bin/sh {shlex.quote(str(script))}"  # the space keeps it out of most shells' history


def _not_run(problem: str) -> ToolError:
    hint = "The command did not run and won't. Send it again, perhaps without visible."
    return ToolError("pane_not_started", problem, hint=hint, retryable=True)
