"""Deliveries that are owed. Each is tried until it is taken, refused for good, or out of time."""

import asyncio
import sqlite3
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from herdr_mcp.agents.database import AgentsDatabase, storable
from herdr_mcp.agents.notify.posting import Destination, signed_headers
from herdr_mcp.agents.tasks.task import now_ms
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.failures import Kind, NetError, retry_after_seconds

log = get_logger("agents")

# Ten attempts in all, which span about three hours.
RETRY_DELAYS_S = (1, 3, 9, 27, 81, 243, 729, 2187, 6561)
MAX_PENDING_PER_CALLER = 1000
# No limit is shared between callers, so that one's slow receiver never holds up another's.
_AT_ONCE_PER_CALLER = 8
_AT_ONCE_PER_URL = 4
_MAX_RETRY_AFTER_S = 3600
_LONGEST_SLEEP_S = 60.0  # the event loop's clock stops while the computer sleeps
_FINAL_STATUSES = (410, 413)


class Delivery(NamedTuple):
    """One notification that is owed, with where it goes and when it expires."""

    id: str
    caller_id: str
    remote: bool
    url: str
    body: str
    expires_ms: int
    token: str | None = None  # a webhook's bearer
    subscription_id: str | None = None  # an event's, whose secret signs it
    cwd: str | None = None  # its task's, or empty if that has none; the first release didn't keep it


class _Sending(NamedTuple):
    task: asyncio.Task[None]
    caller_id: str
    url: str


