"""The extension as a caller of the pipeline."""

from herdr_mcp.contract.callers import FULL_ACCESS, Caller
from herdr_mcp.contract.delivery import DELIVERY_UNKNOWN
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.runtime.context import Runtime

EXTENSION = Caller("extension", "Browser extension", frozenset(FULL_ACCESS), "browser")


async def call_tool(runtime: Runtime, tool: str, **arguments: object) -> Json:
    """Call a tool through the pipeline, as the extension.

    A failure is raised; one after which the call may have run has the code `uncertain`.
    """
    payload = await runtime.pipeline.call(EXTENSION, tool, arguments)
    if payload["ok"]:
        return payload
    doubts = (payload.get("may_have_run"), payload.get("delivery_state") == DELIVERY_UNKNOWN)
    in_doubt = any(doubts) or payload["code"] == "internal_error"
    # Its hint is left out: that is written for a model.
    raise ToolError("uncertain" if in_doubt else payload["code"], payload["message"])


async def call_method(runtime: Runtime, method: str, params: Json, key: str | None = None) -> Json:
    payload = await call_tool(runtime, "herdr_call", method=method, params=params, idempotency_key=key)
    result: Json = payload["result"]
    return result
