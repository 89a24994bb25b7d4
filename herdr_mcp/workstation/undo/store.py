"""`undo.sqlite3`: each change, with what it replaced. Paths are stored as bytes, since not all are text."""

import json
import os
import secrets
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path

from herdr_mcp.contract.migrations import Migration
from herdr_mcp.contract.results import Json
from herdr_mcp.core.database import open_database, transaction
from herdr_mcp.core.redaction import printable
from herdr_mcp.workstation.undo.records import Change, ChangedFile, Origin, Run
from herdr_mcp.workstation.undo.snapshots import (
    FOLDER,
    FileSnapshot,
    fingerprint,
    format_attributes,
    parse_attributes,
)
from herdr_mcp.workstation.undo.steps import FileStep

_MIGRATIONS = (
    Migration(
        (
            """CREATE TABLE changes (
                number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, at_ms INTEGER NOT NULL,
                root BLOB NOT NULL, tool TEXT NOT NULL, caller TEXT NOT NULL,
                state TEXT NOT NULL,  -- pending, applied or undone
                undoes TEXT,
                folders TEXT NOT NULL,  -- JSON: those that the change created
                bytes_before INTEGER NOT NULL,  -- running totals, so that pruning adds nothing up
                bytes_after INTEGER NOT NULL)""",
            """CREATE TABLE files (
                change INTEGER NOT NULL, position INTEGER NOT NULL, path BLOB NOT NULL,
                old TEXT, new TEXT,  -- fingerprints; NULL is no file
                new_mode INTEGER, old_attributes TEXT, old_content BLOB,
                PRIMARY KEY (change, position))""",
            "CREATE INDEX files_written ON files (path, new)",
            "CREATE INDEX changes_pending ON changes (state) WHERE state = 'pending'",
            # The new content of a file that is being rewritten in place, by which a torn write is known.
            "CREATE TABLE rewrites (change INTEGER NOT NULL, path BLOB NOT NULL, content BLOB NOT NULL)",
        )
    ),
    Migration(
        (
            "ALTER TABLE changes ADD COLUMN caller_id TEXT",
            "ALTER TABLE changes ADD COLUMN chat_id TEXT",
            "ALTER TABLE changes ADD COLUMN run_key TEXT",
            "ALTER TABLE changes ADD COLUMN shared_with TEXT",  # JSON
            "ALTER TABLE changes ADD COLUMN flips TEXT",  # JSON: the changes whose state an undo reversed
            "ALTER TABLE files ADD COLUMN new_content BLOB",  # deflated, and only for showing a diff
            "CREATE INDEX changes_of_run ON changes (run_key) WHERE run_key IS NOT NULL",
            "CREATE TABLE runs (key TEXT PRIMARY KEY, ended_ms INTEGER, fields TEXT NOT NULL)",
            "CREATE INDEX runs_by_end ON runs (ended_ms)",
            "CREATE TABLE pruned (until_ms INTEGER NOT NULL)",
            "INSERT INTO pruned VALUES (0)",
        )
    ),
)
MAX_DIFFED_BYTES = 1024 * 1024
_ROW_BYTES = 512  # what a file's rows take besides its content
_MAX_RUNS = 20_000

# A path's change, with what it replaced and the content that it brought, where that is known.
FileRecord = tuple[ChangedFile, FileSnapshot | None, bytes | None]


