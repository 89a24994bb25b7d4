"""Bearers for the local HTTP door: the owner's, and narrower ones that are stored only as hashes."""

import hashlib
import json
import os
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from herdr_mcp.contract.callers import SECRET_PREFIX, Caller
from herdr_mcp.contract.migrations import Migration
from herdr_mcp.contract.results import Json
from herdr_mcp.core.database import open_database
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import write_private
from herdr_mcp.core.retention import DAY_S, prune_before_ms
from herdr_mcp.core.settings import Settings

MIGRATIONS = [
    Migration(
        [
            """CREATE TABLE tokens (
                token_id TEXT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
                scopes TEXT NOT NULL, roots TEXT NOT NULL, created_ms INTEGER NOT NULL, revoked_ms INTEGER
            )"""
        ]
    )
]
_REVOKED_KEPT_S = 30 * DAY_S  # until any subscription of theirs has expired


def _new_token() -> str:
    return f"{SECRET_PREFIX}local_{secrets.token_urlsafe(32)}"


def digest(token: str) -> str:
    """Hash a token, for storing."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def owner_token(settings: Settings) -> str:
    """Return the owner's bearer, making it on first use."""
    if settings.token:
        return settings.token
    path = settings.home / "token"
    if not path.exists():
        draft = path.with_name(f".token.{os.getpid()}")
        write_private(draft, _new_token() + "\n")
        try:
            os.link(draft, path)  # of two first starts, one wins and both use its token
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    if not (token := path.read_text(encoding="utf-8-sig", errors="replace").strip()):
        raise UserError(f"{path} is empty. Delete it to get a new token.")
    return token


class Tokens:
    """The narrower bearers. Its methods wait for the disk."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._database = open_database(home / "tokens.sqlite3", MIGRATIONS)
        self._database.execute("PRAGMA synchronous = FULL")

    def close(self) -> None:
        self._database.close()

    def create(self, name: str | None, scopes: Sequence[str], roots: Sequence[str]) -> Json:
        """Make a token, and return it with its record. Only its hash is kept."""
        token, token_id = _new_token(), f"tok_{secrets.token_hex(5)}"
        record = {
            "token_id": token_id,
            "name": name or token_id,
            "scopes": sorted(set(scopes)),
            "roots": list(roots),
        }
        self._database.execute(
            "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, NULL)",
            (
                token_id,
                digest(token),
                record["name"],
                json.dumps(record["scopes"]),
                json.dumps(roots),
                _now_ms(),
            ),
        )
        return record | {"token": token}

    def listed(self) -> list[Json]:
        """Describe each token that hasn't been revoked."""
        query = "SELECT token_id, name, scopes, roots, created_ms FROM tokens WHERE revoked_ms IS NULL"
        rows = self._database.execute(query)
        return [
            dict(row) | {"scopes": json.loads(row["scopes"]), "roots": json.loads(row["roots"])}
            for row in rows
        ]

    def revoke(self, token_id: str) -> None:
        long_ago_ms = prune_before_ms(self._home, _REVOKED_KEPT_S)
        self._database.execute("DELETE FROM tokens WHERE revoked_ms < ?", (long_ago_ms,))
        query = "UPDATE tokens SET revoked_ms = ? WHERE token_id = ? AND revoked_ms IS NULL"
        if not self._database.execute(query, (_now_ms(), token_id)).rowcount:
            raise UserError("No token has that id. `herdr-mcp token list` shows them.")

    def revoked_ids(self) -> list[str]:
        return [
            row[0] for row in self._database.execute("SELECT token_id FROM tokens WHERE revoked_ms NOTNULL")
        ]

    def caller(self, token: str) -> Caller | None:
        """Return whom a bearer stands for. None if it is unknown or revoked."""
        query = "SELECT * FROM tokens WHERE digest = ? AND revoked_ms IS NULL"
        if (row := self._database.execute(query, (digest(token),)).fetchone()) is None:
            return None
        roots = tuple(json.loads(row["roots"])) or None
        return Caller(row["token_id"], row["name"], frozenset(json.loads(row["scopes"])), "http", roots)


def _now_ms() -> int:
    return int(time.time() * 1000)
