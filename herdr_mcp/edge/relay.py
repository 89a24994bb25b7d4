"""The edge's half of delivery: holds a call until its workstation is ready, and answers truthfully. No I/O.

A call is `held` until it is first sent and `sent` ever after. Only a held call can fail as
not_delivered. A sent one is sent again whenever its workstation comes back, which the runtime's journal
makes safe, and fails as delivery_unknown when the grace or its deadline runs out.

Calls live in memory alone. While there is one, a request is in flight, so the edge can't hibernate.
"""

import math
import secrets
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from herdr_mcp.contract import delivery, frames
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.catalog import beyond_epoch
from herdr_mcp.contract.delivery import RequestId
from herdr_mcp.contract.effects import WRITE, effect_of
from herdr_mcp.contract.frames import RuntimeInfo
from herdr_mcp.contract.limits import MAX_CALLS_PER_DEVICE
from herdr_mcp.contract.results import Json, compact_json, encode_result
from herdr_mcp.edge.ports import Clock, EdgeConfig

MAX_HELD_CHARS = 32 * 1024 * 1024  # a Worker has 128 MB in all
_ANSWER_MARGIN = 0.99  # of the call timeout, so that the answer is out before it


class Reach(NamedTuple):
    """How a workstation stands. It is ready when it has a runtime that isn't draining."""

    linked: bool
    runtime: RuntimeInfo | None = None

    @property
    def connection(self) -> str:
        if self.runtime:
            return "online"
        return "no_runtime" if self.linked else "offline"


class Workstations(Protocol):
    """How the relay learns whether a workstation can be reached, and sends to it."""

    def reach(self, device_id: str) -> Reach: ...

    def send(self, device_id: str, text: str) -> None: ...

    def offline_ms(self, device_id: str) -> float:
        """Say how long it has had no Link; infinite if it never had one."""


class Order(NamedTuple):
    """One call to deliver: who makes it, and to which workstation."""

    device_id: str
    caller: Caller
    tool: str
    arguments: Json
    on_progress: Callable[[str], None] | None = None
    callback: Json | None = None
    timeout_s: float = math.inf  # for a client that gives up before the edge would
    chat_id: str | None = None


def _no_timer() -> None:
    pass


@dataclass(eq=False, slots=True)
class _Call:
    order: Order
    on_result: Callable[[str], None]
    body: str
    changes: bool
    arrived_ms: int
    deadline_ms: int
    request_id: str | None = None  # given when it is first sent
    in_flight: bool = False  # sent on the connection that is up now
    stop_deadline: Callable[[], None] = _no_timer
    stop_grace: Callable[[], None] = _no_timer


