"""The fallback relay: a WebSocket byte tunnel to the hosts that its operator allows, and to nothing else.

A Link asks for `/tunnel?to=HOST:PORT` and runs its own TLS to the edge inside, in binary messages.
"""

import asyncio
import logging
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from http import HTTPStatus
from urllib.parse import parse_qs

from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.lifecycle import listen
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import Address, is_loopback, parse_host_port
from herdr_mcp.net.bridge import CHUNK_BYTES, End, carry, stream_end, websocket_end
from herdr_mcp.net.dial import TUNNEL_PATH, Dialler, Via, time_limit
from herdr_mcp.net.failures import NetError
from herdr_mcp.net.proxies import find_proxy

_MAX_PER_CLIENT = 25
_CONNECT_TIMEOUT_S = 8.0

log = get_logger("relay")


class _Relay:
    def __init__(self, settings: Settings, allowed: Collection[Address], max_tunnels: int) -> None:
        self._settings = settings
        self._allowed = allowed
        self._max_tunnels = max_tunnels
        self._dialler = Dialler(settings.link_ca_file)
        self._clients: Counter[str] = Counter()
        self._far_ends: dict[ServerConnection, End] = {}

    async def admit(self, connection: ServerConnection, request: Request) -> Response | None:
        """Connect to the target before the upgrade, so that the status tells the Link what went wrong."""
        path, _, query = request.path.partition("?")
        if path.endswith("/health"):
            return connection.respond(HTTPStatus.OK, "herdr-mcp relay\n")
        if not path.endswith(TUNNEL_PATH):
            return connection.respond(HTTPStatus.NOT_FOUND, "Not found.\n")
        try:
            (wanted,) = parse_qs(query, max_num_fields=4)["to"]
            address = parse_host_port(wanted)
        except (KeyError, ValueError):
            return connection.respond(HTTPStatus.BAD_REQUEST, f"Ask for {TUNNEL_PATH}?to=HOST:PORT.\n")
        if address not in self._allowed or "origin" in request.headers:  # a web page is never a Link
            return connection.respond(HTTPStatus.FORBIDDEN, "This relay doesn't lead there.\n")
        client = connection.remote_address[0]
        # Behind a TLS front every client has the loopback address.
        greedy = self._clients[client] >= _MAX_PER_CLIENT and not is_loopback(client)
        if greedy or self._clients.total() >= self._max_tunnels:
            return connection.respond(HTTPStatus.SERVICE_UNAVAILABLE, "This relay is full.\n")
        self._clients[client] += 1
        task = asyncio.current_task()
        assert task is not None
        task.add_done_callback(lambda _: self._release(connection, client))  # also when the upgrade fails
        try:
            self._far_ends[connection] = await self._connect(address)
        except NetError as error:
            log.warning("can't reach an allowed host", why=error.message)
            return connection.respond(HTTPStatus.BAD_GATEWAY, "That host can't be reached from this relay.\n")
        return None

    async def tunnel(self, connection: ServerConnection) -> None:
        await carry(websocket_end(connection), self._far_ends[connection])

    async def _connect(self, address: Address) -> End:
        async with time_limit(address, _CONNECT_TIMEOUT_S):
            local = is_loopback(address.host)
            proxy = None if local else await asyncio.to_thread(find_proxy, self._settings, address)
            return stream_end(*await self._dialler.stream(address._replace(secure=False), Via(proxy)))

    def _release(self, connection: ServerConnection, client: str) -> None:
        self._clients -= Counter([client])
        if far := self._far_ends.pop(connection, None):
            far.abort()


def server_tls(certificate: str, key: str | None) -> ssl.SSLContext:
    """Load the relay's certificate and key. Raises UserError."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")  # never a prompt: this runs as a service
    except OSError:
        files = certificate if key is None else f"{certificate} and {key}"
        raise UserError(f"Can't load a PEM certificate and its unencrypted key from {files}.") from None
    return context


@asynccontextmanager
async def serve_relay(
    settings: Settings,
    allowed: Collection[Address],
    *,
    host: str,
    port: int,
    tls: ssl.SSLContext | None = None,
    max_tunnels: int,
) -> AsyncIterator[str]:
    """Run the relay, and yield its URL."""
    relay = _Relay(settings, allowed, max_tunnels)
    listener = listen(host, port, flag="--port")
    quiet = logging.getLogger("relay.connections")
    quiet.setLevel(logging.CRITICAL)  # or every port scan would print a traceback
    async with serve(
        relay.tunnel,
        sock=listener,
        ssl=tls,
        process_request=relay.admit,
        compression=None,
        server_header=None,
        close_timeout=1,
        ping_timeout=60,
        max_size=CHUNK_BYTES,
        max_queue=4,
        logger=quiet,
    ):
        yield f"{'wss' if tls else 'ws'}://{Address(host, listener.getsockname()[1])}"
