"""Reading the audit log without migrating it or leaving a file behind."""

import sqlite3
from contextlib import closing
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.core.audit import AuditLog


def recent_calls(home: Path, limit: int, *, failed: bool = False, since_ms: int = 0) -> list[Json]:
    """Empty if the log can't be read."""
    path = home / "audit.sqlite3"
    # Even a reader creates the write-ahead files, unless it is told that nobody is writing.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1&mode=ro"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
            database.row_factory = sqlite3.Row
            return AuditLog(database).entries(limit=limit, failed=failed, since_ms=since_ms)
    except sqlite3.Error:
        return []