class Relay:
    """Holds calls, sends them when their workstation is ready, and matches results to them."""

    def __init__(self, workstations: Workstations, clock: Clock, config: EdgeConfig) -> None:
        self._workstations = workstations
        self._clock = clock
        self._config = config
        self._calls: dict[str, dict[_Call, None]] = {}  # by device, in order of arrival
        self._sent: dict[str, _Call] = {}
        self._owed: dict[str, deque[str]] = {}  # cancel frames for a workstation that is away
        self._held_chars = 0
        self._last_arrival_ms = 0

    def submit(self, order: Order, on_result: Callable[[str], None]) -> Callable[[], object]:
        """Take a call for its workstation.

        `on_result` is called once, unless what is returned is called first: the client has left.
        """
        body, device_id = compact_json(order.arguments), order.device_id
        calls = self._calls.setdefault(device_id, {})
        reach = self._workstations.reach(device_id)
        refusal = None
        if len(calls) >= MAX_CALLS_PER_DEVICE or self._held_chars + len(body) > MAX_HELD_CHARS:
            refusal = delivery.overloaded()
        elif (
            not reach.linked
            and self._workstations.offline_ms(device_id) > self._config.recently_online_s * 1000
        ):
            refusal = _never_sent(reach)
        if refusal:
            on_result(encode_result(refusal))
            return _no_timer

        # Strictly rising, so that "sent before the question" has one answer (see `status_by_key`).
        now = self._clock.now_ms()
        self._last_arrival_ms = max(now, self._last_arrival_ms + 1)
        timeout_ms = int(min(self._config.call_timeout_s, order.timeout_s) * 1000 * _ANSWER_MARGIN)
        changes = effect_of(order.tool, order.arguments).changes
        call = _Call(order, on_result, body, changes, self._last_arrival_ms, now + timeout_ms)
        calls[call] = None
        self._held_chars += len(body)
        call.stop_deadline = self._clock.call_later(timeout_ms, lambda: self._give_up(call))
        self._advance(call, reach)
        return partial(self._leave, call)

    def reach_changed(self, device_id: str, *, broke: bool) -> None:
        """Send or hold a workstation's calls, now that it stands differently.

        `broke`: whatever was sent before now will get no answer on this connection.
        """
        reach = self._workstations.reach(device_id)
        for cancel in self._owed.pop(device_id, ()) if reach.runtime else ():
            self._workstations.send(device_id, cancel)
        for call in list(self._calls.get(device_id, ())):
            call.in_flight &= not broke
            self._advance(call, reach)

    def result(self, device_id: str, request_id: str, text: str) -> None:
        """Answer a call with its result, if that comes from the device that it was sent to."""
        if (call := self._sent.get(request_id)) and call.order.device_id == device_id:
            self._forget(call)
            call.on_result(text)

    def bad_result(self, device_id: str, request_id: str) -> None:
        """End a call whose answer can't be passed on. Sending it again would bring the same one."""
        if (call := self._sent.get(request_id)) and call.order.device_id == device_id:
            self._fail(call, "link_lost", "The workstation's answer was malformed, and was dropped.", {})

    def progress(self, device_id: str, request_id: str, message: str) -> None:
        """Pass on a call's progress, if that comes from the device that it was sent to."""
        call = self._sent.get(request_id)
        if call and call.order.device_id == device_id and call.order.on_progress:
            call.order.on_progress(message)

    def end_calls(self, ended: Callable[[Order], bool], code: str, message: str) -> None:
        """End the calls of a revoked device or connector. Nothing of theirs is sent from now on."""
        for call in [call for calls in self._calls.values() for call in calls if ended(call.order)]:
            self._fail(call, code, message, delivery.not_delivered(code, message, retryable=False))

    def end_unsent(self, ended: Callable[[Order], bool], code: str, message: str) -> None:
        """Refuse the matching calls that were never sent. The client may repeat them."""
        for call in [call for calls in self._calls.values() for call in calls if ended(call.order)]:
            if call.request_id is None:
                self._fail(call, code, message, delivery.not_delivered(code, message))

    def _advance(self, call: _Call, reach: Reach) -> None:
        runtime = reach.runtime
        if runtime is None:
            if call.stop_grace is _no_timer:
                grace_ms = self._config.reconnect_grace_s * 1000
                call.stop_grace = self._clock.call_later(grace_ms, lambda: self._give_up(call))
            return
        call.stop_grace()
        call.stop_grace = _no_timer
        if call.in_flight or (runtime["draining"] and call.request_id is None):
            return
        order = call.order
        if beyond := _beyond(runtime, order):
            message = f"That workstation's runtime is too old for {' and '.join(beyond)}; update it."
            refusal = delivery.not_delivered("contract_rejected", message, retryable=False)
            self._fail(call, "contract_rejected", message, refusal)
            return
        if call.request_id is None:
            nonce = secrets.token_hex(8)
            call.request_id = str(
                RequestId(order.device_id, runtime["journal_id"], call.arrived_ms, call.changes, nonce)
            )
            self._sent[call.request_id] = call
        call.in_flight = True
        extras: Json = {"callback": order.callback} if order.callback else {}
        if order.on_progress:
            extras["progress"] = True
        if order.chat_id:
            extras["chat_id"] = order.chat_id
        header = {"id": call.request_id, "tool": order.tool, "caller": order.caller.to_json(), **extras}
        self._workstations.send(
            order.device_id, frames.encode("call", call.body, deadline_ms=call.deadline_ms, **header)
        )

    def _give_up(self, call: _Call) -> None:
        unsent = _never_sent(self._workstations.reach(call.order.device_id))
        if call.in_flight:
            self._fail(call, "timeout", "The workstation did not answer in time.", unsent)
        else:
            self._fail(call, "link_lost", "The workstation went away after the call was sent.", unsent)

    def _fail(self, call: _Call, code: str, message: str, if_never_sent: Json) -> None:
        if not self._leave(call):
            return
        if call.request_id is None:
            call.on_result(encode_result(if_never_sent))
        else:
            unknown = delivery.delivery_unknown(code, message, call.request_id, changes=call.changes)
            call.on_result(encode_result(unknown))

    def _leave(self, call: _Call) -> bool:
        waiting = self._forget(call)
        if waiting and call.request_id:
            device_id, cancel = call.order.device_id, frames.encode("cancel", id=call.request_id)
            if call.in_flight:
                self._workstations.send(device_id, cancel)
            elif call.changes:  # the runtime may think that its result arrived, and would run a repeat
                self._owed.setdefault(device_id, deque(maxlen=MAX_CALLS_PER_DEVICE)).append(cancel)
        return waiting

    def _forget(self, call: _Call) -> bool:
        calls = self._calls[call.order.device_id]
        if call not in calls:
            return False
        del calls[call]
        self._sent.pop(call.request_id or "", None)
        self._held_chars -= len(call.body)
        call.stop_deadline()
        call.stop_grace()
        return True


def _beyond(runtime: RuntimeInfo, order: Order) -> list[str]:
    """List what the call needs and this runtime lacks."""
    lacking = list(beyond_epoch(runtime["epoch"], order.tool, order.arguments))
    scopes = order.caller.scopes
    # An older runtime refuses such a connector's commands by itself, but would let it write a Git hook.
    sandboxed = "sandbox" in scopes and "exec" not in scopes
    if sandboxed and not runtime.get("confines") and effect_of(order.tool, order.arguments) == WRITE:
        lacking.append("the sandbox scope")
    return lacking


def _never_sent(reach: Reach) -> Json:
    if reach.linked:
        message = "The workstation is connected, but its runtime is not running."
        return delivery.unreachable(
            "runtime_unavailable", message, hint="The owner can run `herdr-mcp doctor`."
        )
    message = "The workstation is not connected. It may be asleep or offline, or its Link may be stopped."
    return delivery.unreachable("workstation_offline", message)
