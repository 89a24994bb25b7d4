"""A planner's tools: `herdr_prompt` and the `herdr_mcp.agent.*` methods."""

from typing import Literal

from pydantic import Field

from herdr_mcp.agents.service import Agents
from herdr_mcp.agents.tasks.dispatch import MAX_REF_CHARS
from herdr_mcp.agents.tasks.inbox import Selection
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.catalog.base import Arguments
from herdr_mcp.runtime.catalog.herdr import Prompt, Wait
from herdr_mcp.runtime.registry import Registry

_LONGEST_WAIT_MS = 3_600_000


class Start(Arguments):
    """Start a coding agent in a new tab and give it a task. Returns the task at once."""

    prompt: str
    kind: Literal["claude", "codex", "pi"] = "claude"
    folder: str | None = None
    workspace: str | None = None
    browser_session_ref: str | None = Field(None, max_length=MAX_REF_CHARS)


class Answer(Arguments):
    """Unblock an agent (pane id or name): allow answers a permission or trust dialog, text a question."""

    target: str
    allow: bool | None = None
    text: str | None = None


class Steer(Arguments):
    """Add to the turn that an agent is in. With no turn running, nothing is sent. terminal_id fences it."""

    target: str
    text: str
    terminal_id: str | None = None


class Status(Arguments):
    """One task, by its id or by the idempotency_key of the call that made it."""

    task_id: str | None = None
    idempotency_key: str | None = None


class Inbox(Arguments):
    """Tasks that are completed, failed, uncertain or blocked, until acknowledged. wait_ms waits for one;
    advisory adds a label for what each needs."""

    workspace_id: str | None = None
    browser_session_ref: str | None = None
    include_acknowledged: bool = False
    wait_ms: int = Field(0, ge=0)
    advisory: bool = False
    offset: int = Field(0, ge=0)


class Acknowledge(Arguments):
    """Take tasks out of the inbox. With revisions (task_id to the revision read), newer news stays."""

    task_ids: list[str] = Field(max_length=500)
    revisions: dict[str, int] = Field(default_factory=dict)


def _seconds(call: Call, milliseconds: int | None) -> float:
    wanted = _LONGEST_WAIT_MS if milliseconds is None else min(milliseconds, _LONGEST_WAIT_MS)
    return min(wanted / 1000, call.seconds_left())


def _reached(task: Task, wait: Wait) -> bool:
    """A task that is over ends any wait, since no other state can follow."""
    until = wait.until or ("blocked",)
    return (
        not task.under_way
        or (task.state == "blocked" and "blocked" in until)
        or (task.begun and "working" in until)
    )


def _summary(task: Task) -> Json:
    return {**task.ids, "pane_id": task.pane_id, "state": task.state, "task": task.to_json()}


def register(registry: Registry, agents: Agents) -> None:
    async def prompt(call: Call, arguments: Prompt) -> Json:
        pane = await agents.roster.target(call.caller, arguments.target)
        call.target = pane.pane_id
        task = await agents.dispatcher.submit(call, pane, arguments.text, arguments.browser_session_ref)
        if (wait := arguments.wait) is None:
            return {**task.ids, "submitted": True, "pane_id": task.pane_id, "state": task.state}

        def current() -> Task:
            return agents.store.get(task.task_id) or task

        if await agents.store.wait(lambda: _reached(current(), wait), _seconds(call, wait.timeout_ms)):
            return {"submitted": True, **_summary(current())}
        return {
            "submitted": True,
            "timed_out": True,
            "delivery_state": "delivered",
            "message": "The prompt was delivered, and the wait ran out first. Don't send it again.",
            "hint": "Its result will be in herdr_mcp.agent.task.inbox.",
            **_summary(current()),
        }

    async def start(call: Call, params: Start) -> Json:
        where = (params.folder, params.workspace, params.browser_session_ref)
        return _summary(await agents.start(call, params.prompt, params.kind, *where))

    async def answer(call: Call, params: Answer) -> Json:
        given = [value for value in (params.allow, params.text) if value is not None]
        if len(given) != 1:
            raise ToolError("invalid_params", "Give either allow or text.")
        pane = await agents.roster.target(call.caller, params.target)
        call.target = pane.pane_id
        return _summary(await agents.control.answer(call, pane, given[0]))

    async def steer(call: Call, params: Steer) -> Json:
        return await agents.steer(call, params.target, params.text, params.terminal_id)

    async def status(call: Call, params: Status) -> Json:
        return {"task": agents.inbox.find(call.caller, params.task_id, params.idempotency_key).to_json()}

    async def inbox(call: Call, params: Inbox) -> Json:
        selection = Selection(
            params.workspace_id, params.browser_session_ref, params.include_acknowledged, params.offset
        )
        page = await agents.inbox.page(call.caller, selection, _seconds(call, params.wait_ms))
        return (
            {"tasks": [task.to_json() for task in page.settled], "summary": page.summary}
            | ({"truncated": True, "next_offset": page.next_offset} if page.next_offset else {})
            | (agents.advisor.advise(page) if params.advisory else {})
        )

    async def acknowledge(call: Call, params: Acknowledge) -> Json:
        call.acting()
        return agents.acknowledge(call.caller, params.task_ids, params.revisions)

    registry.tool(Prompt, prompt)
    registry.method("herdr_mcp.agent.start", Start, start)
    registry.method("herdr_mcp.agent.answer", Answer, answer)
    registry.method("herdr_mcp.agent.steer", Steer, steer)
    registry.method("herdr_mcp.agent.task.status", Status, status)
    registry.method("herdr_mcp.agent.task.inbox", Inbox, inbox)
    registry.method("herdr_mcp.agent.task.ack", Acknowledge, acknowledge)
