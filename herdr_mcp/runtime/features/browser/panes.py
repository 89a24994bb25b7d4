"""The Control Center's actions. Each first checks, with Herdr, that the pane is still the one pinned."""

from typing import Literal

from pydantic import Field

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.herdr.records import Pane
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.browser.calls import call_method, call_tool
from herdr_mcp.runtime.features.browser.shell_prompt import require_empty_prompt
from herdr_mcp.runtime.features.browser.state import session_of
from herdr_mcp.runtime.tool import Arguments

TAIL_LINES = 40
TAIL_CHARS = 4096


class PinnedPane(Arguments):
    """The pane that the owner pinned, as it was then."""

    pane_id: str
    terminal_id: str
    agent: str | None = None
    session: str | None = None


class Act(Arguments):
    """One action on the pinned pane."""

    action: Literal["inspect", "tail", "prompt", "steer", "run"]
    target: PinnedPane
    key: str = Field(min_length=1)
    text: str = Field("", max_length=65_536)


class Tail(Arguments):
    """A request for the last lines of a pane's screen."""

    pane_id: str


async def act(runtime: Runtime, given: Act) -> Json:
    """Carry out an action on the pinned pane."""
    pane = await _pinned(runtime, given.target)
    match given.action:
        case "inspect":
            return {"details": await _details(runtime, pane)}
        case "tail":
            return await tail(runtime, Tail(pane_id=pane.pane_id))
        case "prompt":
            return await call_tool(
                runtime, "herdr_prompt", target=pane.pane_id, text=given.text, idempotency_key=given.key
            )
        case "steer":
            params = {"target": pane.pane_id, "terminal_id": pane.terminal_id, "text": given.text}
            return await call_method(runtime, "herdr_mcp.agent.steer", params, given.key)
        case "run":
            return await _run(runtime, pane, given)


async def tail(runtime: Runtime, given: Tail) -> Json:
    """Give the last lines of a pane's screen."""
    # Reading further back than the screen would scroll the user's agent.
    result = await call_method(runtime, "pane.read", {"pane_id": given.pane_id, "source": "detection"})
    lines = str(result["read"]["text"]).rstrip().splitlines()[-TAIL_LINES:]
    return {"text": "\n".join(line.rstrip() for line in lines)[-TAIL_CHARS:]}


async def _pinned(runtime: Runtime, target: PinnedPane) -> Pane:
    await runtime.view.require()
    pane = runtime.view.panes.get(target.pane_id)
    if (
        pane is None
        or (pane.terminal_id, pane.agent) != (target.terminal_id, target.agent)
        or len({target.session, session_of(pane)} - {None}) > 1
    ):
        raise ToolError("stale_target", "That pane is no longer the one that was pinned.")
    return pane


async def _details(runtime: Runtime, pane: Pane) -> Json:
    record = (await call_method(runtime, "pane.get", {"pane_id": pane.pane_id}))["pane"]
    names = ("pane_id", "terminal_id", "workspace_id", "tab_id", "cwd", "agent", "agent_status")
    return {name: str(record[name]) for name in names if name in record} | {"session": session_of(pane)}


async def _run(runtime: Runtime, pane: Pane, given: Act) -> Json:
    command = given.text.strip()
    if pane.is_agent:
        raise ToolError("agent_pane", "An agent runs in that pane, so a command wasn't typed there.")
    if not command or any(ord(character) < 32 or 127 <= ord(character) < 160 for character in command):
        raise ToolError("invalid_params", "A command is one line, with no tabs or control characters.")
    runtime.policy.require_writable(pane.cwd)
    processes = await runtime.view.herdr.processes(pane.pane_id)
    if processes.foreground_group not in (None, processes.shell_pid):
        raise ToolError("terminal_busy", "A program is running in that terminal, so nothing was typed.")
    await require_empty_prompt(runtime.view.herdr, pane.pane_id)
    params = {"pane_id": pane.pane_id, "text": command, "keys": ["enter"]}
    await call_method(runtime, "pane.send_input", params, given.key)
    return {}
