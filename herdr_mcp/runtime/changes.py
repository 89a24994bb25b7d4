"""At most once: what becomes of a changing call, given what the journal holds. No I/O but the journal's.

In order, a call is:

1. known by its request id: it gets that call's answer, now or when there is one;
2. beyond this journal (sent to another, or older than what is kept): unknown;
3. a repeat, by key or as the twin of a call whose caller left: it gets the first one's answer,
   unless the owner has paused;
4. late, barred, paused or one too many: tombstoned, and not delivered;
5. new: reserved, and only then run.

Each of 3 to 5 writes the request id first, so a copy that arrives later meets rule 1.

All of this runs on the journal's thread, listeners included.
"""

import hashlib
import json
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from herdr_mcp.contract import delivery
from herdr_mcp.contract.delivery import RequestId
from herdr_mcp.contract.results import Json, ToolError, decode_result, encode_result
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.journal import Journal, JournalEntry

Listener = Callable[[str], None]

_INTERRUPTED = "The runtime stopped while this call was running; it may or may not have acted."
_NOT_COVERED = "This workstation's journal has no record that reaches that request."
_RESTORED = "This workstation's journal was lately copied or restored, so it may have missed that key."
_NOT_RUN_AGAIN = (
    "NOT RUN AGAIN. This is the result of an EARLIER identical call, whose answer was lost on its way. "
    "It does not reflect anything that has changed since then. For a fresh run, send this call once more."
)
_MAX_FUTURE_MS = 86_400_000


class Admission(NamedTuple):
    """What became of a call. With `outcome` "run", run it and `finish`; any other is for the audit log."""

    outcome: str
    payload: Json


class _Waiter(NamedTuple):
    request_id: str
    listener: Listener
    has_key: bool

    def answer_with(self, entry_id: str, result: str) -> None:
        """Pass on a recorded call's result, marked as a replay if that call was another."""
        if entry_id != self.request_id:
            payload = decode_result(result)
            # Whoever reuses a key expects this. Whoever runs the tests again doesn't, so it comes first.
            notice = {} if self.has_key else {"ok": payload["ok"], "replay_notice": _NOT_RUN_AGAIN}
            result = encode_result(notice | payload | {"idempotent_replay": True})
        self.listener(result)


def _fingerprint(call: Call) -> str:
    arguments = {key: value for key, value in call.arguments.items() if value is not None}
    arguments.pop("idempotency_key", None)
    return hashlib.sha256(json.dumps([call.tool, arguments], sort_keys=True).encode()).hexdigest()


def _storable(key: str) -> str:
    return key.encode("unicode_escape").decode()


