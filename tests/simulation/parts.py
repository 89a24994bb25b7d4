"""The real edge relay, Link session, pipeline and journal, each in a shell that can crash."""

import hashlib
import sqlite3
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random

from herdr_mcp.contract import frames
from herdr_mcp.contract.migrations import migrate
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core import audit
from herdr_mcp.core.settings import Settings
from herdr_mcp.edge.links import Links
from herdr_mcp.edge.ports import EdgeConfig
from herdr_mcp.edge.records import Device
from herdr_mcp.link import session as link
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.runtime import journal
from herdr_mcp.runtime.doors.connection import PrivateConnection
from herdr_mcp.runtime.features.commands import Exec
from herdr_mcp.runtime.features.herdr_call import HerdrCall
from herdr_mcp.runtime.features.herdr_inspect import Inspect
from herdr_mcp.runtime.features.request_status import RequestStatus
from herdr_mcp.runtime.pipeline import Pipeline
from herdr_mcp.runtime.registry import Registry
from tests.simulation.world import EPOCH_MS, Sleep, Task, Worker, connect

DEVICE = "dev_simulated"
SETTINGS = Settings(home=Path("/nonexistent"))


def memory_database(migrations):
    database = sqlite3.connect(":memory:", isolation_level=None)
    database.row_factory = sqlite3.Row
    migrate(lambda query, *params: database.execute(query, params).fetchall(), migrations)
    return database


class Key:
    device_id = DEVICE

    def sign(self, message):
        return hashlib.sha256(message).digest()


class EdgeSocket:
    def __init__(self, end, calls_sent):
        self.end, self.state, self.pinged_ms, self.calls_sent = end, {}, None, calls_sent

    def send(self, text):
        if text.startswith('{"t":"call"'):
            self.calls_sent.append(text)
        self.end.send(text)

    def close(self, code, reason):
        self.end.close()

    def load(self):
        return self.state

    def store(self, state):
        self.state = state

    def last_ping_ms(self):
        return self.pinged_ms


class Edge:
    """Its own host, clock and directory."""

    def __init__(self, world):
        self.world, self.clock = world, self
        self.skew_ms = world.random.choice([0, 0, -90_000, 90_000])
        self.record = Device(DEVICE, "desk", b"", True, False, None, self.now_ms(), False, None)
        self.accepted, self.timers, self.calls_sent, self.waiting = [], [], [], {}
        self.start()

    def start(self):
        self.links = Links(self, self, EdgeConfig())

    def crash(self):
        for cancel in self.timers:
            cancel()
        for socket in self.sockets():
            socket.end.open = False
            socket.end.cut()
        self.links, waiting, self.waiting = None, self.waiting, {}
        for hang_up in waiting.values():
            hang_up()

    def hibernate(self):
        if self.links and not self.waiting:
            self.start()

    def accept(self, end):
        socket = EdgeSocket(end, self.calls_sent)
        self.accepted.append(socket)

        def received(text):
            if text == frames.PING:
                socket.pinged_ms = self.now_ms()
                socket.send(frames.PONG)
                return
            with suppress(StopIteration):
                self.links.received(socket, text).send(None)

        end.on_message, end.on_close = received, lambda: self.links.closed(socket)
        self.links.opened(socket)

    def now_ms(self):
        return EPOCH_MS + self.world.ms + self.skew_ms

    def call_later(self, delay_ms, callback):
        self.timers.append(self.world.call_later(delay_ms, callback))
        return self.timers[-1]

    def sockets(self):
        return [socket for socket in self.accepted if socket.end.open]

    async def verify(self, public_key, message, signature):
        return Key().sign(message) == signature

    def log(self, event, **fields):
        self.world.note("edge", event)

    def device(self, device_id):
        return self.record

    def record_presence(self, device_id, *, connected, runtime_version):
        self.record = replace(self.record, connected=connected, last_seen_ms=self.now_ms())

    def revoked_connectors(self):
        return []

    def grants(self):
        return []


