"""Running the Link: one per settings folder."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.locks import hold_lock
from herdr_mcp.core.settings import Settings
from herdr_mcp.core.wire import listening
from herdr_mcp.link.driver import Driver
from herdr_mcp.link.session import Timers
from herdr_mcp.link.status import last_status_path, status_socket
from herdr_mcp.net.addresses import parse_url
from herdr_mcp.net.proxies import UnusableProxy, link_proxy
from herdr_mcp.net.routes import relay_address
from herdr_mcp.net.trust import tls_context

_MAX_HEARTBEAT_S = 30.0  # the edge lets go of a Link after 60 s of silence


class LinkStopped(UserError):
    """The Link gave up. `reason` is `revoked`, which no restart will mend, or `offline`, which one may."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Link:
    """A running Link, which can be asked for its status and waited on."""

    def __init__(self, driver: Driver, timers: Timers) -> None:
        self._driver = driver
        self._timers = timers

    def status(self) -> Json:
        return self._driver.report.status()

    async def wait_online(self) -> None:
        """Wait until the Link is online. Raise LinkStopped if it gives up first."""
        online = asyncio.ensure_future(self._driver.online.wait())
        either: list[asyncio.Future[Any]] = [online, self._driver.ended]
        try:
            await asyncio.wait(either, return_when="FIRST_COMPLETED")
        finally:
            online.cancel()
        if self._driver.ended.done():
            raise await self.wait_stopped()

    async def wait_stopped(self) -> LinkStopped:
        """Wait until the Link gives up, and return why, for the caller to raise or print."""
        await asyncio.shield(self._driver.ended)
        report = self._driver.report
        why = report.failure["message"] if report.failure else "No route has answered."
        if self._driver.session.stop_reason == "revoked":
            return LinkStopped("revoked", why)
        evidence = report.leave_evidence()
        where = f" The evidence is in {evidence}." if evidence else ""
        return LinkStopped(
            "offline", f"The Link was offline for {self._timers.offline_exit:g} s. {why}{where}"
        )


def check_settings(settings: Settings) -> None:
    """Refuse a mistake in the Link's own settings, which a fallback route would hide."""
    if isinstance(proxy := link_proxy(settings), UnusableProxy):
        raise proxy.error()
    if settings.edge_url:
        parse_url(settings.edge_url)
    for relay in settings.link_relays:
        relay_address(relay)
    if settings.link_ca_file:
        tls_context(settings.link_ca_file)


@asynccontextmanager
async def run_link(settings: Settings, *, exit_when_offline: bool) -> AsyncIterator[Link]:
    """Run the Link. Without an enrolment it waits for one."""
    check_settings(settings)
    offline_exit = settings.link_offline_exit if exit_when_offline else 0
    timers = Timers(
        min(settings.link_heartbeat, _MAX_HEARTBEAT_S), settings.link_probe_interval, offline_exit
    )
    with hold_lock(settings.home, "link"):
        driver = Driver(settings, timers)

        def tell_status(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            writer.write(json.dumps(driver.report.status()).encode())
            writer.close()

        last_status_path(settings.home).unlink(missing_ok=True)  # or a killed Link would seem to have said it
        try:
            async with listening(status_socket(settings.home), tell_status):
                try:
                    driver.start()
                    yield Link(driver, timers)
                finally:
                    driver.report.leave_last_status()
        finally:
            await driver.close()
