"""The durable record of changing calls. `changes.py` holds the rules; this is their storage.

A row's `state` is one of:

    reserved      it is running
    interrupted   it was running when the runtime died; it may or may not have acted
    finished      `result` is its answer
    alias         a repeat that was given the answer of `same_as`
    never_ran     a tombstone: that id may not run
"""

import os
import secrets
import socket
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from herdr_mcp.contract.delivery import LOCAL_DEVICE, RequestId
from herdr_mcp.contract.migrations import Migration
from herdr_mcp.core.database import open_database, transaction

MIGRATIONS = [
    Migration(
        [
            "CREATE TABLE identity (journal_id TEXT, place TEXT, pruned_ms INTEGER, gap_ms INTEGER)",
            """CREATE TABLE calls (
                request_id TEXT NOT NULL UNIQUE, connector TEXT NOT NULL, key TEXT, fingerprint TEXT,
                state TEXT NOT NULL, same_as TEXT, issued_ms INTEGER NOT NULL, created_ms INTEGER NOT NULL,
                abandoned_ms INTEGER, result TEXT
            )""",
            "CREATE UNIQUE INDEX calls_by_key ON calls (connector, key) WHERE key IS NOT NULL",
            "CREATE INDEX abandoned_calls ON calls (connector, fingerprint) WHERE abandoned_ms IS NOT NULL",
            "CREATE INDEX reserved_calls ON calls (state) WHERE state = 'reserved'",
            """CREATE TABLE barred_keys (
                connector TEXT NOT NULL, key TEXT NOT NULL, until_ms INTEGER NOT NULL,
                PRIMARY KEY (connector, key)
            )""",
        ]
    )
]
_COLUMNS = "request_id, connector, fingerprint, state, same_as, result"
_PRUNE_BATCH = 2000


class Entry(NamedTuple):
    request_id: str
    connector: str
    fingerprint: str | None
    state: str
    same_as: str | None
    result: str | None


