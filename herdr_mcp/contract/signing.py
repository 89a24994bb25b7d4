"""The exact bytes that a device signs with its Ed25519 key. Keys and signatures travel as base64url."""

import base64
import hashlib
import hmac

DEVICE_HEADER = "x-herdr-device"
TIME_HEADER = "x-herdr-time"  # Unix milliseconds
NONCE_HEADER = "x-herdr-nonce"
SIGNATURE_HEADER = "x-herdr-signature"
MAX_CLOCK_SKEW_MS = 300_000


def b64url(data: bytes) -> str:
    """Encode bytes as base64url, with no padding."""
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def from_b64url(text: str) -> bytes:
    """Decode base64url. Anything else raises ValueError."""
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)


def device_id_of(public_key: bytes) -> str:
    """Derive a device's id from its public key."""
    return "dev_" + hashlib.sha256(public_key).hexdigest()[:16]


def hello_message(device_id: str, challenge: str) -> bytes:
    """Give the bytes that a Link signs to answer the edge's challenge."""
    return f"herdr-mcp hello 1\n{device_id}\n{challenge}".encode()


def request_message(method: str, target: str, body: bytes, time_ms: int, nonce: str) -> bytes:
    """Return the bytes that sign a request. `target` is the path with its query, as sent."""
    digest = hashlib.sha256(body).hexdigest()
    return f"herdr-mcp request 1\n{method}\n{target}\n{digest}\n{time_ms}\n{nonce}".encode()


def edge_proof(edge_secret: str, link_nonce: str) -> str:
    """Return the proof that shows a Link that this is the edge it enrolled with.

    TLS does that on the internet. On loopback there is none, and another user's program could take
    the edge's port and send commands.
    """
    message = f"herdr-mcp welcome 1\n{link_nonce}".encode(errors="replace")
    return b64url(hmac.digest(edge_secret.encode(), message, "sha256"))
