"""Requests to the edge, signed with this device's key, by any route that the Link could take."""

import asyncio
import secrets
import time
from collections.abc import Mapping, Sequence

from herdr_mcp.contract import frames, signing
from herdr_mcp.contract.results import Json, compact_json
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.cloudflare_pages import page_error
from herdr_mcp.net.dial import Dialler, time_limit
from herdr_mcp.net.failures import Kind, NetError, retry_after_seconds
from herdr_mcp.net.http import MAX_BYTES, HttpResponse, exchange
from herdr_mcp.net.identity import DeviceKey, Enrolment, require_enrolment
from herdr_mcp.net.race import race
from herdr_mcp.net.routes import (
    HEAD_START_S,
    ROUTE_TIMEOUT_S,
    Route,
    last_good_first,
    most_telling,
    plan_routes,
)

EDGE_SERVICE = "herdr-mcp-edge"
_TIMEOUT_S = 60.0  # a probe may wait out a call's 45 s
_KINDS = {
    frames.DEVICE_UNKNOWN: Kind.REJECTED,
    frames.DEVICE_REVOKED: Kind.REJECTED,
    "bad_signature": Kind.REJECTED,
    "clock_skew": Kind.CLOCK_SKEW,
}


def signature_headers(
    key: DeviceKey, method: str, target: str, body: bytes, *, time_ms: int | None = None
) -> dict[str, str]:
    """Sign a request with the device's key, and give the headers that carry that."""
    time_ms = int(time.time() * 1000) if time_ms is None else time_ms
    nonce = secrets.token_urlsafe(18)
    signature = key.sign(signing.request_message(method, target, body, time_ms, nonce))
    return {
        signing.DEVICE_HEADER: key.device_id,
        signing.TIME_HEADER: str(time_ms),
        signing.NONCE_HEADER: nonce,
        signing.SIGNATURE_HEADER: signing.b64url(signature),
    }


class EdgeClient:
    """A client of the edge's HTTP API. Failures are NetError.

    Each request is sent once, by a route through which the edge has just answered. Without a key, requests go
    unsigned, as for pairing or `/health`.
    """

    def __init__(self, settings: Settings, origins: Sequence[str], key: DeviceKey | None = None) -> None:
        self._settings = settings
        self._origins = origins
        self._key = key
        self._dialler = Dialler(settings.link_ca_file)
        self.route: Route | None = None
        self.failures: dict[Route, NetError] = {}  # of the last search for a route

    @classmethod
    def enrolled(cls, settings: Settings, enrolment: Enrolment | None = None) -> "EdgeClient":
        """Make a client of the edge that this computer is enrolled with. Raises NetError if there is none."""
        enrolment = enrolment or require_enrolment(settings)
        return cls(settings, enrolment.origins, enrolment.key)

    async def health(self) -> Json:
        """Fetch the edge's `/health`, by the first route that gives it."""
        return (await self._find_route(await self._routes()))[1]

    async def call(
        self, method: str, target: str, data: Json | None = None, *, timeout: float = _TIMEOUT_S
    ) -> Json:
        """Exchange JSON. A refusal raises NetError with the edge's `status`, `code` and message."""
        body = b"" if data is None else compact_json(data).encode()
        headers = {"accept": "application/json"} | ({"content-type": "application/json"} if body else {})
        response = await self.send(
            method, target, body, headers=headers, max_bytes=8 * MAX_BYTES, timeout=timeout
        )
        return payload_of(response)

    async def send(
        self,
        method: str,
        target: str,
        body: bytes = b"",
        *,
        headers: Mapping[str, str] | None = None,
        max_bytes: int = MAX_BYTES,
        timeout: float = _TIMEOUT_S,
    ) -> HttpResponse:
        """Send bytes and return the response, whatever its status.

        `target` is the percent-encoded path and query.
        """
        route = self.route
        if route is None:
            routes = await self._routes()
            route = routes[0] if len(routes) == 1 else (await self._find_route(routes))[0]
        signed = signature_headers(self._key, method, target, body) if self._key else {}
        self.route = None
        async with time_limit(route.address, timeout):
            stream = await self._dialler.stream(route.address, route.way)
            fields = {**(headers or {}), **signed}
            response = await exchange(stream, route.address, method, target, fields, body, max_bytes)
        self.route = route
        return response

    async def _routes(self) -> list[Route]:
        routes = await asyncio.to_thread(plan_routes, self._settings, self._origins)
        return last_good_first(self._settings.home, routes)

    async def _find_route(self, routes: list[Route]) -> tuple[Route, Json]:
        self.failures = {}
        won = await race(routes, self._health_by, head_start=HEAD_START_S, failures=self.failures)
        if won is None:
            raise most_telling(routes, self.failures)
        self.route = won[0]
        return won

    async def _health_by(self, route: Route) -> Json:
        async with time_limit(route.address, ROUTE_TIMEOUT_S):
            stream = await self._dialler.stream(route.address, route.way)
            response = await exchange(stream, route.address, "GET", "/health", None, b"", MAX_BYTES)
        health = response.json()
        if isinstance(health, dict) and health.get("service") == EDGE_SERVICE:
            return health
        if error := page_error(response.status, response.body):
            raise error
        if response.status != 200:
            message = f"{route.origin}/health answered HTTP {response.status}."
            raise NetError(Kind.HTTP_STATUS, message, status=response.status)
        raise NetError(Kind.PROTOCOL, f"{route.origin} answers, but it is not a herdr-mcp edge.")


def payload_of(response: HttpResponse) -> Json:
    """Return the JSON object of a successful answer. Anything else raises NetError."""
    payload = response.json()
    if 200 <= response.status < 300:
        if isinstance(payload, dict):
            return payload
        message = "The answer was not JSON, so it didn't come from a herdr-mcp edge."
        raise page_error(response.status, response.body) or NetError(Kind.PROTOCOL, message)
    fields = payload if isinstance(payload, dict) else {}
    if "ok" not in fields and (error := page_error(response.status, response.body)):
        raise error
    code = str(fields.get("code") or fields.get("error") or "") or None
    said = " ".join(
        str(fields[name]) for name in ("message", "error_description", "hint") if fields.get(name)
    )
    raise NetError(
        _KINDS.get(code or "", Kind.HTTP_STATUS),
        said or f"The edge answered HTTP {response.status}.",
        status=response.status,
        code=code,
        retry_after=retry_after_seconds(response.headers.get("retry-after")),
    )
