"""The socket. It pushes a snapshot whenever one differs, and answers `{id, operation, params}` requests."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from herdr_mcp.agents.service import Agents
from herdr_mcp.contract.results import Json, ToolError, compact_json
from herdr_mcp.core.browser_socket import browser_socket
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.wire import Wire, listening
from herdr_mcp.runtime.arguments import validate
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.browser import (
    activity,
    bridge,
    connectors,
    facts,
    methods,
    panes,
    review,
    state,
)
from herdr_mcp.runtime.tool import Arguments

log = get_logger("browser")

# Raised only for a change that an extension of an earlier release could not follow.
PROTOCOL = 1
MAX_REQUESTS = 64
_SHORTEST_GAP_S = 0.03

_OPERATIONS: dict[str, tuple[type[Arguments], Callable[[Runtime, Any], Awaitable[Json]]]] = {
    "acknowledge": (state.HeardTasks, state.acknowledge),
    "act": (panes.Act, panes.act),
    "tail": (panes.Tail, panes.tail),
    "methods": (Arguments, methods.names),
    "preview": (methods.Preview, methods.preview),
    "activity": (Arguments, activity.recent),
    "undo": (activity.ActivityUndo, activity.undo),
    "review": (review.Look, review.look),
    "review.diff": (review.DiffPage, review.diff),
    "review.plan": (review.ChosenChange, review.plan),
    "review.undo": (review.ConfirmedUndo, review.undo),
    "review.stop": (review.Stop, review.stop),
    "review.decide": (review.RequestDecision, review.decide),
    "review.pause": (review.SetPaused, review.pause),
    "connector.find": (connectors.Code, connectors.find),
    "connector.decide": (connectors.ConnectorDecision, connectors.decide),
    "facts": (facts.FactsRequest, facts.gather),
    "bridge.catalog": (bridge.CatalogRequest, bridge.catalog),
    "bridge.call": (bridge.ToolCall, bridge.call),
}


class _Browser:
    """One connection, which is one browser profile."""

    def __init__(self, runtime: Runtime, wire: Wire) -> None:
        self.wire = wire
        self.turns: list[state.OpenTurn] = []
        self._runtime = runtime
        self._changed = asyncio.Event()
        self._pushed = ""
        self._requests: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        stop_listening = [
            self._runtime.view.listen(lambda _: self._changed.set()),
            self._runtime.require(Agents).subscribe(self._changed.set),
        ]
        pusher = asyncio.create_task(self._push())
        try:
            while (text := await self.wire.receive()) is not None:
                if len(self._requests) >= MAX_REQUESTS:
                    await asyncio.wait(self._requests, return_when=asyncio.FIRST_COMPLETED)
                request = asyncio.create_task(self._answer(text))
                self._requests.add(request)
                request.add_done_callback(self._requests.discard)
        finally:
            for stop in stop_listening:
                stop()
            for task in (pusher, *self._requests):
                task.cancel()  # a change that has begun runs on in the pipeline

    async def _push(self) -> None:
        with suppress(OSError):
            while True:
                self._changed.clear()
                snapshot = await state.snapshot(self._runtime)
                text = compact_json({"event": "snapshot", "protocol": PROTOCOL, "snapshot": snapshot})
                if text != self._pushed:
                    self._pushed = text
                    self.wire.send(text)
                    await self.wire.drain()
                await asyncio.sleep(_SHORTEST_GAP_S)
                await self._changed.wait()

    async def _answer(self, text: str) -> None:
        request: Json = {}
        with suppress(ValueError, RecursionError):
            request = parsed if isinstance(parsed := json.loads(text), dict) else {}
        operation, params = request.get("operation"), request.get("params")
        try:
            if not isinstance(operation, str) or not isinstance(params, dict):
                raise ToolError("invalid_params", "A request is an object with id, operation and params.")
            answer = {"ok": True, **await self._run(operation, params)}
        except ToolError as error:
            answer = error.payload()
        except UserError as error:
            answer = ToolError("refused", str(error)).payload()
        except Exception as error:
            log.exception("a request from the extension failed", operation=operation)
            answer = ToolError("internal_error", f"The runtime failed with {type(error).__name__}.").payload()
        number = request.get("id")
        self.wire.send(compact_json({"id": number if isinstance(number, int) else None, "answer": answer}))
        with suppress(OSError):
            await self.wire.drain()

    async def _run(self, operation: str, params: Json) -> Json:
        if operation == "turns":
            self.turns = validate(state.OpenTurns, params).turns
            return {}
        if operation == "refresh":
            await self._runtime.view.refresh()
            self._pushed = ""
            self._changed.set()
            return {}
        if operation not in _OPERATIONS:
            raise ToolError(
                "unknown_operation", "This runtime doesn't know that; it may be an older release."
            )
        model, handler = _OPERATIONS[operation]
        return await handler(self._runtime, validate(model, params))


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    """Serve the extension's socket for as long as the runtime runs."""
    browsers: set[_Browser] = set()

    def conversation_mid_turn(workspace_id: str) -> str | None:
        turns = (turn for browser in browsers for turn in browser.turns)
        refs = {turn.ref for turn in turns if workspace_id in turn.workspace_ids}
        return refs.pop() if len(refs) == 1 else None

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        browser = _Browser(runtime, Wire(reader, writer))
        browsers.add(browser)
        try:
            with suppress(asyncio.CancelledError):  # shutting down
                await runtime.started.wait()
                await browser.serve()
        finally:
            browsers.discard(browser)
            browser.wire.close()

    async def count(_: Json) -> Json:
        return {"connected": len(browsers)}

    runtime.require(Agents).default_session_ref = conversation_mid_turn
    runtime.registry.controls["browsers"] = count
    try:
        async with listening(browser_socket(runtime.settings.home), serve):
            yield
    finally:
        for browser in browsers:
            browser.wire.close()
