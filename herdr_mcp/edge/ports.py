"""What a host hands to the edge. aiohttp and the Cloudflare Worker each implement these."""

from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from herdr_mcp.contract import limits
from herdr_mcp.contract.results import Json, compact_json

T = TypeVar("T")


@dataclass(slots=True)
class Request:
    """The host refuses a body over `limits.MAX_BODY_BYTES` with 413, and cancels the task that handles
    a request whose client has left."""

    method: str
    origin: str  # scheme and host as the client addressed us, lower case, no trailing slash
    path: str  # still percent-encoded
    query: str
    headers: Mapping[str, str]  # lower-case names
    body: bytes
    client_address: str


@dataclass(slots=True)
class Response:
    """An HTTP response.

    With `stream`, the host sends each chunk as it comes, and closes it if the client leaves.
    """

    status: int
    body: str | bytes = ""
    headers: dict[str, str] = field(default_factory=dict)
    stream: AsyncGenerator[str, None] | None = None


def json_response(status: int, data: object, headers: Mapping[str, str] | None = None) -> Response:
    return Response(status, compact_json(data), {"content-type": "application/json", **(headers or {})})


class Sql(Protocol):
    """The edge's database.

    Bind only text, None and numbers below 2**53, and declare column types, as both hosts need.
    """

    def execute(self, query: str, *params: str | float | None) -> list[dict[str, Any]]: ...

    def transaction(self, work: Callable[[], T]) -> T:
        """Run `work`, undoing its writes if it raises."""


class Clock(Protocol):
    """The edge's only source of time. asyncio's timers would keep a Durable Object from hibernating."""

    def now_ms(self) -> int: ...

    def call_later(self, delay_ms: float, callback: Callable[[], None]) -> Callable[[], None]:
        """Schedule a callback. Return the function that cancels it, which may be called more than once."""


class Socket(Protocol):
    """A Link's WebSocket. The host gives the same object for one socket until the edge is rebuilt."""

    def send(self, text: str) -> None:
        """Queue a message. On a dead socket it does nothing; the host reports the close."""

    def close(self, code: int, reason: str) -> None: ...

    def load(self) -> Json:
        """Return what `store` last saved (under 2 KB), even after hibernation; empty at first."""

    def store(self, state: Json) -> None: ...

    def last_ping_ms(self) -> int | None:
        """Say when the host last answered `frames.PING` on it, which it does without telling the edge."""


class FetchError(Exception):
    """The address is not public, could not be reached, redirected, or sent too much."""


@dataclass(frozen=True, slots=True)
class Fetched:
    """The response to `Host.fetch_public`."""

    status: int
    headers: Mapping[str, str]
    body: bytes


class Blobs(Protocol):
    """Storage for artifacts: R2, or a folder."""

    async def put(self, key: str, data: bytes) -> None: ...

    async def get(self, key: str) -> bytes | None: ...

    async def delete(self, key: str) -> None: ...


class Host(Protocol):
    """All that the edge needs of where it runs: storage, a clock, sockets, HTTP and signature checks."""

    @property
    def sql(self) -> Sql: ...

    @property
    def clock(self) -> Clock: ...

    @property
    def blobs(self) -> Blobs | None:
        """The artifacts' storage, or None unless the artifact relay is on."""

    def sockets(self) -> Iterable[Socket]:
        """List every open Link socket, including those accepted before a hibernation."""

    async def fetch_public(self, url: str, *, max_bytes: int, timeout_ms: int) -> Fetched:
        """GET a public https address without following redirects, or raise FetchError."""

    async def verify(self, public_key: bytes, message: bytes, signature: bytes) -> bool:
        """Check an Ed25519 signature. Malformed input is False."""

    def log(self, event: str, **fields: object) -> None: ...


@dataclass(frozen=True, slots=True)
class EdgeConfig:
    """The edge's settings, as its host read them."""

    public_url: str | None = None  # the issuer; None: each request's own origin
    owner_key: str | None = None  # a public key (base64url) enrolled as an admin device, once
    owner_name: str = "workstation"
    host_kind: str = "server"  # server, embedded or worker; shown by /health
    client_documents: bool = True  # whether metadata documents are advertised
    call_timeout_s: float = limits.CALL_TIMEOUT_S
    reconnect_grace_s: float = limits.RECONNECT_GRACE_S
    recently_online_s: float = limits.RECENTLY_ONLINE_S
