"""The nine conversational tools. Their descriptions carry the manners."""

from typing import Annotated

from pydantic import Field

from herdr_mcp.agents.conversation import Conversation
from herdr_mcp.contract.effects import DRIVE_AGENT, OBSERVE_AGENT
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.tool import ChangingTool, Tool

Agent = Annotated[
    str,
    Field(description="As the person said it: title, folder, workspace, state, 'the focused one' or an id"),
]
AgentKind = Annotated[
    str, Field(max_length=40, description="claude, codex, pi, or another kind that Herdr can start")
]


class SpokenTool(Tool):
    """A tool whose every result, a failure too, has a `text` to say aloud."""

    catalog = "agents"

    async def converse(self, call: Call, talk: Conversation) -> Json:
        """Do the tool's work."""
        raise NotImplementedError

    async def run(self, call: Call, runtime: Runtime) -> Json:
        try:
            return await self.converse(call, runtime.require(Conversation))
        except ToolError as error:
            asked = error.details.get("question")
            error.details["text"] = (
                f"{error.message} It asks: {' '.join(asked.split())}" if asked else error.message
            )
            if call.target:
                error.details.setdefault("pane_id", call.target)
            raise


class ListAgents(SpokenTool):
    """List the coding agents that are busy, waiting or were recently active. With a query, search all of
    them."""

    tool_name = "list_herdr_agents"
    tool_title = "List agents"
    status_lines = ("Listing agents", "Listed agents")
    effect = OBSERVE_AGENT

    query: str | None = Field(None, description="Words from its title, folder or workspace")

    async def converse(self, call: Call, talk: Conversation) -> Json:
        return await talk.overview(call, self.query)


class GetAgent(SpokenTool):
    """An agent's state, with its latest message or open question. A question about its work belongs to
    the agent: pass it on with prompt_herdr_agent rather than answering it yourself."""

    tool_name = "get_herdr_agent"
    tool_title = "Check an agent"
    status_lines = ("Checking on the agent", "Checked on the agent")
    effect = OBSERVE_AGENT

    agent: Agent

    async def converse(self, call: Call, talk: Conversation) -> Json:
        return await talk.get(call, self.agent)


class WatchAgent(SpokenTool):
    """Wait until an agent finishes or needs the person."""

    tool_name = "watch_herdr_agent"
    tool_title = "Watch an agent"
    status_lines = ("Watching the agent", "Watched the agent")
    effect = OBSERVE_AGENT

    agent: Agent

    async def converse(self, call: Call, talk: Conversation) -> Json:
        return await talk.watch(call, self.agent)


class PromptAgent(ChangingTool, SpokenTool):
    """Say something to an agent: a task, a question about its work, or the answer to its open question
    (an option's label or number, or free text). Pass on the person's own words."""

    tool_name = "prompt_herdr_agent"
    tool_title = "Talk to an agent"
    status_lines = ("Talking to the agent", "Talked to the agent")
    effect = DRIVE_AGENT
    open_world = True

    agent: Agent
    text: str = Field(description="What to say")

    async def converse(self, call: Call, talk: Conversation) -> Json:
        return await talk.prompt(call, self.agent, self.text)


class AnswerPermission(ChangingTool, SpokenTool):
    """Allow once, or refuse, what an agent asks permission for, or a folder it asks to trust. Tell the
    person what is asked and get their yes or no first."""

    tool_name = "answer_herdr_permission"
    tool_title = "Answer a permission request"
    status_lines = ("Answering the agent", "Answered the agent")
    effect = DRIVE_AGENT
    open_world = True

    agent: Agent
    allow: bool = Field(description="True allows it once; false refuses")

    async def converse(self, call: Call, talk: Conversation) -> Json:
        return await talk.answer(call, self.agent, allow=self.allow)


class StartAgent(ChangingTool, SpokenTool):
    """Start a new coding agent on a task, in a project folder. Get the person's yes first."""

    tool_name = "start_herdr_agent"
    tool_title = "Start an agent"
    status_lines = ("Starting an agent", "Started an agent")
    effect = DRIVE_AGENT
    open_world = True

    prompt: str = Field(description="The task")
    kind: AgentKind = "claude"
    folder: str | None = Field(None, description="The project's name or path")
    workspace: str | None = Field(None, description="The Herdr workspace to open its tab in")

    async def converse(self, call: Call, talk: Conversation) -> Json:
        return await talk.start(call, self.prompt, self.kind, self.folder, self.workspace)


class StopAgent(ChangingTool, SpokenTool):
    """Interrupt what an agent is doing. It stays open."""

    tool_name = "stop_herdr_agent"
    tool_title = "Interrupt an agent"
    status_lines = ("Interrupting the agent", "Interrupted the agent")
    effect = DRIVE_AGENT

    agent: Agent

    async def converse(self, call: Call, talk: Conversation) -> Json:
        return await talk.stop(call, self.agent)


class CloseAgent(ChangingTool, SpokenTool):
    """Close a finished agent's tab; its session can be resumed. Get the person's yes first."""

    tool_name = "close_herdr_agent"
    tool_title = "Close an agent"
    status_lines = ("Closing the agent", "Closed the agent")
    effect = DRIVE_AGENT

    agent: Agent

    async def converse(self, call: Call, talk: Conversation) -> Json:
        return await talk.close(call, self.agent)


class ResumeAgent(ChangingTool, SpokenTool):
    """Bring back a closed agent by its session id, in the folder it ran in."""

    tool_name = "resume_herdr_agent"
    tool_title = "Resume an agent"
    status_lines = ("Resuming the agent", "Resumed the agent")
    effect = DRIVE_AGENT
    open_world = True

    session: str = Field(description="The session id that closing it gave")
    prompt: str | None = Field(None, description="What to say to it once it is back")

    async def converse(self, call: Call, talk: Conversation) -> Json:
        return await talk.resume(call, self.session, self.prompt)
