"""The method that settles a `delivery_unknown`."""

from pydantic import Field

from herdr_mcp.contract.delivery import STATUS_METHOD, RequestId
from herdr_mcp.contract.effects import READ
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.changes import Changes
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.tool import Method


class RequestStatus(Method):
    """Whether a change ran: never_ran (and now it can't), running, finished (with its result) or unknown."""

    tool_name = STATUS_METHOD
    effect = READ

    request_id: str | None = None
    idempotency_key: str | None = Field(None, max_length=256)

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await runtime.pipeline.ask_journal(lambda changes: self._look_up(call, changes))

    def _look_up(self, call: Call, changes: Changes) -> Json:
        if self.request_id:
            if request_id := RequestId.parse(self.request_id):
                return changes.status_by_id(request_id, call.caller.id)
            return {"state": "unknown", "reason": "That is not a request_id that this product issued."}
        asking = RequestId.parse(call.request_id)
        if not self.idempotency_key or asking is None:
            raise ToolError("invalid_params", "Give request_id or idempotency_key.")
        return changes.status_by_key(self.idempotency_key, call.caller.id, asking.issued_ms)
