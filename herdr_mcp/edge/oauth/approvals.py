"""Authorization requests, from the six-digit code on the page to the code that the client redeems.

These are the only rows that a stranger can cause. When there is no room, a new request is refused and
none is pushed out, so the one that the owner is about to approve stays.
"""

import hmac
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from typing import NamedTuple

from herdr_mcp.contract.callers import SECRET_PREFIX
from herdr_mcp.contract.results import Json
from herdr_mcp.contract.signing import b64url
from herdr_mcp.edge.credentials import digest, label_of, matches, new_id, new_secret, six_digits
from herdr_mcp.edge.messages import Refusal
from herdr_mcp.edge.oauth import redirects
from herdr_mcp.edge.oauth.clients import Client
from herdr_mcp.edge.oauth.documents import is_document_url
from herdr_mcp.edge.oauth.resources import DEFAULT_SCOPES_OF, PATH_OF
from herdr_mcp.edge.ports import Host
from herdr_mcp.edge.rate_limit import too_many

WAIT_MS = 600_000
CODE_MS = 300_000
LINGER_MS = 300_000  # an ended request keeps its digits, so typing them late approves nobody else

MAX_PER_NETWORK = 20
CROWDED = 100  # from here on, each network gets one
MAX_WAITING = 250


class Wish(NamedTuple):
    """A checked authorization request."""

    client: Client
    redirect_uri: str
    state: str | None
    code_challenge: str
    catalog: str
    requested_scopes: str
    issuer: str
    network: str


@dataclass(frozen=True, slots=True)
class Approval:
    """One stored authorization request, and how far it has come."""

    request_id: str
    user_code: str
    poll_hash: str
    code_hash: str
    status: str
    client_id: str
    client_name: str
    client_redirects: str
    redirect_uri: str
    state: str | None
    code_challenge: str
    catalog: str
    requested_scopes: str
    issuer: str
    network: str
    connector_id: str | None
    created_ms: int
    expires_ms: int

    @property
    def client(self) -> Client:
        return Client(self.client_id, self.client_name, self.client_redirects)

    @property
    def default_scopes(self) -> tuple[str, ...]:
        return DEFAULT_SCOPES_OF[self.catalog]

    def describe(self, now_ms: int) -> Json:
        """Describe the request for the owner. The code is left out, since it has to be read off the page."""
        return {
            "request_id": self.request_id,
            "client_name": self.client_name,
            "client_host": redirects.host_of(self.client_id) if is_document_url(self.client_id) else None,
            "redirect_uri": self.redirect_uri,
            "redirect_host": redirects.host_of(self.redirect_uri),
            "redirect_is_local": not redirects.is_https(self.redirect_uri),
            "endpoint": PATH_OF[self.catalog],
            "requested_scopes": self.requested_scopes.split(),
            "default_scopes": list(self.default_scopes),
            "address": self.network,
            "age_ms": max(0, now_ms - self.created_ms),
            "expires_in_ms": self.expires_ms - now_ms,
        }

    def progress(self, poll_key: str, now_ms: int) -> Json:
        """Give what the browser is told. It can ask again, so a lost reply loses nothing."""
        if self.status == "denied":
            status, answer = "denied", {"error": "access_denied", "error_description": "The owner said no."}
        elif self.expires_ms <= now_ms:
            return {"status": "expired"}
        elif self.status == "pending":
            return {"status": "pending"}
        else:
            status, answer = "approved", {"code": _authorization_code(self.request_id, poll_key)}
        target = redirects.with_answer(self.redirect_uri, answer, state=self.state, issuer=self.issuer)
        return {"status": status, "redirect_to": target}


_COLUMNS = ", ".join(field.name for field in fields(Approval))


def _authorization_code(request_id: str, poll_key: str) -> str:
    """Derive the code from the browser's key, so that the edge can repeat it while storing only hashes."""
    return f"{SECRET_PREFIX}code_{request_id}.{b64url(hmac.digest(poll_key.encode(), b'code', 'sha256'))}"


def _distinct_code(taken: Collection[str]) -> str:
    """Draw a code that differs from every other in three digits, so two slips can't reach someone else's."""
    for _ in range(200):
        code = six_digits()
        if all(sum(map(str.__ne__, code, other)) >= 3 for other in taken):
            return code
    raise too_many("Too many requests were made lately.", LINGER_MS)


