"""Asking a proxy for a connection. The name always goes to the proxy unresolved."""

import asyncio
import re
import socket

from herdr_mcp.net.addresses import Address, local_network_hint
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.proxies import LOGIN_ADVICE, Proxy

_MAX_REPLY_BYTES = 32 * 1024
_NO_ACCEPTABLE_METHOD = 0xFF  # RFC 1928 §3


def proxy_failure(proxy: Proxy, problem: str, *, status: int | None = None) -> NetError:
    return NetError(Kind.PROXY, f"The proxy {proxy} ({proxy.source}) {problem.rstrip('.')}.", status=status)


def _needs_login(proxy: Proxy) -> NetError:
    message = f"The proxy {proxy} ({proxy.source}) needs a login, which isn't supported. {LOGIN_ADVICE}"
    return NetError(Kind.PROXY_LOGIN, message)


async def http_connect(connection: socket.socket, proxy: Proxy, address: Address) -> None:
    """Ask an HTTP proxy for a tunnel (RFC 9110 §9.3.6).

    We speak first inside it, so nothing follows the reply's head.
    """
    loop = asyncio.get_running_loop()
    reply = b""
    try:
        await loop.sock_sendall(connection, f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n".encode())
        while not re.search(rb"\n\r?\n", reply) and len(reply) < _MAX_REPLY_BYTES:
            if not (data := await loop.sock_recv(connection, 4096)):
                break
            reply += data
    except OSError:
        pass
    if not (found := re.match(rb"HTTP/1\.[01] +([0-9]{3})\b", reply)):
        raise proxy_failure(proxy, "did not answer as an HTTP proxy. If it is a SOCKS one, write socks5://")
    status = int(found[1])
    if status == 407:
        raise _needs_login(proxy)
    if not 200 <= status < 300:
        raise proxy_failure(proxy, f"answered HTTP {status} when asked for {address}", status=status)


async def socks_connect(proxy_ip: str, proxy: Proxy, address: Address) -> socket.socket:
    """Connect to an address through a SOCKS5 proxy, which looks up its name."""
    from python_socks import ProxyConnectionError, ProxyError, ProxyType
    from python_socks.async_.asyncio import Proxy as SocksClient

    client = SocksClient(ProxyType.SOCKS5, proxy_ip, proxy.address.port, rdns=True)
    try:
        return await client.connect(address.host, address.port)
    except ProxyConnectionError as error:
        raise proxy_failure(proxy, f"can't be reached.{local_network_hint(proxy_ip, error)}") from None
    except (ProxyError, OSError, ValueError) as error:
        if (
            getattr(error, "error_code", None) == _NO_ACCEPTABLE_METHOD
            or "authentication" in str(error).lower()
        ):
            raise _needs_login(proxy) from None
        raise proxy_failure(proxy, f"gave no SOCKS5 connection to {address}: {error}") from None
