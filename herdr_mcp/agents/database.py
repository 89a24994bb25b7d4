"""`agents.db`: one file, so that a task's settling and its notifications commit together.

One thread does all the reading and writing, in the order asked. A write is queued without waiting, so
the code that decides on it stays atomic. While the file refuses writes, as under another program's lock
or on a full disk, they stay queued and are tried again, and reads pass them and see what is stored.
"""

import asyncio
import sqlite3
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import TypeVar

from herdr_mcp.contract.migrations import Migration
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.database import LOCK_WAIT_S, is_damage, open_database, transaction
from herdr_mcp.core.logs import get_logger

log = get_logger("agents")

T = TypeVar("T")
Write = Callable[[sqlite3.Connection], object]

_RETRY_S = 0.2
_SHORTEST_WAIT_S = 1.0  # for a call that has used up its time on the agent
_STOP_GRACE_S = 3.0

MIGRATIONS = (
    Migration(
        (
            # `body` is the whole Task as JSON; the other columns repeat what is searched for.
            """CREATE TABLE tasks (
                task_id TEXT PRIMARY KEY, caller_id TEXT NOT NULL, idempotency_key TEXT,
                workspace_id TEXT NOT NULL, browser_session_ref TEXT, cwd TEXT, state TEXT NOT NULL,
                followed INTEGER NOT NULL, listed INTEGER NOT NULL, acknowledged INTEGER NOT NULL,
                updated_ms INTEGER NOT NULL, body TEXT NOT NULL)""",
            "CREATE INDEX tasks_by_key ON tasks (caller_id, idempotency_key)",
            "CREATE INDEX tasks_in_inbox ON tasks (listed, acknowledged, updated_ms)",
            "CREATE INDEX tasks_followed ON tasks (followed) WHERE followed",
            """CREATE TABLE own_tabs (
                terminal_id TEXT PRIMARY KEY, tab_id TEXT NOT NULL, kind TEXT NOT NULL, session_id TEXT,
                title TEXT NOT NULL, rest INTEGER, resting_since_ms INTEGER)""",
            """CREATE TABLE closed_sessions (
                session_id TEXT PRIMARY KEY, kind TEXT NOT NULL, cwd TEXT, title TEXT NOT NULL,
                transcript TEXT, closed_ms INTEGER NOT NULL)""",
            """CREATE TABLE callbacks (
                task_id TEXT NOT NULL, url TEXT NOT NULL, caller_id TEXT NOT NULL, token TEXT,
                remote INTEGER NOT NULL, told_revision INTEGER NOT NULL, expires_ms INTEGER NOT NULL,
                PRIMARY KEY (task_id, url, caller_id))""",
            """CREATE TABLE subscriptions (
                id TEXT PRIMARY KEY, caller_id TEXT NOT NULL, caller TEXT NOT NULL, remote INTEGER NOT NULL,
                name TEXT NOT NULL, arguments TEXT NOT NULL, url TEXT NOT NULL, secret TEXT NOT NULL,
                old_secret TEXT, old_secret_until_ms INTEGER NOT NULL, expires_ms INTEGER NOT NULL)""",
            """CREATE TABLE outbox (
                id TEXT PRIMARY KEY, caller_id TEXT NOT NULL, remote INTEGER NOT NULL, url TEXT NOT NULL,
                token TEXT, subscription_id TEXT, body TEXT NOT NULL, attempts INTEGER NOT NULL,
                due_ms INTEGER NOT NULL, expires_ms INTEGER NOT NULL)""",
        )
    ),
    Migration(("ALTER TABLE outbox ADD COLUMN cwd TEXT",)),
)


