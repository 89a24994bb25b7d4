"""The one way a call runs, whatever its door: validate, scope, reserve, run behind its gates, record, audit.

The gates that depend on a path or a pane are asked by the handler, after the reservation, so that a
refusal is recorded too and a late copy of a refused call can't run.

The journal and the audit log each have a thread, and a read waits for neither.
"""

import asyncio
import secrets
import sqlite3
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from herdr_mcp.contract import delivery
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.delivery import LOCAL_DEVICE, RequestId
from herdr_mcp.contract.effects import Effect, effect_of
from herdr_mcp.contract.results import Json, ToolError, decode_result, encode_result
from herdr_mcp.core.audit import AuditLog
from herdr_mcp.core.call import Call
from herdr_mcp.core.database import is_damage
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.settings import Settings
from herdr_mcp.runtime import descriptors
from herdr_mcp.runtime.changes import Changes, Listener
from herdr_mcp.runtime.database_thread import Worker
from herdr_mcp.runtime.journal import Journal
from herdr_mcp.runtime.pause import Pause
from herdr_mcp.runtime.registry import Registry

log = get_logger("runtime")

MAX_RUNNING = 512
T = TypeVar("T")
CancelCall = Callable[[], None]
Work = Callable[[], Awaitable[Json]]


class Running(Protocol):
    """A task, or the delivery simulation's stand-in for one."""

    def cancel(self) -> object: ...

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...


def _wall_ms() -> int:
    return int(time.time() * 1000)


