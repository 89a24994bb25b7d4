"""Fetching an address that a stranger named."""

import ipaddress
from collections.abc import Collection

from js import URL, AbortController, fetch
from pyodide.ffi import JsException

from herdr_mcp.edge.ports import Clock, Fetched, FetchError
from hosting.convert import headers_from_js, plain_to_js, read_bounded

_LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".home.arpa")
_REDIRECTS = (301, 302, 303, 307, 308)


def _is_public(host: str) -> bool:
    """Judge a host by its spelling.

    A Worker can't resolve a name. Cloudflare's network refuses one that leads to a private address.
    """
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        name = host.rstrip(".")
        return "." in name and not name.endswith(_LOCAL_SUFFIXES)
    return address.is_global and not address.is_multicast and not address.is_reserved


def _checked(url: str, allowed: Collection[str]) -> str:
    try:
        parsed = URL.new(url)  # the parser that `fetch` uses, which reads 0x7f.1 as 127.0.0.1
    except JsException:
        raise FetchError("the address is not a URL") from None
    secure = parsed.protocol == "https:"
    if parsed.username or parsed.password or not (secure or parsed.protocol == "http:"):
        raise FetchError("the address must be https, without a login")
    if f"{parsed.hostname}:{parsed.port or (443 if secure else 80)}" not in allowed:
        if not _is_public(parsed.hostname):
            raise FetchError(f"{parsed.hostname} is not a public address")
        if not secure:
            raise FetchError("the address must be https")
    return str(parsed.href)


async def fetch_public(
    url: str, *, allowed: Collection[str], clock: Clock, max_bytes: int, timeout_ms: int
) -> Fetched:
    """GET a public https address without following redirects, or raise FetchError."""
    address = _checked(url, allowed)
    controller = AbortController.new()
    options = plain_to_js(
        {"redirect": "manual", "headers": {"accept": "application/json", "user-agent": "herdr-mcp"}}
    )
    options.signal = controller.signal
    stop_timer = clock.call_later(timeout_ms, lambda: controller.abort())
    try:
        response = await fetch(address, options)
        if response.status in _REDIRECTS:
            raise FetchError("the address redirects")
        body = await read_bounded(response.body, max_bytes)
        if body is None:
            raise FetchError(f"the answer is over {max_bytes} bytes")
        return Fetched(response.status, headers_from_js(response.headers), body)
    except (JsException, OSError) as error:
        reason = "did not answer in time" if controller.signal.aborted else "could not be reached"
        raise FetchError(f"the address {reason}") from error
    finally:
        stop_timer()
        controller.abort()  # an unread body would keep the object awake
