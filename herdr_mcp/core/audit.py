"""The record of every call that reached the runtime: who, what, where and how it ended.

It holds a command's text, less its secrets, but never a file's content or a prompt.
"""

import shlex
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from herdr_mcp.contract.effects import effect_of
from herdr_mcp.contract.migrations import Migration
from herdr_mcp.contract.results import Json
from herdr_mcp.core.call import Call
from herdr_mcp.core.database import open_database, open_read_only
from herdr_mcp.core.redaction import redact, redact_command

_STARTS_A_COMMAND = "tool IN ('herdr_exec', 'herdr_exec_start')"
_STARTS_A_TASK = (
    "tool IN ('herdr_prompt', 'herdr_call herdr_mcp.agent.start', 'prompt_herdr_agent', 'start_herdr_agent',"
    " 'resume_herdr_agent')"
)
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
    ),
    Migration(
        [
            "ALTER TABLE calls ADD COLUMN chat_id TEXT",
            "ALTER TABLE calls ADD COLUMN command TEXT",
            "ALTER TABLE calls ADD COLUMN exit_code INTEGER",
            f"CREATE INDEX commands ON calls (request_id) WHERE {_STARTS_A_COMMAND}",
        ]
    ),
    Migration([f"CREATE INDEX tasks ON calls (request_id) WHERE {_STARTS_A_TASK}"]),
]
MAX_ROWS = 1_000_000
_PRUNE_BATCH = 5000
_MAX_TEXT = 300
_MAX_COMMAND = 4000
_FOLLOW_EVERY_S = 0.25
_TARGET_ARGUMENTS = ("path", "root", "project_root", "target", "session_id")


