"""What the call path knows of devices and connectors."""

from dataclasses import dataclass
from typing import Protocol

from herdr_mcp.contract.callers import Caller


@dataclass(frozen=True, slots=True)
class Device:
    """An enrolled workstation, and when it was last connected."""

    device_id: str
    name: str
    public_key: bytes
    admin: bool
    revoked: bool
    edge_secret: str | None  # see `signing.edge_proof`
    last_seen_ms: int | None  # its last hello or close
    connected: bool  # the last of those was a hello; still true after the edge itself went down
    runtime_version: str | None


@dataclass(frozen=True, slots=True)
class Grant:
    """What a valid access token stands for."""

    caller: Caller
    devices: tuple[str, ...] | None  # None: every device
    client_id: str = ""

    def caller_on(self, device_id: str) -> Caller:
        """Return the caller as one device is to see it: as a bare id, if it may not use that one."""
        if self.devices is None or device_id in self.devices:
            return self.caller
        return Caller(self.caller.id, "", frozenset(), self.caller.via, ())


class Directory(Protocol):
    """Where the Links' side of the edge looks up devices and connectors."""

    def device(self, device_id: str) -> Device | None:
        """Find a device, even a revoked one."""

    def devices(self) -> list[Device]:
        """List the devices that aren't revoked. It is asked on every call, so answer from memory."""

    def record_presence(self, device_id: str, *, connected: bool, runtime_version: str | None) -> None:
        """Write one row. A `runtime_version` of None keeps the last one."""

    def revoked_connectors(self) -> list[str]:
        """List the ids of connectors that ended in the last 30 days, at most 1,000."""

    def grants(self) -> list[Grant]:
        """List what each live connector may do now."""