class Changes:
    """The changing calls that are running or recorded, and those who wait for their answers."""

    def __init__(self, journal: Journal, now_ms: Callable[[], int], repeat_window_s: float) -> None:
        self._journal = journal
        self._now_ms = now_ms
        self._repeat_window_ms = int(repeat_window_s * 1000)
        self._running: dict[str, list[_Waiter]] = {}
        self._unsaved: dict[str, tuple[str, bool]] = {}  # no new change starts while these can't be written
        journal.mark_interrupted(now_ms())

    def admit(self, request_id: RequestId, call: Call, listener: Listener, refusal: Json | None) -> Admission:
        """Decide a call's fate. `listener` gets its answer once. `refusal` is why a new one may not start."""
        self._save_results()
        waiter = _Waiter(str(request_id), listener, bool(call.idempotency_key))
        if known := self._journal.by_id(waiter.request_id):
            return self._answer_from(known, waiter)
        if not self._journal.covers(request_id):
            return _answer(listener, delivery.outcome_unknown(_NOT_COVERED, waiter.request_id))

        connector, now, fingerprint = call.caller.id, self._now_ms(), _fingerprint(call)
        key = call.idempotency_key and _storable(call.idempotency_key)
        if refusal and refusal["code"] == "paused":
            first = None
        elif key:
            first = self._journal.by_key(connector, key)
        else:
            first = self._journal.abandoned(connector, fingerprint, now, self._repeat_window_ms)
        if first and first.fingerprint != fingerprint:
            message = "That idempotency_key was already used with other arguments."
            conflict = ToolError("idempotency_key_conflict", message, hint="Use a new key for a new change.")
            self._journal.add(
                request_id, connector, "finished", now, result=encode_result(conflict.payload())
            )
            return _answer(listener, conflict.payload())
        if first:
            with suppress(sqlite3.Error):  # on a full disk, the first one's answer is still the true one
                self._journal.add(request_id, connector, "alias", now, same_as=first.request_id)
            return self._answer_from(first, waiter)

        if key and request_id.issued_ms <= self._journal.key_barred_until(connector, key):
            refusal = refusal or _barred()
        if refusal:
            self._journal.add(request_id, connector, "never_ran", now)
            return _answer(listener, refusal)
        self._journal.add(request_id, connector, "reserved", now, key=key, fingerprint=fingerprint)
        self._running[waiter.request_id] = [waiter]
        return Admission("run", {})

    def finish(self, request_id: str, result: str, *, acted: bool) -> None:
        """Record a result and pass it on. Those who wait get it even if it can't be recorded yet."""
        self._unsaved[request_id] = result, acted
        try:
            self._save_results()
        finally:
            for waiter in self._running.pop(request_id):
                waiter.answer_with(request_id, result)

    def _save_results(self) -> None:
        for request_id, (result, acted) in list(self._unsaved.items()):
            self._journal.finish(request_id, result, acted=acted)
            del self._unsaved[request_id]

    def abandon(self, request_id: str, listener: Listener | None) -> None:
        """Note that a caller left unanswered. The change goes on, and its twin will get its result."""
        if (entry := self._original(self._journal.by_id(request_id))) is None:
            return
        waiters = self._running.get(entry.request_id, [])
        waiters[:] = [waiter for waiter in waiters if waiter.listener is not listener]
        if not waiters:
            self._journal.set_abandoned(entry.request_id, self._now_ms())

    def status_by_id(self, request_id: RequestId, connector: str) -> Json:
        """Say what became of a request. After never_ran, it can't run."""
        self._save_results()
        if entry := self._journal.by_id(str(request_id)):
            mine = connector in (entry.connector, "owner") or entry.state == "never_ran"
            return self._status(entry) if mine else _unknown("That request belongs to another connector.")
        if not request_id.changes:
            return _unknown("That call was a read. Reads are not recorded, and are safe to send again.")
        if not self._journal.covers(request_id) or request_id.issued_ms > self._now_ms() + _MAX_FUTURE_MS:
            return _unknown(_NOT_COVERED)
        self._journal.add(request_id, connector, "never_ran", self._now_ms())
        return {"state": "never_ran"}

    def status_by_key(self, key: str, connector: str, asked_ms: int) -> Json:
        """Say what became of a key. After never_ran, no call sent before the question can run with it."""
        self._save_results()
        if entry := self._journal.by_key(connector, _storable(key)):
            return self._status(entry)
        self._journal.bar_key(connector, _storable(key), asked_ms)
        return _unknown(_RESTORED) if self._journal.gap_ms else {"state": "never_ran"}

    def _original(self, entry: JournalEntry | None) -> JournalEntry | None:
        return self._journal.by_id(entry.same_as) if entry and entry.same_as else entry

    def _status(self, asked: JournalEntry) -> Json:
        if (entry := self._original(asked)) is None:
            return _unknown(_NOT_COVERED)
        if entry.state == "never_ran":
            return {"state": "never_ran"}
        if entry.request_id in self._running:
            return {"state": "running", "request_id": entry.request_id}
        self._journal.set_abandoned(entry.request_id, None)  # its caller now knows all there is to know
        if entry.result is None:
            return _unknown(_INTERRUPTED)
        return {"state": "finished", "request_id": entry.request_id, "result": decode_result(entry.result)}

    def _answer_from(self, known: JournalEntry, waiter: _Waiter) -> Admission:
        if (entry := self._original(known)) is None:
            return _answer(waiter.listener, delivery.outcome_unknown(_NOT_COVERED, waiter.request_id))
        if entry.state == "never_ran":
            return _answer(waiter.listener, _barred())
        with suppress(sqlite3.Error):
            self._journal.set_abandoned(entry.request_id, None)
        if entry.request_id in self._running:
            self._running[entry.request_id].append(waiter)
        elif entry.result is None:
            return _answer(waiter.listener, delivery.outcome_unknown(_INTERRUPTED, waiter.request_id))
        else:
            waiter.answer_with(entry.request_id, entry.result)
        return Admission("replayed", {})


def _answer(listener: Listener, failure: Json) -> Admission:
    listener(encode_result(failure))
    return Admission(failure["code"], failure)


def _barred() -> Json:
    return delivery.not_delivered(
        "request_cancelled", "This call was settled as never run, so it can't run now."
    )


def _unknown(reason: str) -> Json:
    return {"state": "unknown", "reason": reason}
