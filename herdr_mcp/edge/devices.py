"""The enrolled workstations. A device is an Ed25519 key with a name."""

from dataclasses import replace
from itertools import count

from herdr_mcp.contract.results import Json
from herdr_mcp.contract.signing import b64url, device_id_of, from_b64url
from herdr_mcp.edge.messages import Refusal, as_label
from herdr_mcp.edge.ports import Host
from herdr_mcp.edge.records import Device

MAX_DEVICES = 100
MAX_NAME = 64
KEEP_REVOKED_MS = 365 * 86_400_000


def _device(row: Json) -> Device:
    return Device(
        device_id=row["device_id"],
        name=row["name"],
        public_key=from_b64url(row["public_key"]),
        admin=bool(row["admin"]),
        revoked=row["revoked_ms"] is not None,
        edge_secret=row["edge_secret"],
        last_seen_ms=None if row["last_seen_ms"] is None else int(row["last_seen_ms"]),
        connected=bool(row["connected"]),
        runtime_version=row["runtime_version"],
    )


def parse_public_key(text: str) -> bytes:
    try:
        if len(key := from_b64url(text.strip())) == 32:
            return key
    except ValueError:
        pass
    raise Refusal(400, "invalid_key", "A device key is 32 bytes in base64url.")


class Devices:
    """Enrols, finds, renames and revokes workstations."""

    def __init__(self, host: Host) -> None:
        self._sql = host.sql
        self._clock = host.clock
        self._active: dict[str, Device] | None = None

    def _by_id(self) -> dict[str, Device]:
        if self._active is None:
            rows = self._sql.execute("SELECT * FROM devices WHERE revoked_ms IS NULL ORDER BY enrolled_ms")
            self._active = {row["device_id"]: _device(row) for row in rows}
        return self._active

    def active(self) -> list[Device]:
        """List the devices that haven't been revoked."""
        return list(self._by_id().values())

    def get(self, device_id: str) -> Device | None:
        """Find a device, even a revoked one."""
        if (device := self._by_id().get(device_id)) or not device_id.isascii():
            return device
        rows = self._sql.execute("SELECT * FROM devices WHERE device_id = ?", device_id)
        return _device(rows[0]) if rows else None

    def enrolled_by_host(self) -> list[Device]:
        """List the active devices that no other device paired."""
        query = "SELECT * FROM devices WHERE revoked_ms IS NULL AND paired_by IS NULL"
        return [_device(row) for row in self._sql.execute(query)]

    def find(self, id_or_name: str) -> Device:
        """Return the active device with this id or name, or refuse with the names that there are."""
        if device := self._by_id().get(id_or_name) or self._named(id_or_name):
            return device
        names = ", ".join(device.name for device in self.active())
        message = f"No device is called {as_label(id_or_name, MAX_NAME)}. The devices are: {names}."
        raise Refusal(404, "device_not_found", message)

    def _named(self, name: str) -> Device | None:
        return next((device for device in self.active() if device.name.casefold() == name.casefold()), None)

    def enrol(
        self,
        public_key: bytes,
        name: str,
        *,
        admin: bool,
        edge_secret: str | None = None,
        paired_by: str | None = None,
    ) -> Device:
        """Add a device. A key that is known already stays as it is, so a revoked one stays revoked."""
        device_id = device_id_of(public_key)
        if known := self.get(device_id):
            return known
        if len(self._by_id()) >= MAX_DEVICES:
            raise Refusal(409, "too_many_devices", f"An edge holds {MAX_DEVICES} devices. Revoke one first.")
        now = self._clock.now_ms()
        # A key that the host enrolled is never forgotten: the host would enrol it again.
        self._sql.execute(
            "DELETE FROM devices WHERE revoked_ms < ? AND paired_by IS NOT NULL", now - KEEP_REVOKED_MS
        )
        (row,) = self._sql.execute(
            "INSERT INTO devices (device_id, name, public_key, admin, edge_secret, paired_by, enrolled_ms)"
            " VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING *",
            *(device_id, self._free_name(name), b64url(public_key), int(admin), edge_secret, paired_by, now),
        )
        self._active = None
        return _device(row)

    def _free_name(self, wish: str) -> str:
        base = as_label(wish, MAX_NAME - 4) or "workstation"
        if base.casefold().startswith("dev_"):
            base = base.replace("_", "-", 1)
        candidates = (base if number == 1 else f"{base}-{number}" for number in count(1))
        return next(name for name in candidates if not self._named(name))

    def rename(self, device: Device, name: str) -> Device:
        # Calls choose a device by id or by name, so a name must not look like an id.
        if name != as_label(name, MAX_NAME) or name.casefold().startswith("dev_"):
            message = f"A name has at most {MAX_NAME} characters, single spaces, and no dev_ at its start."
            raise Refusal(400, "invalid_name", message)
        if (other := self._named(name)) and other.device_id != device.device_id:
            raise Refusal(409, "name_taken", f"{other.device_id} is already called {other.name}.")
        self._sql.execute("UPDATE devices SET name = ? WHERE device_id = ?", name, device.device_id)
        self._active = None
        return replace(device, name=name)

    def revoke(self, device: Device) -> None:
        """Refuse a device's key from now on, and end the pairings that it opened."""

        def work() -> None:
            self._sql.execute(
                "UPDATE devices SET revoked_ms = ?, connected = 0 WHERE device_id = ?",
                *(self._clock.now_ms(), device.device_id),
            )
            self._sql.execute("DELETE FROM pairings WHERE created_by = ?", device.device_id)
            self._sql.execute("DELETE FROM device_nonces WHERE device_id = ?", device.device_id)

        self._sql.transaction(work)
        self._active = None

    def record_presence(self, device_id: str, *, connected: bool, runtime_version: str | None) -> None:
        version = None if runtime_version is None else as_label(runtime_version, MAX_NAME)
        rows = self._sql.execute(
            "UPDATE devices SET last_seen_ms = ?, connected = ?,"
            " runtime_version = coalesce(?, runtime_version)"
            " WHERE device_id = ? AND revoked_ms IS NULL RETURNING *",
            *(self._clock.now_ms(), int(connected), version, device_id),
        )
        if rows:
            self._by_id()[device_id] = _device(rows[0])
