"""A copy of the stored state that a generation can run on without touching anything real."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from herdr_mcp.core.config_file import read_config, save_config
from herdr_mcp.core.errors import UserError

# Work that a runtime takes up when it starts, and that belongs to the real one: sending results to
# webhooks, and putting back the files of a change that looks half made.
_UNFINISHED_WORK = {
    "agents.db": ("DELETE FROM outbox", "DELETE FROM callbacks", "DELETE FROM subscriptions"),
    "undo.sqlite3": ("UPDATE changes SET state = 'undone' WHERE state = 'pending'", "DELETE FROM rewrites"),
}
_LEADS_OUTSIDE = ("edge_url", "public_url", "link_proxy", "link_relays", "advisory_url")


def _databases(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in (".db", ".sqlite", ".sqlite3"))


def copy_state(home: Path, copy: Path) -> None:
    """Copy the databases and the settings. With no device key, the copy can't take this computer's Link."""
    save_config(copy, **{key: value for key, value in read_config(home).items() if key not in _LEADS_OUTSIDE})
    for path in _databases(home):
        try:
            with closing(sqlite3.connect(path)) as real, closing(sqlite3.connect(copy / path.name)) as copied:
                real.backup(copied)
                for statement in _UNFINISHED_WORK.get(path.name, ()):
                    copied.execute(statement)
                copied.commit()
        except sqlite3.Error as error:
            raise UserError(f"Can't copy {path} to try that generation on it: {error}.") from None


def oldest_schemas(folder: Path) -> dict[str, int]:
    """Give, for each database, the oldest schema whose code may still open it."""
    oldest = {}
    for path in _databases(folder):
        with closing(sqlite3.connect(path)) as database, suppress(sqlite3.Error):
            oldest[path.name] = database.execute("SELECT max(oldest_version) FROM schema_info").fetchone()[0]
    return oldest
