"""The one way a call runs, whatever its door: validate, scope, reserve, run behind its gates, record, audit.

The gates that depend on a path or a pane are asked by the handler, after the reservation, so that a
refusal is recorded too and a late copy of a refused call can't run.
"""

import asyncio
import secrets
import sqlite3
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol

from herdr_mcp.contract import delivery
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.delivery import LOCAL_DEVICE, RequestId
from herdr_mcp.contract.effects import Effect, effect_of
from herdr_mcp.contract.results import Json, ToolError, decode_result, encode_result
from herdr_mcp.core.audit import AuditLog
from herdr_mcp.core.call import Call
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.settings import Settings
from herdr_mcp.runtime.changes import Changes, Listener
from herdr_mcp.runtime.journal import Journal
from herdr_mcp.runtime.registry import Registry

log = get_logger("runtime")

MAX_RUNNING = 512
Leave = Callable[[], None]


class Running(Protocol):
    def cancel(self) -> object: ...

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...


def _wall_ms() -> int:
    return int(time.time() * 1000)


def _nothing() -> None:
    pass


def _soon(action: Callable[[], object]) -> None:
    asyncio.get_running_loop().call_soon(action)


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        registry: Registry,
        journal: Journal,
        audit: AuditLog,
        *,
        spawn: Callable[[Coroutine[Any, Any, None]], Running] = asyncio.create_task,
        soon: Callable[[Callable[[], object]], object] = _soon,
        now_ms: Callable[[], int] = _wall_ms,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self.changes = Changes(journal, now_ms, settings.repeat_window)
        self.now_ms = now_ms
        self.monotonic = monotonic
        self.running: set[Running] = set()
        self._settings = settings
        self._registry = registry
        self._journal = journal
        self._audit = audit
        self._spawn = spawn
        self._soon = soon

    async def call(self, caller: Caller, tool: str, arguments: Json) -> Json:
        """For a feature that calls a tool on someone's behalf. The payload has `ok`."""
        return decode_result(await self.run(self.local_call(caller, tool, arguments)))

    def local_call(self, caller: Caller, tool: str, arguments: Json) -> Call:
        limit = self._settings.call_timeout
        if not tool.startswith("herdr_"):  # only the edge cuts a conversational tool's wait short
            limit += self._settings.watch_window
        return Call(caller, tool, arguments, self.monotonic() + limit)

    async def run(self, call: Call) -> str:
        """The text of the CallToolResult, by the call's deadline. Cancelling this is the caller leaving."""
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[str] = loop.create_future()

        def settle(result: str) -> None:
            if not answer.done():
                answer.set_result(result)

        def expire() -> None:
            changes = effect_of(call.tool, call.arguments).changes
            late = delivery.delivery_unknown(
                "timeout", "The call ran out of time.", call.request_id or "", changes=changes
            )
            settle(encode_result(late))
            leave()

        leave = self.submit(call, settle)
        timer = loop.call_later(call.deadline - self.monotonic(), expire)
        try:
            return await answer
        except asyncio.CancelledError:
            leave()
            raise
        finally:
            timer.cancel()

    def submit(self, call: Call, listener: Listener) -> Leave:
        """`listener` gets the answer, at most once. Call what is returned if the caller leaves first."""
        started = time.perf_counter()
        effect = effect_of(call.tool, call.arguments)
        request_id = RequestId.parse(call.request_id)
        changes = effect.changes or bool(request_id and request_id.changes)
        if request_id is None:
            request_id = RequestId(
                LOCAL_DEVICE, self._journal.id, self.now_ms(), changes, secrets.token_hex(8)
            )
            call.request_id = str(request_id)
        try:
            work = self._registry.bind(call)
            _require_scope(call.caller, effect)
        except ToolError as error:
            return self._refuse(call, error.payload(), listener)

        refusal = None
        if call.deadline <= self.monotonic():
            refusal = delivery.not_delivered("deadline_passed", "The call arrived too late to be started.")
        elif len(self.running) >= MAX_RUNNING:
            refusal = delivery.overloaded()
        if changes:
            return self._submit_change(call, request_id, work, listener, refusal, started)
        if refusal:
            # With no tombstone for a read, an earlier copy of it may have run.
            return self._refuse(call, refusal | {"delivery_state": delivery.DELIVERY_UNKNOWN}, listener)
        task = self._start(self._read(call, work, listener, started))

        def leave() -> None:
            if task in self.running and task.cancel():
                self._record(call, "cancelled", started, {})

        return leave

    def abandon(self, request_id: str, listener: Listener | None = None) -> None:
        with suppress(sqlite3.Error):
            self.changes.abandon(request_id, listener)

    def command_ended(self, request_id: str, exit_code: int | None, change_id: str | None) -> None:
        """Complete the audit entry of a command that outlived its call. It neither waits nor raises."""
        with suppress(sqlite3.Error):
            self._audit.command_ended(request_id, exit_code, change_id)

    def _submit_change(
        self,
        call: Call,
        request_id: RequestId,
        work: Callable[[], Awaitable[Json]],
        listener: Listener,
        refusal: Json | None,
        started: float,
    ) -> Leave:
        try:
            admission = self.changes.admit(request_id, call, listener, refusal)
        except sqlite3.Error as error:
            log.error("the journal can't be written", cause=error)
            message = f"Nothing was started just now, because the journal can't be written: {error}."
            failure = ToolError(
                "journal_unavailable", message, hint="Is the disk full?", request_id=call.request_id
            )
            return self._refuse(call, failure.payload(), listener)
        if admission.outcome == "run":
            row = self._record(call, "running", None, {})
            self._start(self._change(call, work, started, row))
        else:
            self._record(call, admission.outcome, started, admission.payload)

        def leave() -> None:
            call.caller_left = True
            self.abandon(str(request_id), listener)

        return leave

    def _start(self, work: Coroutine[Any, Any, None]) -> Running:
        task = self._spawn(work)
        self.running.add(task)
        task.add_done_callback(self.running.discard)
        return task

    async def _read(
        self, call: Call, work: Callable[[], Awaitable[Json]], listener: Listener, started: float
    ) -> None:
        payload, result = await _outcome(call, work)
        listener(result)
        self._record_ending(call, started, payload)

    async def _change(
        self, call: Call, work: Callable[[], Awaitable[Json]], started: float, row: int | None
    ) -> None:
        payload, result = await _outcome(call, work)
        try:
            self.changes.finish(call.request_id or "", result, acted=payload["ok"] or call.acted)
        except sqlite3.Error as error:
            log.error("a result could not be recorded", request_id=call.request_id, cause=error)
        self._record_ending(call, started, payload, row)

    def _record_ending(self, call: Call, started: float, payload: Json, row: int | None = None) -> None:
        """Once the door has had its turn to send the answer, and before any further call is read."""
        outcome = "ok" if payload["ok"] else payload["code"]
        self._soon(lambda: self._record(call, outcome, started, payload, row))

    def _refuse(self, call: Call, failure: Json, listener: Listener) -> Leave:
        listener(encode_result(failure))
        self._record(call, failure["code"], time.perf_counter(), failure)
        return _nothing

    def _record(
        self, call: Call, outcome: str, started: float | None, payload: Json, row: int | None = None
    ) -> int | None:
        duration_ms = None if started is None else round((time.perf_counter() - started) * 1000, 2)
        try:
            return self._audit.record(call, outcome, duration_ms, payload, row=row)
        except sqlite3.Error as error:
            log.error("the audit log can't be written", tool=call.tool, outcome=outcome, cause=error)
            return None


def _require_scope(caller: Caller, effect: Effect) -> None:
    if not effect.allowed_by(caller.scopes):
        scope = effect.scope
        hint = f"The owner can connect this client again and approve it with --scope {scope}."
        message = f"This call needs the {scope} scope, which {caller.name} was not given."
        raise ToolError(
            "insufficient_scope", message, hint=hint, required_scope=scope, scopes=sorted(caller.scopes)
        )


async def _outcome(call: Call, work: Callable[[], Awaitable[Json]]) -> tuple[Json, str]:
    try:
        try:
            payload = {"ok": True, **await work()}
        except ToolError as error:
            payload = error.payload()
        return payload, encode_result(payload, call.blocks)
    except Exception as error:
        log.exception("a tool failed", tool=call.tool, request_id=call.request_id)
        call.acting()  # it may have, so the key stays used
        message = f"The runtime failed with {type(error).__name__}; a change may have been partly made."
        failure = ToolError("internal_error", message, hint="The runtime's log has the details.").payload()
        return failure, encode_result(failure)
