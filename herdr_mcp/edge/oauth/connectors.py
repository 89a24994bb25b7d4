"""Connectors and their tokens. A connector is one approval: a client, and what the owner allowed it.

Each refresh gives a pair of the next generation and leaves the token that was presented valid, because
its reply may be lost, or a parallel caller may hold it too. Once a later generation has been presented,
which shows that the client has it, every earlier token has `ROTATION_GRACE_MS` left.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, compact_json
from herdr_mcp.edge.credentials import digest, label_of, new_id, new_secret
from herdr_mcp.edge.messages import Refusal, as_label
from herdr_mcp.edge.oauth import redirects
from herdr_mcp.edge.oauth.approvals import CODE_MS, Approval
from herdr_mcp.edge.oauth.resources import OFFLINE_ACCESS, PATH_OF
from herdr_mcp.edge.ports import Host
from herdr_mcp.edge.records import Grant

ACCESS_MS = 3_600_000
ROTATION_GRACE_MS = 3_600_000  # Codex's processes hold a stale token for about this long
IDLE_MS = 90 * 86_400_000
KEEP_ENDED_MS = 30 * 86_400_000

MAX_CONNECTORS = 500
MAX_PAIRS = 128  # for each connector
MAX_CACHED = 128


class Limits(NamedTuple):
    """The scopes, roots and devices that a connector may use."""

    scopes: list[str]
    roots: list[str] | None
    devices: list[str] | None


class Access(NamedTuple):
    """What an access token allows, in which catalog, and until when."""

    grant: Grant
    catalog: str
    expires_ms: int


def _dump(items: list[str] | None) -> str | None:
    return None if items is None else compact_json(items)


def _load(text: str | None) -> tuple[str, ...] | None:
    return None if text is None else tuple(json.loads(text))


def _grant(row: Json) -> Grant:
    scopes = frozenset(json.loads(row["scopes"]))
    caller = Caller(row["connector_id"], row["name"], scopes, "edge", _load(row["roots"]))
    return Grant(caller, _load(row["devices"]), row["client_id"])


class Connectors:
    """Stores connectors, and issues, rotates and revokes their tokens."""

    def __init__(self, host: Host, on_revoked: Callable[[], None]) -> None:
        self._sql = host.sql
        self._clock = host.clock
        self._on_revoked = on_revoked
        self._cached: dict[str, Access] = {}  # by token hash; emptied whenever a grant or token changes

    def access(self, token: str) -> Access | None:
        """Say what a valid access token allows. It runs on every MCP request, and writes nothing."""
        token_hash = digest(token)
        if (access := self._cached.get(token_hash)) is None:
            if (row := self._pair(token, "access")) is None:
                return None
            access = Access(_grant(row), row["catalog"], row["access_expires_ms"])
            if len(self._cached) >= MAX_CACHED:
                del self._cached[next(iter(self._cached))]
            self._cached[token_hash] = access
        return access if self._clock.now_ms() < access.expires_ms else None

    def _pair(self, token: str, kind: str) -> Json | None:
        if (connector_id := label_of(token, kind)) is None:
            return None
        rows = self._sql.execute(
            "SELECT * FROM tokens JOIN connectors USING (connector_id)"
            f" WHERE connector_id = ? AND {kind}_hash = ? AND expires_ms > ?",
            *(connector_id, digest(token), self._clock.now_ms()),
        )
        return rows[0] if rows else None

    def with_refresh_token(self, token: str) -> Json | None:
        """Find the token's row, joined to its connector's."""
        return self._pair(token, "refresh")

    def with_access_token(self, token: str) -> Json | None:
        return self._pair(token, "access")

    def get(self, connector_id: str) -> Json | None:
        rows = self._live("connector_id = ?", connector_id)
        return rows[0] if rows else None

    def _live(self, condition: str = "1", *params: str) -> list[Json]:
        query = f"SELECT * FROM connectors WHERE NOT revoked AND ends_ms > ? AND {condition}"
        return self._sql.execute(f"{query} ORDER BY approved_ms", self._clock.now_ms(), *params)

    def create(self, approval: Approval, limits: Limits, approved_by: str) -> str:
        """Add a connector. It ends with the authorization code unless the client redeems that."""
        if self.count() >= MAX_CONNECTORS:
            message = f"An edge holds {MAX_CONNECTORS} connectors. Revoke one first."
            raise Refusal(409, "too_many_connectors", message)
        now = self._clock.now_ms()
        self._sql.execute("DELETE FROM tokens WHERE expires_ms <= ?", now)
        self._sql.execute("DELETE FROM connectors WHERE ends_ms <= ?", now - KEEP_ENDED_MS)
        self._sql.execute(
            "DELETE FROM client_documents WHERE client_id NOT IN (SELECT client_id FROM connectors)"
        )
        connector_id = new_id("con")
        self._sql.execute(
            "INSERT INTO connectors (connector_id, client_id, name, redirect_host, catalog, scopes, roots,"
            " devices, asked_offline, approved_by, approved_ms, ends_ms)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(connector_id, approval.client_id, approval.client_name),
            *(redirects.host_of(approval.redirect_uri), approval.catalog, *map(_dump, limits)),
            *(int(OFFLINE_ACCESS in approval.requested_scopes.split()), approved_by, now, now + CODE_MS),
        )
        return connector_id

    def edit(self, connector_id: str, limits: Limits) -> None:
        """Replace a connector's limits. The tokens that it holds carry the new ones at once."""
        self._sql.execute(
            "UPDATE connectors SET scopes = ?, roots = ?, devices = ? WHERE connector_id = ?",
            *(*map(_dump, limits), connector_id),
        )
        self._cached.clear()

    def issue(self, connector: Json, generation: int = 0) -> Json:
        """Mint a pair of tokens, as a token response (RFC 6749 §5.1). Call it in a transaction."""
        connector_id, now = connector["connector_id"], self._clock.now_ms()
        access, refresh = new_secret(f"access_{connector_id}"), new_secret(f"refresh_{connector_id}")
        self._sql.execute(
            "INSERT INTO tokens (connector_id, refresh_hash, access_hash, generation, access_expires_ms,"
            " expires_ms) VALUES (?, ?, ?, ?, ?, ?)",
            *(connector_id, digest(refresh), digest(access), generation, now + ACCESS_MS, now + IDLE_MS),
        )
        self._sql.execute(
            "UPDATE connectors SET refreshed_ms = ?, ends_ms = ? WHERE connector_id = ?",
            *(now, now + IDLE_MS, connector_id),
        )
        scopes = json.loads(connector["scopes"]) + [OFFLINE_ACCESS] * int(connector["asked_offline"])
        return {
            "access_token": access,
            "token_type": "Bearer",
            "expires_in": ACCESS_MS // 1000,
            "refresh_token": refresh,
            "scope": " ".join(scopes),
        }

    def rotate(self, pair: Json) -> Json:
        """Issue the pair after one from `with_refresh_token`. Call it in a transaction."""
        connector_id, now = pair["connector_id"], self._clock.now_ms()
        self._sql.execute("DELETE FROM tokens WHERE connector_id = ? AND expires_ms <= ?", connector_id, now)
        self._sql.execute(
            "UPDATE tokens SET expires_ms = ? WHERE connector_id = ? AND generation < ? AND expires_ms > ?",
            *(now + ROTATION_GRACE_MS, connector_id, pair["generation"], now + ROTATION_GRACE_MS),
        )
        self._sql.execute(
            "DELETE FROM tokens WHERE connector_id = ? AND refresh_hash IN (SELECT refresh_hash FROM tokens"
            " WHERE connector_id = ? AND refresh_hash != ? ORDER BY access_expires_ms DESC, generation DESC"
            f" LIMIT -1 OFFSET {MAX_PAIRS - 2})",
            *(connector_id, connector_id, pair["refresh_hash"]),
        )
        self._cached.clear()
        return self.issue(pair, pair["generation"] + 1)

    def withdraw_access(self, pair: Json) -> None:
        """End a pair's access token, and keep its refresh token."""
        self._sql.execute(
            "UPDATE tokens SET access_hash = '' WHERE connector_id = ? AND refresh_hash = ?",
            *(pair["connector_id"], pair["refresh_hash"]),
        )
        self._cached.clear()

    def revoke(self, connector_id: str) -> None:
        """End a connector, and delete its tokens."""

        def work() -> None:
            self._sql.execute("DELETE FROM tokens WHERE connector_id = ?", connector_id)
            self._sql.execute(
                "UPDATE connectors SET revoked = 1, ends_ms = ? WHERE connector_id = ?",
                *(self._clock.now_ms(), connector_id),
            )

        self._sql.transaction(work)
        self._cached.clear()
        self._on_revoked()

    def count(self) -> int:
        query = "SELECT count(*) AS live FROM connectors WHERE NOT revoked AND ends_ms > ?"
        return int(self._sql.execute(query, self._clock.now_ms())[0]["live"])

    def live(self) -> list[Json]:
        """Describe, for the owner, each connector that hasn't ended."""
        return [self._for_owner(row) for row in self._live()]

    def grants(self) -> list[Grant]:
        return [_grant(row) for row in self._live()]

    def describe(self, connector_id: str) -> Json:
        if (row := self.get(connector_id)) is None:
            message = f"There is no connector {as_label(connector_id, 40)}. See `herdr-mcp connector list`."
            raise Refusal(404, "connector_not_found", message)
        return self._for_owner(row)

    def _for_owner(self, row: Json) -> Json:
        now = self._clock.now_ms()
        return {
            **{
                key: row[key] for key in ("connector_id", "name", "client_id", "redirect_host", "approved_by")
            },
            **{key: _load(row[key]) for key in ("scopes", "roots", "devices")},
            "endpoint": PATH_OF[row["catalog"]],
            "approved_ago_ms": now - row["approved_ms"],
            "refreshed_ago_ms": None if row["refreshed_ms"] is None else now - row["refreshed_ms"],
        }

    def approved_by(self, device_id: str) -> list[str]:
        """List the ids of the live connectors that a device approved."""
        return [row["connector_id"] for row in self._live("approved_by = ?", device_id)]

    def recently_ended(self) -> list[str]:
        """List the ids of the connectors that were revoked or expired lately, newest first."""
        now = self._clock.now_ms()
        rows = self._sql.execute(
            "SELECT connector_id FROM connectors WHERE (revoked OR ends_ms <= ?) AND ends_ms > ?"
            " ORDER BY ends_ms DESC LIMIT 1000",
            *(now, now - KEEP_ENDED_MS),
        )
        return [row["connector_id"] for row in rows]
