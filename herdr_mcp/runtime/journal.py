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
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from herdr_mcp.contract.delivery import LOCAL_DEVICE, RequestId
from herdr_mcp.contract.migrations import Migration
from herdr_mcp.core.database import open_database, transaction
from herdr_mcp.runtime.witness import Witness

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


def _wall_ms() -> int:
    return int(time.time() * 1000)


class JournalEntry(NamedTuple):
    """One recorded call."""

    request_id: str
    connector: str
    fingerprint: str | None
    state: str
    same_as: str | None
    result: str | None


class Journal:
    """The journal's storage. Its methods wait for the disk, so the runtime gives it a thread."""

    def __init__(
        self, database: sqlite3.Connection, place: str, now_ms: int, witness: Witness | None = None
    ) -> None:
        """Take up a journal. A copy or a restored backup has missed calls, and gets a new id.

        `place` tells this file from a copy, and `witness` tells it from its own earlier self.
        """
        self.database = database
        self._witness: Witness | None = None
        self._newest_issued_ms = now_ms
        self._overwritten = False
        self._serial: int = database.execute("PRAGMA user_version").fetchone()[0]
        known = database.execute("SELECT * FROM identity").fetchone()
        missed_calls = known is not None and known["place"] != place
        if witness:
            missed_calls = missed_calls or witness.doubts_journal or self._serial < witness.serial
            self._serial = max(self._serial, witness.serial)
        self.id: str = known["journal_id"] if known and not missed_calls else secrets.token_hex(6)
        self.pruned_ms: int = known["pruned_ms"] if known else 0
        # When it was found to have missed calls, for as long as a key among them could still be live.
        self.gap_ms: int | None = now_ms if missed_calls else known and known["gap_ms"]
        with self._promising():
            database.execute("DELETE FROM identity")
            database.execute(
                "INSERT INTO identity VALUES (?,?,?,?)", (self.id, place, self.pruned_ms, self.gap_ms)
            )
        self._witness = witness
        self._tell_witness()

    @classmethod
    def open(cls, home: Path) -> "Journal":
        path = home / "journal.sqlite3"
        computer = "" if sys.platform == "darwin" else socket.gethostname()  # a Mac's follows the network
        with ExitStack() as on_failure:
            witness = on_failure.enter_context(closing(Witness(path)))
            database = on_failure.enter_context(closing(open_database(path, MIGRATIONS)))
            place = ascii((computer, os.path.realpath(path), path.stat().st_ino))
            journal = cls(database, place, _wall_ms(), witness)
            on_failure.pop_all()
        return journal

    def close(self) -> None:
        self._notice_overwriting()
        self.database.close()
        self._tell_witness()
        if self._witness:
            self._witness.close()

    def _notice_overwriting(self) -> None:
        """Stop vouching for the past if another program has written over the file while it was open."""
        if self._witness and self._witness.journal_was_touched():
            self._overwritten = True
            self.gap_ms = _wall_ms()
            self.pruned_ms = max(self.pruned_ms, self._newest_issued_ms)
            self._tell_witness()

    def _tell_witness(self) -> None:
        if self._witness:
            # An overwritten journal stays behind its witness, so that the next start doubts it too.
            self._witness.note(self._serial + self._overwritten)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Write in one transaction. A power cut may lose it, which only turns a result into "unknown"."""
        self._notice_overwriting()
        try:
            with transaction(self.database):
                yield
        finally:
            self._tell_witness()

    @contextmanager
    def _promising(self) -> Iterator[None]:
        """Write what a caller will rely on: synced to disk, and numbered for the witness."""
        self.database.execute("PRAGMA synchronous = FULL")
        try:
            with self._writing():
                yield
                self.database.execute(f"PRAGMA user_version = {self._serial + 1}")
            self._serial += 1
            self._tell_witness()
        finally:
            self.database.execute("PRAGMA synchronous = NORMAL")

    def _find(self, condition: str, *params: object) -> JournalEntry | None:
        row = self.database.execute(f"SELECT {_COLUMNS} FROM calls WHERE {condition}", params).fetchone()
        return JournalEntry(*row) if row else None

    def by_id(self, request_id: str) -> JournalEntry | None:
        return self._find("request_id = ?", request_id)

    def by_key(self, connector: str, key: str) -> JournalEntry | None:
        return self._find("connector = ? AND key = ?", connector, key)

    def abandoned(self, connector: str, fingerprint: str, now_ms: int, window_ms: int) -> JournalEntry | None:
        """Find an identical call whose caller left lately. A date far ahead came from a wrong clock."""
        condition = "connector = ? AND fingerprint = ? AND abandoned_ms BETWEEN ? AND ?"
        return self._find(condition, connector, fingerprint, now_ms - window_ms, now_ms + window_ms)

    def covers(self, request_id: RequestId) -> bool:
        """Tell whether having no row for a request proves that it has not run."""
        self._notice_overwriting()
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
        """Record a call that the journal hasn't seen."""
        with self._promising():
            self.database.execute(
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
        if state != "never_ran":  # a caller can ask for a tombstone of any date
            self._newest_issued_ms = max(self._newest_issued_ms, request_id.issued_ms)

    def finish(self, request_id: str, result: str, *, acted: bool) -> None:
        """Store a call's result. A refusal frees its key, and is no answer for a later repeat."""
        freed = "" if acted else ", key = NULL, fingerprint = NULL"
        with self._writing():
            self.database.execute(
                f"UPDATE calls SET state = 'finished', result = ?{freed} WHERE request_id = ?",
                (result, request_id),
            )

    def set_abandoned(self, request_id: str, when_ms: int | None) -> None:
        with self._writing():
            self.database.execute(
                "UPDATE calls SET abandoned_ms = ? WHERE request_id = ? AND abandoned_ms IS NOT ?",
                (when_ms, request_id, when_ms),
            )

    def mark_interrupted(self, now_ms: int) -> None:
        """Mark the calls that a crash cut off. Local ones count as abandoned; the edge asks again."""
        with self._writing():
            self.database.execute(
                "UPDATE calls SET state = 'interrupted',"
                " abandoned_ms = CASE WHEN request_id LIKE ? THEN ? ELSE abandoned_ms END"
                " WHERE state = 'reserved'",
                (f"req.{LOCAL_DEVICE}.%", now_ms),
            )

    def bar_key(self, connector: str, key: str, until_ms: int) -> None:
        with self._promising():
            self.database.execute(
                "INSERT INTO barred_keys VALUES (?, ?, ?)"
                " ON CONFLICT DO UPDATE SET until_ms = max(until_ms, excluded.until_ms)",
                (connector, key, until_ms),
            )

    def key_barred_until(self, connector: str, key: str) -> int:
        query = "SELECT until_ms FROM barred_keys WHERE connector = ? AND key = ?"
        row = self.database.execute(query, (connector, key)).fetchone()
        return int(row[0]) if row else -1

    def prune(self, before_ms: int) -> bool:
        """Forget a batch of old calls; True if there may be more. Their ids are never covered again."""
        oldest = f"SELECT rowid AS at, issued_ms, created_ms FROM calls ORDER BY rowid LIMIT {_PRUNE_BATCH}"
        with self._promising():
            rows = self.database.execute(oldest).fetchall()
            old = [row for row in rows if max(row["issued_ms"], row["created_ms"]) < before_ms]
            self.pruned_ms = max([self.pruned_ms, *(row["issued_ms"] for row in old)])
            self.database.executemany("DELETE FROM calls WHERE rowid = ?", [(row["at"],) for row in old])
            self.database.execute("DELETE FROM barred_keys WHERE until_ms < ?", (before_ms,))
            self.gap_ms = self.gap_ms if self.gap_ms and self.gap_ms >= before_ms else None
            self.database.execute(
                "UPDATE identity SET pruned_ms = ?, gap_ms = ?", (self.pruned_ms, self.gap_ms)
            )
        return len(old) > _PRUNE_BATCH // 2
