"""A root's mirror: one SQLite file with a deflated copy of its files as the last checkpoint saw them."""

import fcntl
import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from herdr_mcp.workstation.undo.snapshots import FileSnapshot, format_attributes
from herdr_mcp.workstation.undo.store import snapshot_from

_SUFFIX = ".v1.sqlite3"  # a mirror is only a copy, so another format simply takes another name
_SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    CREATE TABLE folders (
        path BLOB PRIMARY KEY, own_stamp INTEGER, stamp INTEGER, names BLOB, subfolders BLOB) WITHOUT ROWID;
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, folder BLOB, name BLOB, stamp INTEGER, fingerprint TEXT,
        mode INTEGER, attributes TEXT, content BLOB);
    CREATE INDEX entries_in_folder ON entries (folder);
    COMMIT;
"""
ROW_BYTES = 300  # what an entry takes besides its content
_LOCK_POLL_S = 0.005


class MirroredFolder(NamedTuple):
    """What lets a scan pass over a folder in which nothing has changed. A stamp of None matches nothing."""

    own_stamp: int | None  # of the folder itself: while it holds, so do the names
    stamp: int | None  # of all that is in it
    names: bytes | None  # joined by NUL; None if the folder couldn't be read
    subfolders: bytes  # those that are kept, likewise


class MirroredFile(NamedTuple):
    """What the mirror knows of one file, apart from its content."""

    id: int
    stamp: int | None
    fingerprint: str
    mode: int | None


class Mirror:
    """One open mirror. A folder's key is its path below the root with a leading slash, or empty."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database

    def listings(self) -> dict[bytes, MirroredFolder]:
        return {row[0]: MirroredFolder(*row[1:]) for row in self._db.execute("SELECT * FROM folders")}

    def entries(self, folder: bytes) -> dict[bytes, MirroredFile]:
        query = "SELECT name, id, stamp, fingerprint, mode FROM entries WHERE folder = ?"
        return {row[0]: MirroredFile(*row[1:]) for row in self._db.execute(query, (folder,))}

    def snapshot(self, entry_id: int) -> FileSnapshot:
        query = "SELECT fingerprint, attributes, content FROM entries WHERE id = ?"
        ((stored_fingerprint, attributes, deflated),) = self._db.execute(query, (entry_id,))
        snapshot = snapshot_from(stored_fingerprint, attributes, b"")
        if snapshot.is_folder:
            return snapshot
        with suppress(zlib.error, TypeError):
            if hashlib.sha256(content := zlib.decompress(deflated)).hexdigest() == snapshot.sha256:
                return snapshot_from(stored_fingerprint, attributes, content)
        raise sqlite3.DatabaseError("a kept file is damaged")

    def content_bytes(self, entry_id: int) -> int:
        query = "SELECT coalesce(length(content), 0) FROM entries WHERE id = ?"
        return int(self._db.execute(query, (entry_id,)).fetchone()[0])

    def size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self._db.execute(query).fetchone()[0])

    def add(
        self, folder: bytes, name: bytes, entry: MirroredFile, kept: FileSnapshot | None, deflated: bytes
    ) -> MirroredFile:
        """Add an entry, beside any older one of that name until `remove` takes that."""
        row = (folder, name, *entry[1:], format_attributes(kept.attributes) if kept else None, deflated)
        entry_id = self._db.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
        return entry._replace(id=entry_id or 0)

    def remove(self, entry_ids: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM entries WHERE id = ?", ((entry_id,) for entry_id in entry_ids))

    def set_listings(self, listings: dict[bytes, MirroredFolder | None]) -> None:
        for path, listing in listings.items():
            if listing:
                self._db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?, ?, ?, ?)", (path, *listing))
            else:
                self._db.execute("DELETE FROM folders WHERE path = ?", (path,))


class Mirrors:
    """The folder that holds every root's mirror."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "checkpoints"

    def exists(self, root: str) -> bool:
        return self._path(root).exists()

    @contextmanager
    def lock(self, root: str, deadline: float) -> Iterator[None]:
        """Take turns at a root with other threads and processes. Raises TimeoutError at the deadline."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with _locked(self._path(root), deadline):
            yield

    @contextmanager
    def open(self, root: str) -> Iterator[Mirror]:
        """Yield a root's mirror in one transaction. Hold its lock. A damaged mirror is dropped."""
        path = self._path(root)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        os.utime(descriptor)  # which marks it as in use
        os.close(descriptor)
        try:
            with closing(sqlite3.connect(path, isolation_level=None)) as database:
                # No sync: after a power cut, a copy that is damaged is noticed and made again.
                database.execute("PRAGMA synchronous = OFF")
                if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
                    database.executescript(_SCHEMA)
                database.execute("BEGIN")
                yield Mirror(database)
                database.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            if not isinstance(error, sqlite3.OperationalError):
                _delete(path)
            raise

    def size_of(self, roots: Iterable[str]) -> int:
        paths = set(map(self._path, roots))
        return sum(status.st_size for path, status in self._by_last_use() if path in paths)

    def prune(self, in_use: Iterable[str], max_bytes: int, oldest_ms: int = 0) -> None:
        """Drop the mirrors that were used least recently, other than those of `in_use`, until all fit."""
        spared, mirrors = set(map(self._path, in_use)), self._by_last_use()
        excess = sum(status.st_size for _, status in mirrors) - max_bytes
        for path, status in mirrors:
            if path not in spared and (excess > 0 or status.st_mtime * 1000 < oldest_ms):
                with suppress(OSError), _locked(path, deadline=0):
                    if path.stat().st_mtime_ns == status.st_mtime_ns:  # or a command has just started there
                        _delete(path)
                        excess -= status.st_size

    def _by_last_use(self) -> list[tuple[Path, os.stat_result]]:
        found = []
        for path in self._folder.glob("*.sqlite3"):
            with suppress(FileNotFoundError):
                found.append((path, path.stat()))
        return sorted(found, key=lambda mirror: mirror[1].st_mtime_ns)

    def _path(self, root: str) -> Path:
        return self._folder / (hashlib.sha256(os.fsencode(root)).hexdigest()[:24] + _SUFFIX)


@contextmanager
def _locked(mirror: Path, deadline: float) -> Iterator[None]:
    descriptor = os.open(mirror.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(_LOCK_POLL_S)
        yield
    finally:
        os.close(descriptor)


def _delete(mirror: Path) -> None:
    mirror.unlink(missing_ok=True)
    Path(f"{mirror}-journal").unlink(missing_ok=True)