class Journal:
    def __init__(self, database: sqlite3.Connection, place: str, now_ms: int) -> None:
        """`place` tells this file from a copy or a restored backup, which missed calls and takes a new id."""
        self._database = database
        with self._durably(), transaction(database):
            known = database.execute("SELECT * FROM identity").fetchone()
            moved = known is not None and known["place"] != place
            self.id: str = known["journal_id"] if known and not moved else secrets.token_hex(6)
            self.pruned_ms: int = known["pruned_ms"] if known else 0
            # When it was found to be a copy, for as long as a key that it missed could still be live.
            self.gap_ms: int | None = now_ms if moved else known and known["gap_ms"]
            database.execute("DELETE FROM identity")
            database.execute(
                "INSERT INTO identity VALUES (?,?,?,?)", (self.id, place, self.pruned_ms, self.gap_ms)
            )

    @classmethod
    def open(cls, home: Path) -> "Journal":
        path = home / "journal.sqlite3"
        database = open_database(path, MIGRATIONS)
        computer = "" if sys.platform == "darwin" else socket.gethostname()  # a Mac's follows the network
        place = ascii((computer, os.path.realpath(path), path.stat().st_ino))
        return cls(database, place, int(time.time() * 1000))

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _durably(self) -> Iterator[None]:
        """For promises made to a caller. Losing a result in a power cut only turns it into "unknown"."""
        self._database.execute("PRAGMA synchronous = FULL")
        try:
            yield
        finally:
            self._database.execute("PRAGMA synchronous = NORMAL")

    def _find(self, condition: str, *params: object) -> Entry | None:
        row = self._database.execute(f"SELECT {_COLUMNS} FROM calls WHERE {condition}", params).fetchone()
        return Entry(*row) if row else None

    def by_id(self, request_id: str) -> Entry | None:
        return self._find("request_id = ?", request_id)

    def by_key(self, connector: str, key: str) -> Entry | None:
        return self._find("connector = ? AND key = ?", connector, key)

    def abandoned(self, connector: str, fingerprint: str, since_ms: int) -> Entry | None:
        return self._find(
            "connector = ? AND fingerprint = ? AND abandoned_ms >= ?", connector, fingerprint, since_ms
        )

    def covers(self, request_id: RequestId) -> bool:
        """Whether having no row for it proves that it has not run."""
        return request_id.journal_id == self.id and request_id.issued_ms > self.pruned_ms

    def add(
        self,
        request_id: RequestId,
        connector: str,
        state: str,
        now_ms: int,
        *,
        key: str | None = None,
        fingerprint: str | None = None,
        same_as: str | None = None,
        result: str | None = None,
    ) -> None:
        with self._durably():
            self._database.execute(
                "INSERT INTO calls (request_id, connector, key, fingerprint, state, same_as, result,"
                " issued_ms, created_ms) VALUES (?,?,?,?,?,?,?,?,?)",
                (
                    str(request_id),
                    connector,
                    key,
                    fingerprint,
                    state,
                    same_as,
                    result,
                    request_id.issued_ms,
                    now_ms,
                ),
            )

    def finish(self, request_id: str, result: str, *, acted: bool) -> None:
        """A refusal frees its key, and is no answer for a later repeat."""
        freed = "" if acted else ", key = NULL, fingerprint = NULL"
        self._database.execute(
            f"UPDATE calls SET state = 'finished', result = ?{freed} WHERE request_id = ?",
            (result, request_id),
        )

    def set_abandoned(self, request_id: str, when_ms: int | None) -> None:
        self._database.execute(
            "UPDATE calls SET abandoned_ms = ? WHERE request_id = ? AND abandoned_ms IS NOT ?",
            (when_ms, request_id, when_ms),
        )

    def mark_interrupted(self, now_ms: int) -> None:
        """After a crash: a local caller was cut off unanswered. The edge will ask again for its own."""
        self._database.execute(
            "UPDATE calls SET state = 'interrupted',"
            " abandoned_ms = CASE WHEN request_id LIKE ? THEN ? ELSE abandoned_ms END"
            " WHERE state = 'reserved'",
            (f"req.{LOCAL_DEVICE}.%", now_ms),
        )

    def bar_key(self, connector: str, key: str, until_ms: int) -> None:
        with self._durably():
            self._database.execute(
                "INSERT INTO barred_keys VALUES (?, ?, ?)"
                " ON CONFLICT DO UPDATE SET until_ms = max(until_ms, excluded.until_ms)",
                (connector, key, until_ms),
            )

    def key_barred_until(self, connector: str, key: str) -> int:
        query = "SELECT until_ms FROM barred_keys WHERE connector = ? AND key = ?"
        row = self._database.execute(query, (connector, key)).fetchone()
        return int(row[0]) if row else -1

    def prune(self, before_ms: int) -> bool:
        """Forget a batch of old calls; True if there may be more. Their ids are never covered again."""
        oldest = f"SELECT rowid AS at, issued_ms, created_ms FROM calls ORDER BY rowid LIMIT {_PRUNE_BATCH}"
        with self._durably(), transaction(self._database):
            rows = self._database.execute(oldest).fetchall()
            old = [row for row in rows if max(row["issued_ms"], row["created_ms"]) < before_ms]
            self.pruned_ms = max([self.pruned_ms, *(row["issued_ms"] for row in old)])
            self._database.executemany("DELETE FROM calls WHERE rowid = ?", [(row["at"],) for row in old])
            self._database.execute("DELETE FROM barred_keys WHERE until_ms < ?", (before_ms,))
            self.gap_ms = self.gap_ms if self.gap_ms and self.gap_ms >= before_ms else None
            self._database.execute(
                "UPDATE identity SET pruned_ms = ?, gap_ms = ?", (self.pruned_ms, self.gap_ms)
            )
        return len(old) > _PRUNE_BATCH // 2
