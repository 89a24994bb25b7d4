"""Where a caller may have us POST, and the POST itself."""

import base64
import binascii
import hashlib
import hmac
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from herdr_mcp.contract.callers import Caller
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import parse_url
from herdr_mcp.net.failures import Kind, NetError

if TYPE_CHECKING:  # it brings in TLS and the proxy clients, which an idle runtime does without
    from herdr_mcp.net.http import HttpResponse

TIMEOUT_S = 10.0
MAX_URL_CHARS = 2048
_MAX_REPLY_BYTES = 64 * 1024


class Destination(NamedTuple):
    """A webhook's address."""

    url: str
    remote: bool  # named through the edge, so it must be public https

    @classmethod
    def named_by(cls, caller: Caller, url: str) -> "Destination":
        return cls(url, caller.via == "edge")

    def check(self, settings: Settings) -> None:
        """Raise NetError for an address that can be refused without connecting."""
        from herdr_mcp.net.http import check_guarded_url

        if len(self.url) > MAX_URL_CHARS or not self.url.isprintable():
            raise NetError(Kind.ADDRESS, f"The address isn't a URL of at most {MAX_URL_CHARS} characters.")
        if self.remote:
            check_guarded_url(settings, self.url)
        else:
            parse_url(self.url, plain=True)

    async def post(self, settings: Settings, headers: Mapping[str, str], body: str) -> "HttpResponse":
        from herdr_mcp.net.http import guarded_request, request

        headers = {"content-type": "application/json", **headers}
        sent, limit = body.encode(), _MAX_REPLY_BYTES
        if self.remote:
            return await guarded_request(
                settings, "POST", self.url, headers=headers, body=sent, max_bytes=limit, timeout=TIMEOUT_S
            )
        return await request(
            settings,
            "POST",
            self.url,
            headers=headers,
            body=sent,
            max_bytes=limit,
            timeout=TIMEOUT_S,
            lan=True,
        )


def signing_key(secret: str) -> bytes | None:
    """Decode a secret. None unless it is `whsec_` and the base64 of 24 to 64 bytes."""
    encoded = secret.removeprefix("whsec_")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except (binascii.Error, ValueError):
        return None
    return key if encoded != secret and 24 <= len(key) <= 64 else None


def signed_headers(
    subscription_id: str, secrets: Sequence[str], message_id: str, body: str, now_ms: int
) -> dict[str, str]:
    """Sign a message as Standard Webhooks prescribes, once for each secret."""
    timestamp = str(now_ms // 1000)
    content = f"{message_id}.{timestamp}.{body}".encode()
    digests = (hmac.digest(key, content, hashlib.sha256) for key in map(signing_key, secrets) if key)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests),
        "x-mcp-subscription-id": subscription_id,
    }


def stable_id(prefix: str, *parts: object) -> str:
    return f"{prefix}_{hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]}"
