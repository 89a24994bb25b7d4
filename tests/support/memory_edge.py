"""The edge on an in-memory host, for rules that need a clock to turn or many client addresses."""

import asyncio
import json
import sqlite3
from urllib.parse import urlsplit

from herdr_mcp.contract.signing import b64url
from herdr_mcp.edge.app import Edge
from herdr_mcp.edge.ports import EdgeConfig, Fetched, FetchError, Request
from herdr_mcp.edge_server.host import SqliteSql, verify_signature
from herdr_mcp.net.identity import DeviceKey
from tests.support.edges import EdgeUnderTest
from tests.support.oauth_client import Reply

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR


class MemoryHost:
    """`documents` maps a URL to the JSON that it serves."""

    blobs = None

    def __init__(self):
        self.connection = sqlite3.connect(":memory:", isolation_level=None)
        self.connection.row_factory = sqlite3.Row
        self.sql = SqliteSql(self.connection)
        self.clock = self
        self.now = 1_800_000_000_000
        self.documents = {}
        self.fetched = []
        self.events = []

    def now_ms(self):
        return self.now

    def call_later(self, delay_ms, callback):
        raise AssertionError("a timer would keep a Durable Object awake")

    def sockets(self):
        return []

    async def fetch_public(self, url, *, max_bytes, timeout_ms):
        self.fetched.append(url)
        if url not in self.documents:
            raise FetchError("unreachable")
        return Fetched(200, {}, json.dumps(self.documents[url]).encode())

    async def verify(self, public_key, message, signature):
        return verify_signature(public_key, message, signature)

    def log(self, event, **fields):
        self.events.append((event, fields))


class MemoryEdge(EdgeUnderTest):
    """Requests come from `address`. Use as a context manager."""

    origin = "https://edge.example"

    def __init__(self):
        self.key = DeviceKey.generate()
        self.host = MemoryHost()
        self.address = "192.0.2.1"
        self._loop = asyncio.new_event_loop()
        self.wake()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._loop.close()
        self.host.connection.close()

    def wake(self, owner=None):
        """As after hibernation: storage stays, memory goes."""
        self.edge = Edge(self.host, EdgeConfig(owner_key=b64url((owner or self.key).public_key)))

    def now_ms(self):
        return self.host.now

    def wait(self, milliseconds):
        self.host.now += milliseconds

    @property
    def rows_written(self):
        return self.host.connection.total_changes

    def count(self, table):
        return self.host.sql.execute(f"SELECT count(*) AS n FROM {table}")[0]["n"]

    def send(self, method, url, headers=None, body=None):
        parts = urlsplit(url)
        origin = f"{parts.scheme}://{parts.netloc}"
        request = Request(method, origin, parts.path, parts.query, headers or {}, body or b"", self.address)
        response = self._loop.run_until_complete(self.edge.handle(request))
        content = response.body.encode() if isinstance(response.body, str) else response.body
        return Reply(response.status, response.headers, content)