def _storable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def _text(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return _storable(redact(value[: 4 * _MAX_TEXT])[:_MAX_TEXT])


def _tool(call: Call) -> str:
    method = call.arguments.get("method")
    if call.tool in ("herdr_call", "herdr_inspect") and method and isinstance(method, str):
        return _text(f"{call.tool} {method}") or call.tool
    return call.tool


def _target(call: Call) -> str | None:
    named = (call.arguments[name] for name in _TARGET_ARGUMENTS if name in call.arguments)
    return _text(call.target or next(named, None))


def _asked_command(call: Call) -> str:
    """Return the command in a call's arguments, which may be invalid: a refused one is logged too."""
    if call.tool not in ("herdr_exec", "herdr_exec_start"):
        return ""
    command, steps = call.arguments.get("command"), call.arguments.get("steps")
    if command and isinstance(command, str):
        return command
    try:
        return " && ".join(shlex.join([step["program"], *(step.get("args") or ())]) for step in steps or ())
    except (TypeError, KeyError):
        return ""


def _command(call: Call) -> str | None:
    whole = call.command or _asked_command(call)
    if not whole:
        return None
    text = redact_command(whole[: 2 * _MAX_COMMAND])
    if len(text) > _MAX_COMMAND or len(whole) > 2 * _MAX_COMMAND:
        text = f"{text[:_MAX_COMMAND]} [cut: {len(whole)} characters in all]"
    return _storable(text)


def _effects(call: Call, payload: Json) -> tuple[str | None, int | None]:
    """Return the change and the exit code that are this call's own, and not those it only reported."""
    if not effect_of(call.tool, call.arguments).changes:
        return None, None
    result = payload.get("result")  # where a method of herdr_call puts its answer
    answer = result if isinstance(result, dict) else payload
    exit_code = payload.get("exit_code") if call.exit_code is None else call.exit_code
    return _text(call.change_id or answer.get("change_id")), exit_code


class AuditLog:
    """The audit log's storage. Its methods wait for the disk, so call them from a thread.

    An entry's `outcome` is ok, replayed, cancelled, running, unknown (the runtime died) or an error code.
    """

    def __init__(self, database: sqlite3.Connection, *, commands: bool = True) -> None:
        self.database = database
        self._keeps_commands = commands

    @classmethod
    def open(cls, home: Path, *, commands: bool = True) -> "AuditLog":
        return cls(open_database(home / "audit.sqlite3", MIGRATIONS), commands=commands)

    def close(self) -> None:
        self.database.close()

    def record(
        self, call: Call, outcome: str, duration_ms: float | None, payload: Json, *, row: int | None = None
    ) -> int | None:
        """Enter a call, or complete `row`, and return the row. A change is entered before it runs."""
        command = _command(call) if self._keeps_commands else None
        ending = (_target(call), outcome, duration_ms, payload.get("delivery_state"), command)
        effects = _effects(call, payload)
        if row is not None:
            self.database.execute(
                "UPDATE calls SET target = ?, outcome = ?, duration_ms = ?, delivery_state = ?, command = ?,"
                " change_id = coalesce(?, change_id), exit_code = coalesce(?, exit_code) WHERE id = ?",
                (*ending, *effects, row),
            )
            return row
        started = int(time.time() * 1000 - (duration_ms or 0))
        caller = (call.caller.id, _storable(call.caller.name[:_MAX_TEXT]), call.caller.via)
        return self.database.execute(
            "INSERT INTO calls (at_ms, connector_id, connector, via, chat_id, tool, request_id, target,"
            " outcome, duration_ms, delivery_state, command, change_id, exit_code)"
            " VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            (started, *caller, _text(call.chat_id), _tool(call), call.request_id, *ending, *effects),
        ).lastrowid

    def command_ended(self, request_id: str, exit_code: int | None, change_id: str | None) -> None:
        """Add a command's ending to the entry of the call that started it."""
        self.database.execute(
            "UPDATE calls SET exit_code = coalesce(?, exit_code), change_id = coalesce(?, change_id)"
            f" WHERE id = (SELECT min(id) FROM calls WHERE request_id = ? AND {_STARTS_A_COMMAND})",
            (exit_code, change_id, request_id),
        )

    def task_changed(self, request_id: str, change_id: str) -> None:
        """Add an agent's change to the entry of the call that gave it its task."""
        self.database.execute(
            "UPDATE calls SET change_id = ?"
            f" WHERE id = (SELECT min(id) FROM calls WHERE request_id = ? AND {_STARTS_A_TASK})",
            (change_id, request_id),
        )

    def mark_interrupted(self) -> None:
        """Mark the changes that a crash cut off."""
        self.database.execute("UPDATE calls SET outcome = 'unknown' WHERE outcome = 'running'")

    def prune(self, before_ms: int) -> bool:
        """Forget a batch of old or surplus entries; True if there may be more."""
        # Each entry goes by its own date, so that one from a wrong clock shields no others.
        deleted = self.database.execute(
            """DELETE FROM calls WHERE id IN (
                SELECT id FROM calls WHERE at_ms < ? OR id <= (SELECT max(id) FROM calls) - ? LIMIT ?
            )""",
            (before_ms, MAX_ROWS, _PRUNE_BATCH),
        )
        return deleted.rowcount == _PRUNE_BATCH

    def entries(
        self,
        *,
        limit: int = 50,
        after_id: int = 0,
        connector: str | None = None,
        tool: str | None = None,
        target: str | None = None,
        chat: str | None = None,
        command: str | None = None,
        failed: bool = False,
        since_ms: int = 0,
    ) -> list[Json]:
        """Return the newest entries that match, oldest first. Text filters match any part, in any case."""
        texts = {
            "connector || ' ' || connector_id": connector,
            "tool": tool,
            "target": target,
            "chat_id": chat,
            "command": command,
        }
        # Only the filters in use are named, so that a log can be read before it is migrated.
        wanted = {column: text for column, text in texts.items() if text}
        matching = "".join(f" AND instr(lower({column}), lower(?))" for column in wanted)
        rows = self.database.execute(
            f"""SELECT * FROM calls WHERE id > ? AND at_ms >= ?{matching}
                AND (NOT ? OR outcome NOT IN ('ok', 'replayed', 'running')) ORDER BY id DESC LIMIT ?""",
            (after_id, since_ms, *wanted.values(), failed, limit),
        ).fetchall()
        return [dict(row) for row in reversed(rows)]

    def follow(self, limit: int, filters: Json) -> Iterator[Json]:
        """Yield the newest entries, then each new one. A change seen running comes again when it ends."""
        after_id, running = 0, set[int]()
        while True:
            self.database.execute("BEGIN")  # one view, so nothing ends between the questions
            last_id = self.database.execute("SELECT coalesce(max(id), 0) FROM calls").fetchone()[0]
            still = {
                row[0] for row in self.database.execute("SELECT id FROM calls WHERE outcome = 'running'")
            }
            ended = running - still
            found = self.entries(limit=limit, after_id=min(ended, default=after_id + 1) - 1, **filters)
            self.database.execute("COMMIT")
            yield from (entry for entry in found if entry["id"] > after_id or entry["id"] in ended)
            after_id, running, limit = last_id, still, MAX_ROWS
            time.sleep(_FOLLOW_EVERY_S)


def recent_calls(home: Path, limit: int, *, failed: bool = False, since_ms: int = 0) -> list[Json]:
    """Read the newest entries without migrating the log or leaving a file behind. Empty on any failure."""
    try:
        with closing(open_read_only(home / "audit.sqlite3")) as database:
            return AuditLog(database).entries(limit=limit, failed=failed, since_ms=since_ms)
    except sqlite3.Error:
        return []
