"""Why something could not be reached, in kinds that `link status` and `doctor` can act on."""

from enum import StrEnum

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable, redact

_MAX_MESSAGE_CHARS = 1000


class Kind(StrEnum):
    """The sort of thing that kept an address from being reached."""

    DNS = "dns"
    REFUSED = "refused"  # nothing listens there, or no network leads there
    TIMEOUT = "timeout"
    TLS = "tls"  # `issuer` is set when the trouble is who signed the certificate
    PROXY = "proxy"
    PROXY_LOGIN = "proxy_login"
    PROXY_PAC = "proxy_pac"
    RELAY = "relay"
    HTTP_STATUS = "http_status"
    CLOSED = "closed"  # the connection broke; a request may have arrived
    PROTOCOL = "protocol"  # something answered, but not as it should
    TOO_LARGE = "too_large"
    ADDRESS = "address"  # malformed, or not one that we may dial
    NOT_ENROLLED = "not_enrolled"
    REJECTED = "rejected"  # the edge doesn't accept this device; `code` says why
    CLOCK_SKEW = "clock_skew"


class NetError(UserError):
    """The message may quote a peer, so it is made safe to print and to log."""

    def __init__(
        self,
        kind: Kind,
        message: str,
        *,
        status: int | None = None,
        code: str | None = None,
        issuer: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        self.kind = kind
        self.message = redact(printable(message[:_MAX_MESSAGE_CHARS]))
        self.status = status
        self.code = code and printable(code[:100])
        self.issuer = issuer and printable(issuer[:200])
        self.retry_after = retry_after
        super().__init__(self.message)

    def to_json(self) -> Json:
        details = {"status": self.status, "code": self.code, "issuer": self.issuer}
        known = {name: value for name, value in details.items() if value is not None}
        return {"kind": self.kind.value, "message": self.message, **known}


def retry_after_seconds(header: str | None) -> float | None:
    """Read a Retry-After header that gives seconds. None for a date, or anything else."""
    return float(header) if header and header.isascii() and header.isdigit() and len(header) < 7 else None
