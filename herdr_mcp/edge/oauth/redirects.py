"""Where a browser may be sent with a code."""

import hashlib
import re
from collections.abc import Mapping
from urllib.parse import quote, urlencode, urlsplit

from herdr_mcp.contract.signing import b64url

MAX_URI = 1024

# No login, backslash, fragment or non-ASCII host: a browser and the owner must read the same host.
_REST = r"[\w.~:/?\[\]@!$&'()*+,;=%-]*"
_TAIL = rf"(?:[/?]{_REST})?"
_HTTPS = re.compile(rf"https://(?:[a-z0-9][\w.-]*|\[[0-9a-f:]+\])(?::[0-9]{{1,5}})?{_TAIL}", re.A | re.I)
_LOOPBACK = re.compile(rf"(http://(?:localhost|127\.0\.0\.1|\[::1\]))(?::[0-9]{{1,5}})?({_TAIL})", re.A)
_APP = re.compile(rf"[a-z][a-z0-9-]*(?:\.[a-z0-9-]+)+:/{_REST}", re.A | re.I)  # RFC 8252 §7.1
_KNOWN_APPS = frozenset({"cursor://anysphere.cursor-mcp/oauth/callback"})
_TWINS = {"https://claude.com/api/mcp/auth_callback": "https://claude.ai/api/mcp/auth_callback"}


def is_https(uri: str) -> bool:
    try:
        return bool(_HTTPS.fullmatch(uri) and urlsplit(uri).port != 0)
    except ValueError:
        return False


def is_loopback(uri: str) -> bool:
    try:
        return bool(_LOOPBACK.fullmatch(uri) and urlsplit(uri).port != 0)
    except ValueError:
        return False


def is_acceptable(uri: str) -> bool:
    if len(uri) > MAX_URI:
        return False
    return is_https(uri) or is_loopback(uri) or uri in _KNOWN_APPS or bool(_APP.fullmatch(uri))


def fingerprint(uri: str) -> str:
    """Equal for URIs that match: exactly, but for a loopback one's port (RFC 8252 §7.3)."""
    if loopback := _LOOPBACK.fullmatch(uri):
        uri = loopback[1] + loopback[2]
    return b64url(hashlib.sha256(_TWINS.get(uri, uri).encode()).digest()[:15])


def host_of(uri: str) -> str:
    """What the owner is shown. An app's scheme is all that decides who gets its code."""
    scheme = uri.partition(":")[0].lower()
    return urlsplit(uri).netloc.lower() if scheme in ("http", "https") else f"{scheme}:"


def with_answer(uri: str, fields: Mapping[str, str], *, state: str | None, issuer: str) -> str:
    """Errors carry `iss` too (RFC 9207 §2)."""
    query = urlencode(
        {**fields, **({} if state is None else {"state": state}), "iss": issuer}, quote_via=quote
    )
    return f"{uri}{'&' if '?' in uri else '?'}{query}"
