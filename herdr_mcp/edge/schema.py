"""What the edge stores. Times are Unix milliseconds, lists are JSON, and `*_hash` is SHA-256 in hex.

Cloudflare counts every index entry as a row written, so no table has an index besides its key.
"""

from herdr_mcp.contract.migrations import Migration, migrate, schema_version
from herdr_mcp.edge import artifacts
from herdr_mcp.edge.ports import Sql

_FIRST = (
    # `registration_key` signs client ids.
    "CREATE TABLE edge_keys (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    # `paired_by` is a device id, "console" for the code of `edge serve`, or NULL if the host enrolled it.
    """CREATE TABLE devices (
        device_id TEXT PRIMARY KEY, name TEXT NOT NULL, public_key TEXT NOT NULL, admin INTEGER NOT NULL,
        edge_secret TEXT, paired_by TEXT, enrolled_ms INTEGER NOT NULL, revoked_ms INTEGER,
        last_seen_ms INTEGER, connected INTEGER NOT NULL DEFAULT 0, runtime_version TEXT
    ) WITHOUT ROWID""",
    # `recent` is [[time_ms, "nonce hash"], ...]; nothing signed at or before `floor_ms` is accepted.
    """CREATE TABLE device_nonces (
        device_id TEXT PRIMARY KEY, floor_ms INTEGER NOT NULL, recent TEXT NOT NULL
    ) WITHOUT ROWID""",
    """CREATE TABLE pairings (
        pairing_hash TEXT PRIMARY KEY, code_hash TEXT NOT NULL, admin INTEGER NOT NULL, created_by TEXT,
        origins TEXT NOT NULL, tries_left INTEGER NOT NULL, expires_ms INTEGER NOT NULL
    ) WITHOUT ROWID""",
    # `status` goes from pending to denied, or to approved and then redeemed.
    """CREATE TABLE approvals (
        request_id TEXT PRIMARY KEY, user_code TEXT NOT NULL, poll_hash TEXT NOT NULL,
        code_hash TEXT NOT NULL, status TEXT NOT NULL, client_id TEXT NOT NULL, client_name TEXT NOT NULL,
        client_redirects TEXT NOT NULL, redirect_uri TEXT NOT NULL, state TEXT, code_challenge TEXT NOT NULL,
        catalog TEXT NOT NULL, requested_scopes TEXT NOT NULL, issuer TEXT NOT NULL, network TEXT NOT NULL,
        connector_id TEXT, created_ms INTEGER NOT NULL, expires_ms INTEGER NOT NULL
    ) WITHOUT ROWID""",
    # The last good copy of an approved client's metadata document.
    """CREATE TABLE client_documents (
        client_id TEXT PRIMARY KEY, name TEXT NOT NULL, redirects TEXT NOT NULL
    ) WITHOUT ROWID""",
    # NULL `roots` or `devices` means all. `ends_ms` moves on with each refresh, and to now on revocation.
    """CREATE TABLE connectors (
        connector_id TEXT PRIMARY KEY, client_id TEXT NOT NULL, name TEXT NOT NULL,
        redirect_host TEXT NOT NULL, catalog TEXT NOT NULL, scopes TEXT NOT NULL, roots TEXT, devices TEXT,
        asked_offline INTEGER NOT NULL, approved_by TEXT NOT NULL, approved_ms INTEGER NOT NULL,
        refreshed_ms INTEGER, revoked INTEGER NOT NULL DEFAULT 0, ends_ms INTEGER NOT NULL
    ) WITHOUT ROWID""",
    # One row for each pair of tokens.
    """CREATE TABLE tokens (
        connector_id TEXT NOT NULL, refresh_hash TEXT NOT NULL, access_hash TEXT NOT NULL,
        generation INTEGER NOT NULL, access_expires_ms INTEGER NOT NULL, expires_ms INTEGER NOT NULL,
        PRIMARY KEY (connector_id, refresh_hash)
    ) WITHOUT ROWID""",
)

MIGRATIONS = (Migration((*_FIRST, *artifacts.SCHEMA)),)


def prepare(sql: Sql) -> None:
    """Create or migrate the tables. Writes nothing when the schema is current. Raises SchemaTooNew."""
    if schema_version(sql.execute, MIGRATIONS) < len(MIGRATIONS):
        sql.transaction(lambda: migrate(sql.execute, MIGRATIONS))
