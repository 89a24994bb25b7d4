"""The session's ports, on asyncio: real sockets and a real clock, and no rules."""

import asyncio
import math
import time
from collections.abc import Coroutine
from contextlib import suppress
from random import SystemRandom
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from herdr_mcp.contract import frames
from herdr_mcp.core.runtime_client import runtime_socket
from herdr_mcp.core.settings import Settings
from herdr_mcp.core.wire import Wire
from herdr_mcp.link.finder import RouteFinder
from herdr_mcp.link.report import Report
from herdr_mcp.link.session import LinkSession, Timers
from herdr_mcp.net.failures import Kind, NetError


class Driver:
    """Does the session's I/O. Each connection is one task, and closing it is cancelling that task."""

    def __init__(self, settings: Settings, timers: Timers) -> None:
        self._loop = asyncio.get_running_loop()
        self._runtime_path = runtime_socket(settings.home)
        self._tasks: set[asyncio.Task[None]] = set()
        self._edge_task: asyncio.Task[None] | None = None
        self._runtime_task: asyncio.Task[None] | None = None
        self._edge: ClientConnection | None = None
        self._wire: Wire | None = None
        self._to_edge: asyncio.Queue[str] = asyncio.Queue()  # bounded by `LinkSession.congested`
        self._room = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self.finder = RouteFinder(settings)
        self.session = LinkSession(self, timers, SystemRandom())
        self.report = Report(settings.home, self.session, self.finder)
        self.online = asyncio.Event()
        self.ended: asyncio.Future[None] = self._loop.create_future()  # it holds the exception, after a bug

    def start(self) -> None:
        self._tick()

    async def close(self) -> None:
        """End the session and both connections, and wait for their tasks."""
        edge = self._edge
        self._end()
        self.close_runtime()
        try:
            if edge:  # with a goodbye, so that the edge needn't wait to find out
                await edge.close(1001)
        finally:
            self.close_edge()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def monotonic(self) -> float:
        return self._loop.time()

    def wall_ms(self) -> int:
        return int(time.time() * 1000)

    def enrolment_changed(self) -> bool:
        return self.finder.enrolment_changed()

    def open_edge(self) -> None:
        self._edge_task = self._spawn(self._run_edge())

    def send_edge(self, message: str) -> None:
        self._to_edge.put_nowait(message)

    def close_edge(self) -> None:
        if self._edge_task:
            self._edge_task.cancel()
        self._edge_task = self._edge = None
        self._to_edge = asyncio.Queue()

    def open_runtime(self) -> None:
        self._runtime_task = self._spawn(self._run_runtime())

    def send_runtime(self, frame: str) -> None:
        if self._wire:
            self._wire.send(frame)

    def close_runtime(self) -> None:
        if self._runtime_task:
            self._runtime_task.cancel()
        if self._wire:
            self._wire.close()
        self._runtime_task = self._wire = None

    def note(self, event: str, error: NetError | None = None) -> None:
        if event == "online":
            self.finder.welcomed()
            self.online.set()
        elif error and self.online.is_set():
            self.finder.lost(error, self.monotonic())
            self.online.clear()
        elif error:
            self.finder.not_welcomed(error)
        self.report.note(event, error)
        if event == "stopped":
            self._end()

    async def _run_edge(self) -> None:
        try:
            enrolment, answered = await self.finder.find()
        except NetError as error:
            self.session.edge_lost(error)
            return
        self._edge = connection = answered.connection
        sending = self._spawn(_send_all(connection, self._to_edge))
        try:
            self.session.edge_opened(enrolment.key, enrolment.edge_secret)
            self.session.edge_message(answered.first_message)
            while self._edge is connection:
                self._after_event()
                self.session.edge_message(await connection.recv(decode=True))
                if self._wire:
                    with suppress(OSError):  # the runtime's own task reports its loss
                        await self._wire.drain()
        except ConnectionClosed as closed:
            if not self.ended.done():
                how = f"The edge closed the connection: {closed.rcvd}." if closed.rcvd else None
                self.session.edge_lost(NetError(Kind.CLOSED, how or "The connection to the edge was cut."))
        finally:
            sending.cancel()
            connection.transport.abort()

    async def _run_runtime(self) -> None:
        try:
            self._wire = wire = await Wire.connect(self._runtime_path)
        except OSError:
            self.session.runtime_lost()
            return
        self.session.runtime_opened()
        while self._wire is wire:
            if self.session.congested:
                self._room.clear()
                await self._room.wait()
            elif not self._on_runtime(await wire.receive()):
                return

    def _on_runtime(self, text: str | None) -> bool:
        """Hand one of the runtime's frames to the session.

        It is apart from the loop, so that a large frame isn't kept alive while the next is awaited.
        """
        if text is None:
            self.session.runtime_lost()
        else:
            self.session.runtime_message(text)
        self._after_event()
        return text is not None

    def _tick(self) -> None:
        self._timer = None
        try:
            self.session.tick()
        except Exception as error:
            self._end(error)
        self._after_event()

    def _after_event(self) -> None:
        if not self.session.congested:
            self._room.set()
        wake_at = self.session.wake_at
        if wake_at < (self._timer.when() if self._timer else math.inf) and not self.ended.done():
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(wake_at, self._tick)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._end(error)  # better a fresh Link than one that limps on
        self._after_event()

    def _end(self, error: BaseException | None = None) -> None:
        if self._timer:
            self._timer.cancel()
        if self.ended.done():
            return
        if error:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)


async def _send_all(connection: ClientConnection, messages: asyncio.Queue[str]) -> None:
    with suppress(ConnectionClosed):  # the reading task reports it
        while True:
            message = await messages.get()
            await connection.send(message, text=len(message) <= frames.LONGEST_TEXT)
