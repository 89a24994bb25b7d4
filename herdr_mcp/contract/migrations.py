"""Versioned SQLite schemas, for files and for the Durable Object alike.

Migrations only add, so an older release can open a newer database and a rollback works. One that
older code could not live with says so, and the database then records the oldest release that may
open it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from herdr_mcp import __version__

Execute = Callable[..., Sequence[Mapping[str, Any]]]


class Migration(NamedTuple):
    """One step from a schema to the next."""

    statements: Sequence[str]
    shuts_out_older: bool = False


class SchemaTooNew(Exception):
    """A later release has changed the database in a way that shuts this one out."""

    def __init__(self, oldest_release: str) -> None:
        super().__init__(f"it needs herdr-mcp {oldest_release} or later, and this is {__version__}")


def schema_version(execute: Execute, migrations: Sequence[Migration]) -> int:
    """Return how many migrations have run. It only reads, and raises SchemaTooNew if we must keep out."""
    if not execute("SELECT name FROM sqlite_master WHERE name = 'schema_info'"):
        return 0
    (info,) = execute("SELECT version, oldest_version, oldest_release FROM schema_info")
    if info["oldest_version"] > len(migrations):
        raise SchemaTooNew(info["oldest_release"])
    return int(info["version"])


def migrate(execute: Execute, migrations: Sequence[Migration]) -> None:
    """Run the missing migrations. Call it in a transaction; `execute` takes a query and parameters."""
    done = schema_version(execute, migrations)
    if done == 0:
        execute("CREATE TABLE schema_info (version INTEGER, oldest_version INTEGER, oldest_release TEXT)")
        execute("INSERT INTO schema_info VALUES (0, 1, ?)", __version__)
    for version, migration in enumerate(migrations[done:], start=done + 1):
        for statement in migration.statements:
            execute(statement)
        execute("UPDATE schema_info SET version = ?", version)
        if migration.shuts_out_older:
            execute("UPDATE schema_info SET oldest_version = ?, oldest_release = ?", version, __version__)
