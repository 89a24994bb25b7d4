"""The Links' sockets: who is on each, and what its frames mean.

What must outlast hibernation is stored on the socket itself: `{challenge, opened_ms}` until its hello,
then `{device_id, instance, runtime, heard_ms}`, and `{}` once we have let go of it.
"""

import asyncio
import itertools
import math
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from herdr_mcp.contract import frames, signing
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.frames import Frame, FrameError, RuntimeInfo
from herdr_mcp.contract.results import Json, compact_json, decode_result
from herdr_mcp.edge.answers import is_result
from herdr_mcp.edge.handshake import Rejected, admitted_runtime, authenticate
from herdr_mcp.edge.pacing import Pacer
from herdr_mcp.edge.ports import EdgeConfig, Host, Socket
from herdr_mcp.edge.records import Device, Directory
from herdr_mcp.edge.relay import Order, Reach, Relay

MAX_UNPROVEN_SOCKETS = 64
HELLO_TIMEOUT_MS = 30_000
SILENCE_MS = 60_000  # a Link pings far more often, so its computer is asleep or cut off
_MAX_HELLO_CHARS = 4096
_POLICY_VIOLATION = 1008
_HEALTH_CHECK = Caller("health-check", "health check", frozenset({"read"}), "edge", roots=())


@dataclass(eq=False, slots=True)
class _Link:
    socket: Socket
    device_id: str
    instance: str
    runtime: RuntimeInfo | None
    heard_ms: int
    pacer: Pacer
    parts: frames.Reassembler = field(default_factory=frames.Reassembler)


