"""Enrolling a further device with an address and a code: single use, ten minutes, five tries.

The address holds a random id, so a stranger can neither guess at the code nor use up its tries.
"""

import json
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from herdr_mcp.contract.callers import SECRET_PREFIX
from herdr_mcp.contract.results import compact_json
from herdr_mcp.edge.credentials import digest, matches, new_secret, six_digits
from herdr_mcp.edge.devices import Devices, parse_public_key
from herdr_mcp.edge.messages import NO_STORE, Refusal, parse_object, text_field
from herdr_mcp.edge.ports import Host, Request, Response, json_response
from herdr_mcp.edge.rate_limit import RateLimit, network_of
from herdr_mcp.edge.signatures import Signatures

PAIR_PATH = "/pair/"
LIFETIME_MS = 600_000
TRIES = 5
MAX_OPEN = 32


class Invitation(NamedTuple):
    """The address's path and the code with which one device can enrol."""

    path: str
    code: str


class Pairing:
    """Issues invitations, and enrols the device that answers one."""

    def __init__(self, host: Host, devices: Devices, signatures: Signatures) -> None:
        self._host = host
        self._sql = host.sql
        self._devices = devices
        self._signatures = signatures
        self._limit = RateLimit(host.clock, burst=60, every_ms=2000)

    def invite(self, *, admin: bool, created_by: str | None, origins: Sequence[str] = ()) -> Invitation:
        """Open a pairing, and return its path and code.

        `origins` are this edge's other names, passed on to the new device.
        """
        now = self._host.clock.now_ms()
        self._sql.execute("DELETE FROM pairings WHERE expires_ms <= ?", now)
        if created_by is None:  # the host's latest code replaces its earlier ones
            self._sql.execute("DELETE FROM pairings WHERE created_by IS NULL")
        elif len(self._sql.execute("SELECT 1 FROM pairings")) >= MAX_OPEN:
            message = f"{MAX_OPEN} pairing codes are open. Use one, or wait ten minutes."
            raise Refusal(409, "too_many_pairings", message)
        path, code = f"{PAIR_PATH}{SECRET_PREFIX}{secrets.token_hex(12)}", six_digits()
        self._sql.execute(
            "INSERT INTO pairings VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(digest(path), digest(path + code), int(admin), created_by, compact_json(origins)),
            *(TRIES, now + LIFETIME_MS),
        )
        return Invitation(path, code)

    def is_open(self, path: str) -> bool:
        """Tell whether the pairing at this path can still be used."""
        query = "SELECT 1 FROM pairings WHERE pairing_hash = ? AND expires_ms > ?"
        return bool(self._sql.execute(query, digest(path), self._host.clock.now_ms()))

    async def join(self, request: Request) -> Response:
        """Enrol the device that posts `{code, public_key, name}`, signed with that key."""
        network = network_of(request.client_address)
        self._limit.spend(network)
        data = parse_object(request.body)
        code, name = text_field(data, "code"), text_field(data, "name")
        public_key = parse_public_key(text_field(data, "public_key"))
        await self._signatures.verify(request, public_key)

        # Nothing below awaits, so two devices can't both use one code.
        if not self.is_open(request.path):
            message = "This address is unknown, used or expired. Get a new one with `herdr-mcp worker pair`."
            raise Refusal(404, "pairing_not_found", message)
        pairing_hash = digest(request.path)
        (row,) = self._sql.execute("SELECT * FROM pairings WHERE pairing_hash = ?", pairing_hash)
        if not matches(request.path + code, row["code_hash"]):
            raise self._count_wrong_code(pairing_hash, int(row["tries_left"]) - 1)

        def enrol() -> Response:
            edge_secret, inviter = new_secret("edge"), row["created_by"] or "console"
            self._sql.execute("DELETE FROM pairings WHERE pairing_hash = ?", pairing_hash)
            device = self._devices.enrol(
                public_key, name, admin=bool(row["admin"]), edge_secret=edge_secret, paired_by=inviter
            )
            if device.edge_secret != edge_secret:
                raise Refusal(409, "key_in_use", "This key was enrolled before. Pair with a fresh one.")
            self._host.log("device paired", device=device.device_id, name=device.name, admin=device.admin)
            about = {"device_id": device.device_id, "name": device.name, "admin": device.admin}
            private = {"edge_secret": edge_secret, "origins": json.loads(row["origins"])}
            return json_response(200, {"ok": True} | about | private, NO_STORE)

        response = self._sql.transaction(enrol)
        self._limit.refund(network)
        return response

    def _count_wrong_code(self, pairing_hash: str, left: int) -> Refusal:
        if left:
            self._sql.execute("UPDATE pairings SET tries_left = ? WHERE pairing_hash = ?", left, pairing_hash)
            advice = f"{left} {'try is' if left == 1 else 'tries are'} left."
        else:
            self._sql.execute("DELETE FROM pairings WHERE pairing_hash = ?", pairing_hash)
            advice = "That was the last try. Get a new one with `herdr-mcp worker pair`."
        return Refusal(403, "wrong_code", f"That is not the pairing code. {advice}", tries_left=left)
