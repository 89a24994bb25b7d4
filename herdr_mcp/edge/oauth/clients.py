"""What the edge knows of a client, and dynamic registration (RFC 7591).

A registration is not stored. The client id holds it, signed: `client_1.NONCE.NAME.REDIRECTS.MAC`. So it
never expires, and no number of strangers' registrations can push it out.
"""

import hmac
import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from herdr_mcp.contract.results import Json
from herdr_mcp.contract.signing import b64url, from_b64url
from herdr_mcp.edge.messages import Refusal, as_label
from herdr_mcp.edge.oauth import known_clients, redirects
from herdr_mcp.edge.oauth.discovery import GRANT_TYPES
from herdr_mcp.edge.ports import Host

MAX_NAME = 80
MAX_REDIRECTS = 20
_FORMAT = "client_1"


@dataclass(frozen=True, slots=True)
class Client:
    """An OAuth client: its id, its name, and where it may be redirected to."""

    client_id: str
    name: str  # its own claim
    redirects: str  # the fingerprints of its redirect URIs, run together

    def may_use(self, uri: str) -> bool:
        """Tell whether this client may be sent back to this redirect URI."""
        if self.client_id == known_clients.HOME_ASSISTANT:
            return known_clients.is_home_assistant_callback(uri)
        return redirects.is_acceptable(uri) and redirects.fingerprint(uri) in self.redirects


def read_metadata(metadata: Json) -> tuple[str, list[str]]:
    """Read a client's name and usable redirect URIs. Others, and grants we lack, are left out."""
    name, listed = metadata.get("client_name") or "", metadata.get("redirect_uris")
    if not isinstance(name, str):
        raise Refusal(400, "invalid_client_metadata", "client_name must be text.")
    for field, needed in (("grant_types", "authorization_code"), ("response_types", "code")):
        if (offered := metadata.get(field)) is not None and not (
            isinstance(offered, list) and needed in offered
        ):
            raise Refusal(400, "invalid_client_metadata", f"{field} must be a list that includes {needed}.")
    if not isinstance(listed, list) or not 0 < len(listed) <= MAX_REDIRECTS:
        raise Refusal(400, "invalid_redirect_uri", f"redirect_uris must list 1 to {MAX_REDIRECTS} addresses.")
    if not (usable := [uri for uri in listed if isinstance(uri, str) and redirects.is_acceptable(uri)]):
        message = (
            "A redirect URI must be https, http on loopback, an editor's or a reverse-domain scheme,"
            f" with no login or fragment, in at most {redirects.MAX_URI} characters."
        )
        raise Refusal(400, "invalid_redirect_uri", message)
    return as_label(name, MAX_NAME) or "Unnamed client", usable


def fingerprints(uris: Iterable[str]) -> str:
    """Pack a client's redirect URIs into one short string."""
    return "".join(dict.fromkeys(map(redirects.fingerprint, uris)))


class Registrations:
    """Makes signed client ids, and reads clients back out of them."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def register(self, metadata: Json) -> Json:
        """Make a client id. The client is public, whatever it asked for (RFC 7591 §3.2.1)."""
        name, uris = read_metadata(metadata)
        body = ".".join((_FORMAT, secrets.token_urlsafe(9), b64url(name.encode()), fingerprints(uris)))
        kind = metadata.get("application_type")
        return {
            "client_id": f"{body}.{_sign(self._key() or self._new_key(), body)}",
            "client_id_issued_at": self._host.clock.now_ms() // 1000,
            "client_name": name,
            "redirect_uris": uris,
            "grant_types": GRANT_TYPES,
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
            **({"application_type": kind} if kind in ("web", "native") else {}),
        }

    def find(self, client_id: str) -> Client | None:
        """Read a client out of its signed id. None if this edge didn't issue it."""
        if client_id == known_clients.HOME_ASSISTANT:
            return Client(client_id, "Home Assistant", "")
        body, _, signature = client_id.rpartition(".")
        key = self._key()
        if not key or not client_id.isascii() or not hmac.compare_digest(signature, _sign(key, body)):
            return None
        _format, _nonce, name, redirect_prints = body.split(".")
        return Client(client_id, from_b64url(name).decode(), redirect_prints)

    def _key(self) -> str | None:
        rows = self._host.sql.execute("SELECT value FROM edge_keys WHERE name = 'registration_key'")
        return rows[0]["value"] if rows else None

    def _new_key(self) -> str:
        key = secrets.token_hex(32)
        self._host.sql.execute("INSERT INTO edge_keys VALUES ('registration_key', ?)", key)
        return key


def _sign(key: str, body: str) -> str:
    return b64url(hmac.digest(key.encode(), body.encode(), "sha256")[:15])