class Store:
    """Reads and writes the tables. Callers hold the history's lock."""

    def __init__(self, home: Path) -> None:
        self._db = open_database(home / "undo.sqlite3", _MIGRATIONS)
        self._db.execute("PRAGMA journal_size_limit = 4194304")

    def close(self) -> None:
        self._db.close()

    def begin(
        self, at_ms: int, origin: Origin, steps: list[FileStep], folders: list[str], flips: set[str]
    ) -> Change:
        """Record a change that is about to be made."""
        records = ((_changed_file(s), s.before, s.after.content if s.after else None) for s in steps)
        columns = {"state": "pending", "folders": json.dumps(folders), "flips": json.dumps(sorted(flips))}
        return self._insert(at_ms, origin, records, columns)

    def record(self, at_ms: int, run: Run, records: Iterable[FileRecord], shared_with: list[Json]) -> Change:
        """Record a change that a command or an agent has made."""
        columns = {"state": "applied", "folders": "[]", "shared_with": json.dumps(shared_with)}
        return self._insert(at_ms, run.origin, records, columns | {"run_key": run.key})

    def secure(self, change: Change, rewrites: list[FileStep]) -> None:
        """Note these rewrites, and make everything recorded so far survive a power cut."""
        rows = [
            (change.number, os.fsencode(step.path), step.after.content) for step in rewrites if step.after
        ]
        self._db.execute("PRAGMA synchronous = FULL")
        try:
            with transaction(self._db):
                # A commit that writes nothing would sync nothing.
                self._db.executemany(
                    "INSERT INTO rewrites VALUES (?, ?, ?)", rows or [(change.number, b"", b"")]
                )
        finally:
            self._db.execute("PRAGMA synchronous = NORMAL")

    def finish(self, change: Change) -> None:
        """Let a pending change stand."""
        with transaction(self._db):
            self._db.execute("DELETE FROM rewrites WHERE change = ?", (change.number,))
            self._db.execute("UPDATE changes SET state = 'applied' WHERE number = ?", (change.number,))
            self._db.executemany(
                "UPDATE changes SET state = CASE state WHEN 'applied' THEN 'undone' ELSE 'applied' END"
                " WHERE id = ?",
                ((change_id,) for change_id in self.flips(change.id)),
            )

    def flips(self, change_id: str) -> set[str]:
        """Return the changes that this one undid or brought back."""
        flipped: set[str] = set()
        query = "SELECT flips, undoes FROM changes WHERE id = ?"
        while (row := self._db.execute(query, (change_id,)).fetchone()) and row["undoes"]:
            if row["flips"]:
                return flipped ^ set(json.loads(row["flips"]))
            flipped.add(change_id := row["undoes"])  # the first release kept only this chain
        return flipped

    def forget(self, change: Change) -> None:
        with transaction(self._db):
            self._db.execute("DELETE FROM rewrites WHERE change = ?", (change.number,))
            self._delete("=", change.number)

    def prune(self, oldest_ms: int, max_bytes: int) -> None:
        """Drop the oldest changes until the rest fit. The newest is never dropped for its size alone."""
        total, last = self._total(), None
        rows = self._db.execute("SELECT number, at_ms, state, bytes_before, bytes_after FROM changes")
        for number, at_ms, state, bytes_before, bytes_after in rows:
            fits = total - bytes_before <= max_bytes or bytes_after == total
            if state == "pending" or (fits and at_ms >= oldest_ms):
                break
            last = number, at_ms
        rows.close()
        if last is not None:
            with transaction(self._db):
                self._delete("<=", last[0])
                self._db.execute("UPDATE pruned SET until_ms = ?", (last[1],))
        self._db.execute("DELETE FROM runs WHERE ended_ms < ?", (oldest_ms,))

    def version(self) -> str:
        """Return a text that differs whenever the timeline does."""
        query = (
            "SELECT (SELECT min(number) FROM changes), (SELECT id FROM changes ORDER BY number DESC LIMIT 1),"
            " (SELECT max(ended_ms) FROM runs)"
        )
        return "/".join(map(str, self._db.execute(query).fetchone()))

    def pruned_until_ms(self) -> int:
        """Return the time of the newest change that was dropped, or 0."""
        return int(self._db.execute("SELECT until_ms FROM pruned").fetchone()[0])

    def get(self, change_id: str) -> Change | None:
        found = self._select("id = ?", change_id) if change_id.isascii() else []
        return found[0] if found else None

    def state(self, change_id: str) -> str | None:
        """Return a change's state, or None if it is no longer kept."""
        row = self._db.execute("SELECT state FROM changes WHERE id = ?", (change_id,)).fetchone()
        return row["state"] if row else None

    def pending(self) -> list[Change]:
        return self._select("state = 'pending'")

    def of_run(self, key: str) -> list[Change]:
        """Return a run's changes, oldest first."""
        return self._select("run_key = ? ORDER BY number", key)

    def newest_first(self, below: int) -> Iterator[Change]:
        query = "SELECT * FROM changes WHERE number < ? AND state != 'pending' ORDER BY number DESC LIMIT 100"
        while rows := self._db.execute(query, (below,)).fetchall():
            yield from map(self._change, rows)
            below = rows[-1]["number"]

    def writers(self, path: str, content: str | None) -> list[tuple[str | None, list[Json]]]:
        """Return the run (None for a file tool) and the sharers of each standing change that wrote this.

        An undo doesn't count: what it brings back may be the owner's own work.
        """
        query = (
            "SELECT run_key, shared_with FROM files JOIN changes ON number = change"
            " WHERE path = ? AND new = ? AND undoes IS NULL AND state = 'applied'"
        )
        rows = self._db.execute(query, (os.fsencode(path), content)).fetchall()
        return [(run_key, json.loads(shared_with or "[]")) for run_key, shared_with in rows]

    def has_recorded(self, file: ChangedFile, since_ms: int) -> bool:
        """Return whether the newest record of this path, if it is that recent, already has its new state."""
        row = self._db.execute(
            "SELECT number, new, new_mode, at_ms FROM files JOIN changes ON number = change"
            " WHERE path = ? ORDER BY number DESC LIMIT 1",
            (os.fsencode(file.path),),
        ).fetchone()
        if not row or row["at_ms"] < since_ms or (row["new"], row["new_mode"]) != (file.new, file.new_mode):
            return False
        # A folder that a file tool has made there since has no row of its own.
        query = "SELECT 1 FROM changes WHERE number > ? AND instr(folders, ?)"
        return not self._db.execute(query, (row["number"], json.dumps(file.path))).fetchall()

    def replaced(self, change: Change, position: int) -> FileSnapshot | None:
        query = "SELECT old, old_attributes, old_content FROM files WHERE change = ? AND position = ?"
        ((old, attributes, content),) = self._db.execute(query, (change.number, position))
        return old and snapshot_from(old, attributes, content)

    def brought(self, change: Change, position: int) -> bytes | None:
        """Return the content that a change gave a file, if it was kept or a later change replaced it."""
        query = "SELECT path, new, new_content FROM files WHERE change = ? AND position = ?"
        ((path, new, deflated),) = self._db.execute(query, (change.number, position))
        if deflated is not None:
            return zlib.decompress(deflated)
        query = "SELECT old_content FROM files WHERE path = ? AND old = ? LIMIT 1"
        row = self._db.execute(query, (path, new)).fetchone()
        return row["old_content"] if row else None

    def rewrite(self, change: Change, path: str) -> bytes | None:
        query = "SELECT content FROM rewrites WHERE change = ? AND path = ?"
        row = self._db.execute(query, (change.number, os.fsencode(path))).fetchone()
        return row["content"] if row else None

    def save_run(self, run: Run) -> None:
        row = self._db.execute(
            "INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", (run.key, run.ended_ms, json.dumps(asdict(run)))
        ).lastrowid
        if run.ended_ms and row and row > _MAX_RUNS:
            self._db.execute("DELETE FROM runs WHERE rowid < ? AND ended_ms NOT NULL", (row - _MAX_RUNS,))

    def forget_run(self, key: str) -> None:
        self._db.execute("DELETE FROM runs WHERE key = ?", (key,))

    def run(self, key: str | None) -> Run | None:
        return next(iter(self._runs("key = ?", key)), None) if key else None

    def open_runs(self) -> list[Run]:
        """Return the runs that haven't ended, oldest first."""
        return sorted(self._runs("ended_ms IS NULL"), key=lambda run: run.started_ms)

    def runs_without_changes(self, since_ms: int, limit: int) -> list[Run]:
        """Return the newest runs that have something to tell and nothing to undo, such as a moved branch."""
        unchanged = "NOT EXISTS (SELECT 1 FROM changes WHERE run_key = key)"
        return self._runs(f"ended_ms >= ? AND {unchanged} ORDER BY ended_ms DESC LIMIT ?", since_ms, limit)

    def _runs(self, condition: str, *values: object) -> list[Run]:
        rows = self._db.execute(f"SELECT fields FROM runs WHERE {condition}", values).fetchall()
        return [_parse_run(row["fields"]) for row in rows]

    def _insert(self, at_ms: int, origin: Origin, records: Iterable[FileRecord], columns: Json) -> Change:
        change_id = f"chg_{secrets.token_hex(6)}"
        with transaction(self._db):
            total = self._total()
            columns |= origin._asdict() | {"id": change_id, "at_ms": at_ms}
            columns |= {"bytes_before": total, "bytes_after": total, "root": os.fsencode(origin.root)}
            columns |= {
                "caller": printable(origin.caller),
                "chat_id": printable(origin.chat_id or "") or None,
            }
            number = self._db.execute(
                f"INSERT INTO changes ({', '.join(columns)}) VALUES (:{', :'.join(columns)})", columns
            ).lastrowid
            for position, (file, old, new_content) in enumerate(records):
                kept = (format_attributes(old.attributes), old.content) if old else (None, None)
                deflated = _deflated_for_diff(new_content)
                self._db.execute(
                    "INSERT INTO files (change, position, path, old, new, new_mode, old_attributes,"
                    " old_content, new_content) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (number, position, os.fsencode(file.path), *file[1:3], file.new_mode, *kept, deflated),
                )
                total += _ROW_BYTES + len(kept[1] or b"") + len(deflated or b"")
            self._db.execute("UPDATE changes SET bytes_after = ? WHERE number = ?", (total, number))
            return self._select("number = ?", number)[0]

    def _total(self) -> int:
        rows = self._db.execute("SELECT bytes_after FROM changes ORDER BY number DESC LIMIT 1").fetchall()
        return int(rows[0][0]) if rows else 0

    def _delete(self, comparison: str, number: int) -> None:
        self._db.execute(f"DELETE FROM files WHERE change {comparison} ?", (number,))
        self._db.execute(f"DELETE FROM changes WHERE number {comparison} ?", (number,))

    def _select(self, condition: str, *values: object) -> list[Change]:
        rows = self._db.execute(f"SELECT * FROM changes WHERE {condition}", values).fetchall()
        return list(map(self._change, rows))

    def _change(self, row: sqlite3.Row) -> Change:
        query = (
            "SELECT path, old, new, json_extract(old_attributes, '$.mode'), new_mode FROM files"
            " WHERE change = ? ORDER BY position"
        )
        files = [ChangedFile(os.fsdecode(path), *rest) for path, *rest in self._db.execute(query, (row[0],))]
        return Change(
            number=row["number"],
            id=row["id"],
            at_ms=row["at_ms"],
            origin=Origin(os.fsdecode(row["root"]), *(row[name] for name in Origin._fields[1:])),
            state=row["state"],
            folders=json.loads(row["folders"]),
            files=files,
            run_key=row["run_key"],
            shared_with=json.loads(row["shared_with"] or "[]"),
        )


def snapshot_from(stored_fingerprint: str, attributes: str | None, content: bytes) -> FileSnapshot:
    """Put a snapshot together again from its stored parts."""
    kind, _, sha256 = stored_fingerprint.rpartition(":")
    is_folder = stored_fingerprint == FOLDER
    return FileSnapshot(content, sha256, parse_attributes(attributes), kind == "symlink", is_folder=is_folder)


def _parse_run(text: str) -> Run:
    """Read a stored run, without any field that a later release added."""
    fields = {name: value for name, value in json.loads(text).items() if name in Run.__slots__}
    fields["origin"] = Origin(*fields["origin"][: len(Origin._fields)])
    return Run(**fields)


def _changed_file(step: FileStep) -> ChangedFile:
    before, after = step.before, step.after
    modes = (before.mode if before else None, after.mode if after else None)
    return ChangedFile(step.path, fingerprint(before), fingerprint(after), *modes)


def _deflated_for_diff(content: bytes | None) -> bytes | None:
    return None if content is None or len(content) > MAX_DIFFED_BYTES else zlib.compress(content, 1)