class Link:
    """The session's ports."""

    def __init__(self, world, edge, runtime):
        self.world, self.edge, self.runtime = world, edge, runtime
        self.to_edge = self.to_runtime = None
        self._stop_tick = self._stop_dial = self._stop_attach = lambda: None
        self.start()

    def start(self):
        self.session = link.LinkSession(self, link.Timers(10, 120, 0), Random(self.world.random.random()))
        self._event(self.session.tick)

    def crash(self):
        self._stop_tick()
        self.close_edge()
        self.close_runtime()
        self.session = None

    def _event(self, handler, *args):
        handler(*args)
        self._stop_tick()
        delay_ms = max(1, (self.session.wake_at - self.monotonic()) * 1000 + 1)
        self._stop_tick = self.world.call_later(delay_ms, lambda: self._event(self.session.tick))

    def monotonic(self):
        return self.world.ms / 1000

    def wall_ms(self):
        return EPOCH_MS + self.world.ms

    def enrolment_changed(self):
        return False

    def open_edge(self):
        def lost():
            self._event(self.session.edge_lost, NetError(Kind.CLOSED, "cut"))

        def dial():
            if self.edge.links is None:
                return lost()
            self.to_edge, far = connect(self.world, self.world.latency)
            self.to_edge.on_message = lambda text: self._event(self.session.edge_message, text)
            self.to_edge.on_close = lost
            self.edge.accept(far)
            return self._event(self.session.edge_opened, Key(), None)

        self._stop_dial = self.world.call_later(self.world.latency(), dial)

    def open_runtime(self):
        def attach():
            if self.runtime.pipeline is None:
                return self._event(self.session.runtime_lost)
            self.to_runtime, far = connect(self.world, lambda: self.world.random.choice([0, 1, 1, 200]))
            self.to_runtime.on_message = lambda text: self._event(self.session.runtime_message, text)
            self.to_runtime.on_close = lambda: self._event(self.session.runtime_lost)
            self.runtime.accept(far)
            return self._event(self.session.runtime_opened)

        self._stop_attach = self.world.call_later(1, attach)

    def send_edge(self, message):
        self.to_edge.send(message)

    def send_runtime(self, frame):
        self.to_runtime.send(frame)

    def close_edge(self):
        self._stop_dial()
        if self.to_edge:
            self.to_edge.close()

    def close_runtime(self):
        self._stop_attach()
        if self.to_runtime:
            self.to_runtime.close()

    def note(self, event, error=None):
        self.world.note("link", event)


class Runtime:
    """`ran` lists each change's (command, attempt) at the moment it takes effect."""

    def __init__(self, world, journal_type):
        self.world, self.journal_type = world, journal_type
        self.database = memory_database(journal.MIGRATIONS)
        self.audit = audit.AuditLog(memory_database(audit.MIGRATIONS))
        self.ran, self.ends, self.boots = [], [], 0
        self.start()

    def start(self):
        self.boots += 1
        self.workers = Worker(self.world), Worker(self.world)
        self.registry, self.journal = (
            Registry(look_again=None),
            self.journal_type(self.database, "here", EPOCH_MS),
        )
        self.pipeline = Pipeline(
            SETTINGS,
            self.registry,
            self.journal,
            self.audit,
            spawn=lambda coroutine: Task(self.world, coroutine),
            journal_worker=self.workers[0],
            audit_worker=self.workers[1],
            now_ms=lambda: EPOCH_MS + self.world.ms,
            monotonic=lambda: self.world.ms / 1000,
        )
        self.registry.add(Exec, self._change)
        self.registry.add(Inspect, self._read)
        self.registry.add(HerdrCall, None)
        self.registry.add(RequestStatus, lambda call, given: given.run(call, self))
        names = {"version": "1", "boot_id": str(self.boots), "journal_id": self.journal.id}
        self.info = {**names, "epoch": 5, "draining": False}

    def crash(self):
        for worker in self.workers:
            worker.alive = False
        for task in list(self.pipeline.running):
            task.cancel()
        for end in self.ends:
            end.close()
        self.pipeline, self.ends = None, []

    def lose_journal(self):
        self.database = memory_database(journal.MIGRATIONS)

    def accept(self, end):
        session = PrivateConnection(self.pipeline, self.registry, self.info, end.send)
        end.on_message, end.on_close = lambda text: session.received(frames.decode(text)), session.closed
        self.ends.append(end)

    def _a_while(self):
        return Sleep(self.world.random.choice([0, 0, 30, 2000, 20_000]))

    async def _change(self, call, arguments):
        await self._a_while()
        if self.world.random.random() < 0.1:
            raise ToolError("agent_working", "A gate said no.")
        call.acting()
        self.ran.append((arguments.command, call.caller.name))
        self.world.note("ran", *self.ran[-1])
        await self._a_while()
        return {"output": arguments.command}

    async def _read(self, call, arguments):
        await self._a_while()
        return {"output": arguments.workspace}
