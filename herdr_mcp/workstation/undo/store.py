"""`undo.sqlite3`: each change, with what it replaced. Paths are stored as bytes, since not all are text."""

import base64
import json
import os
import secrets
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from herdr_mcp.contract.migrations import Migration
from herdr_mcp.core.database import open_database, transaction
from herdr_mcp.core.redaction import printable
from herdr_mcp.workstation.undo.snapshots import Attributes, Snapshot, fingerprint
from herdr_mcp.workstation.undo.steps import Step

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
)
_ROW_BYTES = 512  # what a file's rows take besides its content


class Origin(NamedTuple):
    root: str
    tool: str
    caller: str
    undoes: str | None = None


class ChangedFile(NamedTuple):
    path: str
    old: str | None
    new: str | None
    new_mode: int | None


@dataclass(frozen=True, slots=True)
class Change:
    number: int
    id: str
    at_ms: int
    origin: Origin
    state: str
    folders: list[str]
    files: list[ChangedFile]


class Store:
    def __init__(self, home: Path) -> None:
        self._db = open_database(home / "undo.sqlite3", _MIGRATIONS)
        self._db.execute("PRAGMA journal_size_limit = 4194304")

    def close(self) -> None:
        self._db.close()

    def begin(self, at_ms: int, origin: Origin, steps: list[Step], folders: list[str]) -> Change:
        change_id = f"chg_{secrets.token_hex(6)}"
        size = sum(_ROW_BYTES + (len(step.before.content) if step.before else 0) for step in steps)
        files = list(map(_changed_file, steps))
        with transaction(self._db):
            total = self._total()
            who = (os.fsencode(origin.root), origin.tool, printable(origin.caller), origin.undoes)
            number = self._db.execute(
                "INSERT INTO changes (id, at_ms, root, tool, caller, undoes, folders, bytes_before,"
                " bytes_after, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending')",
                (change_id, at_ms, *who, json.dumps(folders), total, total + size),
            ).lastrowid
            self._db.executemany(
                "INSERT INTO files (change, position, path, old, new, new_mode, old_attributes, old_content)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    (number, position, os.fsencode(file.path), *file[1:], *_kept(step.before))
                    for position, (file, step) in enumerate(zip(files, steps, strict=True))
                ),
            )
        assert number is not None
        return Change(number, change_id, at_ms, origin, "pending", folders, files)

    def secure(self, change: Change, rewrites: list[Step]) -> None:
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
        with transaction(self._db):
            self._db.execute("DELETE FROM rewrites WHERE change = ?", (change.number,))
            target: str | None = change.id
            state = "applied"
            while target:  # undoing an undo brings back the change that it undid
                self._db.execute("UPDATE changes SET state = ? WHERE id = ?", (state, target))
                row = self._db.execute("SELECT undoes FROM changes WHERE id = ?", (target,)).fetchone()
                target, state = row and row["undoes"], "undone" if state == "applied" else "applied"

    def forget(self, change: Change) -> None:
        with transaction(self._db):
            self._db.execute("DELETE FROM rewrites WHERE change = ?", (change.number,))
            self._delete("=", change.number)

    def prune(self, oldest_ms: int, max_bytes: int) -> None:
        """The newest change is never dropped for its size alone."""
        total, last = self._total(), None
        rows = self._db.execute("SELECT number, at_ms, state, bytes_before, bytes_after FROM changes")
        for number, at_ms, state, bytes_before, bytes_after in rows:
            fits = total - bytes_before <= max_bytes or bytes_after == total
            if state == "pending" or (fits and at_ms >= oldest_ms):
                break
            last = number
        rows.close()
        if last is not None:
            with transaction(self._db):
                self._delete("<=", last)

    def get(self, change_id: str) -> Change | None:
        row = self._db.execute("SELECT * FROM changes WHERE id = ?", (change_id,)).fetchone()
        return self._change(row) if row else None

    def pending(self) -> list[Change]:
        return list(map(self._change, self._db.execute("SELECT * FROM changes WHERE state = 'pending'")))

    def newest_first(self, below: int) -> Iterator[Change]:
        query = "SELECT * FROM changes WHERE number < ? AND state != 'pending' ORDER BY number DESC LIMIT 100"
        while rows := self._db.execute(query, (below,)).fetchall():
            yield from map(self._change, rows)
            below = rows[-1]["number"]

    def wrote(self, path: str, content: str | None) -> bool:
        """An undo doesn't count: what it brings back may be the owner's own work."""
        query = (
            "SELECT 1 FROM files JOIN changes ON number = change"
            " WHERE path = ? AND new = ? AND undoes IS NULL AND state = 'applied' LIMIT 1"
        )
        return bool(self._db.execute(query, (os.fsencode(path), content)).fetchall())

    def replaced(self, change: Change, position: int) -> Snapshot | None:
        query = "SELECT old, old_attributes, old_content FROM files WHERE change = ? AND position = ?"
        ((old, attributes, content),) = self._db.execute(query, (change.number, position))
        if old is None:
            return None
        kind, _, sha256 = old.rpartition(":")
        return Snapshot(content, sha256, attributes and _parse_attributes(attributes), is_symlink=bool(kind))

    def rewrite(self, change: Change, path: str) -> bytes | None:
        query = "SELECT content FROM rewrites WHERE change = ? AND path = ?"
        row = self._db.execute(query, (change.number, os.fsencode(path))).fetchone()
        return row["content"] if row else None

    def _total(self) -> int:
        rows = self._db.execute("SELECT bytes_after FROM changes ORDER BY number DESC LIMIT 1").fetchall()
        return int(rows[0][0]) if rows else 0

    def _delete(self, comparison: str, number: int) -> None:
        self._db.execute(f"DELETE FROM files WHERE change {comparison} ?", (number,))
        self._db.execute(f"DELETE FROM changes WHERE number {comparison} ?", (number,))

    def _change(self, row: sqlite3.Row) -> Change:
        query = "SELECT path, old, new, new_mode FROM files WHERE change = ? ORDER BY position"
        files = [ChangedFile(os.fsdecode(path), *rest) for path, *rest in self._db.execute(query, (row[0],))]
        origin = Origin(os.fsdecode(row["root"]), row["tool"], row["caller"], row["undoes"])
        return Change(
            row[0], row["id"], row["at_ms"], origin, row["state"], json.loads(row["folders"]), files
        )


def _changed_file(step: Step) -> ChangedFile:
    new_mode = step.after.attributes.mode if step.after and step.after.attributes else None
    return ChangedFile(step.path, fingerprint(step.before), fingerprint(step.after), new_mode)


def _kept(old: Snapshot | None) -> tuple[str | None, bytes | None]:
    if old is None:
        return None, None
    return _format_attributes(old.attributes) if old.attributes else None, old.content


def _format_attributes(attributes: Attributes) -> str:
    extended = {name: base64.b64encode(value).decode() for name, value in attributes.extended.items()}
    return json.dumps(attributes._asdict() | {"extended": extended})


def _parse_attributes(text: str) -> Attributes:
    data = json.loads(text)
    extended = {name: base64.b64decode(value) for name, value in data["extended"].items()}
    return Attributes(data["mode"], data["uid"], data["gid"], extended, tuple(data["identity"]))
