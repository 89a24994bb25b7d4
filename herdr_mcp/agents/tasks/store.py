"""Tasks on disk, with those that are still followed also in memory."""

import asyncio
import sqlite3
from collections.abc import Callable
from dataclasses import replace

from herdr_mcp.agents.database import storable
from herdr_mcp.agents.tasks.task import Task, now_ms
from herdr_mcp.core.database import transaction
from herdr_mcp.core.logs import get_logger

log = get_logger("agents")

_DAY_MS = 86_400_000
KEPT_ACKNOWLEDGED_MS = 7 * _DAY_MS
KEPT_UNACKNOWLEDGED_MS = 90 * _DAY_MS
MAX_TASKS = 10_000


class TaskStore:
    """Saves and finds tasks, and tells listeners of each change."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        rows = database.execute("SELECT body FROM tasks WHERE followed ORDER BY rowid")
        self.followed = {task.task_id: task for task in (Task.loads(row["body"]) for row in rows)}
        # Each runs inside the transaction that records the settling.
        self.on_settled: list[Callable[[Task], None]] = []
        self._listeners: list[Callable[[], None]] = []
        self._changed = asyncio.Event()

    def on_terminal(self, terminal_id: str) -> list[Task]:
        """Return the followed tasks of one pane, oldest first."""
        return [task for task in self.followed.values() if task.terminal_id == terminal_id]

    def get(self, task_id: str) -> Task | None:
        return self.followed.get(task_id) or self._one("task_id = ?", storable(task_id))

    def by_key(self, caller_id: str, key: str) -> Task | None:
        return self._one("caller_id = ? AND idempotency_key = ?", caller_id, storable(key))

    def index(self, *, acknowledged_too: bool) -> list[sqlite3.Row]:
        """Return listed tasks without their bodies: the unacknowledged first, then the latest first."""
        return self._database.execute(
            "SELECT task_id, workspace_id, browser_session_ref, cwd, state FROM tasks "
            "WHERE listed = 1 AND acknowledged <= ? ORDER BY acknowledged, updated_ms DESC, rowid DESC",
            (acknowledged_too,),
        ).fetchall()

    def unacknowledged(self, limit: int) -> list[Task]:
        """Return the latest unacknowledged tasks, oldest first."""
        query = (
            "SELECT body FROM tasks WHERE listed = 1 AND acknowledged = 0 ORDER BY updated_ms DESC LIMIT ?"
        )
        return [Task.loads(row["body"]) for row in self._database.execute(query, (limit,))][::-1]

    def save(self, task: Task) -> Task:
        before = self.get(task.task_id)
        if task == before:
            return task
        news = before is None or task.revision != before.revision
        if news:
            task = replace(task, updated_ms=now_ms())
        with transaction(self._database):
            self._write(task)
            for tell in self.on_settled if news and task.settled else ():
                tell(task)
        if task.followed:
            self.followed[task.task_id] = task
        else:
            self.followed.pop(task.task_id, None)
        self._announce()
        return task

    def withdraw(self, task: Task) -> None:
        """Delete a task whose prompt surely wasn't sent."""
        self.followed.pop(task.task_id, None)
        self._database.execute("DELETE FROM tasks WHERE task_id = ?", (task.task_id,))
        self._announce()

    def subscribe(self, listener: Callable[[], None]) -> Callable[[], None]:
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener) if listener in self._listeners else None

    async def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        """Wait for `condition`, and say whether it came to hold.

        It is asked again after each change to a task.
        """
        try:
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._changed.wait()
        except TimeoutError:
            return bool(condition())
        return True

    def prune(self, now: int) -> None:
        self._database.execute(
            """DELETE FROM tasks WHERE NOT followed AND (
                updated_ms < CASE WHEN acknowledged OR NOT listed THEN ? ELSE ? END
                OR rowid IN (SELECT rowid FROM tasks ORDER BY acknowledged OR NOT listed, updated_ms DESC
                             LIMIT -1 OFFSET ?))""",
            (now - KEPT_ACKNOWLEDGED_MS, now - KEPT_UNACKNOWLEDGED_MS, MAX_TASKS),
        )

    def _one(self, where: str, *params: object) -> Task | None:
        query = f"SELECT body FROM tasks WHERE {where} ORDER BY rowid DESC LIMIT 1"
        row = self._database.execute(query, params).fetchone()
        return Task.loads(row["body"]) if row else None

    def _write(self, task: Task) -> None:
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
        self._database.execute(
            f"INSERT INTO tasks ({', '.join(columns)}) VALUES ({', '.join(f':{name}' for name in columns)}) "
            f"ON CONFLICT (task_id) DO UPDATE SET {', '.join(f'{name} = :{name}' for name in columns)}",
            columns,
        )

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
        for listener in list(self._listeners):
            try:
                listener()
            except Exception:
                log.exception("a listener to tasks failed")
