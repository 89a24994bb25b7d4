"""Where features put their handlers.

A handler takes the `Call` and its validated arguments, and returns the result's fields (`ok: true` is
added) or raises `ToolError`. A read's handler is cancelled when its caller leaves; a change's never
is, and must call `call.acting()` before it acts. Slow blocking work belongs in a thread.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.effects import PRIVATE_EFFECTS, PRIVATE_PREFIX, TOOL_EFFECTS
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.catalog.base import Tool
from herdr_mcp.runtime.catalog.herdr import HerdrCall

Model = TypeVar("Model", bound=BaseModel)
ToolModel = TypeVar("ToolModel", bound=Tool)
Handler = Callable[[Call, Model], Awaitable[Json]]


class Entry(NamedTuple):
    model: type[BaseModel]
    handler: Handler[Any]


# Herdr has no event for a `cd`, so before one of these refusals stands, we look again.
_STALE_VIEW_CODES = ("outside_managed_roots", "workspace_not_found")


class Registry:
    def __init__(self, view_moved: Callable[[], Awaitable[bool]]) -> None:
        self._view_moved = view_moved
        self.tools: dict[str, Entry] = {}
        self.methods: dict[str, Entry] = {}
        # Further keys of herdr_inspect's result, such as `exec_sessions`. Keep them quick.
        self.inspect_sections: dict[str, Callable[[Caller], object]] = {}
        # What `core.runtime_client.control` can ask. Only the owner's private socket reaches these.
        self.controls: dict[str, Callable[[Json], Awaitable[Json]]] = {}
        # Told the ids of connectors and tokens that have ended, perhaps more than once.
        self.on_revoked: list[Callable[[list[str]], None]] = []
        # Told True once the edge's revocations have been heard, and False when later ones could be missed.
        self.on_edge_contact: list[Callable[[bool], None]] = []

    def tool(self, model: type[ToolModel], handler: Handler[ToolModel]) -> None:
        """`HerdrCall`'s handler gets only Herdr's own methods."""
        if model.tool_name not in TOOL_EFFECTS:
            raise LookupError(f"{model.tool_name} has no scope in contract/effects.py")
        self.tools[model.tool_name] = Entry(model, handler)

    def method(self, name: str, model: type[Model], handler: Handler[Model]) -> None:
        """A `herdr_mcp.*` method. The model's docstring describes it; what it returns goes under `result`."""
        if name not in PRIVATE_EFFECTS:
            raise LookupError(f"{name} has no scope in contract/effects.py")
        self.methods[name] = Entry(model, handler)

    def bind(self, call: Call) -> Callable[[], Awaitable[Json]]:
        """Validate the call, and return what runs it."""
        entry = self.tools.get(call.tool)
        if call.tool == HerdrCall.tool_name:
            outer = validate(HerdrCall, call.arguments)
            if outer.method.startswith(PRIVATE_PREFIX):
                return self._bind_method(call, outer)
        if entry is None:
            raise ToolError("unknown_tool", f"This runtime has no tool named {call.tool[:100]}.")
        arguments = validate(entry.model, call.arguments)

        async def run() -> Json:
            try:
                return await entry.handler(call, arguments)
            except ToolError as error:
                if call.acted or error.code not in _STALE_VIEW_CODES or not await self._view_moved():
                    raise
            return await entry.handler(call, arguments)

        return run

    def _bind_method(self, call: Call, outer: HerdrCall) -> Callable[[], Awaitable[Json]]:
        if (entry := self.methods.get(outer.method)) is None:
            raise ToolError(
                "unknown_method", f"There is no method {outer.method}.", methods=sorted(self.methods)
            )
        params = validate(entry.model, outer.params)

        async def run() -> Json:
            return {"result": await entry.handler(call, params)}

        return run


def validate(model: type[Model], arguments: Json) -> Model:
    """Models often send null for "not given", so it counts as that, at any depth the schemas have."""
    try:
        return model.model_validate(_without_nulls(model, arguments))
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False)[:8]
        message = "; ".join(_fault(item["type"], item["loc"], item["msg"]) for item in faults)
        hint = f"Accepted: {', '.join(model.model_fields) or 'no arguments'}."
        raise ToolError("invalid_params", f"{message}.", hint=hint) from None


def _without_nulls(model: type[BaseModel], arguments: Json) -> Json:
    def given(item: object) -> object:
        return (
            {key: value for key, value in item.items() if value is not None}
            if isinstance(item, dict)
            else item
        )

    return {
        key: [given(item) for item in value] if isinstance(value, list) else value
        for key, value in arguments.items()
        if value is not None or key not in model.model_fields
    }


def _fault(kind: str, location: tuple[int | str, ...], text: str) -> str:
    name = ".".join(map(str, location))[:100] or "arguments"
    if kind == "extra_forbidden":
        return f"Unknown argument {name}"
    return f"{name} is required" if kind == "missing" else f"{name}: {text.removeprefix('Value error, ')}"
