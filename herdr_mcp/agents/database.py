"""`agents.db`: one file, so that a task's settling and its notifications commit together."""

import sqlite3
from pathlib import Path

from herdr_mcp.contract.migrations import Migration
from herdr_mcp.core.database import open_database

MIGRATIONS = (
    Migration(
        (
            # `body` is the whole Task as JSON; the other columns repeat what is searched for.
            """CREATE TABLE tasks (
                task_id TEXT PRIMARY KEY, caller_id TEXT NOT NULL, idempotency_key TEXT,
                workspace_id TEXT NOT NULL, browser_session_ref TEXT, cwd TEXT, state TEXT NOT NULL,
                followed INTEGER NOT NULL, listed INTEGER NOT NULL, acknowledged INTEGER NOT NULL,
                updated_ms INTEGER NOT NULL, body TEXT NOT NULL)""",
            "CREATE INDEX tasks_by_key ON tasks (caller_id, idempotency_key)",
            "CREATE INDEX tasks_in_inbox ON tasks (listed, acknowledged, updated_ms)",
            "CREATE INDEX tasks_followed ON tasks (followed) WHERE followed",
            """CREATE TABLE own_tabs (
                terminal_id TEXT PRIMARY KEY, tab_id TEXT NOT NULL, kind TEXT NOT NULL, session_id TEXT,
                title TEXT NOT NULL, rest INTEGER, resting_since_ms INTEGER)""",
            """CREATE TABLE closed_sessions (
                session_id TEXT PRIMARY KEY, kind TEXT NOT NULL, cwd TEXT, title TEXT NOT NULL,
                transcript TEXT, closed_ms INTEGER NOT NULL)""",
            """CREATE TABLE callbacks (
                task_id TEXT NOT NULL, url TEXT NOT NULL, caller_id TEXT NOT NULL, token TEXT,
                remote INTEGER NOT NULL, told_revision INTEGER NOT NULL, expires_ms INTEGER NOT NULL,
                PRIMARY KEY (task_id, url, caller_id))""",
            """CREATE TABLE subscriptions (
                id TEXT PRIMARY KEY, caller_id TEXT NOT NULL, caller TEXT NOT NULL, remote INTEGER NOT NULL,
                name TEXT NOT NULL, arguments TEXT NOT NULL, url TEXT NOT NULL, secret TEXT NOT NULL,
                old_secret TEXT, old_secret_until_ms INTEGER NOT NULL, expires_ms INTEGER NOT NULL)""",
            """CREATE TABLE outbox (
                id TEXT PRIMARY KEY, caller_id TEXT NOT NULL, remote INTEGER NOT NULL, url TEXT NOT NULL,
                token TEXT, subscription_id TEXT, body TEXT NOT NULL, attempts INTEGER NOT NULL,
                due_ms INTEGER NOT NULL, expires_ms INTEGER NOT NULL)""",
        )
    ),
)


def open_agents_database(home: Path) -> sqlite3.Connection:
    """Open `agents.db`. It is used on the event loop, so another program's lock is hardly waited for."""
    database = open_database(home / "agents.db", MIGRATIONS)
    database.execute("PRAGMA busy_timeout = 50")
    return database


def storable(text: str | None) -> str | None:
    """Make text safe for SQLite, which refuses the lone surrogates that JSON can carry."""
    return text and text.encode("utf-8", "backslashreplace").decode()
