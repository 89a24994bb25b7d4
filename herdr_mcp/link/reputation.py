"""Routes that look good, because the edge answers through them, but then let the Link down. No I/O."""

from collections.abc import Sequence

from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.routes import Route

_SOON_S = 300.0


class Reputation:
    """Remembers which routes have let the Link down, so that they are tried last."""

    def __init__(self) -> None:
        self._doubted: list[Route] = []
        self._last_silence: tuple[Route, float] | None = None

    def doubted_last(self, routes: Sequence[Route]) -> list[Route]:
        self._doubted = [route for route in self._doubted if route in routes]
        return [route for route in routes if route not in self._doubted] + self._doubted

    def welcomed(self, route: Route) -> None:
        self._doubted = [other for other in self._doubted if other != route]

    def not_welcomed(self, route: Route, error: NetError) -> None:
        if error.kind != Kind.REJECTED:  # a rejection is the edge's own answer: the route works
            self._doubt(route)

    def lost(self, route: Route, error: NetError, now: float) -> None:
        """Note that a route's connection was lost.

        Some filters let a connection start, and freeze it once it carries more than a little.
        """
        if error.kind == Kind.TIMEOUT:
            if (
                self._last_silence
                and self._last_silence[0] == route
                and now - self._last_silence[1] < _SOON_S
            ):
                self._doubt(route)
            self._last_silence = (route, now)

    def _doubt(self, route: Route) -> None:
        self._doubted = [*(other for other in self._doubted if other != route), route]
