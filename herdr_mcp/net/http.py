"""Outbound HTTP: through the proxy chain, with our TLS trust, bounded, and never following a redirect."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import h11

from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import Address, is_loopback, is_on_lan, is_public, parse_host_port, parse_url
from herdr_mcp.net.dial import DIRECT, USER_AGENT, Dialler, Stream, Via, time_limit
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.proxies import UnusableProxy, find_proxy
from herdr_mcp.net.resolver import Resolver, resolve

MAX_BYTES = 1024 * 1024
TIMEOUT_S = 30.0


@dataclass(frozen=True, slots=True)
class HttpResponse:
    """A whole response, of any status."""

    status: int
    headers: Mapping[str, str]  # lower-case names
    body: bytes

    def json(self) -> Any:
        """Parse the body, or return None if it isn't JSON."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None


async def request(
    settings: Settings,
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes = b"",
    max_bytes: int = MAX_BYTES,
    timeout: float = TIMEOUT_S,
    lan: bool = False,
    resolver: Resolver = resolve,
) -> HttpResponse:
    """Make a request for an address that the owner or we chose.

    Any status is a response; all else raises NetError.

    With `lan`, a host on the LAN is dialled without a proxy, and may be plain http.
    """
    address, target = parse_url(url, plain=lan)

    async def staying_on_lan(host: str) -> list[str]:
        found = [ip for ip in await resolver(host) if address.secure or not is_public(ip)]
        if not found:
            raise NetError(Kind.ADDRESS, f"Plain http:// is for the LAN only. Use https:// for {host}.")
        return found

    async with time_limit(address, timeout):
        if lan and (not address.secure or is_on_lan(address.host)):
            stream = await Dialler(settings.link_ca_file, staying_on_lan).stream(address)
        else:
            stream = await _open(settings, address, resolver)
        return await exchange(stream, address, method, target, headers, body, max_bytes)


async def guarded_request(
    settings: Settings,
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes = b"",
    max_bytes: int = MAX_BYTES,
    timeout: float = TIMEOUT_S,
    resolver: Resolver = resolve,
) -> HttpResponse:
    """Make a request to an address that someone else named.

    It must be public https, unless `outbound_allow` has it. The name is resolved once, and a direct
    connection goes to the very addresses that were checked. A proxy gets the name; should it resolve that
    differently, the certificate won't match.
    """
    address, target = check_guarded_url(settings, url)
    async with time_limit(address, timeout):
        checked = None if _is_allowed(settings, address) else await _public_addresses(address, resolver)

        async def pinned(host: str) -> list[str]:
            return checked if checked and host == address.host else await resolver(host)

        stream = await _open(settings, address, pinned)
        return await exchange(stream, address, method, target, headers, body, max_bytes)


def check_guarded_url(settings: Settings, url: str) -> tuple[Address, str]:
    """Refuse at once what `guarded_request` would refuse without asking DNS."""
    address, target = parse_url(url)
    numeric = ":" in address.host or address.host.rpartition(".")[2][0].isdigit()  # 0x7f.1 is an address too
    private = is_loopback(address.host) or (numeric and not is_public(address.host))
    if private and not _is_allowed(settings, address):
        raise _not_public(address)
    return address, target


def _is_allowed(settings: Settings, address: Address) -> bool:
    for entry in settings.outbound_allow:
        with suppress(ValueError):
            if parse_host_port(entry)[:2] == address[:2]:
                return True
    return False


def _not_public(address: Address) -> NetError:
    advice = f"The owner can allow it by adding {address} to HERDR_MCP_OUTBOUND_ALLOW."
    return NetError(Kind.ADDRESS, f"{address.host} is not a public address. {advice}")


async def _public_addresses(address: Address, resolver: Resolver) -> list[str]:
    try:
        found = await resolver(address.host)
    except NetError as error:
        advice = f"If only a proxy can, the owner can add {address} to HERDR_MCP_OUTBOUND_ALLOW."
        raise NetError(error.kind, f"{error} {advice}") from None
    if not found or not all(map(is_public, found)):
        raise _not_public(address)
    return found


async def _open(settings: Settings, address: Address, resolver: Resolver) -> Stream:
    dialler = Dialler(settings.link_ca_file, resolver)
    # A proxy's loopback may be another computer's.
    proxy = None if is_loopback(address.host) else await asyncio.to_thread(find_proxy, settings, address)
    if isinstance(proxy, UnusableProxy) and proxy.kind == Kind.PROXY_PAC:
        try:  # PAC files often say "direct"
            return await dialler.stream(address, DIRECT)
        except NetError as error:
            raise NetError(error.kind, f"{error} {proxy.message}", issuer=error.issuer) from None
    return await dialler.stream(address, Via(proxy))


async def exchange(
    stream: Stream,
    address: Address,
    method: str,
    target: str,
    headers: Mapping[str, str] | None,
    body: bytes,
    max_bytes: int,
) -> HttpResponse:
    """Send one request and read its response. The stream is closed afterwards."""
    reader, writer = stream
    fields = {"user-agent": USER_AGENT, "accept-encoding": "identity"}
    fields |= {name.lower(): value for name, value in (headers or {}).items()}
    fields |= {"connection": "close"}
    if body or method not in ("GET", "HEAD"):
        fields["content-length"] = str(len(body))
    protocol = h11.Connection(h11.CLIENT)
    try:
        try:
            head = h11.Request(
                method=method, target=target, headers=[("host", address.authority), *fields.items()]
            )
        except (h11.LocalProtocolError, UnicodeError):  # its message would quote the value, perhaps a token
            raise NetError(Kind.ADDRESS, "A request header holds characters that HTTP can't carry.") from None
        writer.write(protocol.send(head) + protocol.send(h11.Data(body)) + protocol.send(h11.EndOfMessage()))
        return await _read_response(reader, protocol, address, max_bytes)
    except (OSError, h11.RemoteProtocolError) as error:
        if isinstance(error, OSError) or reader.at_eof():
            raise NetError(
                Kind.CLOSED, f"{address.authority} closed the connection before it had answered."
            ) from None
        raise NetError(Kind.PROTOCOL, f"{address.authority} did not answer in HTTP.") from None
    finally:
        writer.transport.abort()


async def _read_response(
    reader: asyncio.StreamReader, protocol: h11.Connection, address: Address, max_bytes: int
) -> HttpResponse:
    status, headers, body = 0, {}, bytearray()
    while not isinstance(event := protocol.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            protocol.receive_data(await reader.read(256 * 1024))
        elif isinstance(event, h11.Response):
            status = event.status_code
            headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
        elif isinstance(event, h11.Data):
            body += event.data
            if len(body) > max_bytes:
                message = f"{address.authority} sent more than {max_bytes} bytes."
                raise NetError(Kind.TOO_LARGE, message, status=status)
        elif not isinstance(event, h11.InformationalResponse):
            raise ConnectionResetError
    return HttpResponse(status, headers, bytes(body))
