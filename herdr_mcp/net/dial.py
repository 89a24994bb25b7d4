"""The one dialler. Every connection that we open to another program's port starts here."""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from herdr_mcp import __version__
from herdr_mcp.contract.frames import REJECTED_HEADER
from herdr_mcp.net import trust
from herdr_mcp.net.addresses import Address, local_network_hint, parse_url
from herdr_mcp.net.bridge import CHUNK_BYTES, as_socket, stream_end, websocket_end
from herdr_mcp.net.cloudflare_pages import page_error
from herdr_mcp.net.failures import Kind, NetError, retry_after_seconds
from herdr_mcp.net.proxies import Proxy, ProxySetting, UnusableProxy
from herdr_mcp.net.proxy_handshakes import http_connect, proxy_failure, socks_connect
from herdr_mcp.net.race import race
from herdr_mcp.net.resolver import Resolver, resolve

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

T = TypeVar("T")
Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

USER_AGENT = f"herdr-mcp/{__version__}"
TUNNEL_PATH = "/tunnel"
RELAY_SCHEMES = ("wss", "ws", "https", "http")
_NEXT_ADDRESS_S = 0.25  # RFC 8305 §5
_INSPECTION_S = 4


@dataclass(frozen=True, slots=True)
class Via:
    """How to reach an address: direct, through a proxy, through a relay, or through both."""

    proxy: ProxySetting | None = None
    relay: str | None = None


DIRECT = Via()


class Dialler:
    """Opens streams and WebSockets.

    Each method raises NetError, and waits as long as its caller lets it: see `time_limit`.
    """

    def __init__(self, ca_file: str | None, resolver: Resolver = resolve) -> None:
        self._ca_file = ca_file
        self._resolve = resolver

    async def stream(self, address: Address, way: Via = DIRECT) -> Stream:
        """Open a byte stream to an address, by the given way."""
        return await self._open(address, way, lambda tcp, tls: _start_stream(tcp, tls, address))

    async def websocket(
        self,
        address: Address,
        target: str,
        way: Via,
        *,
        max_bytes: int,
        headers: Mapping[str, str] | None = None,
    ) -> "ClientConnection":
        """Open a WebSocket to `target` at an address, by the given way."""
        return await self._open(
            address, way, lambda tcp, tls: _start_websocket(tcp, tls, address, target, max_bytes, headers)
        )

    async def _open(
        self,
        address: Address,
        way: Via,
        start: Callable[[socket.socket, ssl.SSLContext | None], Awaitable[T]],
    ) -> T:
        context = trust.tls_context(self._ca_file) if address.secure else None
        connection = await self._connect(address, way)
        try:
            return await start(connection, context)
        except ssl.SSLError as error:
            issuer = await self._issuer(address, way) if trust.blames_issuer(error) else None
            raise trust.tls_failure(address, error, issuer) from None
        except OSError:
            raise NetError(
                Kind.CLOSED, f"The connection to {address} was cut during its handshake."
            ) from None

    async def _issuer(self, address: Address, way: Via) -> str | None:
        """Name the issuer of a refused certificate.

        Python keeps nothing of a certificate that it refused, so look at it again.
        """
        with suppress(NetError, OSError, ValueError):
            async with asyncio.timeout(_INSPECTION_S):
                connection = await self._connect(address, way)
                _, writer = await _start_stream(connection, trust.inspection_context(), address)
            certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
            writer.transport.abort()
            return trust.issuer_of(certificate)
        return None

    async def _connect(self, address: Address, way: Via) -> socket.socket:
        if isinstance(way.proxy, UnusableProxy):
            raise way.proxy.error()
        if way.relay:
            return await self._through_relay(address, way.relay, way.proxy)
        if way.proxy:
            return await self._through_proxy(address, way.proxy)
        return await self._any_address(address.host, lambda ip: _connect_tcp(ip, address))

    async def _any_address(
        self, host: str, connect: Callable[[str], Coroutine[Any, Any, socket.socket]]
    ) -> socket.socket:
        found = await self._resolve(host)
        first = [ip for ip in found if (":" in ip) == (":" in found[0])]
        other = [ip for ip in found if ip not in first]
        alternating = [ip for pair in zip_longest(first, other) for ip in pair if ip]
        failures: dict[str, NetError] = {}
        won = await race(
            alternating, connect, head_start=_NEXT_ADDRESS_S, failures=failures, discard=socket.socket.close
        )
        if won is None:
            raise failures[found[0]]
        return won[1]

    async def _through_proxy(self, address: Address, proxy: Proxy) -> socket.socket:
        try:
            if proxy.scheme.startswith("socks"):
                return await self._any_address(
                    proxy.address.host, lambda ip: socks_connect(ip, proxy, address)
                )
            if proxy.address.secure:
                connection = as_socket(stream_end(*await self.stream(proxy.address)))
            else:
                connection = await self._connect(proxy.address, DIRECT)
        except NetError as error:
            if error.kind in (Kind.DNS, Kind.REFUSED, Kind.CLOSED, Kind.TIMEOUT):
                raise proxy_failure(proxy, f"can't be reached. {error}") from None
            raise
        try:
            await http_connect(connection, proxy, address)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _through_relay(self, address: Address, relay: str, proxy: Proxy | None) -> socket.socket:
        at, prefix = parse_url(relay, RELAY_SCHEMES)
        path = prefix.partition("?")[0].rstrip("/").removesuffix(TUNNEL_PATH) + TUNNEL_PATH
        target = f"{path}?to={quote(str(address), safe=':')}"
        try:
            tunnel = await self.websocket(at, target, Via(proxy), max_bytes=CHUNK_BYTES)
        except NetError as error:
            if error.kind != Kind.HTTP_STATUS:
                raise
            problems = {
                403: f"doesn't allow {address}",
                502: f"can't reach {address}",
                503: "is full or down",
            }
            problem = problems.get(error.status or 0, f"answered HTTP {error.status}")
            raise NetError(Kind.RELAY, f"The relay {at.authority} {problem}.", status=error.status) from None
        return as_socket(websocket_end(tunnel))


