"""The life of one Link process, as a state machine with no I/O. `contract.frames` has the protocol.

    waiting ──▶ dialling ──▶ greeting ──▶ online
       ▲───────────┴────────────┴───────────┘        any of them ──▶ stopped

Report events through the public methods, and call `tick` first and whenever `wake_at` has come.
Everything that the session wants done goes out through `Ports`.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from herdr_mcp.contract import frames
from herdr_mcp.contract.delivery import DELIVERED
from herdr_mcp.contract.results import Json, ToolError, encode_result
from herdr_mcp.link.attachment import RuntimeAttachment
from herdr_mcp.link.backoff import Backoff
from herdr_mcp.link.greeting import Greeting, edge_time_ms, rejection
from herdr_mcp.link.liveness import Liveness
from herdr_mcp.link.outbox import FrameOutbox
from herdr_mcp.link.ports import Ports, Signer
from herdr_mcp.net.failures import Kind, NetError

MAX_BACKLOG_CHARS = 48 * 1024 * 1024
GREETING_TIMEOUT_S = 10.0
_RUNTIME_FIRST_S = 0.2  # a dial waits this long for the runtime, so that the hello can name it
_MAX_TICK_S = 2.0  # timers stand still during sleep, so only a tick can notice the wake
_CLOCK_JUMP_S = 5.0
_PAUSE_S = 15.0
_PROMPT_ANSWER_S = 2.0


class Phase(Enum):
    """Where the Link stands with the edge."""

    WAITING = auto()
    DIALLING = auto()
    GREETING = auto()
    ONLINE = auto()
    STOPPED = auto()


@dataclass(frozen=True, slots=True)
class Timers:
    """How often the Link pings and probes, and how long it stays offline before it exits."""

    heartbeat: float = 10.0
    probe_interval: float = 120.0
    offline_exit: float = 0.0  # 0 is never


@dataclass(slots=True)
class _Connection:
    greeting: Greeting
    since: float
    outbox: FrameOutbox
    parts: frames.Reassembler
    liveness: Liveness | None = None  # from the welcome on
    said_hello: bool = False
    runtime: Json | None = None  # as the edge last heard
    answered_calls: bool = False


class LinkSession:
    """The Link's state machine.

    `random` makes the nonces too: outside a simulation it must be a `SystemRandom`.
    """

    def __init__(self, ports: Ports, timers: Timers, random: Random) -> None:
        self._ports = ports
        self._timers = timers
        self._random = random
        self._backoff = Backoff(random)
        self._attachment = RuntimeAttachment(ports)
        self._connection: _Connection | None = None
        self._takeover = True
        self._dial_at = self._offline_since = self._last_tick = ports.monotonic()
        self._last_wall_ms = ports.wall_ms()
        self.instance = random.randbytes(8).hex()
        self.phase = Phase.WAITING
        self.stop_reason: str | None = None  # `revoked` or `offline`
        self.clock_offset_ms: int | None = None

    @property
    def runtime(self) -> Json | None:
        return self._attachment.runtime

    @property
    def congested(self) -> bool:
        """Say whether to stop reading from the runtime for now."""
        return self._connection is not None and self._connection.outbox.backlog > MAX_BACKLOG_CHARS

    @property
    def wake_at(self) -> float:
        """When `tick` is next due, on the monotonic clock."""
        if self.phase is Phase.STOPPED:
            return math.inf
        return min(self._last_tick + _MAX_TICK_S, self._attachment.wake_at, self._exit_at, self._edge_wake_at)

    @property
    def _edge_wake_at(self) -> float:
        if connection := self._connection:
            return (
                connection.liveness.wake_at if connection.liveness else connection.since + GREETING_TIMEOUT_S
            )
        if self.phase is Phase.WAITING:
            return self._dial_at + (_RUNTIME_FIRST_S if self._attachment.opening else 0)
        return math.inf

    @property
    def _exit_at(self) -> float:
        counting = self._timers.offline_exit and self.phase is not Phase.ONLINE
        return self._offline_since + self._timers.offline_exit if counting else math.inf

    def tick(self) -> None:
        """Do whatever has come due."""
        if self.phase is Phase.STOPPED:
            return
        now = self._ports.monotonic()
        self._notice_sleep(now)
        if now >= self._exit_at:
            self._stop("offline", None)
            return
        if self.phase is not Phase.DIALLING and self._ports.enrolment_changed():
            self.edge_lost(NetError(Kind.CLOSED, "This computer's enrolment has changed."))
            self._end_the_wait(now)
        self._attachment.tick(now)
        if self._connection and self._connection.liveness:
            if error := self._connection.liveness.tick(now):
                self.edge_lost(error)
        elif now >= self._edge_wake_at:
            if self._connection:
                self.edge_lost(NetError(Kind.TIMEOUT, "The edge did not answer the Link's hello."))
            else:
                self.phase = Phase.DIALLING
                self._ports.open_edge()

    def edge_opened(self, key: Signer, edge_secret: str | None) -> None:
        """Begin the greeting on a new connection to the edge."""
        greeting = Greeting(key, edge_secret, self._random.randbytes(16).hex())
        outbox = FrameOutbox(self._ports.send_edge, self._ports.monotonic)
        self._connection = _Connection(greeting, self._ports.monotonic(), outbox, frames.Reassembler())
        self.phase = Phase.GREETING

    def edge_message(self, message: str) -> None:
        """Act on a message from the edge. One that breaks the protocol ends the connection."""
        if (connection := self._connection) is None:
            return
        try:
            if connection.liveness:
                self._relay(connection, connection.liveness, message)
            else:
                self._greet(connection, frames.decode(message))
        except frames.FrameError as error:
            self.edge_lost(NetError(Kind.PROTOCOL, f"The edge broke the protocol: {error}."))
        except NetError as error:
            self.edge_lost(error)

    def edge_lost(self, error: NetError) -> None:
        """Note that the connection has ended, or the attempt at one."""
        if self.phase in (Phase.WAITING, Phase.STOPPED):
            return
        if error.code == frames.DEVICE_REVOKED and not self._ports.enrolment_changed():
            self._stop("revoked", error)
            return
        now = self._ports.monotonic()
        connection, self._connection = self._connection, None
        self.phase = Phase.WAITING
        self._ports.close_edge()
        if error.code in (frames.REPLACED, frames.DUPLICATE_LINK):
            self._takeover = False
            self._offline_since = now  # were it to exit, its successor would start the fight again
        if connection and connection.liveness:
            self._offline_since = now
            self._attachment.start_afresh(now)
            online_for = now - connection.since
            delay = self._backoff.after_loss(online_for=online_for, answered_calls=connection.answered_calls)
            self._ports.note("lost", error)
        else:
            delay = self._backoff.after_failure(error, offline_for=now - self._offline_since)
            self._ports.note("failed", error)
        self._dial_at = now + delay

    def runtime_opened(self) -> None:
        self._attachment.opened()

    def runtime_message(self, text: str) -> None:
        """Act on a frame from the runtime: its announcement, or an answer for the edge."""
        try:
            frame = frames.decode(text)
        except frames.FrameError:
            self.runtime_lost()
            return
        connection = self._connection
        if frame.kind == "runtime":
            runtime = frame.header.get("runtime")
            self._attachment.announced(runtime if isinstance(runtime, dict) else None)
            self._announce_runtime()
        elif frame.kind in ("result", "progress") and connection and connection.liveness:
            connection.answered_calls = True
            connection.outbox.add(text if len(text) <= frames.MAX_FRAME_CHARS else _too_large(frame))

    def runtime_lost(self) -> None:
        self._attachment.lost(self._ports.monotonic())
        self._announce_runtime()

    def _greet(self, connection: _Connection, frame: frames.Frame) -> None:
        """Take the next frame of the handshake.

        Nothing reaches the runtime from here: whoever is speaking hasn't been checked yet.
        """
        if frame.kind == "rejected":
            raise rejection(frame.header)
        if frame.kind == "challenge" and not connection.said_hello:
            hello = connection.greeting.hello(
                frame.header, instance=self.instance, runtime=self.runtime, takeover=self._takeover
            )
            connection.said_hello, connection.runtime = True, self.runtime
            connection.outbox.add(hello)
        elif frame.kind == "welcome" and connection.said_hello:
            connection.greeting.check_welcome(frame.header)
            self._set_clock(frame.header)
            connection.since = self._ports.monotonic()
            connection.liveness = Liveness(
                connection.outbox,
                connection.since,
                heartbeat=self._timers.heartbeat,
                probe_interval=self._timers.probe_interval,
            )
            self.phase = Phase.ONLINE
            self._announce_runtime()
            self._ports.note("online")

    def _relay(self, connection: _Connection, liveness: Liveness, message: str) -> None:
        now = self._ports.monotonic()
        liveness.heard()
        if message == frames.PONG:
            connection.outbox.pong()
            liveness.heard_pong(now)
            return
        frame = frames.decode(message)
        if frame.kind == "part":
            liveness.heard_part(now)
            if frame.header.get("receipt"):
                connection.outbox.add(frames.encode("received"))
            if (whole := connection.parts.add(frame)) is None:
                return
            message, frame = whole, frames.decode(whole)
        if frame.kind in ("call", "cancel"):
            self._attachment.forward(message)
        elif frame.kind == "revoked":
            self._attachment.set_revoked(message)
        elif frame.kind == "rejected":
            raise rejection(frame.header)
        elif frame.kind == "probed":
            round_trip = liveness.heard_probed(frame.header.get("id"), now)
            if round_trip is not None and round_trip < _PROMPT_ANSWER_S:  # a late one tells an old time
                self._set_clock(frame.header)

    def _set_clock(self, header: Json) -> None:
        self.clock_offset_ms = edge_time_ms(header) - self._ports.wall_ms()
        self._attachment.set_clock(self.clock_offset_ms)

    def _announce_runtime(self) -> None:
        connection = self._connection
        if connection and connection.liveness and connection.runtime != self.runtime:
            connection.runtime = self.runtime
            connection.outbox.add(frames.encode("runtime", runtime=self.runtime))

    def _notice_sleep(self, now: float) -> None:
        """Notice that the computer slept or its clock was changed.

        After sleep the connection is surely dead, and after a clock change the offset is wrong.
        """
        wall_ms = self._ports.wall_ms()
        elapsed, on_the_wall = now - self._last_tick, (wall_ms - self._last_wall_ms) / 1000
        self._last_tick, self._last_wall_ms = now, wall_ms
        if elapsed > _PAUSE_S or abs(on_the_wall - elapsed) > _CLOCK_JUMP_S:
            self.edge_lost(NetError(Kind.CLOSED, "The computer slept, or its clock was changed."))
            self._offline_since = now
            self._end_the_wait(now)

    def _end_the_wait(self, now: float) -> None:
        self._backoff.reset()
        self._dial_at = min(self._dial_at, now)

    def _stop(self, reason: str, error: NetError | None) -> None:
        self.phase, self.stop_reason, self._connection = Phase.STOPPED, reason, None
        self._ports.close_edge()
        self._ports.close_runtime()
        self._ports.note("stopped", error)


def _too_large(frame: frames.Frame) -> str:
    if frame.kind != "result":
        return frames.encode("progress", id=frame.header.get("id"), message="")
    message = "The call ran, but its result is too large to send. Ask for less at a time."
    error = ToolError("result_too_large", message, delivery_state=DELIVERED)
    return frames.encode("result", encode_result(error.payload()), id=frame.header.get("id"))
