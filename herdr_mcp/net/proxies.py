"""Which proxy serves an address.

The chain is HERDR_LINK_PROXY, then `VARIABLES` in order, then the macOS system proxy. The first that
is set decides. NO_PROXY overrules all but HERDR_LINK_PROXY.
"""

import ipaddress
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import Address, clean_host, ip_address
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.system_proxy import read_system_proxy

LINK_PROXY = "HERDR_LINK_PROXY"
VARIABLES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy")
LOGIN_ADVICE = f"Set {LINK_PROXY} to a proxy with no login, such as a local one that signs in for you."

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True, slots=True)
class Proxy:
    """A proxy's address, and the setting that named it."""

    source: str  # a variable's name, or `system` for macOS
    scheme: str
    address: Address

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}"


@dataclass(frozen=True, slots=True)
class UnusableProxy:
    """A setting that we can't follow. It keeps nothing of the value, which may hold a password."""

    source: str
    kind: Kind
    message: str

    def error(self) -> NetError:
        return NetError(self.kind, self.message)


ProxySetting = Proxy | UnusableProxy


def parse_proxy(value: str, source: str) -> ProxySetting:
    """Read a proxy setting. One without a scheme is an HTTP proxy, as it is for curl."""
    if "@" in value:  # anywhere, since an unescaped `/` or `#` in a password would hide it from a parser
        message = f"The proxy in {source} has a login, and proxies that need one aren't supported."
        return UnusableProxy(source, Kind.PROXY_LOGIN, f"{message} {LOGIN_ADVICE}")
    value = value.strip()
    try:
        url = urlsplit(value if "://" in value else f"http://{value}")
        if url.path.lower().endswith((".pac", "wpad.dat")):
            return _pac(source, f"{source} names a PAC file")
        scheme = "socks5" if url.scheme == "socks" else url.scheme  # as GNOME and Clash write it
        if scheme in _DEFAULT_PORTS and url.port != 0 and not url.path.strip("/") and not url.query:
            port = url.port or _DEFAULT_PORTS[scheme]
            return Proxy(source, scheme, Address(clean_host(url.hostname), port, scheme == "https"))
    except ValueError:
        pass
    expected = "http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT"
    return UnusableProxy(source, Kind.PROXY, f"The proxy in {source} must look like {expected}.")


def _pac(source: str, finding: str) -> UnusableProxy:
    advice = f"Set {LINK_PROXY} to the proxy that it picks, such as http://proxy.example.com:8080."
    return UnusableProxy(
        source, Kind.PROXY_PAC, f"{finding}, which herdr-mcp never fetches or runs. {advice}"
    )


def link_proxy(settings: Settings) -> ProxySetting | None:
    """Parse the `link_proxy` setting, if there is one."""
    return parse_proxy(settings.link_proxy, LINK_PROXY) if settings.link_proxy else None


def ambient_proxy(address: Address) -> ProxySetting | None:
    """Follow the chain after HERDR_LINK_PROXY. It may run `scutil`, so keep it off the event loop."""
    no_proxy = f"{os.environ.get('NO_PROXY', '')},{os.environ.get('no_proxy', '')}"
    if is_exempt(address, re.split(r"[,\s]+", no_proxy)):
        return None
    for variable in VARIABLES:
        if value := os.environ.get(variable, "").strip():
            return parse_proxy(value, variable)
    system = read_system_proxy()
    simple_name = "." not in address.host and ":" not in address.host
    if is_exempt(address, system.exceptions) or (system.skips_simple_names and simple_name):
        return None
    if system.url:
        return parse_proxy(system.url, "system")
    return _pac("system", "The system's proxy is set by a PAC file") if system.automatic else None


def find_proxy(settings: Settings, address: Address) -> ProxySetting | None:
    """Follow the whole chain. It may run `scutil`, so keep it off the event loop."""
    return link_proxy(settings) or ambient_proxy(address)


def is_exempt(address: Address, entries: Iterable[str]) -> bool:
    """Say whether an address bypasses the proxy.

    Entries are `*`, a domain (with its subdomains), an IP address or range; each may end in `:port`.
    """
    return any(_matches(address, entry.strip().lower()) for entry in entries if entry.strip())


def _matches(address: Address, entry: str) -> bool:
    if found := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", entry):
        if int(found[2]) != address.port:
            return False
        entry = found[1]
    entry = entry.strip("[]").removesuffix(".")
    ip = ip_address(address.host)
    if "*" in entry.removeprefix("*."):
        return fnmatchcase(address.host, entry.replace("[", "[[]"))
    if ip is None:
        return f".{address.host}".endswith("." + entry.removeprefix("*").removeprefix("."))
    if short := re.fullmatch(r"([0-9]+(?:\.[0-9]+){0,2})(/[0-9]+)", entry):  # macOS writes 169.254/16
        entry = short[1] + ".0" * (3 - short[1].count(".")) + short[2]
    try:
        return ip in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return False
