"""Which hosts a sandboxed command may reach."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from herdr_mcp.core.errors import UserError
from herdr_mcp.net.addresses import Address, clean_host, ip_address, is_loopback, is_public, parse_host_port

# The public package registries. No code host is among them: anyone can receive data at one of those.
DEFAULT_HOSTS = (
    *("pypi.org", "files.pythonhosted.org", "conda.anaconda.org", "repo.anaconda.com"),
    *("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "npm.jsr.io"),
    *("crates.io", "index.crates.io", "static.crates.io"),
    *("proxy.golang.org", "sum.golang.org"),
    *("rubygems.org", "index.rubygems.org"),
    *("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"),
    *("api.nuget.org", "repo.packagist.org", "repo.hex.pm", "pub.dev"),
)
_WEB_PORTS = (80, 443)


class HostList:
    """Entries are `name`, `*.name` or an IP address, each for ports 80 and 443 unless it ends in `:port`."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._allowed: set[tuple[str, int]] = set()
        for entry in entries:
            try:
                self._allowed.update(_parse(entry))
            except ValueError:
                expected = "name, *.name or host:port"
                raise UserError(f"sandbox_hosts: {entry!r} must look like {expected}.") from None

    @property
    def loopback_ports(self) -> set[int]:
        return {port for host, port in self._allowed if is_loopback(host)}

    def allows(self, address: Address) -> bool:
        labels = address.host.split(".")
        wildcards = [".".join(["*", *labels[index:]]) for index in range(1, len(labels))]
        names = [_canonical(address.host), *([] if ip_address(address.host) else wildcards)]
        return any((name, address.port) in self._allowed for name in names)

    def allows_ip(self, ip: str, address: Address) -> bool:
        """Say whether an allowed address may lead to this IP address."""
        is_plainly_local = is_loopback(address.host) and is_loopback(ip)
        return is_public(ip) or is_plainly_local or (_canonical(ip), address.port) in self._allowed


@cache  # the list is read for each command and each connection
def _parse(entry: str) -> list[tuple[str, int]]:
    name = entry.removeprefix("*.")
    wildcard = "*." if name != entry else ""
    with suppress(ValueError):
        address = parse_host_port(name)
        return [(wildcard + _canonical(address.host), address.port)]
    return [(wildcard + _canonical(clean_host(name.strip("[]"))), port) for port in _WEB_PORTS]


def _canonical(host: str) -> str:
    return str(ip_address(host) or host)
