"""Opening a private SQLite file at its current schema."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from herdr_mcp.contract.migrations import Migration, SchemaTooNew, migrate, schema_version
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import private_dir


def open_database(path: Path, migrations: Sequence[Migration]) -> sqlite3.Connection:
    """An autocommit connection whose rows are `sqlite3.Row`. One too new for us is refused untouched.

    A commit survives the process being killed. Set `PRAGMA synchronous = FULL` around one that must
    also survive a power cut. Threads may share the connection if they take turns.
    """
    private_dir(path.parent)
    if not path.exists():  # closing a descriptor of an open database would drop SQLite's locks
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    connection = sqlite3.connect(path, isolation_level=None, timeout=10, check_same_thread=False)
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
        raise UserError(f"Can't open {path}: {error}. It was left as it is.") from error
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    except BaseException:
        if connection.in_transaction:
            connection.execute("ROLLBACK")
        raise
