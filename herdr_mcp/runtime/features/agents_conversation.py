"""The nine conversational tools."""

from herdr_mcp.agents.conversation import Conversation
from herdr_mcp.agents.service import Agents
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.catalog import conversation as tools
from herdr_mcp.runtime.registry import Handler, Registry, ToolModel


def register(registry: Registry, agents: Agents) -> None:
    talk = Conversation(agents)

    def tool(model: type[ToolModel], handler: Handler[ToolModel]) -> None:
        async def speaking(call: Call, arguments: ToolModel) -> Json:
            try:
                return await handler(call, arguments)
            except ToolError as error:
                asked = error.details.get("question")
                error.details["text"] = (
                    f"{error.message} It asks: {' '.join(asked.split())}" if asked else error.message
                )
                if call.target:
                    error.details.setdefault("pane_id", call.target)
                raise

        registry.tool(model, speaking)

    tool(tools.ListAgents, lambda call, given: talk.overview(call, given.query))
    tool(tools.GetAgent, lambda call, given: talk.get(call, given.agent))
    tool(tools.WatchAgent, lambda call, given: talk.watch(call, given.agent))
    tool(tools.PromptAgent, lambda call, given: talk.prompt(call, given.agent, given.text))
    tool(tools.AnswerPermission, lambda call, given: talk.answer(call, given.agent, allow=given.allow))
    tool(
        tools.StartAgent,
        lambda call, given: talk.start(call, given.prompt, given.kind, given.folder, given.workspace),
    )
    tool(tools.StopAgent, lambda call, given: talk.stop(call, given.agent))
    tool(tools.CloseAgent, lambda call, given: talk.close(call, given.agent))
    tool(tools.ResumeAgent, lambda call, given: talk.resume(call, given.session, given.prompt))