class Outbox:
    """Sends the deliveries in `agents.db` as they fall due."""

    def __init__(
        self, settings: Settings, database: AgentsDatabase, clock: Callable[[], int] = now_ms
    ) -> None:
        self.clock = clock
        # Whether a caller's deliveries are to wait. Call `wake` when that ends.
        self.is_held: Callable[[str], bool] = lambda caller_id: False
        # Whether a caller may still hear of a task in that folder. If not, the delivery is dropped.
        self.may_hear: Callable[[str, str | None], bool] = lambda caller_id, cwd: True
        self._settings = settings
        self._database = database
        self._woken = asyncio.Event()
        self._sending: dict[str, _Sending] = {}
        self._edge_heard = False

    def add(self, connection: sqlite3.Connection, delivery: Delivery) -> None:
        """Queue a delivery, as part of a write."""
        connection.execute(
            f"INSERT OR IGNORE INTO outbox ({', '.join(Delivery._fields)}, attempts, due_ms) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?)",
            (*delivery._replace(cwd=storable(delivery.cwd)), self.clock()),
        )
        connection.execute(
            "DELETE FROM outbox WHERE rowid IN "
            "(SELECT rowid FROM outbox WHERE caller_id = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
            (delivery.caller_id, MAX_PENDING_PER_CALLER),
        )
        self._database.call_on_loop(self.wake)

    def edge_contact(self, in_touch: bool) -> None:
        """Note whether the edge is in touch.

        While it isn't, we can't know that a connector still stands, so its deliveries wait.
        """
        self._edge_heard = in_touch
        self._woken.set()

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        try:
            while True:
                self._woken.clear()
                try:
                    pause = await self.send_due()
                except sqlite3.Error as error:
                    log.warning("the outbox can't be used", cause=error)
                    pause = _LONGEST_SLEEP_S
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._woken.wait()
        finally:
            for sending in self._sending.values():
                sending.task.cancel()
            await self.sent()

    async def send_due(self) -> float | None:
        """Begin what is due, and say how many seconds it is until more will be."""
        await self._database.idle()  # a write that is held up may be one that ends a delivery
        now, edge_heard = self.clock(), self._edge_heard
        query = """SELECT id, caller_id, url, due_ms FROM outbox WHERE expires_ms > ? AND (NOT remote OR ?)
                   ORDER BY due_ms, rowid"""
        rows = await self._database.read(
            lambda connection: connection.execute(query, (now, edge_heard)).fetchall()
        )
        by_caller = Counter(sending.caller_id for sending in self._sending.values())
        by_url = Counter((sending.caller_id, sending.url) for sending in self._sending.values())
        for key, caller_id, url, due_ms in rows:
            if due_ms > now:
                return min(float(due_ms - now) / 1000, _LONGEST_SLEEP_S)
            has_room = (
                by_caller[caller_id] < _AT_ONCE_PER_CALLER and by_url[caller_id, url] < _AT_ONCE_PER_URL
            )
            if has_room and key not in self._sending and not self.is_held(caller_id):
                by_caller[caller_id] += 1
                by_url[caller_id, url] += 1
                self._sending[key] = _Sending(asyncio.create_task(self._attempt(key)), caller_id, url)
        return None

    async def sent(self) -> None:
        """Wait for the attempts that are under way."""
        await asyncio.gather(*(sending.task for sending in self._sending.values()), return_exceptions=True)

    async def _attempt(self, delivery_id: str) -> None:
        try:
            row = await self._database.read(lambda connection: self._if_due(connection, delivery_id))
            if row is None:
                return
            retry_after = await self._post(row)
            if retry_after is None or row["attempts"] >= len(RETRY_DELAYS_S):
                self._database.execute("DELETE FROM outbox WHERE id = ?", delivery_id)
            else:
                delay = max(RETRY_DELAYS_S[row["attempts"]], min(retry_after, _MAX_RETRY_AFTER_S))
                query = "UPDATE outbox SET attempts = attempts + 1, due_ms = ? WHERE id = ?"
                self._database.execute(query, self.clock() + int(delay * 1000), delivery_id)
            await self._database.idle()  # until that is stored, it would look due again
        except Exception:
            log.exception("a delivery failed", delivery_id=delivery_id)
            await asyncio.sleep(_LONGEST_SLEEP_S)  # or it would be sent again at once, and again
        finally:
            del self._sending[delivery_id]
            self._woken.set()

    def _if_due(self, connection: sqlite3.Connection, delivery_id: str) -> sqlite3.Row | None:
        """Return a delivery that is still due, with its subscription's secrets if that still stands."""
        row: sqlite3.Row | None = connection.execute(
            """SELECT outbox.*, secret, old_secret, old_secret_until_ms FROM outbox
               LEFT JOIN subscriptions ON subscriptions.id = subscription_id
                   AND subscriptions.expires_ms > :now
               WHERE outbox.id = :id AND due_ms <= :now""",
            {"id": delivery_id, "now": self.clock()},
        ).fetchone()
        return row

    async def _post(self, row: sqlite3.Row) -> float | None:
        """Make one attempt, and return the least seconds to wait before the next.

        None if there is to be no next attempt.
        """
        if not self.may_hear(row["caller_id"], row["cwd"]) or (headers := self._headers(row)) is None:
            return None
        about = {"delivery_id": row["id"], "attempt": row["attempts"] + 1}
        try:
            response = await Destination(row["url"], row["remote"]).post(self._settings, headers, row["body"])
        except NetError as error:
            if error.kind == Kind.TOO_LARGE and 200 <= (error.status or 0) < 300:
                return None
            log.warning("a result was not delivered", cause=error.message, **about)
            return None if error.kind == Kind.ADDRESS else 0
        if 200 <= response.status < 300:
            return None
        log.warning("a result was refused", status=response.status, **about)
        if response.status in _FINAL_STATUSES:
            return None
        return retry_after_seconds(response.headers.get("retry-after")) or 0

    def _headers(self, row: sqlite3.Row) -> dict[str, str] | None:
        if row["subscription_id"] is None:
            bearer = {"authorization": f"Bearer {row['token']}"} if row["token"] else {}
            return {"webhook-id": row["id"], "x-delivery-id": row["id"], **bearer}
        if row["secret"] is None:
            return None
        now = self.clock()
        secrets = [row["secret"], *([row["old_secret"]] if now < row["old_secret_until_ms"] else [])]
        return signed_headers(row["subscription_id"], secrets, row["id"], row["body"], now)
