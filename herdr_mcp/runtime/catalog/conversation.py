"""The nine conversational tools. Their descriptions carry the manners."""

from typing import Annotated, Literal

from pydantic import Field

from herdr_mcp.runtime.catalog.base import ChangingTool, Tool

Agent = Annotated[
    str,
    Field(description="As the person said it: title, folder, workspace, state, 'the focused one' or an id"),
]


class ListAgents(Tool):
    """List the coding agents that are busy, waiting or were recently active. With a query, search all of
    them."""

    tool_name = "list_herdr_agents"
    tool_title = "List agents"

    query: str | None = None


class GetAgent(Tool):
    """An agent's state, with its latest message or open question. A question about its work belongs to
    the agent: pass it on with prompt_herdr_agent rather than answering it yourself."""

    tool_name = "get_herdr_agent"
    tool_title = "Check an agent"

    agent: Agent


class WatchAgent(Tool):
    """Wait until an agent finishes or needs the person."""

    tool_name = "watch_herdr_agent"
    tool_title = "Watch an agent"

    agent: Agent


class PromptAgent(ChangingTool):
    """Say something to an agent: a task, a question about its work, or the answer to its open question
    (an option's label or number, or free text). Pass on the person's own words."""

    tool_name = "prompt_herdr_agent"
    tool_title = "Talk to an agent"
    open_world = True

    agent: Agent
    text: str


class AnswerPermission(ChangingTool):
    """Allow once, or refuse, what an agent asks permission for, or a folder it asks to trust. Tell the
    person what is asked and get their yes or no first."""

    tool_name = "answer_herdr_permission"
    tool_title = "Answer a permission request"
    open_world = True

    agent: Agent
    allow: bool


class StartAgent(ChangingTool):
    """Start a new coding agent on a task, in a project folder. Get the person's yes first."""

    tool_name = "start_herdr_agent"
    tool_title = "Start an agent"
    open_world = True

    prompt: str
    kind: Literal["claude", "codex", "pi"] = "claude"
    folder: str | None = Field(None, description="The project's name or path")
    workspace: str | None = None


class StopAgent(ChangingTool):
    """Interrupt what an agent is doing. It stays open."""

    tool_name = "stop_herdr_agent"
    tool_title = "Interrupt an agent"

    agent: Agent


class CloseAgent(ChangingTool):
    """Close a finished agent's tab; its session can be resumed. Get the person's yes first."""

    tool_name = "close_herdr_agent"
    tool_title = "Close an agent"

    agent: Agent


class ResumeAgent(ChangingTool):
    """Bring back a closed agent by its session id, in the folder it ran in."""

    tool_name = "resume_herdr_agent"
    tool_title = "Resume an agent"
    open_world = True

    session: str
    prompt: str | None = None


TOOLS: tuple[type[Tool], ...] = (
    ListAgents,
    GetAgent,
    WatchAgent,
    PromptAgent,
    AnswerPermission,
    StartAgent,
    StopAgent,
    CloseAgent,
    ResumeAgent,
)
