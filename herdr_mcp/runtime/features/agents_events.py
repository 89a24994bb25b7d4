"""MCP Events. The doors hand `events/subscribe` and `events/unsubscribe` on as calls."""

from typing import Any

from pydantic import ConfigDict, Field

from herdr_mcp.agents.service import Agents
from herdr_mcp.contract.effects import OBSERVE_AGENT
from herdr_mcp.contract.results import Json
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.tool import Tool


class EventRequest(Tool):
    """What both requests carry."""

    model_config = ConfigDict(extra="ignore")  # the draft is still growing
    catalog = None
    effect = OBSERVE_AGENT  # repeating either gives the same state

    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    delivery: dict[str, Any]


class Subscribe(EventRequest):
    """Subscribe a webhook to an event."""

    tool_name = "events/subscribe"

    ttlMs: int | None = None

    async def run(self, call: Call, runtime: Runtime) -> Json:
        subscriptions = runtime.require(Agents).subscriptions
        return await subscriptions.subscribe(call, self.name, self.arguments, self.delivery, self.ttlMs)


class Unsubscribe(EventRequest):
    """End a subscription."""

    tool_name = "events/unsubscribe"

    async def run(self, call: Call, runtime: Runtime) -> Json:
        await runtime.require(Agents).subscriptions.unsubscribe(
            call, self.name, self.arguments, self.delivery
        )
        return {}
