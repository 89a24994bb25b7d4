"""The edge's ports, on SQLite, asyncio and a folder."""

import asyncio
import hashlib
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from herdr_mcp.core.database import transaction
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.paths import write_private
from herdr_mcp.core.settings import Settings
from herdr_mcp.edge.ports import Fetched, FetchError, Socket
from herdr_mcp.net.failures import NetError
from herdr_mcp.net.http import guarded_request

T = TypeVar("T")
log = get_logger("edge")


class SqliteSql:
    """The edge's storage, in a SQLite file."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def execute(self, query: str, *params: str | float | None) -> list[dict[str, Any]]:
        return [dict(row) for row in self._connection.execute(query, params)]

    def transaction(self, work: Callable[[], T]) -> T:
        with transaction(self._connection):
            return work()


class LoopClock:
    """The edge's clock and timers, on the asyncio loop."""

    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def call_later(self, delay_ms: float, callback: Callable[[], None]) -> Callable[[], None]:
        return asyncio.get_running_loop().call_later(delay_ms / 1000, callback).cancel


class FolderBlobs:
    """The artifacts' storage, as files in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()  # so that no key can leave the folder

    async def put(self, key: str, data: bytes) -> None:
        await asyncio.to_thread(write_private, self._path(key), data)

    async def get(self, key: str) -> bytes | None:
        try:
            return await asyncio.to_thread(self._path(key).read_bytes)
        except FileNotFoundError:
            return None

    async def delete(self, key: str) -> None:
        self._path(key).unlink(missing_ok=True)


def verify_signature(public_key: bytes, message: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


class ServerHost:
    """The edge's `Host` on this computer."""

    def __init__(self, settings: Settings, connection: sqlite3.Connection) -> None:
        self._settings = settings
        self.sql = SqliteSql(connection)
        self.clock = LoopClock()
        self.blobs = FolderBlobs(settings.home / "artifacts") if settings.artifacts else None
        self.open_sockets: set[Socket] = set()

    def sockets(self) -> list[Socket]:
        return list(self.open_sockets)

    async def fetch_public(self, url: str, *, max_bytes: int, timeout_ms: int) -> Fetched:
        headers = {"accept": "application/json"}
        try:
            reply = await guarded_request(
                self._settings, "GET", url, headers=headers, max_bytes=max_bytes, timeout=timeout_ms / 1000
            )
        except NetError as error:
            raise FetchError(str(error)) from None
        if 300 <= reply.status < 400:
            raise FetchError("The address redirects.")
        return Fetched(reply.status, reply.headers, reply.body)

    async def verify(self, public_key: bytes, message: bytes, signature: bytes) -> bool:
        return verify_signature(public_key, message, signature)

    def log(self, event: str, **fields: object) -> None:
        (log.error if "error" in fields else log.info)(event, **fields)
