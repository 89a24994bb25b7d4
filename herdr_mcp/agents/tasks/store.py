"""Tasks on disk, with those that are still followed also in memory.

The code that follows and drives agents goes by memory, which a save changes at once. Callers are told
only what `read` finds on disk, so nothing is reported before it is stored.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from herdr_mcp.agents.database import AgentsDatabase, storable
from herdr_mcp.agents.tasks.task import Task, now_ms
from herdr_mcp.core.logs import get_logger

log = get_logger("agents")

T = TypeVar("T")

_DAY_MS = 86_400_000
KEPT_ACKNOWLEDGED_MS = 7 * _DAY_MS
KEPT_UNACKNOWLEDGED_MS = 90 * _DAY_MS
MAX_TASKS = 10_000


class StoredTasks:
    """The tasks on disk, as a job on the database's thread sees them."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def get(self, task_id: str) -> Task | None:
        return self._one("task_id = ?", storable(task_id))

    def followed(self, terminal_id: str | None = None) -> list[Task]:
        """Return the followed tasks of one pane, or of all, oldest first."""
        rows = self._connection.execute(
            """SELECT body FROM tasks INDEXED BY tasks_followed WHERE followed
               AND (:terminal ISNULL OR json_extract(body, '$.terminal_id') = :terminal) ORDER BY rowid""",
            {"terminal": terminal_id},
        )
        return [Task.loads(row["body"]) for row in rows]

    def by_key(self, caller_id: str, key: str) -> Task | None:
        return self._one("caller_id = ? AND idempotency_key = ?", caller_id, storable(key))

    def index(self, *, acknowledged_too: bool) -> list[sqlite3.Row]:
        """Return listed tasks without their bodies: the unacknowledged first, then the latest first."""
        return self._connection.execute(
            "SELECT task_id, workspace_id, browser_session_ref, cwd, state FROM tasks "
            "WHERE listed = 1 AND acknowledged <= ? ORDER BY acknowledged, updated_ms DESC, rowid DESC",
            (acknowledged_too,),
        ).fetchall()

    def unacknowledged(self, limit: int) -> list[Task]:
        """Return the latest unacknowledged tasks, oldest first."""
        query = (
            "SELECT body FROM tasks WHERE listed = 1 AND acknowledged = 0 ORDER BY updated_ms DESC LIMIT ?"
        )
        return [Task.loads(row["body"]) for row in self._connection.execute(query, (limit,))][::-1]

    def put(self, task: Task) -> None:
        columns = {
            "task_id": task.task_id,
            "caller_id": task.caller_id,
            "idempotency_key": storable(task.idempotency_key),
            "workspace_id": task.workspace_id,
            "browser_session_ref": storable(task.browser_session_ref),
            "cwd": storable(task.cwd),
            "state": task.state,
            "followed": task.followed,
            "listed": task.listed,
            "acknowledged": task.acknowledged,
            "updated_ms": task.updated_ms,
            "body": task.dumps(),
        }
        self._connection.execute(
            f"INSERT INTO tasks ({', '.join(columns)}) VALUES ({', '.join(f':{name}' for name in columns)}) "
            f"ON CONFLICT (task_id) DO UPDATE SET {', '.join(f'{name} = :{name}' for name in columns)}",
            columns,
        )

    def _one(self, where: str, *params: object) -> Task | None:
        query = f"SELECT body FROM tasks WHERE {where} ORDER BY rowid DESC LIMIT 1"
        row = self._connection.execute(query, params).fetchone()
        return Task.loads(row["body"]) if row else None


class TaskStore:
    """Saves and finds tasks, and tells listeners of each change."""

    def __init__(self, database: AgentsDatabase) -> None:
        self.database = database
        self.followed = {task.task_id: task for task in StoredTasks(database.connection).followed()}
        # Each runs on the database's thread, inside the transaction that records the settling.
        self.on_settled: list[Callable[[sqlite3.Connection, Task], None]] = []
        # Each is called as soon as a task is no longer followed, even if that can't be stored yet.
        self.on_dropped: list[Callable[[], None]] = []
        self._listeners: list[Callable[[], None]] = []
        self._changed = asyncio.Event()

    def on_terminal(self, terminal_id: str) -> list[Task]:
        """Return the followed tasks of one pane, oldest first."""
        return [task for task in self.followed.values() if task.terminal_id == terminal_id]

    async def read(self, question: Callable[[StoredTasks], T]) -> T:
        """Put a question to the stored tasks. It runs on the database's thread."""
        return await self.database.read(lambda connection: question(StoredTasks(connection)))

    async def as_stored(self, task: Task) -> Task:
        """Return how a task that has been stored stands now."""
        return await self.read(lambda stored: stored.get(task.task_id)) or task

    def save(self, task: Task) -> Task:
        """Save a new task, or a followed one that was read with no await since."""
        before = self.followed.get(task.task_id)
        if task == before:
            return task
        task = _dated(task, before)
        self.database.write(lambda connection: self._record(connection, task, before), self._announce)
        if task.followed:
            self.followed[task.task_id] = task
        else:
            self._drop(task)
        return task

    def amend(self, task_id: str, change: Callable[[Task], Task]) -> None:
        """Apply `change` to a task as it is now, followed or not. It may run on the database's thread."""

        def on_disk(connection: sqlite3.Connection) -> None:
            if (before := StoredTasks(connection).get(task_id)) and (task := change(before)) != before:
                self._record(connection, _dated(task, before), before)

        if followed := self.followed.get(task_id):
            self.save(change(followed))
        else:
            self.database.write(on_disk, self._announce)

    def withdraw(self, task: Task) -> None:
        """Delete a task whose prompt surely wasn't sent."""
        statement = "DELETE FROM tasks WHERE task_id = ?"
        self.database.write(lambda connection: connection.execute(statement, (task.task_id,)), self._announce)
        self._drop(task)

    def subscribe(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Call `listener` after each change is stored. Returns the way to stop."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener) if listener in self._listeners else None

    async def wait(
        self, question: Callable[[StoredTasks], T], suffices: Callable[[T], object], seconds: float
    ) -> T:
        """Ask again after each change, until the answer suffices or the time is up. Return the last one."""
        deadline = time.monotonic() + seconds
        while True:
            changed = self._changed
            answer = await self.read(question)
            if suffices(answer) or (left := deadline - time.monotonic()) <= 0:
                return answer
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await changed.wait()

    def prune(self, now: int) -> None:
        self.database.execute(
            """DELETE FROM tasks WHERE NOT followed AND (
                updated_ms < CASE WHEN acknowledged OR NOT listed THEN ? ELSE ? END
                OR rowid IN (SELECT rowid FROM tasks ORDER BY acknowledged OR NOT listed, updated_ms DESC
                             LIMIT -1 OFFSET ?))""",
            now - KEPT_ACKNOWLEDGED_MS,
            now - KEPT_UNACKNOWLEDGED_MS,
            MAX_TASKS,
        )

    def _record(self, connection: sqlite3.Connection, task: Task, before: Task | None) -> None:
        StoredTasks(connection).put(task)
        for tell in self.on_settled if task.settled and _is_news(task, before) else ():
            tell(connection, task)

    def _drop(self, task: Task) -> None:
        self.followed.pop(task.task_id, None)
        for tell in self.on_dropped:
            tell()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
        for listener in list(self._listeners):
            try:
                listener()
            except Exception:
                log.exception("a listener to tasks failed")


def _is_news(task: Task, before: Task | None) -> bool:
    return before is None or task.revision != before.revision


def _dated(task: Task, before: Task | None) -> Task:
    return replace(task, updated_ms=now_ms()) if _is_news(task, before) else task
