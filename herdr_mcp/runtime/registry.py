"""Where the pipeline finds a call's handler, and where features leave hooks for one another."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.effects import EFFECTS, PRIVATE_PREFIX
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.arguments import validate
from herdr_mcp.runtime.tool import Method, Tool

ToolModel = TypeVar("ToolModel", bound=Tool)
Handler = Callable[[Call, ToolModel], Awaitable[Json]]


class ServedTool(NamedTuple):
    """A tool's declaration, and what runs it."""

    model: type[Tool]
    handler: Handler[Any]


# Herdr has no event for a `cd`, so before one of these refusals stands, we look again.
_STALE_VIEW_CODES = ("outside_managed_roots", "workspace_not_found")


class Registry:
    """The tools and methods that this runtime serves."""

    def __init__(self, look_again: Callable[[], Awaitable[bool]]) -> None:
        self._look_again = look_again
        self.tools: dict[str, ServedTool] = {}
        self.methods: dict[str, ServedTool] = {}
        # Further keys of herdr_inspect's result, such as `exec_sessions`. Keep them quick.
        self.inspect_sections: dict[str, Callable[[Caller], object]] = {}
        # What `core.runtime_client.control` can ask. Only the owner's private socket reaches these.
        self.controls: dict[str, Callable[[Json], Awaitable[Json]]] = {}
        # Told the ids of connectors and tokens that have ended, perhaps more than once.
        self.on_revoked: list[Callable[[list[str]], None]] = []
        # Told each live connector's present scopes and roots: after an edit, and whenever the Link connects.
        self.on_limits: list[Callable[[list[Caller]], None]] = []
        # Told the folders that `root remove` has just stopped serving.
        self.on_roots_removed: list[Callable[[list[str]], Awaitable[None]]] = []
        # Told True once the edge's revocations have been heard, and False when later ones could be missed.
        self.on_edge_contact: list[Callable[[bool], None]] = []

    def add(self, model: type[ToolModel], handler: Handler[ToolModel]) -> None:
        """Serve a tool or a method.

        Scopes are checked against the generated table that the edge has too, so it must agree.
        """
        if EFFECTS.get(model.tool_name) != model.effect:
            raise LookupError(f"{model.tool_name} is new or has another scope; run bin/generate")
        entries = self.methods if issubclass(model, Method) else self.tools
        entries[model.tool_name] = ServedTool(model, handler)

    def bind(self, call: Call) -> Callable[[], Awaitable[Json]]:
        """Validate the call, and return what runs it."""
        if (entry := self.tools.get(call.tool)) is None:
            raise ToolError("unknown_tool", f"This runtime has no tool named {call.tool[:100]}.")
        arguments = validate(entry.model, call.arguments)
        method = getattr(arguments, "method", None) or ""
        if method.startswith(PRIVATE_PREFIX) and call.tool == "herdr_call":
            return self.bind_method(call, method, getattr(arguments, "params", {}))

        async def run() -> Json:
            try:
                return await entry.handler(call, arguments)
            except ToolError as error:
                if call.acted or error.code not in _STALE_VIEW_CODES or not await self._look_again():
                    raise
            return await entry.handler(call, arguments)

        return run

    def bind_method(self, call: Call, method: str, given: Json) -> Callable[[], Awaitable[Json]]:
        """Validate the parameters of a `herdr_mcp.*` method, and return what runs it."""
        if (entry := self.methods.get(method)) is None:
            raise ToolError("unknown_method", f"There is no method {method}.", methods=sorted(self.methods))
        params = validate(entry.model, given)

        async def run() -> Json:
            return {"result": await entry.handler(call, params)}

        return run