class AgentsDatabase:
    """The thread that uses `agents.db`, and the writes that wait for it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection  # outside a job, only for loading before the first one
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "agents-database")
        self._queue: deque[tuple[Write, asyncio.Future[Exception | None]]] = deque()
        self._unfinished: set[asyncio.Future[Exception | None]] = set()
        self._refusal: Exception | None = None  # why the first in the queue is held up
        self._closed = False

    async def read(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Run a query after the writes queued so far, unless those are held up."""
        return await self._loop.run_in_executor(self._thread, job, self.connection)

    def write(self, job: Write, then: Callable[[], object] | None = None) -> None:
        """Queue a transaction, which may be rolled back and run again. The loop calls `then` after it."""
        finished: asyncio.Future[Exception | None] = self._loop.create_future()
        self._unfinished.add(finished)
        finished.add_done_callback(self._unfinished.discard)
        if then:
            finished.add_done_callback(lambda _: then())
        self._queue.append((job, finished))
        self._start_writing(is_retry=False)

    def execute(self, statement: str, *params: object) -> None:
        """Queue one statement."""
        self.write(lambda connection: connection.execute(statement, params))

    def call_on_loop(self, action: Callable[[], object]) -> None:
        """Have the event loop run `action` soon. This is how a job reaches anything outside the file."""
        self._loop.call_soon_threadsafe(action)

    async def idle(self) -> None:
        """Wait, however long it takes, until no write is queued."""
        while self._unfinished:
            await asyncio.wait(self._unfinished)

    async def stored(self, seconds: float) -> bool:
        """Wait for the writes queued so far, and say whether they were stored in time."""
        if not self._unfinished:
            return True
        done, waiting = await asyncio.wait(self._unfinished, timeout=seconds)
        for finished in done:
            if failure := finished.result():
                raise failure
        return not waiting

    async def stored_for(self, call: Call) -> bool:
        """Do as `stored` does, for as long as a call waits for a lock."""
        return await self.stored(max(min(LOCK_WAIT_S, call.seconds_left()), _SHORTEST_WAIT_S))

    async def require_stored(self, call: Call) -> None:
        """Wait for the writes queued so far, or end the call with the reason why they are held up."""
        if not await self.stored_for(call):
            raise self.unavailable(call)

    def unavailable(self, call: Call) -> ToolError:
        outcome = "The call has acted, and is recorded once it can be." if call.acted else "Nothing was sent."
        return ToolError(
            "tasks_unavailable",
            f"The record of agents' tasks can't be written: {self._refusal or 'the disk is slow'}. {outcome}",
            hint="Does another program hold agents.db, or is the disk full? `herdr-mcp doctor` finds damage.",
            retryable=not call.acted,
        )

    async def close(self) -> None:
        """Give the queued writes a last chance, and stop the thread."""
        try:
            if self._unfinished and (await asyncio.wait(self._unfinished, timeout=_STOP_GRACE_S))[1]:
                log.warning("stopping with agents' records unwritten", cause=self._refusal)
        finally:
            self._closed = True
            self._thread.shutdown()

    def _start_writing(self, is_retry: bool) -> None:
        if not self._closed:
            self._thread.submit(self._write_queue, is_retry)

    def _write_queue(self, is_retry: bool) -> None:
        if self._refusal and not is_retry:
            return
        while self._queue:
            job, finished = self._queue[0]
            failure = None
            try:
                with transaction(self.connection):
                    job(self.connection)
            except Exception as error:
                if isinstance(error, sqlite3.OperationalError) or is_damage(error):
                    self._hold_up(error)
                    return
                log.exception("a write to agents.db failed")
                failure = error
            self._refusal = None
            self._queue.popleft()
            self._loop.call_soon_threadsafe(finished.set_result, failure)

    def _hold_up(self, refusal: Exception) -> None:
        if self._refusal is None:
            log.warning("agents.db can't be written just now", cause=refusal)
        self._refusal = refusal
        self.call_on_loop(lambda: self._loop.call_later(_RETRY_S, self._start_writing, True))


@asynccontextmanager
async def open_agents_database(home: Path) -> AsyncIterator[AgentsDatabase]:
    with closing(open_database(home / "agents.db", MIGRATIONS)) as connection:
        connection.execute("PRAGMA busy_timeout = 50")  # reads wait behind each attempt
        database = AgentsDatabase(connection)
        try:
            yield database
        finally:
            await database.close()


def storable(text: str | None) -> str | None:
    """Make text safe for SQLite, which refuses the lone surrogates that JSON can carry."""
    return text and text.encode("utf-8", "backslashreplace").decode()
