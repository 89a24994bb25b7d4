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
# Named one by one, since a scheme such as smb: or ms-msdt: would have the browser do harm. In VS Code and
# its forks the host names the extension that gets the code; one with no dot, such as `file`, is a command.
_VS_CODE_SCHEMES = (
    "vscode(?:-insiders|-exploration)?|vscodium(?:-insiders)?|code-oss|cursor(?:-nightly)?"
    "|windsurf(?:-next|-insiders)?|kiro|trae(?:-cn)?|positron|antigravity|void|qoder|theia"
)
_OTHER_EDITOR_SCHEMES = "zed|jetbrains|idea|fleet|nova|warp"
_EDITOR = re.compile(
    rf"((?:{_VS_CODE_SCHEMES})://[\w-]+\.[\w.-]+|(?:{_OTHER_EDITOR_SCHEMES})://(?!file\b|ssh\b)[\w.-]+){_TAIL}",
    re.A | re.I,
)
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
    """Tell whether a redirect URI is of a kind that a client may register."""
    if len(uri) > MAX_URI:
        return False
    return is_https(uri) or is_loopback(uri) or bool(_EDITOR.fullmatch(uri) or _APP.fullmatch(uri))


def fingerprint(uri: str) -> str:
    """Hash a URI so that matching ones are equal: exact, but for a loopback port (RFC 8252 §7.3)."""
    if loopback := _LOOPBACK.fullmatch(uri):
        uri = loopback[1] + loopback[2]
    return b64url(hashlib.sha256(_TWINS.get(uri, uri).encode()).digest()[:15])


def host_of(uri: str) -> str:
    """Name who gets the code, for the owner: a site, an editor's extension, or an app's scheme."""
    if editor := _EDITOR.fullmatch(uri):
        return editor[1].lower()
    scheme = uri.partition(":")[0].lower()
    return urlsplit(uri).netloc.lower() if scheme in ("http", "https") else f"{scheme}:"


def with_answer(uri: str, fields: Mapping[str, str], *, state: str | None, issuer: str) -> str:
    """Add a code or an error to a redirect URI. Both carry `iss` (RFC 9207 §2)."""
    query = urlencode(
        {**fields, **({} if state is None else {"state": state}), "iss": issuer}, quote_via=quote
    )
    return f"{uri}{'&' if '?' in uri else '?'}{query}"