class Approvals:
    """Opens, finds, decides and redeems authorization requests."""

    def __init__(self, host: Host) -> None:
        self._sql = host.sql
        self._clock = host.clock

    def _select(self, condition: str, *params: str | int) -> list[Approval]:
        rows = self._sql.execute(f"SELECT {_COLUMNS} FROM approvals WHERE {condition}", *params)
        return [Approval(**row) for row in rows]

    def open(self, wish: Wish) -> tuple[Approval, str]:
        """Store a new request, and return it with the key that its browser polls with."""
        now = self._clock.now_ms()
        known = self._sql.execute(
            "SELECT user_code, status, network, expires_ms FROM approvals WHERE expires_ms > ?",
            now - LINGER_MS,
        )
        _check_room([row for row in known if row["status"] == "pending"], wish.network, now)
        request_id = new_id("req")
        poll_key = new_secret(f"poll_{request_id}")
        approval = Approval(
            request_id=request_id,
            user_code=_distinct_code([row["user_code"] for row in known]),
            poll_hash=digest(poll_key),
            code_hash=digest(_authorization_code(request_id, poll_key)),
            status="pending",
            client_id=wish.client.client_id,
            client_name=wish.client.name,
            client_redirects=wish.client.redirects,
            redirect_uri=wish.redirect_uri,
            state=wish.state,
            code_challenge=wish.code_challenge,
            catalog=wish.catalog,
            requested_scopes=wish.requested_scopes,
            issuer=wish.issuer,
            network=wish.network,
            connector_id=None,
            created_ms=now,
            expires_ms=now + WAIT_MS,
        )
        values = asdict(approval).values()
        self._sql.execute("DELETE FROM approvals WHERE expires_ms <= ?", now - LINGER_MS)
        marks = ", ".join("?" * len(values))
        self._sql.execute(f"INSERT INTO approvals ({_COLUMNS}) VALUES ({marks})", *values)
        return approval, poll_key

    def with_poll_key(self, poll_key: str) -> Approval | None:
        """Find the request that a client's poll key belongs to."""
        found = self._select("request_id = ?", label_of(poll_key, "poll") or "")
        return found[0] if found and matches(poll_key, found[0].poll_hash) else None

    def with_authorization_code(self, code: str) -> Approval | None:
        """Find the request of a code that can still be redeemed."""
        found = self._select(
            "request_id = ? AND status = 'approved' AND expires_ms > ?",
            *(label_of(code, "code") or "", self._clock.now_ms()),
        )
        return found[0] if found and matches(code, found[0].code_hash) else None

    def with_user_code(self, user_code: str, request_id: str | None = None) -> Approval:
        """Find the waiting request with these six digits.

        `request_id` is the one that the owner was shown, so what is approved is what was seen.
        """
        now = self._clock.now_ms()
        found = self._select("user_code = ? AND expires_ms > ?", user_code, now - LINGER_MS)
        if not found or request_id not in (None, found[0].request_id):
            message = "No request has that code. Check the six digits on the approval page."
            raise Refusal(404, "code_not_found", message)
        if found[0].status != "pending":
            outcome = "denied" if found[0].status == "denied" else "approved"
            raise Refusal(409, "already_decided", f"That request was already {outcome}.")
        if found[0].expires_ms <= now:
            raise Refusal(410, "code_expired", "That code has expired. Connect again from the client.")
        return found[0]

    def waiting(self) -> list[Json]:
        """Describe, oldest first, the requests that wait for the owner."""
        now = self._clock.now_ms()
        found = self._select("status = 'pending' AND expires_ms > ? ORDER BY created_ms", now)
        return [approval.describe(now) for approval in found]

    def approve(self, request_id: str, connector_id: str) -> None:
        """Tie a request to its new connector, and start the time in which its code can be redeemed."""
        self._sql.execute(
            "UPDATE approvals SET status = 'approved', connector_id = ?, expires_ms = ? WHERE request_id = ?",
            *(connector_id, self._clock.now_ms() + CODE_MS, request_id),
        )

    def redeem(self, request_id: str) -> None:
        """Note that a request's code has been used."""
        self._sql.execute("UPDATE approvals SET status = 'redeemed' WHERE request_id = ?", request_id)

    def deny(self, request_id: str) -> None:
        query = (
            "UPDATE approvals SET status = 'denied' WHERE request_id = ? AND status = 'pending' RETURNING 1"
        )
        if not self._sql.execute(query, request_id):
            raise Refusal(404, "request_not_found", "That request is not waiting any more.")

    def clear(self) -> int:
        """Make room by dropping every waiting request. Their pages say that they expired."""
        return len(self._sql.execute("DELETE FROM approvals WHERE status = 'pending' RETURNING 1"))


def _check_room(pending: list[Json], network: str, now_ms: int) -> None:
    waiting = [row for row in pending if row["expires_ms"] > now_ms]
    own = [row for row in waiting if row["network"] == network]
    if len(waiting) >= MAX_WAITING or len(own) >= (1 if len(waiting) >= CROWDED else MAX_PER_NETWORK):
        message = "Too many requests await approval. The owner can run: herdr-mcp connector deny --all."
        raise too_many(message, min(row["expires_ms"] for row in own or waiting) - now_ms)
