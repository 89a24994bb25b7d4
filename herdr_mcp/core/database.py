"""Opening a private SQLite file at its current schema, and saying what to do about a damaged one."""

import os
import shlex
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from herdr_mcp.contract.migrations import Migration, SchemaTooNew, migrate, schema_version
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import private_dir

LOCK_WAIT_S = 10

# For each database: what it holds, and what follows from starting again without it.
_CONTENTS = {
    "journal.sqlite3": (
        "the recent changes' results and idempotency keys",
        "A change that is sent again with an old key would run again.",
    ),
    "audit.sqlite3": ("the audit log of past calls", "Only that record is lost."),
    "tokens.sqlite3": (
        "the bearers made by `token create`",
        "They stop working, so make them again. The owner's bearer and the connectors go on.",
    ),
    "requests.sqlite3": (
        "the commands and hosts that sandboxed connectors asked for",
        "They must ask again, for hosts that you approved too.",
    ),
    "undo.sqlite3": ("the undo history", "Earlier changes can't be undone. Your files are not affected."),
    "agents.db": (
        "the agents' tasks, their inbox, and webhooks and subscriptions",
        "The agents and their work are not affected, but earlier tasks are no longer reported.",
    ),
    "edge.sqlite": (
        "the edge's devices and connectors",
        "Each device must enrol again, and each client must be approved again.",
    ),
}


class Damage(NamedTuple):
    """A damaged database, in words for its owner."""

    message: str
    next_step: str

    def as_error(self) -> UserError:
        return UserError(f"{self.message} {self.next_step}")


def is_damage(error: BaseException) -> bool:
    """Tell whether SQLite is complaining of the file's content, and not of a lock or a full disk."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _damage(path: Path, cause: object) -> Damage:
    held, consequence = _CONTENTS.get(path.name, ("stored records", "Those records are lost."))
    # Its write-ahead files go with it: they hold its newest records, and would spoil a new file.
    folder = f"{shlex.quote(str(path.parent))}/damaged"
    move = f'mkdir -p {folder} && mv {shlex.quote(str(path))}* "$(mktemp -d {folder}/XXXXXX)"'
    return Damage(
        f"{path} is damaged ({cause}). It held {held}, and was left as it is.",
        f"Stop herdr-mcp, move it aside with `{move}`, and start again with a backup or none. {consequence}",
    )


def find_damage(home: Path) -> list[Damage]:
    """Read every database in the settings folder through, changing nothing."""
    found = []
    for path in (home / name for name in _CONTENTS):
        try:
            with closing(open_read_only(path)) as database:
                if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                    found.append(_damage(path, "its pages don't fit together"))
        except sqlite3.Error as error:
            if is_damage(error):
                found.append(_damage(path, error))
    return found


def open_read_only(path: Path) -> sqlite3.Connection:
    """Open a database without migrating it or leaving a file behind."""
    # Even a reader creates the write-ahead files, unless it is told that nobody is writing.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1&mode=ro"
    connection = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)
    connection.row_factory = sqlite3.Row
    return connection


def open_database(path: Path, migrations: Sequence[Migration]) -> sqlite3.Connection:
    """Return an autocommit connection whose rows are `sqlite3.Row`. A file too new is refused untouched.

    A commit survives the process being killed. Set `PRAGMA synchronous = FULL` around one that must
    also survive a power cut. Threads may share the connection if they take turns.
    """
    private_dir(path.parent)
    if not path.exists():  # closing a descriptor of an open database would drop SQLite's locks
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    connection = sqlite3.connect(path, isolation_level=None, timeout=LOCK_WAIT_S, check_same_thread=False)
    connection.row_factory = sqlite3.Row

    def execute(query: str, *params: object) -> list[Any]:
        return connection.execute(query, params).fetchall()

    try:
        version = schema_version(execute, migrations)
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = NORMAL")
        execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync leaves the data in the drive's cache
        if version < len(migrations):
            with transaction(connection):
                migrate(execute, migrations)
    except (SchemaTooNew, sqlite3.Error) as error:
        connection.close()
        if is_damage(error):
            raise _damage(path, error).as_error() from error
        raise UserError(f"Can't open {path}: {error}. It was left as it is.") from error
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Take the write lock, and commit the block's statements together or not at all."""
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    except BaseException:
        if connection.in_transaction:
            connection.execute("ROLLBACK")
        raise
