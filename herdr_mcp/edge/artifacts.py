"""The artifact relay: a file waits here briefly, behind an address that nobody can guess."""

import hashlib
import secrets

from herdr_mcp.contract.callers import SECRET_PREFIX
from herdr_mcp.edge.ports import Blobs, Host, Request, Response, json_response

PATH = "/artifacts"
MAX_BYTES = 8 * 1024 * 1024
LIFE_MS = 15 * 60 * 1000
MAX_PER_UPLOADER = 32
MAX_HELD = 128
KEY_PREFIX = "herdr-artifact-"  # the bucket's expiry rule covers only these

SCHEMA = (
    "CREATE TABLE artifacts (key TEXT PRIMARY KEY, uploader TEXT NOT NULL, expires_ms INTEGER NOT NULL)",
)

# An upload shares its origin with the approval page, so a browser must never render it.
_DOWNLOAD_HEADERS = {
    "content-type": "application/octet-stream",
    "content-disposition": "attachment",
    "content-security-policy": "sandbox; default-src 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def _refusal(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> Response:
    return json_response(status, {"ok": False, "code": code, "message": message}, headers)


def _turned_off() -> Response:
    return _refusal(404, "artifacts_off", "This edge's artifact relay is off. Its owner can use --artifacts.")


def _key_of(secret: str) -> str:
    return KEY_PREFIX + hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Artifacts:
    """Stores uploaded files, serves them, and sweeps away those that have expired."""

    def __init__(self, host: Host) -> None:
        self._host = host

    async def upload(self, request: Request, origin: str, uploader_id: str) -> Response:
        """Store a file and answer with its URL. The caller has authenticated `uploader_id`."""
        if (blobs := self._host.blobs) is None:
            return _turned_off()
        if len(request.body) > MAX_BYTES:
            return _refusal(413, "artifact_too_large", f"An artifact is at most {MAX_BYTES} bytes.")
        await self.sweep()
        if wait_ms := self._wait_for_room(uploader_id):
            retry = {"retry-after": str(wait_ms // 1000 + 1)}
            return _refusal(429, "too_many_artifacts", "Too many artifacts are waiting to expire.", retry)

        secret = f"{SECRET_PREFIX}art_{secrets.token_urlsafe(32)}"
        key, expires_ms = _key_of(secret), self._host.clock.now_ms() + LIFE_MS
        # The row goes first, so that the sweep knows of every blob.
        self._host.sql.execute("INSERT INTO artifacts VALUES (?, ?, ?)", key, uploader_id, expires_ms)
        if not await self._store(blobs, key, request.body):
            return _refusal(503, "artifact_not_stored", "The edge could not store the artifact. Try again.")
        receipt = {
            "ok": True,
            "url": f"{origin}{PATH}/{secret}",
            "expires_at_ms": expires_ms,
            "size": len(request.body),
            "sha256": hashlib.sha256(request.body).hexdigest(),
        }
        return json_response(201, receipt, {"cache-control": "no-store"})

    async def download(self, request: Request) -> Response:
        """Serve the file whose secret address was asked for, unless it has expired."""
        if (blobs := self._host.blobs) is None:
            return _turned_off()
        key = _key_of(request.path.removeprefix(f"{PATH}/"))
        rows = self._host.sql.execute("SELECT expires_ms FROM artifacts WHERE key = ?", key)
        if rows and rows[0]["expires_ms"] <= self._host.clock.now_ms():
            await self.sweep()
        elif rows and (data := await blobs.get(key)) is not None:
            return Response(200, data, dict(_DOWNLOAD_HEADERS))
        return _refusal(404, "artifact_not_found", "There is no such artifact. Each lasts 15 minutes.")

    async def sweep(self) -> None:
        """Delete what has expired. No timer does it here, since one would keep the Worker awake."""
        if (blobs := self._host.blobs) is None:
            return
        sql = self._host.sql
        for row in sql.execute("SELECT key FROM artifacts WHERE expires_ms <= ?", self._host.clock.now_ms()):
            await blobs.delete(row["key"])
            sql.execute("DELETE FROM artifacts WHERE key = ?", row["key"])

    def _wait_for_room(self, uploader_id: str) -> int:
        held = self._host.sql.execute("SELECT uploader, expires_ms FROM artifacts ORDER BY expires_ms")
        own = [row for row in held if row["uploader"] == uploader_id]
        for rows, limit in ((own, MAX_PER_UPLOADER), (held, MAX_HELD)):
            if len(rows) >= limit:
                return max(1, int(rows[0]["expires_ms"]) - self._host.clock.now_ms())
        return 0

    async def _store(self, blobs: Blobs, key: str, data: bytes) -> bool:
        try:
            await blobs.put(key, data)
        except Exception as error:  # a full disk, or whatever R2 throws
            self._host.log("artifact_not_stored", error=type(error).__name__)
            self._host.sql.execute("UPDATE artifacts SET expires_ms = 0 WHERE key = ?", key)
            return False
        return True
