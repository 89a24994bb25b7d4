"""Checking a device's signature on a request, and accepting each signed request only once."""

import json
import re
from typing import NamedTuple

from herdr_mcp.contract import frames, signing
from herdr_mcp.contract.results import compact_json
from herdr_mcp.edge.credentials import digest
from herdr_mcp.edge.devices import Devices
from herdr_mcp.edge.messages import Refusal
from herdr_mcp.edge.ports import Host, Request
from herdr_mcp.edge.records import Device

MAX_REMEMBERED_NONCES = 256


class Stamp(NamedTuple):
    """The time and nonce that make a signed request unique."""

    time_ms: int
    nonce: str


def _bad_signature() -> Refusal:
    return Refusal(401, "bad_signature", "The request is not signed by an enrolled device's key.")


class Signatures:
    """Finds which device signed a request, and refuses a replay."""

    def __init__(self, host: Host, devices: Devices) -> None:
        self._host = host
        self._devices = devices
        self._earliest_ms: dict[str, int] = {}

    async def authenticate(self, request: Request) -> Device:
        """Find the enrolled device that signed `request`. Writes one row, and only for a good signature."""
        device, stamp = await self.signer(request)
        self._require_fresh(stamp)
        self._accept_once(device.device_id, stamp)
        return device

    async def signer(self, request: Request) -> tuple[Device, Stamp]:
        """Find the enrolled device that signed `request`, perhaps long ago. Writes nothing."""
        stamp = await self._stamp(request, self._claimed(request).public_key)
        return self.require_enrolled(request), stamp  # it may have been revoked meanwhile

    def require_enrolled(self, request: Request) -> Device:
        """Find the device that `request` names, which proves nothing."""
        if (device := self._claimed(request)).revoked:
            message = "This device was revoked. Enrol it again with `herdr-mcp worker connect`."
            raise Refusal(401, frames.DEVICE_REVOKED, message)
        return device

    async def verify(self, request: Request, public_key: bytes) -> None:
        """Refuse unless the holder of that key signed `request` just now."""
        self._require_fresh(await self._stamp(request, public_key))

    def refuse_signed_before(self, device_id: str, time_ms: int) -> None:
        """Refuse whatever a device signed before this time.

        For a device that shares the edge's clock. It lasts until the edge is rebuilt.
        """
        self._earliest_ms[device_id] = time_ms

    def _claimed(self, request: Request) -> Device:
        if not (device_id := request.headers.get(signing.DEVICE_HEADER)):
            raise _bad_signature()
        if (device := self._devices.get(device_id)) is None:
            message = "This edge does not know this device. Enrol it with `herdr-mcp worker connect`."
            raise Refusal(401, frames.DEVICE_UNKNOWN, message)
        return device

    async def _stamp(self, request: Request, public_key: bytes) -> Stamp:
        time = request.headers.get(signing.TIME_HEADER, "")
        nonce = request.headers.get(signing.NONCE_HEADER, "")
        if not re.fullmatch(r"[0-9]{1,15}", time) or not re.fullmatch(r"[!-~]{8,128}", nonce):
            raise _bad_signature()
        target = f"{request.path}?{request.query}" if request.query else request.path
        try:
            signature = signing.from_b64url(request.headers.get(signing.SIGNATURE_HEADER, ""))
            message = signing.request_message(request.method, target, request.body, int(time), nonce)
        except ValueError:
            raise _bad_signature() from None
        if not await self._host.verify(public_key, message, signature):
            raise _bad_signature()
        return Stamp(int(time), nonce)

    def _require_fresh(self, stamp: Stamp) -> None:
        now = self._host.clock.now_ms()
        if abs(skew := stamp.time_ms - now) > signing.MAX_CLOCK_SKEW_MS:
            gap = f"{abs(skew) // 1000} s {'ahead of' if skew > 0 else 'behind'}"
            raise Refusal(401, "clock_skew", f"This device's clock is {gap} the edge's. Set it.", now_ms=now)

    def _accept_once(self, device_id: str, stamp: Stamp) -> None:
        """Refuse a nonce that was seen before.

        One row holds a device's latest nonces. Forgetting one raises the floor to its time.
        """
        sql = self._host.sql
        rows = sql.execute("SELECT floor_ms, recent FROM device_nonces WHERE device_id = ?", device_id)
        floor_ms, recent = (rows[0]["floor_ms"], json.loads(rows[0]["recent"])) if rows else (0, [])
        entry = [stamp.time_ms, digest(stamp.nonce)[:16]]
        if stamp.time_ms <= floor_ms or entry in recent:
            raise Refusal(401, "replayed_request", "This signed request was already used. Sign it afresh.")
        if stamp.time_ms < self._earliest_ms.get(device_id, 0):
            message = "This request is dated before the edge started. If the clock was set back, restart it."
            raise Refusal(401, "replayed_request", message)
        recent = sorted([*recent, entry])
        stale_ms = self._host.clock.now_ms() - signing.MAX_CLOCK_SKEW_MS
        while recent and (len(recent) > MAX_REMEMBERED_NONCES or recent[0][0] < stale_ms):
            floor_ms = recent.pop(0)[0]
        sql.execute(
            "INSERT OR REPLACE INTO device_nonces VALUES (?, ?, ?)", device_id, floor_ms, compact_json(recent)
        )
