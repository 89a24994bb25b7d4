"""Webhooks named in a request's headers.

One is written down before its call starts to wait, so that it survives the runtime being killed. While
a call is waiting it is held back, and if that call gives the result, it is dropped.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from herdr_mcp.agents import speech
from herdr_mcp.agents.notify.outbox import Delivery, Outbox
from herdr_mcp.agents.notify.posting import Destination, stable_id
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.contract.results import ToolError, compact_json
from herdr_mcp.core.call import Call
from herdr_mcp.core.database import transaction
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.failures import NetError

MAX_PER_CALLER = 500
_MAX_TOKEN_CHARS = 4096
_BY_KEY = "terminal_id = ? AND url = ? AND caller_id = ?"

_Key = tuple[str, str, str]


@dataclass(slots=True)
class Promise:
    """Set `kept` when the call itself gives the result."""

    kept: bool = False


class Callbacks:
    def __init__(
        self, settings: Settings, database: sqlite3.Connection, store: TaskStore, outbox: Outbox
    ) -> None:
        self._settings = settings
        self._database = database
        self._store = store
        self._outbox = outbox
        self._held: Counter[_Key] = Counter()

    def check(self, call: Call) -> None:
        """Before anything is done, so that a result is never promised to an address that can't get it."""
        if call.callback is None:
            return
        token = call.callback.token or ""
        if (
            not isinstance(token, str)
            or len(token) > _MAX_TOKEN_CHARS
            or not (token.isascii() and token.isprintable())
        ):
            raise ToolError("invalid_callback", "X-Callback-Token can't be sent as a bearer token.")
        try:
            Destination.named_by(call.caller, call.callback.url).check(self._settings)
        except NetError as error:
            raise ToolError("invalid_callback", f"X-Callback-Url can't be used: {error.message}") from None
        query = "SELECT count(*) FROM callbacks WHERE caller_id = ?"
        if self._database.execute(query, (call.caller.id,)).fetchone()[0] >= MAX_PER_CALLER:
            raise ToolError(
                "invalid_callback", f"{MAX_PER_CALLER} webhooks are pending already.", retryable=True
            )

    @contextmanager
    def promised(self, call: Call, task: Task) -> Iterator[Promise]:
        """A pane has one for each address, so two calls about one agent don't hear of a settling twice."""
        promise = Promise()
        if call.callback is None:
            yield promise
            return
        url, remote = Destination.named_by(call.caller, call.callback.url)
        key = (task.terminal_id, url, call.caller.id)
        expires_ms = self._outbox.clock() + int(self._settings.subscription_ttl_hours * 3_600_000)
        self._database.execute(
            "INSERT OR REPLACE INTO callbacks (terminal_id, url, caller_id, token, remote, task_id, "
            "told_revision, expires_ms) VALUES (?, ?, ?, ?, ?, ?, -1, ?)",
            (*key, (call.callback.token or "").strip(), remote, task.task_id, expires_ms),
        )
        self._held[key] += 1
        try:
            yield promise
        finally:
            self._held -= Counter([key])
            if promise.kept:
                self._database.execute(
                    f"DELETE FROM callbacks WHERE {_BY_KEY} AND task_id = ?", (*key, task.task_id)
                )
            self.catch_up(task.terminal_id)

    def catch_up(self, terminal_id: str | None = None) -> None:
        """Tell of settlings that happened while a call was holding their webhook."""
        query = "SELECT DISTINCT task_id FROM callbacks WHERE terminal_id = coalesce(?, terminal_id)"
        for row in self._database.execute(query, (terminal_id,)).fetchall():
            if (task := self._store.get(row["task_id"])) and task.settled:
                with transaction(self._database):
                    self.settled(task)

    def settled(self, task: Task) -> None:
        query = "SELECT * FROM callbacks WHERE terminal_id = ? AND task_id = ? AND told_revision < ?"
        for row in self._database.execute(query, (task.terminal_id, task.task_id, task.revision)).fetchall():
            key = (row["terminal_id"], row["url"], row["caller_id"])
            if self._held[key]:
                continue
            body = {
                "source": "herdr",
                "text": speech.outcome(task, task.title),
                "title": task.title,
                "state": speech.settled_state(task),
                "pane_id": task.pane_id,
            }
            delivery_id = stable_id("msg", task.task_id, task.revision, *key)
            where = (row["caller_id"], row["remote"], row["url"])
            self._outbox.add(
                Delivery(delivery_id, *where, compact_json(body), row["expires_ms"], row["token"])
            )
            if task.followed:
                self._database.execute(
                    f"UPDATE callbacks SET told_revision = ? WHERE {_BY_KEY}", (task.revision, *key)
                )
            else:
                self._database.execute(f"DELETE FROM callbacks WHERE {_BY_KEY}", key)