class Links:
    """Admits Links, reads their frames, and sends calls and revocations to them."""

    def __init__(self, host: Host, directory: Directory, config: EdgeConfig) -> None:
        self.relay = Relay(self, host.clock, config)
        self.directory = directory
        self._host = host
        self._started_ms = host.clock.now_ms()
        self._part_keys = itertools.count()
        self._by_device: dict[str, _Link] = {}
        self._by_socket: dict[Socket, _Link] = {}
        self._unproven: dict[Socket, int] = {}
        for socket in host.sockets():
            self._recall(socket)

    # What the host reports.

    def opened(self, socket: Socket) -> None:
        """Take in a new socket, and challenge it to prove which device it is."""
        now, challenge = self._host.clock.now_ms(), secrets.token_urlsafe(24)
        # The oldest make room, so abandoned dials can't lock a Link out. A timer would cost hibernation.
        for waiting, opened_ms in list(self._unproven.items()):
            if len(self._unproven) >= MAX_UNPROVEN_SOCKETS or now - opened_ms > HELLO_TIMEOUT_MS:
                self._reject(waiting, frames.BAD_HELLO, "No hello came in time.")
        self._unproven[socket] = now
        socket.store({"challenge": challenge, "opened_ms": now})
        socket.send(frames.encode("challenge", nonce=challenge, protocol=frames.PROTOCOL))

    async def received(self, socket: Socket, text: str) -> None:
        """Act on a frame from a socket. One that breaks the protocol is rejected."""
        try:
            if link := self._by_socket.get(socket) or self._recall(socket):
                link.heard_ms = self._host.clock.now_ms()
                self._handle(link, frames.decode(text))
            elif socket in self._unproven:
                await self._greet(socket, text)
        except Rejected as error:
            self._reject(socket, error.code, str(error))
        except FrameError as error:
            self._reject(socket, frames.BAD_HELLO, f"Bad frame: {error}.")

    def closed(self, socket: Socket) -> None:
        """Let go of a socket that has closed."""
        if socket not in self._by_socket:
            self._recall(socket)  # its close may be what woke us
        self._let_go(socket)

    # What the relay asks.

    def reach(self, device_id: str) -> Reach:
        """Say how far a call for this device would get now. A Link that has long been silent is dropped."""
        link = self._by_device.get(device_id)
        if link and self._host.clock.now_ms() - link.heard_ms > SILENCE_MS:
            link.heard_ms = max(link.heard_ms, link.socket.last_ping_ms() or 0)
            if self._host.clock.now_ms() - link.heard_ms > SILENCE_MS:
                # Sending into it would turn a certain "offline" into "unknown".
                self._let_go(link.socket)
                link.socket.close(1001, "silent for too long")
                return Reach(False)
        return Reach(True, link.runtime) if link else Reach(False)

    def send(self, device_id: str, text: str) -> None:
        if link := self._by_device.get(device_id):
            link.pacer.add(text, str(next(self._part_keys)))

    def offline_ms(self, device_id: str) -> float:
        """Say how long a device has been away. For one never seen, that is infinite."""
        device = self.directory.device(device_id)
        if device is None or device.last_seen_ms is None:
            return math.inf
        # Still marked connected: it was the edge that went down, and the Link is surely redialling.
        return self._host.clock.now_ms() - (self._started_ms if device.connected else device.last_seen_ms)

    # What the owner asks.

    def describe(self) -> list[Json]:
        return [self._describe(device) for device in self.directory.devices()]

    def device_revoked(self, device_id: str) -> None:
        """End a revoked device's calls, and turn its Link away."""
        self.relay.end_calls(
            lambda order: order.device_id == device_id, "device_revoked", "That workstation was revoked."
        )
        if link := self._by_device.get(device_id):
            self._reject(link.socket, frames.DEVICE_REVOKED, "This device was revoked.")

    def connectors_revoked(self) -> None:
        """End the revoked connectors' calls, and tell every workstation who they are."""
        revoked = self.directory.revoked_connectors()
        self.relay.end_calls(
            lambda order: order.caller.id in revoked, "connector_revoked", "This connector was revoked."
        )
        self._tell_of_connectors(self._by_device)

    def connector_edited(self, connector_id: str) -> None:
        """End the connector's calls that still wait here, since they carry its earlier limits."""
        message = "The owner has just changed what this connector may do."
        self.relay.end_unsent(lambda order: order.caller.id == connector_id, "connector_changed", message)
        self._tell_of_connectors(self._by_device)

    def _tell_of_connectors(self, device_ids: Iterable[str]) -> None:
        """Say which connectors have ended, and what the others may do, for what outlasts their calls."""
        revoked, grants = self.directory.revoked_connectors(), self.directory.grants()
        for device_id in device_ids:
            callers = compact_json([grant.caller_on(device_id).to_json() for grant in grants])
            self.send(device_id, frames.encode("revoked", callers, connectors=revoked))

    async def probe(self, device_id: str) -> Json:
        """Make a real read, by a caller that sees no root, through the Link and back."""
        return decode_result(await self.call(Order(device_id, _HEALTH_CHECK, "herdr_inspect", {})))

    async def call(self, order: Order) -> str:
        """Relay a call, and return the text of its CallToolResult. Cancelling this is the client leaving."""
        answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        leave = self.relay.submit(order, lambda text: None if answer.done() else answer.set_result(text))
        try:
            return await answer
        finally:
            leave()

    def _describe(self, device: Device) -> Json:
        reach, link = self.reach(device.device_id), self._by_device.get(device.device_id)
        seen_ms = max(link.heard_ms, link.socket.last_ping_ms() or 0) if link else device.last_seen_ms
        return {
            "device_id": device.device_id,
            "name": device.name,
            "connection": reach.connection,
            "runtime_version": reach.runtime["version"] if reach.runtime else device.runtime_version,
            "last_seen_ago_ms": None if seen_ms is None else max(0, self._host.clock.now_ms() - seen_ms),
        }

    def _recall(self, socket: Socket) -> _Link | None:
        state = socket.load()
        if "challenge" in state:
            self._unproven.setdefault(socket, state["opened_ms"])
        if "device_id" not in state or state["device_id"] in self._by_device:
            return None
        pacer = Pacer(socket.send, receipts=state.get("receipts", False))
        return self._hold(
            _Link(socket, state["device_id"], state["instance"], state["runtime"], state["heard_ms"], pacer)
        )

    def _hold(self, link: _Link) -> _Link:
        self._by_device[link.device_id] = self._by_socket[link.socket] = link
        return link

    def _store(self, link: _Link) -> None:
        state = {"device_id": link.device_id, "instance": link.instance, "runtime": link.runtime}
        link.socket.store({**state, "heard_ms": link.heard_ms, "receipts": link.pacer.receipts})

    async def _greet(self, socket: Socket, text: str) -> None:
        challenge = socket.load().get("challenge")
        socket.store({})  # one try per challenge
        hello = frames.decode(text) if len(text) <= _MAX_HELLO_CHARS else None
        if not challenge or hello is None or hello.kind != "hello":
            raise Rejected(frames.BAD_HELLO, "The first frame must be a hello.")
        device = await authenticate(hello.header, challenge, self.directory, self._host)
        if self._unproven.pop(socket, None) is None:
            return  # it closed meanwhile
        runtime, device_id = admitted_runtime(hello.header.get("runtime")), device.device_id
        if self.reach(device_id).linked:
            older = self._by_device[device_id]
            if hello.header.get("takeover") is False and older.instance != hello.header["instance"]:
                raise Rejected(frames.DUPLICATE_LINK, "Another Link is connected with this device's key.")
            del self._by_socket[older.socket]
            self._reject(older.socket, frames.REPLACED, "A newer Link connected with this device's key.")
        now = self._host.clock.now_ms()
        pacer = Pacer(socket.send, receipts=hello.header.get("receipts") is True)
        self._store(self._hold(_Link(socket, device_id, hello.header["instance"], runtime, now, pacer)))
        self.directory.record_presence(
            device_id, connected=True, runtime_version=runtime and runtime["version"]
        )
        proof = device.edge_secret and signing.edge_proof(device.edge_secret, hello.header["nonce"])
        socket.send(frames.encode("welcome", now_ms=now, name=device.name, proof=proof))
        self._tell_of_connectors([device_id])
        self._host.log("link online", device_id=device_id)
        self.relay.reach_changed(device_id, broke=True)

    def _handle(self, link: _Link, frame: Frame) -> None:
        if frame.kind == "part":
            if (whole := link.parts.add(frame)) is None:
                return
            frame = frames.decode(whole)
        header = frame.header
        if frame.kind == "result":
            if not is_result(frame.body):
                self.relay.bad_result(link.device_id, str(header.get("id")))
                raise FrameError("a result is one JSON object with its content, on one line")
            self.relay.result(link.device_id, str(header.get("id")), frame.body)
        elif frame.kind == "progress":
            self.relay.progress(link.device_id, str(header.get("id")), str(header.get("message")))
        elif frame.kind == "received":
            link.pacer.part_received()
        elif frame.kind == "probe":
            link.socket.send(frames.encode("probed", id=str(header.get("id"))[:100], now_ms=link.heard_ms))
        elif frame.kind == "runtime":
            before, link.runtime = link.runtime, admitted_runtime(header.get("runtime"))
            self._store(link)
            same = bool(before and link.runtime and before["boot_id"] == link.runtime["boot_id"])
            self.relay.reach_changed(link.device_id, broke=not same)

    def _reject(self, socket: Socket, code: str, message: str) -> None:
        socket.send(frames.encode("rejected", code=code, message=message))
        self._let_go(socket)
        socket.close(_POLICY_VIOLATION, code)

    def _let_go(self, socket: Socket) -> None:
        socket.store({})
        self._unproven.pop(socket, None)
        if link := self._by_socket.pop(socket, None):
            del self._by_device[link.device_id]
            version = link.runtime and link.runtime["version"]
            self.directory.record_presence(link.device_id, connected=False, runtime_version=version)
            self._host.log("link closed", device_id=link.device_id)
            self.relay.reach_changed(link.device_id, broke=True)
