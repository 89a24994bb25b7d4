"""MCP Events: the doors hand `events/subscribe` and `events/unsubscribe` on as calls."""

from typing import Any

from pydantic import ConfigDict, Field

from herdr_mcp.agents.service import Agents
from herdr_mcp.contract.results import Json
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.catalog.base import Tool
from herdr_mcp.runtime.registry import Registry


class Unsubscribe(Tool):
    model_config = ConfigDict(extra="ignore")  # the draft is still growing
    tool_name = "events/unsubscribe"
    tool_title = "Unsubscribe from an event"

    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    delivery: dict[str, Any]


class Subscribe(Unsubscribe):
    tool_name = "events/subscribe"
    tool_title = "Subscribe to an event"

    ttlMs: int | None = None


def register(registry: Registry, agents: Agents) -> None:
    subscriptions = agents.subscriptions

    async def subscribe(call: Call, given: Subscribe) -> Json:
        return await subscriptions.subscribe(
            call.caller, given.name, given.arguments, given.delivery, given.ttlMs
        )

    async def unsubscribe(call: Call, given: Unsubscribe) -> Json:
        subscriptions.unsubscribe(call.caller, given.name, given.arguments, given.delivery)
        return {}

    registry.tool(Subscribe, subscribe)
    registry.tool(Unsubscribe, unsubscribe)
