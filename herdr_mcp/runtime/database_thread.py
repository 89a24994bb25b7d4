"""Database work off the event loop, so that a slow disk or another program's lock holds up no other call."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from herdr_mcp.core.database import LOCK_WAIT_S

T = TypeVar("T")
_CATCH_UP_S = 0.25


class Worker(Protocol):
    """Runs jobs one at a time, in the order given. The delivery simulation has one in virtual time."""

    def submit(self, job: Callable[[], T]) -> Awaitable[T]:
        """Queue a job at once. It runs whether or not anyone awaits its result."""

    def call_on_loop(self, action: Callable[[], object]) -> None:
        """Have the event loop run `action` soon. This is how a job reaches anything outside its database."""

    async def catch_up(self) -> None:
        """Wait for the jobs queued so far, but only briefly, and not at all while they are held up."""


class DatabaseThread:
    """The `Worker` for one connection."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._executor = ThreadPoolExecutor(1, "database")
        self._lock_wait_s = LOCK_WAIT_S
        self._newest: asyncio.Future[Any] | None = None
        self._held_up: asyncio.Future[Any] | None = None

    def submit(self, job: Callable[[], T]) -> Awaitable[T]:
        result = self._loop.run_in_executor(self._executor, self._run, job, time.monotonic())
        self._newest = result
        return result

    async def catch_up(self) -> None:
        if (newest := self._newest) and (self._held_up is None or self._held_up.done()):
            await asyncio.wait([newest], timeout=_CATCH_UP_S)
            self._held_up = newest

    def call_on_loop(self, action: Callable[[], object]) -> None:
        self._loop.call_soon_threadsafe(action)

    def close(self) -> None:
        """Wait for the jobs that are queued."""
        self._executor.shutdown()

    def _run(self, job: Callable[[], T], queued_at: float) -> T:
        # Time in the queue counts as time waited for a lock, or each job would wait the whole time anew.
        lock_wait_s = max(0, LOCK_WAIT_S - int(time.monotonic() - queued_at))
        if lock_wait_s != self._lock_wait_s:
            self._database.execute(f"PRAGMA busy_timeout = {lock_wait_s * 1000}")
            self._lock_wait_s = lock_wait_s
        return job()
