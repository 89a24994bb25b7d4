"""Running the edge on this computer: embedded in `up`, or by itself."""

import asyncio
import logging
import socket
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace

from aiohttp import web
from aiohttp.http import HttpProcessingError

from herdr_mcp.contract.results import Json
from herdr_mcp.core.database import open_database
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.lifecycle import listen
from herdr_mcp.core.locks import hold_lock
from herdr_mcp.core.settings import Settings
from herdr_mcp.edge.app import Edge
from herdr_mcp.edge.credentials import new_secret
from herdr_mcp.edge.ports import EdgeConfig
from herdr_mcp.edge.schema import MIGRATIONS
from herdr_mcp.edge_server.door import Door
from herdr_mcp.edge_server.host import LoopClock, ServerHost
from herdr_mcp.net.addresses import is_loopback
from herdr_mcp.net.identity import DeviceKey, Enrolment, default_name, read_enrolment, save_enrolment

MAX_LINE_BYTES = 16 * 1024  # a query with a long `state`
SHUTDOWN_TIMEOUT_S = 1.0
SWEEP_EVERY_S = 60.0
PAIRING_CHECK_S = 1.0


@dataclass(frozen=True)
class RunningEdge:
    """An edge that is listening, with its addresses."""

    origin: str  # for web clients
    local_origin: str
    edge: Edge


@asynccontextmanager
async def serve_edge(settings: Settings, *, embedded: bool) -> AsyncIterator[RunningEdge]:
    """Run the edge.

    When `embedded`, this computer is enrolled as an admin device, with the port that is in use.
    """
    started_ms = LoopClock().now_ms()
    with (
        hold_lock(settings.home, "edge"),
        listen(
            settings.edge_host, settings.edge_port, flag="--edge-port" if embedded else "--port"
        ) as listener,
        closing(open_database(settings.home / "edge.sqlite", MIGRATIONS)) as connection,
    ):
        local_origin = _local_origin(listener)
        connection.execute("PRAGMA synchronous = FULL")  # a revocation must survive a power cut
        host = ServerHost(settings, connection)
        edge = Edge(host, _config(settings, embedded=embedded))
        if embedded:
            # Another user's program may have had the port until now, and kept what we signed for the edge.
            device_id = _enrol_this_computer(settings, edge, local_origin)
            edge.signatures.refuse_signed_before(device_id, started_ms)
        server = web.Server(
            Door(edge, host, settings.public_url).handle,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=_http_log(),
            max_line_size=MAX_LINE_BYTES,
        )
        runner = web.ServerRunner(server, shutdown_timeout=SHUTDOWN_TIMEOUT_S)
        await runner.setup()
        sweeper = asyncio.create_task(_sweep_artifacts(edge, host))
        try:
            await web.SockSite(runner, listener, backlog=512).start()
            yield RunningEdge(settings.public_url or local_origin, local_origin, edge)
        finally:
            sweeper.cancel()
            for link in host.sockets():
                link.close(1001, "the edge is stopping")
            await runner.cleanup()


def _is_our_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _http_log() -> logging.Logger:
    """Make the HTTP server's logger.

    Malformed HTTP gets its 400 in silence. The traceback would quote the line, secrets and all.
    """
    logger = logging.getLogger("edge.http")
    logger.addFilter(_is_our_fault)
    return logger


async def _sweep_artifacts(edge: Edge, host: ServerHost) -> None:
    while host.blobs:
        try:
            await edge.artifacts.sweep()
        except (OSError, sqlite3.Error) as error:
            host.log("expired artifacts not removed", error=str(error))
        await asyncio.sleep(SWEEP_EVERY_S)


def _config(settings: Settings, *, embedded: bool) -> EdgeConfig:
    return EdgeConfig(
        public_url=settings.public_url,
        host_kind="embedded" if embedded else "server",
        client_documents=settings.client_documents,
        call_timeout_s=settings.call_timeout,
        reconnect_grace_s=settings.reconnect_grace,
        recently_online_s=settings.recently_online,
    )


def _local_origin(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _enrol_this_computer(settings: Settings, edge: Edge, origin: str) -> str:
    if not is_loopback(origin.removeprefix("http://").rpartition(":")[0].strip("[]")):
        raise UserError(
            "An embedded edge must be reachable on loopback: set edge_host to 127.0.0.1 or 0.0.0.0."
        )
    saved = read_enrolment(settings, embedded=True)
    known = saved and edge.device(saved.device_id)
    if saved is None or (known and known.revoked):
        key, secret = DeviceKey.generate(), new_secret("edge")
        saved = Enrolment(origin=origin, key=key, name=default_name(), edge_secret=secret, embedded=True)
    for earlier in edge.enrolled.enrolled_by_host():
        if earlier.device_id != saved.device_id:  # its key is lost, and calls would have to choose between us
            edge.enrolled.revoke(earlier)
    device = edge.enrolled.enrol(saved.key.public_key, saved.name, admin=True, edge_secret=saved.edge_secret)
    save_enrolment(settings, replace(saved, origin=origin, name=device.name, edge_secret=device.edge_secret))
    return device.device_id


async def announcements(running: RunningEdge, *, pair: bool) -> AsyncIterator[Json]:
    """Yield first `{origin, local_origin}`; with `address` and `code` if no admin is enrolled, or if `pair`.

    Whoever can read the edge's own output is its owner. While there is still no admin, a code that expires
    or runs out of tries is followed by a new one.
    """
    edge = running.edge
    origins = {"origin": running.origin, "local_origin": running.local_origin}

    def has_admin() -> bool:
        return any(device.admin for device in edge.devices())

    if has_admin() and not pair:
        yield origins
        return
    while True:
        path, code = edge.pairing.invite(admin=True, created_by=None)
        yield origins | {"address": running.origin + path, "code": code}
        while edge.pairing.is_open(path):
            await asyncio.sleep(PAIRING_CHECK_S)
        if has_admin():
            return
