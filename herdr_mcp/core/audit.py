"""The record of every call that reached the runtime: who, what, where and how it ended, never content."""

import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from herdr_mcp.contract.migrations import Migration
from herdr_mcp.contract.results import Json
from herdr_mcp.core.call import Call
from herdr_mcp.core.database import open_database
from herdr_mcp.core.redaction import redact

MIGRATIONS = [
    Migration(
        [
            """CREATE TABLE calls (
                id INTEGER PRIMARY KEY, at_ms INTEGER NOT NULL, connector_id TEXT NOT NULL,
                connector TEXT NOT NULL, via TEXT NOT NULL, tool TEXT NOT NULL, target TEXT,
                outcome TEXT NOT NULL, duration_ms REAL, request_id TEXT, change_id TEXT, delivery_state TEXT
            )""",
            "CREATE INDEX running_calls ON calls (id) WHERE outcome = 'running'",
        ]
    )
]
MAX_ROWS = 1_000_000
_MAX_TEXT = 300
_FOLLOW_EVERY_S = 0.25
_TARGET_ARGUMENTS = ("path", "root", "project_root", "target", "session_id")


def _text(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return redact(value[: 4 * _MAX_TEXT])[:_MAX_TEXT].encode("utf-8", "backslashreplace").decode()


def _target(call: Call) -> str | None:
    named = (call.arguments[name] for name in _TARGET_ARGUMENTS if name in call.arguments)
    return _text(call.target or next(named, None))


def _change_id(payload: Json) -> str | None:
    result = payload.get("result")  # where a method of herdr_call puts its answer
    return _text((result if isinstance(result, dict) else payload).get("change_id"))


class AuditLog:
    """`outcome` is ok, replayed, cancelled, running, unknown (the runtime died) or an error code."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    @classmethod
    def open(cls, home: Path) -> "AuditLog":
        return cls(open_database(home / "audit.sqlite3", MIGRATIONS))

    def close(self) -> None:
        self._database.close()

    def record(
        self, call: Call, outcome: str, duration_ms: float | None, payload: Json, *, row: int | None = None
    ) -> int | None:
        """Returns the row, so that a change can be entered before it runs and completed afterwards."""
        ending = (
            _target(call),
            outcome,
            duration_ms,
            _change_id(payload),
            payload.get("delivery_state"),
        )
        if row is not None:
            self._database.execute(
                "UPDATE calls SET target = ?, outcome = ?, duration_ms = ?, change_id = ?, delivery_state = ?"
                " WHERE id = ?",
                (*ending, row),
            )
            return row
        tool = call.tool
        if tool == "herdr_call" and isinstance(method := call.arguments.get("method"), str):
            tool = _text(f"{tool} {method}") or tool
        started = int(time.time() * 1000 - (duration_ms or 0))
        name = call.caller.name[:_MAX_TEXT].encode("utf-8", "backslashreplace").decode()
        return self._database.execute(
            "INSERT INTO calls (at_ms, connector_id, connector, via, tool, request_id,"
            " target, outcome, duration_ms, change_id, delivery_state) VALUES (?,?,?,?,?,?,?,?,?,?,?)",
            (started, call.caller.id, name, call.caller.via, tool, call.request_id, *ending),
        ).lastrowid

    def mark_interrupted(self) -> None:
        self._database.execute("UPDATE calls SET outcome = 'unknown' WHERE outcome = 'running'")

    def prune(self, before_ms: int) -> None:
        self._database.execute(
            """DELETE FROM calls WHERE id < max(
                (SELECT max(id) FROM calls) - ? + 1,
                coalesce((SELECT id FROM calls WHERE at_ms >= ? ORDER BY id LIMIT 1), 1 << 62)
            )""",
            (MAX_ROWS, before_ms),
        )

    def entries(
        self,
        *,
        limit: int = 50,
        after_id: int = 0,
        connector: str | None = None,
        tool: str | None = None,
        target: str | None = None,
        failed: bool = False,
        since_ms: int = 0,
    ) -> list[Json]:
        """The newest that match, oldest first. Text filters match any part, in any case."""
        rows = self._database.execute(
            """SELECT * FROM calls WHERE id > ? AND at_ms >= ?
                AND instr(lower(connector || ' ' || connector_id), lower(?))
                AND instr(lower(tool), lower(?)) AND instr(lower(coalesce(target, '')), lower(?))
                AND (NOT ? OR outcome NOT IN ('ok', 'replayed', 'running'))
                ORDER BY id DESC LIMIT ?""",
            (after_id, since_ms, connector or "", tool or "", target or "", failed, limit),
        ).fetchall()
        return [dict(row) for row in reversed(rows)]

    def follow(self, limit: int, filters: Json) -> Iterator[Json]:
        """The newest entries, then each new one for ever. A change seen running comes again when it ends."""
        after_id, running = 0, set[int]()
        while True:
            self._database.execute("BEGIN")  # one view, so nothing ends between the questions
            last_id = self._database.execute("SELECT coalesce(max(id), 0) FROM calls").fetchone()[0]
            still = {
                row[0] for row in self._database.execute("SELECT id FROM calls WHERE outcome = 'running'")
            }
            ended = running - still
            found = self.entries(limit=limit, after_id=min(ended, default=after_id + 1) - 1, **filters)
            self._database.execute("COMMIT")
            yield from (entry for entry in found if entry["id"] > after_id or entry["id"] in ended)
            after_id, running, limit = last_id, still, MAX_ROWS
            time.sleep(_FOLLOW_EVERY_S)