@asynccontextmanager
async def time_limit(address: Address, seconds: float) -> AsyncIterator[None]:
    """Limit a block's time, and raise a NetError that names the address when it is up."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise NetError(Kind.TIMEOUT, f"{address.authority} did not answer in {seconds:g} s.") from None


async def _connect_tcp(ip: str, address: Address) -> socket.socket:
    try:
        connection = socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET)
        try:
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, (ip, address.port))
        except BaseException:
            connection.close()
            raise
    except OSError as error:
        kind = Kind.TIMEOUT if isinstance(error, TimeoutError) else Kind.REFUSED
        cause = f"{os.strerror(error.errno or 0)}.{local_network_hint(ip, error)}"
        raise NetError(kind, f"Can't connect to {address}: {cause}") from None
    return connection


def _send_at_once(connection: socket.socket) -> None:
    """Turn off Nagle's algorithm.

    asyncio does this only for sockets that it made; without it a small reply can wait 40 ms.
    """
    with suppress(OSError):  # a tunnel's near end isn't TCP
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


async def _start_stream(connection: socket.socket, tls: ssl.SSLContext | None, address: Address) -> Stream:
    _send_at_once(connection)
    return await asyncio.open_connection(
        sock=connection, ssl=tls, server_hostname=address.host if tls else None
    )


async def _start_websocket(
    connection: socket.socket,
    tls: ssl.SSLContext | None,
    address: Address,
    target: str,
    max_bytes: int,
    headers: Mapping[str, str] | None,
) -> "ClientConnection":
    from websockets.asyncio.client import connect
    from websockets.exceptions import InvalidStatus, WebSocketException

    class ConnectHere(connect):
        def process_redirect(self, exc: Exception) -> Exception:
            return exc

    _send_at_once(connection)
    try:
        return await ConnectHere(
            f"{'wss' if tls else 'ws'}://{address.authority}{target}",
            sock=connection,
            ssl=tls,
            proxy=None,
            compression=None,
            additional_headers=headers,
            user_agent_header=USER_AGENT,
            open_timeout=None,
            ping_interval=None,
            close_timeout=1,
            max_size=max_bytes,
        )
    except InvalidStatus as error:
        status = error.response.status_code
        if page := page_error(status, bytes(error.response.body)):
            raise page from None
        wait = retry_after_seconds(next(iter(error.response.headers.get_all("retry-after")), None))
        message = f"{address.authority} answered HTTP {status} instead of opening a WebSocket."
        code = next(iter(error.response.headers.get_all(REJECTED_HEADER)), None)
        raise NetError(Kind.HTTP_STATUS, message, status=status, code=code, retry_after=wait) from None
    except WebSocketException as error:
        if isinstance(error.__cause__, EOFError | OSError):
            raise ConnectionResetError from None
        raise NetError(Kind.PROTOCOL, f"{address.authority} did not open a WebSocket: {error}.") from None
