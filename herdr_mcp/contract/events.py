"""MCP Events (a draft): what a client can subscribe to."""

from herdr_mcp.contract.results import Json

EVENTS: list[Json] = [
    {
        "name": "agent.task.settled",
        "description": "A coding agent finished its task or needs an answer.",
        "delivery": ["webhook"],
        "inputSchema": {"type": "object", "properties": {"device": {"type": "string"}}},
        "payloadSchema": {"type": "object"},
    }
]
