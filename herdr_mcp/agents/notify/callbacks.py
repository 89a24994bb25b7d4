"""Webhooks named in a request's headers.

One is written down before its call starts to wait, so that it survives the runtime being killed. While
a call is waiting it is held back, and if that call gives the result, it is dropped.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from herdr_mcp.agents import speech
from herdr_mcp.agents.database import AgentsDatabase
from herdr_mcp.agents.notify.outbox import Delivery, Outbox
from herdr_mcp.agents.notify.posting import Destination, stable_id
from herdr_mcp.agents.tasks.store import StoredTasks
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.contract.results import ToolError, compact_json
from herdr_mcp.core.call import Call
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.failures import NetError

MAX_PER_CALLER = 500
_TOGETHER_MS = 10_000
_BY_KEY = "task_id = ? AND url = ? AND caller_id = ?"

_Key = tuple[str, str, str]


@dataclass(slots=True, eq=False)
class Promise:
    """A webhook that is held back while its call waits. Set `kept` if the call gives the result."""

    kept: bool = False


class Callbacks:
    """Keeps the webhooks that are owed a task's result."""

    def __init__(self, settings: Settings, database: AgentsDatabase, outbox: Outbox) -> None:
        self._settings = settings
        self._database = database
        self._outbox = outbox
        self.ended_callers: set[str] = set()
        # Only the database's thread uses these two, so they stay in step with the writes.
        self._held: dict[Promise, _Key] = {}
        self._recent: dict[object, tuple[int, str]] = {}  # when it was told, and of which task

    async def check(self, call: Call) -> None:
        """Refuse a webhook that can't be used.

        Call it before anything is done, so that a result is never promised to an address that can't get it.
        """
        if call.callback is None:
            return
        token = call.callback.token or ""
        if not (token.isascii() and token.isprintable()):
            raise ToolError("invalid_callback", "X-Callback-Token can't be sent as a bearer token.")
        try:
            Destination.named_by(call.caller, call.callback.url).check(self._settings)
        except NetError as error:
            raise ToolError("invalid_callback", f"X-Callback-Url can't be used: {error.message}") from None
        query = "SELECT count(*) FROM callbacks WHERE caller_id = ?"
        row = await self._database.read(
            lambda connection: connection.execute(query, (call.caller.id,)).fetchone()
        )
        if row[0] >= MAX_PER_CALLER:
            raise ToolError(
                "invalid_callback", f"{MAX_PER_CALLER} webhooks are pending already.", retryable=True
            )

    @contextmanager
    def promised(self, call: Call, task: Task) -> Iterator[Promise]:
        """Record the call's webhook for a task, and hold it back until the block is left.

        A task has one for each address, so two calls about it don't hear of a settling twice.
        """
        promise = Promise()
        if call.callback is None or call.caller.id in self.ended_callers:  # revoked in mid-call
            yield promise
            return
        url, remote = Destination.named_by(call.caller, call.callback.url)
        key = (task.task_id, url, call.caller.id)
        expires_ms = self._outbox.clock() + int(self._settings.subscription_ttl_hours * 3_600_000)
        token = call.callback.token

        def hold(connection: sqlite3.Connection) -> None:
            connection.execute(
                "INSERT OR REPLACE INTO callbacks (task_id, url, caller_id, token, remote, expires_ms, "
                "told_revision) VALUES (?, ?, ?, ?, ?, ?, -1)",
                (*key, token, remote, expires_ms),
            )
            self._held[promise] = key

        def release(connection: sqlite3.Connection) -> None:
            self._held.pop(promise, None)
            if promise.kept:
                connection.execute(f"DELETE FROM callbacks WHERE {_BY_KEY}", key)
            self._catch_up(connection, task.task_id)

        self._database.write(hold)
        try:
            yield promise
        finally:
            self._database.write(release)

    def recover(self, connection: sqlite3.Connection) -> None:
        """Tell of what settled while a call of the last runtime was holding its webhook."""
        for row in connection.execute("SELECT DISTINCT task_id FROM callbacks").fetchall():
            self._catch_up(connection, row["task_id"])

    def settled(self, connection: sqlite3.Connection, task: Task) -> None:
        """Queue a task's news for each webhook that hasn't had it."""
        query = "SELECT * FROM callbacks WHERE task_id = ? AND told_revision < ?"
        for row in connection.execute(query, (task.task_id, task.revision)).fetchall():
            key = (task.task_id, row["url"], row["caller_id"])
            is_news = self._is_news(task, key)
            if key in self._held.values():
                continue
            if is_news:
                delivery_id = stable_id("msg", task.revision, *key)
                where = (row["caller_id"], row["remote"], row["url"])
                delivery = Delivery(delivery_id, *where, _body(task), row["expires_ms"], row["token"])
                self._outbox.add(connection, delivery._replace(cwd=task.cwd or ""))
            if task.followed:
                update = f"UPDATE callbacks SET told_revision = ? WHERE {_BY_KEY}"
                connection.execute(update, (task.revision, *key))
            else:
                connection.execute(f"DELETE FROM callbacks WHERE {_BY_KEY}", key)

    def _catch_up(self, connection: sqlite3.Connection, task_id: str) -> None:
        if (task := StoredTasks(connection).get(task_id)) and task.settled:
            self.settled(connection, task)

    def _is_news(self, task: Task, key: _Key) -> bool:
        """Tell whether a webhook has yet to hear this. Prompts that shared a turn are one settling."""
        now = self._outbox.clock()
        self._recent = {news: told for news, told in self._recent.items() if now - told[0] < _TOGETHER_MS}
        news = (*key[1:], task.terminal_id, task.settled_seq, task.state, task.last_message, task.question)
        return self._recent.setdefault(news, (now, task.task_id))[1] == task.task_id


def _body(task: Task) -> str:
    text, state = speech.outcome(task, task.title), speech.settled_state(task)
    return compact_json(
        {"source": "herdr", "text": text, "title": task.title, "state": state, "pane_id": task.pane_id}
    )
