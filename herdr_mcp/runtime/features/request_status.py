"""`herdr_mcp.request.status`: settles a `delivery_unknown`."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import Field

from herdr_mcp.contract.delivery import STATUS_METHOD, RequestId
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.catalog.base import Arguments
from herdr_mcp.runtime.changes import Changes
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.registry import Registry


class RequestStatus(Arguments):
    """Whether a change ran: never_ran (and now it can't), running, finished (with its result) or unknown."""

    request_id: str | None = None
    idempotency_key: str | None = Field(None, max_length=256)


def register(registry: Registry, changes: Changes) -> None:
    async def status(call: Call, params: RequestStatus) -> Json:
        try:
            return look_up(call, params)
        except sqlite3.Error as error:
            message = f"The journal can't be written, so nothing can be settled yet: {error}."
            raise ToolError(
                "journal_unavailable", message, hint="Is the disk full?", retryable=True
            ) from None

    def look_up(call: Call, params: RequestStatus) -> Json:
        if params.request_id:
            if request_id := RequestId.parse(params.request_id):
                return changes.status_by_id(request_id, call.caller.id)
            return {"state": "unknown", "reason": "That is not a request_id that this product issued."}
        asking = RequestId.parse(call.request_id)
        if not params.idempotency_key or asking is None:
            raise ToolError("invalid_params", "Give request_id or idempotency_key.")
        return changes.status_by_key(params.idempotency_key, call.caller.id, asking.issued_ms)

    registry.method(STATUS_METHOD, RequestStatus, status)


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    register(runtime.registry, runtime.pipeline.changes)
    yield
