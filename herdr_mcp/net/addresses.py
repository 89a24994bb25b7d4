"""Hosts and URLs: reading them, and telling loopback and public ones from the rest."""

import errno
import ipaddress
import re
import sys
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from herdr_mcp.net.failures import Kind, NetError

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

_HOST_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_SECURE = {"https": True, "wss": True, "http": False, "ws": False}
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Some of the Python versions that we support count these as global.
_SPECIAL = tuple(map(ipaddress.ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "3fff::/20")))
# macOS 15 answers "No route to host" to a service that dials the LAN, until its owner allows that.
LOCAL_NETWORK_ADVICE = (
    "From macOS 15, a service can't reach the LAN until you allow it (as Python or herdr-mcp) in System "
    "Settings > Privacy & Security > Local Network. Then run `herdr-mcp service restart`."
)


class Address(NamedTuple):
    """A host and a port, and whether to speak TLS there."""

    host: str  # lower-case ASCII; an IPv6 address has no brackets
    port: int
    secure: bool = True

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def authority(self) -> str:
        """The address as in a `Host` header."""
        return str(self).removesuffix(":443" if self.secure else ":80")


def ip_address(host: str) -> IpAddress | None:
    """Read a host as an IP address, with IPv4 taken out of its IPv6 form. None for a name."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def clean_host(host: str | None) -> str:
    """Normalise a name or an IP address. Raise ValueError for anything else."""
    if host and "%" not in host and ip_address(host):
        return host.lower()
    name = (host or "").removesuffix(".").encode("idna").decode().lower()
    if len(name) > 253 or not _HOST_NAME.fullmatch(name):
        raise ValueError("not a host name")
    return name


def parse_host_port(text: str) -> Address:
    """Parse `host:port` or `[v6]:port`. Raises ValueError."""
    url = urlsplit(f"//{text.strip()}")
    if not url.port or url.netloc != text.strip() or "@" in url.netloc:
        raise ValueError("not HOST:PORT")
    return Address(clean_host(url.hostname), url.port)


def parse_url(
    text: str, schemes: tuple[str, ...] = ("https", "http"), *, plain: bool = False
) -> tuple[Address, str]:
    """Return where to connect, and the path with its query. A refusal never quotes the URL: it may be secret.

    With `plain`, the caller sees to it that an address without TLS stays on the LAN.
    """
    try:
        url = urlsplit(text.strip())
        if url.scheme not in schemes or url.port == 0:
            raise ValueError("wrong scheme or port")
        secure = _SECURE[url.scheme]
        address = Address(clean_host(url.hostname), url.port or (443 if secure else 80), secure)
        target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="%/:=&?~+!$,;'@()*[]")
    except ValueError:
        raise NetError(Kind.ADDRESS, f"The address is not a valid {schemes[0]}:// URL.") from None
    if "@" in url.netloc:
        raise NetError(Kind.ADDRESS, f"The address for {address.host} holds a login, which isn't supported.")
    if not (secure or plain or is_loopback(address.host)):
        message = f"Plain {url.scheme}:// is for loopback only. Use {url.scheme}s:// for {address.host}."
        raise NetError(Kind.ADDRESS, message)
    return address, target


def is_loopback(host: str) -> bool:
    address = ip_address(host)
    return address.is_loopback if address else host.rpartition(".")[2] == "localhost"


def is_on_lan(host: str) -> bool:
    """Say whether a host is on the LAN, as far as its spelling shows."""
    if ip_address(host):
        return not is_public(host)
    return "." not in host or host.endswith((".local", ".lan", ".home.arpa", ".internal"))


def is_public(host: str) -> bool:
    """Say whether `host` is an IP address on the open internet."""
    address = ip_address(host)
    if address is None or any(address in network for network in _SPECIAL):
        return False
    if address in _NAT64:
        return is_public(str(ipaddress.IPv4Address(address.packed[-4:])))
    return (
        address.is_global
        and not address.is_multicast
        and (address.version == 4 or address in _GLOBAL_UNICAST)
    )


def local_network_hint(ip: str, error: OSError) -> str:
    """Give the advice to append to a failed connection's message, if this may be its cause."""
    blocked = sys.platform == "darwin" and error.errno == errno.EHOSTUNREACH and is_on_lan(ip)
    return f" {LOCAL_NETWORK_ADVICE}" if blocked else ""
