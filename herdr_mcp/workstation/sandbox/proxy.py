"""The HTTP proxy that is a sandbox's only way to the network."""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import Address, clean_host, is_loopback, parse_host_port
from herdr_mcp.net.dial import Dialler, Stream, Via, time_limit
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.proxies import find_proxy
from herdr_mcp.net.resolver import Resolver, resolve
from herdr_mcp.workstation.sandbox.hosts import HostList

_CONNECT_S = 30.0
_CHUNK_BYTES = 64 * 1024
_REQUEST_LINE = re.compile(r"([A-Z]+) ([!-~]+) (HTTP/1\.[01])")
_NOT_FORWARDED = ("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization")


class HostRefusedError(Exception):
    def __init__(self, address: Address, reason: str) -> None:
        super().__init__(f"The sandbox blocked {host_entry(address)}: {reason}")
        self.address = address


def host_entry(address: Address) -> str:
    """Spell an address as the entry of `sandbox_hosts` that would allow it."""
    return address.host if address.port in (80, 443) else str(address)


class Proxy:
    """Serves allowed hosts. `on_refused(host, user)` gets the user name in the proxy's URL, if sent."""

    def __init__(
        self,
        settings: Settings,
        hosts: Callable[[], Awaitable[HostList]],
        on_refused: Callable[[str, str | None], Awaitable[None]],
        resolver: Resolver = resolve,
    ) -> None:
        self._settings = settings
        self._hosts = hosts
        self._on_refused = on_refused
        self._resolve = resolver

    async def serve(self, client: Stream) -> None:
        reader, writer = client
        try:
            async with asyncio.timeout(_CONNECT_S):
                head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
            address, forwarded = _read_request(head)
        except (ValueError, EOFError, OSError, asyncio.LimitOverrunError):
            writer.write(
                _answer(HTTPStatus.BAD_REQUEST, "This is an HTTP proxy, and that is no request for one.")
            )
            return
        try:
            server = await self.open(address)
        except HostRefusedError as refusal:
            await self._on_refused(host_entry(refusal.address), _user(head))
            writer.write(_answer(HTTPStatus.FORBIDDEN, str(refusal)))
        except NetError as error:
            writer.write(_answer(HTTPStatus.BAD_GATEWAY, str(error)))
        else:
            if forwarded:
                server[1].write(forwarded)
            else:
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await splice(client, server)

    async def open(self, address: Address) -> Stream:
        """Connect through the owner's proxy chain. Raises HostRefusedError or NetError."""
        hosts = await self._hosts()
        if not hosts.allows(address):  # before any lookup, which would carry the name out
            raise HostRefusedError(address, "it isn't on the list of hosts.")
        async with time_limit(address, _CONNECT_S):
            proxy = None
            if not is_loopback(address.host):  # a proxy's loopback may be another computer's
                proxy = await asyncio.to_thread(find_proxy, self._settings, address)
            try:
                found = await self._resolve(address.host)
            except NetError as error:
                if proxy is None or error.kind != Kind.DNS:
                    raise
                found = []  # on some networks only the proxy can look names up
            allowed = [ip for ip in found if hosts.allows_ip(ip, address)]
            if found and (not allowed or (proxy and allowed != found)):
                private = Address(next(ip for ip in found if ip not in allowed), address.port)
                raise HostRefusedError(private, f"{address.host} leads to this private address.")

            async def as_checked(host: str) -> list[str]:
                return allowed if host == address.host and not proxy else await self._resolve(host)

            return await Dialler(self._settings.link_ca_file, as_checked).stream(address, Via(proxy))

    async def open_loopback(self, port: int) -> Stream:
        """Connect to a port of this computer, under whichever of its names the owner listed."""
        hosts = await self._hosts()
        names = (Address(host, port, secure=False) for host in ("localhost", "::1"))
        return await self.open(next(filter(hosts.allows, names), Address("127.0.0.1", port, False)))


async def splice(one: Stream, other: Stream) -> None:
    """Copy both ways until both have ended. A client may finish sending and still await its answer."""

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while data := await reader.read(_CHUNK_BYTES):
            writer.write(data)
            await writer.drain()
        writer.write_eof()

    copies = [asyncio.create_task(copy(one[0], other[1])), asyncio.create_task(copy(other[0], one[1]))]
    try:
        with suppress(OSError):
            await asyncio.gather(*copies)
    finally:
        for task in copies:
            task.cancel()
        one[1].close()
        other[1].close()


def _read_request(head: str) -> tuple[Address, bytes | None]:
    """Find where a request goes, and for plain HTTP what to send there. Raises ValueError."""
    first, *headers = head.removesuffix("\r\n\r\n").split("\r\n")
    if not (request := _REQUEST_LINE.fullmatch(first)):
        raise ValueError("no request line")
    method, target, version = request.groups()
    if method == "CONNECT":
        return parse_host_port(target)._replace(secure=False), None
    url = urlsplit(target)
    if url.scheme != "http":
        raise ValueError("not an http:// URL")
    address = Address(clean_host(url.hostname), url.port or 80, secure=False)
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    kept = [line for line in headers if line.partition(":")[0].strip().lower() not in _NOT_FORWARDED]
    # One request a connection, since the next may be for another host.
    lines = [f"{method} {path} {version}", f"Host: {address.authority}", "Connection: close", *kept, "", ""]
    return address, "\r\n".join(lines).encode("latin-1")


def _user(head: str) -> str | None:
    if login := re.search(r"(?im)^proxy-authorization: *basic +(\S+)", head):
        with suppress(ValueError):
            return base64.b64decode(login[1]).decode().partition(":")[0]
    return None


def _answer(status: HTTPStatus, text: str) -> bytes:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain; charset=utf-8\r\n"
    return f"{head}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body
