"""Reading the audit log without migrating it or leaving a file behind."""

import sqlite3
from contextlib import closing
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.core.audit import AuditLog
from herdr_mcp.core.database import open_read_only


def recent_calls(home: Path, limit: int, *, failed: bool = False, since_ms: int = 0) -> list[Json]:
    """Return the newest entries, or none if the log can't be read."""
    try:
        with closing(open_read_only(home / "audit.sqlite3")) as database:
            return AuditLog(database).entries(limit=limit, failed=failed, since_ms=since_ms)
    except sqlite3.Error:
        return []