class Pipeline:
    """Runs calls. The arguments with defaults are there for the delivery simulation."""

    def __init__(
        self,
        settings: Settings,
        registry: Registry,
        journal: Journal,
        audit: AuditLog,
        *,
        journal_worker: Worker,
        audit_worker: Worker,
        has_descriptors: Callable[[], bool] = lambda: True,
        spawn: Callable[[Coroutine[Any, Any, None]], Running] = asyncio.create_task,
        now_ms: Callable[[], int] = _wall_ms,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self.now_ms = now_ms
        self.monotonic = monotonic
        self.running: dict[Running, Call] = {}
        self.pause = Pause(settings.home, lambda: [call.caller.id for call in self.running.values()])
        self._changes = Changes(journal, now_ms, settings.repeat_window)
        self._settings = settings
        self._registry = registry
        self._journal_id = journal.id
        self._audit = audit
        self._journal_worker = journal_worker
        self._audit_worker = audit_worker
        self._has_descriptors = has_descriptors
        self._spawn = spawn

    async def call(self, caller: Caller, tool: str, arguments: Json) -> Json:
        """Call a tool on someone's behalf, and return its payload, which has `ok`."""
        return decode_result(await self.run(self.local_call(caller, tool, arguments)))

    def local_call(self, caller: Caller, tool: str, arguments: Json) -> Call:
        """Make a call that has the local doors' time limit."""
        limit = self._settings.call_timeout
        if not tool.startswith("herdr_"):  # only the edge cuts a conversational tool's wait short
            limit += self._settings.watch_window
        return Call(caller, tool, arguments, self.monotonic() + limit)

    async def run(self, call: Call) -> str:
        """Return the text of the call's result by its deadline. Cancelling this is the caller leaving."""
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
            cancel()

        cancel = self.submit(call, settle)
        timer = loop.call_later(call.deadline - self.monotonic(), expire)
        try:
            return await answer
        except asyncio.CancelledError:
            cancel()
            raise
        finally:
            timer.cancel()

    def submit(self, call: Call, listener: Listener) -> CancelCall:
        """Start a call. `listener` gets the answer, at most once.

        If the caller leaves first, call what is returned. That stops a read, but never a change.
        """
        started = time.perf_counter()
        effect = effect_of(call.tool, call.arguments)
        request_id = RequestId.parse(call.request_id)
        changes = effect.changes or bool(request_id and request_id.changes)
        if request_id is None:
            request_id = RequestId(
                LOCAL_DEVICE, self._journal_id, self.now_ms(), changes, secrets.token_hex(8)
            )
            call.request_id = str(request_id)
        try:
            work = self._registry.bind(call)
            _require_scope(call.caller, effect)
        except ToolError as error:
            return self._refuse(call, error.payload(), listener)

        refusal = self._refusal(call)
        if changes:
            return self._submit_change(call, request_id, work, listener, refusal, started)
        if refusal := refusal or self._lateness(call):
            # With no tombstone for a read, an earlier copy of it may have run.
            del refusal["delivery_state"]
            if refusal["code"] in ("deadline_passed", "overloaded"):
                refusal["delivery_state"] = delivery.DELIVERY_UNKNOWN
            return self._refuse(call, refusal, listener)
        task = self._start(call, self._read(call, work, listener, started))

        def cancel() -> None:
            if task in self.running and task.cancel():
                self._record(call, "cancelled", started, {})

        return cancel

    def abandon(self, request_id: str, listener: Listener | None = None) -> None:
        """Note that a change's caller left without its answer."""
        _in_background(self._journal_worker, lambda: self._changes.abandon(request_id, listener))

    def command_ended(self, request_id: str, exit_code: int | None, change_id: str | None) -> None:
        """Complete the audit entry of a command that outlived its call. It neither waits nor raises."""
        _in_background(
            self._audit_worker, lambda: self._audit.command_ended(request_id, exit_code, change_id)
        )

    def task_changed(self, request_id: str, change_id: str) -> None:
        """Complete the audit entry of the call that gave an agent its task. It neither waits nor raises."""
        _in_background(self._audit_worker, lambda: self._audit.task_changed(request_id, change_id))

    async def ask_journal(self, question: Callable[[Changes], T]) -> T:
        """Put a question to the journal, in its turn after the calls that came before."""
        try:
            return await self._journal_worker.submit(lambda: question(self._changes))
        except sqlite3.Error as error:
            message = f"The journal can't be written, so nothing can be settled yet: {error}."
            raise ToolError(
                "journal_unavailable", message, hint=_journal_hint(error), retryable=True
            ) from None

    def _refusal(self, call: Call) -> Json | None:
        """Return the reason why no call of this caller may start now, if there is one."""
        if paused := self.pause.refusal(call.caller.id):
            return paused
        if len(self.running) >= MAX_RUNNING:
            return delivery.overloaded()
        # Ending a command is how descriptors are freed.
        if call.tool != "herdr_exec_kill" and not self._has_descriptors():
            return descriptors.shortage().payload() | {"delivery_state": delivery.NOT_DELIVERED}
        return None

    def _lateness(self, call: Call) -> Json | None:
        if call.deadline > self.monotonic():
            return None
        return delivery.not_delivered("deadline_passed", "The call arrived too late to be started.")

    def _submit_change(
        self,
        call: Call,
        request_id: RequestId,
        work: Work,
        listener: Listener,
        refusal: Json | None,
        started: float,
    ) -> CancelCall:
        def answer(result: str) -> None:
            if not call.caller_left:
                listener(result)

        def answer_from_thread(result: str) -> None:
            self._journal_worker.call_on_loop(lambda: answer(result))

        # Queued here and not in the task, so that the journal sees calls and cancellations in their order.
        admitting = self._journal_worker.submit(
            lambda: self._changes.admit(request_id, call, answer_from_thread, refusal or self._lateness(call))
        )

        async def go_on() -> None:
            try:
                admission = await admitting
            except sqlite3.Error as error:
                log.error("the journal can't be written", cause=error)
                message = f"Nothing was started just now, because the journal can't be written: {error}."
                hint = _journal_hint(error)
                failure = ToolError("journal_unavailable", message, hint=hint, request_id=call.request_id)
                self._refuse(call, failure.payload(), answer)
                return
            if admission.outcome == "run":
                await self._change(call, work, started)
            else:
                self._record(call, admission.outcome, started, admission.payload)

        def cancel() -> None:
            call.caller_left = True
            self.abandon(str(request_id), answer_from_thread)

        self._start(call, go_on())
        return cancel

    def _start(self, call: Call, work: Coroutine[Any, Any, None]) -> Running:
        task = self._spawn(work)
        self.running[task] = call
        task.add_done_callback(lambda _: self.running.pop(task, None))
        return task

    async def _read(self, call: Call, work: Work, listener: Listener, started: float) -> None:
        payload, result = await _outcome(call, work)
        listener(result)
        self._record(call, _outcome_name(payload), started, payload)

    async def _change(self, call: Call, work: Work, started: float) -> None:
        row = await self._audit_worker.submit(lambda: self._write_entry(call, "running", None, {}))
        if paused := self.pause.refusal(call.caller.id):  # since it was let in
            payload, result = paused, encode_result(paused)
        else:
            payload, result = await _outcome(call, work)
        self._record(call, _outcome_name(payload), started, payload, row)
        await self._audit_worker.catch_up()
        request_id, acted = call.request_id or "", payload["ok"] or call.acted
        try:
            await self._journal_worker.submit(lambda: self._changes.finish(request_id, result, acted=acted))
        except sqlite3.Error as error:
            log.error("a result could not be recorded", request_id=request_id, cause=error)

    def _refuse(self, call: Call, failure: Json, listener: Listener) -> CancelCall:
        async def answer() -> None:
            await self._audit_worker.catch_up()  # so that whoever hears of it finds it in the log
            listener(encode_result(failure))

        self._record(call, failure["code"], time.perf_counter(), failure)
        self._start(call, answer())
        return lambda: None

    def _record(
        self, call: Call, outcome: str, started: float, payload: Json, row: int | None = None
    ) -> None:
        """Queue a call's ending for the audit log."""
        duration_ms = round((time.perf_counter() - started) * 1000, 2)
        _in_background(
            self._audit_worker, lambda: self._write_entry(call, outcome, duration_ms, payload, row)
        )

    def _write_entry(
        self, call: Call, outcome: str, duration_ms: float | None, payload: Json, row: int | None = None
    ) -> int | None:
        try:
            return self._audit.record(call, outcome, duration_ms, payload, row=row)
        except Exception as error:  # a change that is already reserved must not be left hanging
            log.error("the audit log can't be written", tool=call.tool, outcome=outcome, cause=error)
            return None


def _in_background(worker: Worker, job: Callable[[], object]) -> None:
    """Queue a job that nobody waits for, and whose failure changes no answer."""

    def attempt() -> None:
        with suppress(sqlite3.Error):
            job()

    with suppress(RuntimeError):  # the runtime has stopped, and a connection is only now closing
        worker.submit(attempt)


def _journal_hint(error: sqlite3.Error) -> str:
    if is_damage(error):
        return "The journal is damaged. `herdr-mcp doctor` tells the owner how to go on."
    if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
        return "Another program holds the journal's write lock. Try again once it lets go."
    return "Is the disk full?"


def _require_scope(caller: Caller, effect: Effect) -> None:
    if not effect.allowed_by(caller.scopes):
        scope = effect.scope
        enough = f"--scope {effect.or_scope} or --scope {scope}" if effect.or_scope else f"--scope {scope}"
        hint = f"The owner can add {enough} with `herdr-mcp connector edit`, or in a new token."
        message = f"This call needs the {scope} scope, which {caller.name} was not given."
        raise ToolError(
            "insufficient_scope", message, hint=hint, required_scope=scope, scopes=sorted(caller.scopes)
        )


def _outcome_name(payload: Json) -> str:
    return "ok" if payload["ok"] else str(payload["code"])


async def _outcome(call: Call, work: Work) -> tuple[Json, str]:
    """Run a handler, and return its payload and that payload's text, whatever goes wrong."""
    try:
        try:
            payload = {"ok": True, **await work()}
        except ToolError as error:
            short = not call.acted and descriptors.caused_by_shortage(error)
            payload = (descriptors.shortage() if short else error).payload()
        return payload, encode_result(payload, call.blocks)
    except Exception as error:
        log.exception("a tool failed", tool=call.tool, request_id=call.request_id)
        call.acting()  # it may have, so the key stays used
        failure = _unexpected(error).payload()
        return failure, encode_result(failure)


def _unexpected(error: Exception) -> ToolError:
    """Word an exception that no handler expected, naming its cause where the owner can mend that."""
    cause, hint = type(error).__name__, "The runtime's log has the details."
    if descriptors.caused_by_shortage(error):
        cause, hint = "too many open files", descriptors.shortage().hint or hint
    elif is_damage(error):
        cause, hint = "a damaged database", "`herdr-mcp doctor` tells the owner which, and how to go on."
    return ToolError(
        "internal_error", f"The runtime failed with {cause}; a change may have been partly made.", hint=hint
    )
