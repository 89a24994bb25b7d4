"""Making secrets, and recognising them later from a hash alone."""

import hashlib
import hmac
import secrets

from herdr_mcp.contract.callers import SECRET_PREFIX


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(8)}"


def new_secret(label: str) -> str:
    """Make a secret that carries a label in the clear."""
    return f"{SECRET_PREFIX}{label}.{secrets.token_urlsafe(32)}"


def label_of(secret: str, kind: str) -> str | None:
    """Read the id in a secret made with the label `KIND_ID`. It says where to look, and proves nothing."""
    head = secret.partition(".")[0]
    start = f"{SECRET_PREFIX}{kind}_"
    plausible = head.startswith(start) and len(head) < 64 and head.isascii() and head.isprintable()
    return head.removeprefix(start) if plausible else None


def digest(secret: str) -> str:
    """Hash a secret, for storing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def matches(secret: str, stored_digest: str) -> bool:
    """Tell, in constant time, whether a secret is the one that was stored."""
    return hmac.compare_digest(digest(secret), stored_digest)


def six_digits() -> str:
    return f"{secrets.randbelow(1_000_000):06d}"
