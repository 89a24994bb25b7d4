"""The routes to an edge, in the order they are tried, and the memory of which one worked."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import write_private
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import Address, is_loopback, parse_url
from herdr_mcp.net.dial import RELAY_SCHEMES, Via
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.proxies import Proxy, ProxySetting, ambient_proxy, link_proxy

HEAD_START_S = 1.5  # what a black-holed route costs
ROUTE_TIMEOUT_S = 10.0

# When every route fails, the failure that says most about what to do.
_TELLING = (
    Kind.REJECTED,
    Kind.HTTP_STATUS,
    Kind.TLS,
    Kind.PROTOCOL,
    Kind.PROXY_LOGIN,
    Kind.PROXY_PAC,
    Kind.PROXY,
    Kind.RELAY,
)


@dataclass(frozen=True, slots=True)
class Route:
    """One of the edge's addresses, with one way of reaching it."""

    origin: str
    address: Address
    way: Via

    @property
    def kind(self) -> str:
        if self.way.relay:
            return "relay"
        return "proxy" if self.way.proxy else "direct"

    def to_json(self) -> Json:
        proxy, relay = self.way.proxy, self.way.relay
        return {
            "route": self.kind,
            "origin": self.origin,
            "proxy": str(proxy) if isinstance(proxy, Proxy) else None,
            "proxy_source": proxy.source if proxy else None,
            "relay": parse_url(relay, RELAY_SCHEMES)[0].authority if relay else None,
        }


def plan_routes(settings: Settings, origins: Sequence[str]) -> list[Route]:
    """List the routes to try, in order.

    That is HERDR_LINK_PROXY, direct, the chain's proxy, then each relay; each for every origin. It may run
    `scutil`, so keep it off the event loop.
    """
    edges = [(origin, parse_url(origin)[0]) for origin in origins]
    ranked = [
        (rank, Route(origin, address, Via(proxy)))
        for origin, address in edges
        for rank, proxy in _ways_to(settings, address)
    ]
    routes = [route for _, route in sorted(ranked, key=lambda item: item[0])]
    for relay in settings.link_relays:
        for _, proxy in _ways_to(settings, relay_address(relay)):
            if proxy is None or isinstance(proxy, Proxy):
                # Only TLS keeps a relay from reading and forging calls.
                routes += [Route(*edge, Via(proxy, relay)) for edge in edges if edge[1].secure]
    return list(dict.fromkeys(routes))


def relay_address(relay: str) -> Address:
    try:
        return parse_url(relay, RELAY_SCHEMES)[0]
    except NetError as error:
        raise NetError(error.kind, f"A relay in HERDR_LINK_RELAYS can't be used. {error}") from None


def _ways_to(settings: Settings, address: Address) -> list[tuple[int, ProxySetting | None]]:
    chosen = link_proxy(settings)
    if is_loopback(address.host):  # a proxy elsewhere would reach its own loopback, perhaps in plain text
        ambient = None
        chosen = None if isinstance(chosen, Proxy) and not is_loopback(chosen.address.host) else chosen
    else:
        ambient = ambient_proxy(address)
    if isinstance(chosen, Proxy) and isinstance(ambient, Proxy) and str(chosen) == str(ambient):
        ambient = None
    return [(rank, proxy) for rank, proxy in enumerate((chosen, None, ambient)) if proxy or rank == 1]


def most_telling(routes: Sequence[Route], failures: Mapping[Route, NetError]) -> NetError:
    """Choose, among the routes' failures, the one that best explains why none works."""
    errors = [failures[route] for route in routes if route in failures]
    return min(
        errors, key=lambda error: _TELLING.index(error.kind) if error.kind in _TELLING else len(_TELLING)
    )


def _memory_path(home: Path) -> Path:
    return home / "link-route.json"


def _memory(routes: Sequence[Route], good: Route) -> Json:
    """Make the record of the last good route.

    It holds only while the routes stay the same, so a proxy that was just set does get tried.
    """
    plan = hashlib.sha256(json.dumps([route.to_json() for route in routes]).encode()).hexdigest()
    return {"version": 1, "plan": plan, "good": routes.index(good)}


def last_good_route(home: Path, routes: Sequence[Route]) -> Route | None:
    """Return the route that last worked, if the routes are still those of that time."""
    with suppress(OSError, ValueError):
        saved = json.loads(_memory_path(home).read_bytes())
        return next((route for route in routes if saved == _memory(routes, route)), None)
    return None


def last_good_first(home: Path, routes: Sequence[Route]) -> list[Route]:
    good = last_good_route(home, routes)
    return sorted(routes, key=lambda route: route != good)


def remember_route(home: Path, routes: Sequence[Route], good: Route) -> None:
    """Save the route that worked, so that it is tried first next time."""
    if len(routes) > 1 and last_good_route(home, routes) != good:
        with suppress(OSError, UserError):  # a full disk must not take the Link down
            write_private(_memory_path(home), json.dumps(_memory(routes, good)))
