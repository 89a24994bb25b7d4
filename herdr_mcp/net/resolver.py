"""Turning names into addresses, without letting a dead DNS server hold up anything else."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from herdr_mcp.net.addresses import ip_address, is_loopback
from herdr_mcp.net.failures import Kind, NetError

Resolver = Callable[[str], Awaitable[list[str]]]

_MAX_LOOKUPS = 32

_lookups: dict[str, Future[list[str] | str]] = {}  # each ends with the addresses, or why there are none


async def resolve(host: str) -> list[str]:
    """Look up the IP addresses of `host`.

    Special names never reach DNS (RFC 6761 §6.3 and §6.4, RFC 7686).
    """
    if ip_address(host):
        return [host]
    if is_loopback(host):
        return ["127.0.0.1", "::1"]
    found: list[str] | str
    if host.rpartition(".")[2] in ("invalid", "onion"):
        found = "it is not in the DNS"
    elif host not in _lookups and len(_lookups) >= _MAX_LOOKUPS:
        found = "too many lookups are unanswered"
    else:
        found = await asyncio.wrap_future(_lookups.get(host) or _start_lookup(host))
    if isinstance(found, str):
        raise NetError(Kind.DNS, f"This computer can't resolve the name {host}: {found}.")
    return found


def _start_lookup(host: str) -> Future[list[str] | str]:
    """Start a lookup on a thread of its own.

    A lookup can't be cancelled. In asyncio's pool, stuck ones would block other work and the exit.
    """
    lookup = _lookups[host] = Future()
    lookup.set_running_or_notify_cancel()  # so one caller's leaving doesn't cancel it for the others

    def run() -> None:
        found: list[str] | str
        try:
            entries = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            found = list(dict.fromkeys(str(entry[4][0]) for entry in entries))
        except (OSError, ValueError) as error:
            found = getattr(error, "strerror", None) or "the lookup failed"
        _lookups.pop(host, None)
        lookup.set_result(found)

    threading.Thread(target=run, name="lookup", daemon=True).start()
    return lookup
