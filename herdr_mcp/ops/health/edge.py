"""Asking the edge: by each of its names, then as this device, then through it to the runtime and back."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.link.run import check_settings
from herdr_mcp.net import http
from herdr_mcp.net.edge_client import EdgeClient, payload_of
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.identity import Enrolment
from herdr_mcp.ops.health.checks import Finding, found, passed
from herdr_mcp.ops.health.link import clock_skew, named_cause
from herdr_mcp.ops.health.status import LocalChecks


class EdgeVisit:
    """The checks of the edge. What they learn stays in the fields, for later layers and the report."""

    def __init__(self, seen: LocalChecks, enrolment: Enrolment, timeout: float) -> None:
        self._seen = seen
        self._timeout = timeout
        self.enrolment = enrolment
        self.client: EdgeClient | None = None  # of the first name that works
        self.origin = enrolment.origin
        self.health: Json | None = None
        self.failures: dict[str, NetError] = {}  # by origin
        self.device: Json | None = None  # the edge's row for this one
        self.probe: Json | None = None

    async def findings(self) -> AsyncIterator[Finding]:
        """Reach the edge, and yield what each check of it finds."""
        try:
            check_settings(self._seen.settings)
        except UserError as error:
            cause = isinstance(error, NetError) and error.kind != Kind.PROXY and named_cause(error.to_json())
            yield cause or found("bad_link_setting", why=error)
            return
        await self._try_each_name()
        if not (self.client and self.health):
            yield await self._why_unreachable()
            return
        kind, version = self.health.get("host_kind"), self.health.get("version")
        yield passed("edge", f"{self.origin} answers ({kind}, {version}).")
        for finding in self._lesser_troubles(self.client):
            yield finding
        if outcome := await self._go_through(self.client):
            yield outcome

    async def _try_each_name(self) -> None:
        async def ask(client: EdgeClient) -> Json | NetError:
            try:
                return await client.health()
            except NetError as error:
                return error

        origins = self.enrolment.origins
        clients = [EdgeClient(self._seen.settings, [origin], self.enrolment.key) for origin in origins]
        answers = await asyncio.gather(*map(ask, clients))
        for origin, client, answer in zip(origins, clients, answers, strict=True):
            if isinstance(answer, NetError):
                self.failures[origin] = answer
            elif self.client is None:
                self.client, self.origin, self.health = client, origin, answer

    async def _why_unreachable(self) -> Finding:
        origin = self.enrolment.origin
        error = self.failures[origin]
        if cause := next(
            filter(None, (named_cause(each.to_json()) for each in self.failures.values())), None
        ):
            finding = cause
        elif error.kind in (Kind.HTTP_STATUS, Kind.PROTOCOL):
            finding = await self._what_answers(origin, error)
        else:
            finding = found("edge_unreachable", origin=origin, why=error)
        if self._seen.link["state"] == "online":
            aside = " The Link is online all the same, so it may have other settings than this shell."
            return finding._replace(message=finding.message + aside)
        return finding

    async def _what_answers(self, origin: str, error: NetError) -> Finding:
        """Find out what answers in the edge's place. An edge that won't serve says why in its refusal."""
        try:
            payload_of(
                await http.request(self._seen.settings, "GET", f"{origin}/health", timeout=self._timeout)
            )
        except NetError as refusal:
            if refusal.code == "unknown_host" or "HERDR_MCP_PUBLIC_URL" in refusal.message:
                return found("public_url_wrong", origin=origin, why=refusal)
            error = refusal if refusal.code else error
        return found("edge_not_ours", origin=origin, why=error)

    def _lesser_troubles(self, client: EdgeClient) -> Iterator[Finding]:
        for origin, error in self.failures.items():
            yield found("hostname_unreachable", origin=origin, working=self.origin, why=error)
        for error in client.failures.values():
            if cause := named_cause(error.to_json()):
                yield cause._replace(severity="warning", message=f"{cause.message} Another route works.")

    async def _go_through(self, client: EdgeClient) -> Finding | None:
        seen = self._seen
        try:
            self.device = await client.call("GET", "/admin/self", timeout=self._timeout)
            if self.device.get("connection") == "offline":
                return _offline(seen.link)
            if not (seen.runtime.healthy and seen.link["state"] == "online" and seen.link["runtime"]):
                return None
            self.probe = await client.call("POST", "/admin/probe", timeout=3 * self._timeout)
        except NetError as error:
            return self._refused(error)
        if not self.probe.get("ok"):
            said = (self.probe.get(name) for name in ("code", "delivery_state", "message"))
            return found("probe_failed", why="{} ({}): {}".format(*said))
        if self.probe.get("boot_id") != (seen.runtime.info or {}).get("boot_id"):
            return found("probe_failed", why="Another runtime answered it, or this one has just restarted.")
        return passed("edge", "A probe went through it to the runtime and back.")

    def _refused(self, error: NetError) -> Finding:
        if error.kind == Kind.CLOCK_SKEW and isinstance(
            now_ms := (self.health or {}).get("now_ms"), int | float
        ):
            return clock_skew(now_ms - time.time() * 1000)
        return named_cause(error.to_json()) or found("probe_failed", why=error)


def _offline(link: Json) -> Finding:
    if link["state"] == "stopped":
        step = "Run `herdr-mcp service start`, `herdr-mcp up`, or beside `serve`, `herdr-mcp link run`."
        return found("workstation_offline", why="The Link is not running.", step=step)
    step = (
        "If it lasts, restart the Link from this shell, which does reach the edge. "
        "For a service, `herdr-mcp install` copies this shell's proxy settings."
    )
    elsewhere = f"The Link is connected to {link['origin']} as {link['device_id']}."
    why = elsewhere if link["state"] == "online" else link["last_error"] or "The Link is still dialling."
    return found("workstation_offline", why=why, step=step)
