"""What waits for the owner's yes: a command to run outside the sandbox, or a host to reach from it.

They are kept in `requests.sqlite3`. Every method waits for the disk, so call it from a thread.
"""

import json
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.migrations import Migration
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.database import open_database, transaction
from herdr_mcp.core.errors import UserError

EXPIRES_AFTER_S = 3600
MAX_WAITING = 10  # of each kind, for each connector
_KEPT_S = 7 * 24 * 3600

MIGRATIONS = [
    Migration(
        [
            """CREATE TABLE requests (
                id TEXT PRIMARY KEY, kind TEXT NOT NULL, connector_id TEXT NOT NULL, caller TEXT NOT NULL,
                subject TEXT NOT NULL, context TEXT NOT NULL, session_id TEXT, state TEXT NOT NULL,
                asked_at REAL NOT NULL
            )"""
        ]
    )
]

Kind = Literal["command", "host"]
State = Literal["waiting", "approved", "denied", "expired", "withdrawn"]


@dataclass(frozen=True)
class OwnerRequest:
    """One thing that a connector asked for."""

    id: str
    kind: Kind
    caller: Caller
    subject: Json  # exactly what a yes allows: `command`, `folder` and `stdin`, or `host`
    context: Json  # `reason`, `chat_id` and, if an approved command couldn't start, `failure`
    session_id: str | None  # the session that the command will have
    state: State
    asked_at: float

    def to_json(self) -> Json:
        """Give what the owner is shown, whole."""
        who = {"connector": self.caller.name, "connector_id": self.caller.id}
        times = {"asked_ms": int(self.asked_at * 1000)}
        if self.state == "waiting":
            times["expires_ms"] = int((self.asked_at + EXPIRES_AFTER_S) * 1000)
        return (
            {"id": self.id, "kind": self.kind, "state": self.state}
            | who
            | self.subject
            | self.context
            | times
        )


class RequestStore:
    """Files requests and records decisions. A request is decided once, whoever tries and whenever."""

    def __init__(self, home: Path, clock: Callable[[], float] = time.time) -> None:
        self._path = home / "requests.sqlite3"
        self._clock = clock

    def file(
        self, kind: Kind, caller: Caller, subject: Json, context: Json, session_id: str | None = None
    ) -> tuple[OwnerRequest, bool]:
        """Add a request, unless the same one waits. Returns it, and whether it is new.

        A host that was just refused isn't asked for again, since tools retry by themselves.
        """
        with self._changing() as database:
            own = self._select(database, "connector_id = ? AND kind = ?", caller.id, kind)
            for request in own:
                recent = self._clock() - request.asked_at < EXPIRES_AFTER_S
                standing = request.state == "waiting" or (
                    kind == "host" and request.state == "denied" and recent
                )
                if standing and request.subject == subject:
                    return request, False
            if sum(request.state == "waiting" for request in own) >= MAX_WAITING:
                message = f"{MAX_WAITING} of this connector's requests already wait for the owner."
                hint = "Wait for a decision, or withdraw one with herdr_exec_kill."
                raise ToolError("too_many_requests", message, hint=hint, retryable=True)
            request_id = f"req_{secrets.token_hex(4)}"
            texts = map(json.dumps, (caller.to_json(), subject, context))
            database.execute(
                "INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, 'waiting', ?)",
                (request_id, kind, caller.id, *texts, session_id, self._clock()),
            )
            return self._select(database, "id = ?", request_id)[0], True

    def waiting(self) -> list[OwnerRequest]:
        """List what waits, oldest first."""
        return [request for request in self._find("state = 'waiting'") if request.state == "waiting"]

    def approved_hosts(self) -> list[OwnerRequest]:
        """List the hosts that connectors were given."""
        return self._find("kind = 'host' AND state = 'approved'")

    def get(self, request_id: str) -> OwnerRequest | None:
        return next(iter(self._find("id = ?", request_id)), None)

    def of_session(self, session_id: str) -> OwnerRequest | None:
        return next(iter(self._find("session_id = ?", session_id)), None)

    def decide(self, request_id: str, state: State) -> OwnerRequest:
        """Close a waiting request, or take an approved host back. The decision survives a power cut."""
        with self._changing() as database:
            found = self._select(database, "id = ?", request_id)
            if not found:
                hint = "`herdr-mcp request list` shows those that wait."
                raise ToolError("request_not_found", f"There is no request {request_id[:100]}.", hint=hint)
            request = found[0]
            taken_back = request.kind == "host" and request.state == "approved" and state == "denied"
            if request.state != "waiting" and not taken_back:
                was = "has expired" if request.state == "expired" else f"was already {request.state}"
                raise ToolError("request_closed", f"{request_id} {was}, so nothing was done.")
            database.execute("UPDATE requests SET state = ? WHERE id = ?", (state, request_id))
            return self._select(database, "id = ?", request_id)[0]

    def note_failure(self, request: OwnerRequest, failure: Json) -> None:
        """Keep why an approved command couldn't start, for the connector that waits on it."""
        with self._changing() as database:
            context = json.dumps(request.context | {"failure": failure})
            database.execute("UPDATE requests SET context = ? WHERE id = ?", (context, request.id))

    def forget_connectors(self, connector_ids: list[str]) -> None:
        """Drop what revoked connectors asked for or were given."""
        if connector_ids and self._path.exists():
            with self._changing() as database:
                database.executemany("DELETE FROM requests WHERE connector_id = ?", zip(connector_ids))

    def _find(self, condition: str, *values: object) -> list[OwnerRequest]:
        if not self._path.exists():
            return []
        with self._open() as database:
            return self._select(database, condition, *values)

    def _select(self, database: sqlite3.Connection, condition: str, *values: object) -> list[OwnerRequest]:
        rows = database.execute(f"SELECT * FROM requests WHERE {condition} ORDER BY rowid", values)
        return [self._request(row) for row in rows]

    def _request(self, row: sqlite3.Row) -> OwnerRequest:
        # Either way, so that a clock that was set back doesn't keep it open.
        expired = row["state"] == "waiting" and abs(self._clock() - row["asked_at"]) > EXPIRES_AFTER_S
        return OwnerRequest(
            id=row["id"],
            kind=row["kind"],
            caller=Caller.from_json(json.loads(row["caller"]), via="approval"),
            subject=json.loads(row["subject"]),
            context=json.loads(row["context"]),
            session_id=row["session_id"],
            state="expired" if expired else row["state"],
            asked_at=row["asked_at"],
        )

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(open_database(self._path, MIGRATIONS)) as database:
                yield database
        except (UserError, OSError, sqlite3.Error) as error:
            raise ToolError("requests_unavailable", f"Requests can't be read or stored: {error}") from None

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        with self._open() as database:
            database.execute("PRAGMA synchronous = FULL")
            with transaction(database):
                database.execute(
                    "DELETE FROM requests WHERE asked_at < ? AND NOT (kind = 'host' AND state = 'approved')",
                    (self._clock() - _KEPT_S,),
                )
                yield database
