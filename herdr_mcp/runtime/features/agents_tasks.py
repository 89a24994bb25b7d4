"""A planner's tools for coding agents: `herdr_prompt` and the `herdr_mcp.agent.*` methods."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from herdr_mcp.agents.conversation import Conversation
from herdr_mcp.agents.service import Agents, run_agents
from herdr_mcp.agents.tasks.dispatch import MAX_REF_CHARS
from herdr_mcp.agents.tasks.inbox import TaskSelection
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.contract.effects import DRIVE_AGENT, OBSERVE_AGENT
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.tokens import Tokens
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.agents_conversation import AgentKind
from herdr_mcp.runtime.task_checkpoints import TaskCheckpoints
from herdr_mcp.runtime.tool import Arguments, ChangingTool, Method

_LONGEST_WAIT_MS = 3_600_000


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    async with run_agents(runtime.settings, runtime.view, runtime.policy) as agents:
        with closing(Tokens(runtime.settings.home)) as tokens:
            agents.revoked(tokens.revoked_ids())  # before the outbox sends what is still owed to them
        runtime.provide(agents)
        runtime.provide(Conversation(agents))
        runtime.registry.on_revoked.append(agents.revoked)
        runtime.registry.on_limits.append(agents.limited)
        runtime.registry.on_edge_contact.append(agents.outbox.edge_contact)
        agents.outbox.is_held = runtime.pipeline.pause.holds
        runtime.pipeline.pause.on_resume.append(agents.outbox.wake)
        agents.tracker.watch = checkpoints = TaskCheckpoints(runtime)
        async with checkpoints.following(agents.store):
            yield


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


class Wait(Arguments):
    until: (
        Annotated[list[Literal["idle", "working", "blocked", "done"]], BeforeValidator(_as_list)] | None
    ) = Field(None, description="States that end the wait")
    timeout_ms: int | None = Field(None, ge=0, description="Longest wait, in ms")


class Prompt(ChangingTool):
    """Give a task to a coding agent (pane id or name), once. Returns a task_id at once unless wait is
    set; results stay in herdr_mcp.agent.task.inbox."""

    tool_name = "herdr_prompt"
    tool_title = "Prompt an agent"
    status_lines = ("Prompting an agent", "Prompted an agent")
    effect = DRIVE_AGENT
    open_world = True

    target: str = Field(description="The agent's pane id or name")
    text: str = Field(description="The task")
    wait: Wait | None = Field(None, description="Wait for the agent before answering")
    browser_session_ref: str | None = Field(None, description="The chat to wake, as the extension names it")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        agents = runtime.require(Agents)
        pane = await agents.roster.target(call.caller, self.target)
        call.target = pane.pane_id
        task = await agents.dispatcher.submit(call, pane, self.text, self.browser_session_ref)
        if (wait := self.wait) is None:
            return {**task.ids, "submitted": True, "pane_id": task.pane_id, "state": task.state}
        latest = await agents.store.wait(
            lambda stored: stored.get(task.task_id) or task,
            lambda task: _reached(task, wait),
            _seconds(call, wait.timeout_ms),
        )
        if _reached(latest, wait):
            return {"submitted": True, **_summary(latest)}
        return {
            "submitted": True,
            "timed_out": True,
            "delivery_state": "delivered",
            "message": "The prompt was delivered, and the wait ran out first. Don't send it again.",
            "hint": "For its result, ask herdr_inspect herdr_mcp.agent.task.inbox.",
            **_summary(latest),
        }


class Start(Method):
    """Start a coding agent in a new tab and give it a task. Returns the task at once."""

    tool_name = "herdr_mcp.agent.start"
    effect = DRIVE_AGENT

    prompt: str
    kind: AgentKind = "claude"
    folder: str | None = None
    workspace: str | None = None
    browser_session_ref: str | None = Field(None, max_length=MAX_REF_CHARS)

    async def run(self, call: Call, runtime: Runtime) -> Json:
        where = (self.folder, self.workspace, self.browser_session_ref)
        return _summary(await runtime.require(Agents).start(call, self.prompt, self.kind, *where))


class Answer(Method):
    """Unblock an agent (pane id or name): allow answers a permission or trust dialog, text a question."""

    tool_name = "herdr_mcp.agent.answer"
    effect = DRIVE_AGENT

    target: str
    allow: bool | None = None
    text: str | None = None

    async def run(self, call: Call, runtime: Runtime) -> Json:
        given = [value for value in (self.allow, self.text) if value is not None]
        if len(given) != 1:
            raise ToolError("invalid_params", "Give either allow or text.")
        agents = runtime.require(Agents)
        pane = await agents.roster.target(call.caller, self.target)
        call.target = pane.pane_id
        return _summary(await agents.control.answer(call, pane, given[0]))


class Steer(Method):
    """Add to the turn that an agent is in. With no turn running, nothing is sent. terminal_id fences it."""

    tool_name = "herdr_mcp.agent.steer"
    effect = DRIVE_AGENT

    target: str
    text: str
    terminal_id: str | None = None

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(Agents).steer(call, self.target, self.text, self.terminal_id)


class Status(Method):
    """One task, by its id or by the idempotency_key of the call that made it."""

    tool_name = "herdr_mcp.agent.task.status"
    effect = OBSERVE_AGENT

    task_id: str | None = None
    idempotency_key: str | None = None

    async def run(self, call: Call, runtime: Runtime) -> Json:
        task = await runtime.require(Agents).inbox.find(call.caller, self.task_id, self.idempotency_key)
        return {"task": task.to_json()}


class ReadInbox(Method):
    """Tasks that are completed, failed, uncertain or blocked, until acknowledged. wait_ms waits for one;
    advisory adds a label for what each needs."""

    tool_name = "herdr_mcp.agent.task.inbox"
    effect = OBSERVE_AGENT

    workspace_id: str | None = None
    browser_session_ref: str | None = None
    include_acknowledged: bool = False
    wait_ms: int = Field(0, ge=0)
    advisory: bool = False
    offset: int = Field(0, ge=0)

    async def run(self, call: Call, runtime: Runtime) -> Json:
        agents = runtime.require(Agents)
        selection = TaskSelection(
            self.workspace_id, self.browser_session_ref, self.include_acknowledged, self.offset
        )
        page = await agents.inbox.page(call.caller, selection, _seconds(call, self.wait_ms))
        return (
            {"tasks": [task.to_json() for task in page.settled], "summary": page.summary}
            | ({"truncated": True, "next_offset": page.next_offset} if page.next_offset else {})
            | (agents.advisor.advise(page) if self.advisory else {})
        )


class Acknowledge(Method):
    """Take tasks out of the inbox. With revisions (task_id to the revision read), newer news stays."""

    tool_name = "herdr_mcp.agent.task.ack"
    effect = DRIVE_AGENT

    task_ids: list[str] = Field(max_length=500)
    revisions: dict[str, int] = Field(default_factory=dict)

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.require(Agents).inbox.acknowledge(call, self.task_ids, self.revisions)


def _seconds(call: Call, milliseconds: int | None) -> float:
    wanted = _LONGEST_WAIT_MS if milliseconds is None else min(milliseconds, _LONGEST_WAIT_MS)
    return min(wanted / 1000, call.seconds_left())


def _reached(task: Task, wait: Wait) -> bool:
    """Say whether a task has reached a state that the caller waits for.

    A task that is over ends any wait, since no other state can follow.
    """
    until = wait.until or ("blocked",)
    return (
        not task.under_way
        or (task.state == "blocked" and "blocked" in until)
        or (task.begun and "working" in until)
    )


def _summary(task: Task) -> Json:
    return {**task.ids, "pane_id": task.pane_id, "state": task.state, "task": task.to_json()}
