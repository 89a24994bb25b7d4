"""Finding a route on which the edge answers, and which then doesn't let the Link down."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from herdr_mcp.contract import frames
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.core.wire import MAX_FRAME_BYTES
from herdr_mcp.link.greeting import rejection
from herdr_mcp.net import routes
from herdr_mcp.net.cloudflare_pages import PAGES
from herdr_mcp.net.dial import Dialler, time_limit
from herdr_mcp.net.edge_client import signature_headers
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.identity import DeviceKey, Enrolment, load_enrolment, require_enrolment
from herdr_mcp.net.race import race
from herdr_mcp.net.routes import Route

_SOON_S = 300.0


class Reputation:
    """Remembers which routes have let the Link down, so that they are tried last."""

    def __init__(self) -> None:
        self._doubted: list[Route] = []
        self._last_silence: tuple[Route, float] | None = None

    def doubted_last(self, routes: Sequence[Route]) -> list[Route]:
        """Put the routes in doubt after the others."""
        self._doubted = [route for route in self._doubted if route in routes]
        return [route for route in routes if route not in self._doubted] + self._doubted

    def welcomed(self, route: Route) -> None:
        """Clear a route of doubt."""
        self._doubted = [other for other in self._doubted if other != route]

    def not_welcomed(self, route: Route, error: NetError) -> None:
        """Doubt a route that failed between the challenge and the welcome."""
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


@dataclass(frozen=True, slots=True)
class Answered:
    """A connection on which the edge has spoken, with what it said first."""

    connection: ClientConnection
    first_message: str


class RouteFinder:
    """Routes race as far as the challenge. Only the winner says hello, since each hello replaces the last."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._dialler = Dialler(settings.link_ca_file)
        self._reputation = Reputation()
        self.enrolment: Enrolment | None = None
        self.routes: list[Route] = []
        self.route: Route | None = None
        self.failures: dict[Route, NetError] = {}

    async def find(self) -> tuple[Enrolment, Answered]:
        """Race the routes to the edge. Reads the enrolment and the proxy settings anew. Raises NetError."""
        self.route = self.enrolment = None
        try:
            self.enrolment = enrolment = require_enrolment(self._settings)
            self.routes = await asyncio.to_thread(routes.plan_routes, self._settings, enrolment.origins)
        except UserError as error:
            self.routes = []
            raise error if isinstance(error, NetError) else NetError(Kind.NOT_ENROLLED, str(error)) from None
        self.failures = {route: error for route, error in self.failures.items() if route in self.routes}
        order = self._reputation.doubted_last(routes.last_good_first(self._settings.home, self.routes))
        failed: dict[Route, NetError] = {}
        attempt = partial(self._attempt, enrolment.key)
        won = await race(order, attempt, head_start=routes.HEAD_START_S, failures=failed, discard=_drop)
        if won is None:
            raise routes.most_telling(self.routes, failed)
        self.route, answered = won
        for slow in order[: order.index(self.route)]:
            if slow not in failed:
                self.failures[slow] = NetError(Kind.TIMEOUT, "No answer came before a later route had one.")
        return enrolment, answered

    def enrolment_changed(self) -> bool:
        """Tell whether the saved enrolment differs from the one that was last dialled."""
        try:
            return load_enrolment(self._settings) != self.enrolment
        except UserError:
            return False

    def welcomed(self) -> None:
        """Note that the edge accepted us on the chosen route, and remember that route."""
        if self.route:
            self._reputation.welcomed(self.route)
            self.failures.pop(self.route, None)
            routes.remember_route(self._settings.home, self.routes, self.route)

    def not_welcomed(self, error: NetError) -> None:
        """Note that the chosen route failed before the edge accepted us."""
        if route := self.route:
            self.route, self.failures[route] = None, error
            self._reputation.not_welcomed(route, error)

    def lost(self, error: NetError, now: float) -> None:
        """Note that the chosen route failed after it had been online."""
        if route := self.route:
            self.route, self.failures[route] = None, error
            self._reputation.lost(route, error, now)

    async def _open(self, key: DeviceKey, route: Route) -> ClientConnection:
        signed = signature_headers(key, "GET", frames.LINK_PATH, b"")
        try:
            return await self._dialler.websocket(
                route.address, frames.LINK_PATH, route.way, max_bytes=MAX_FRAME_BYTES, headers=signed
            )
        except NetError as error:
            if error.kind == Kind.HTTP_STATUS and error.code and error.code not in PAGES:
                raise rejection({"code": error.code, "message": "It did not accept the signature."}) from None
            raise

    async def _attempt(self, key: DeviceKey, route: Route) -> Answered:
        try:
            async with time_limit(route.address, routes.ROUTE_TIMEOUT_S):
                connection = await self._open(key, route)
                try:
                    return Answered(connection, await _first_message(connection, route))
                except BaseException:
                    connection.transport.abort()
                    raise
        except NetError as error:
            self.failures[route] = error  # at once, so that status needn't wait for the slowest route
            raise


async def _first_message(connection: ClientConnection, route: Route) -> str:
    try:
        message = await connection.recv(decode=True)
        if frames.decode(message).kind in ("challenge", "rejected"):
            return message
    except ConnectionClosed:
        raise NetError(Kind.CLOSED, f"{route.origin} closed the WebSocket without a word.") from None
    except frames.FrameError:
        pass
    raise NetError(Kind.PROTOCOL, f"{route.origin} answers, but it is not a herdr-mcp edge.")


def _drop(answered: Answered) -> None:
    answered.connection.transport.abort()
