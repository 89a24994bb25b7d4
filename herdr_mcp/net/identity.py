"""This device's key, and the edge that it is enrolled with.

`enrolment.json` holds a remote edge and `enrolment-embedded.json` the embedded one, each 0600:

    {"version": 1, "origin": "https://mcp.example.com", "other_origins": ["https://a.b.workers.dev"],
     "name": "laptop", "private_key": "<base64url>", "edge_secret": null}
"""

import os
import socket
from dataclasses import dataclass, field, replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from herdr_mcp.contract.results import Json
from herdr_mcp.contract.signing import b64url, device_id_of, from_b64url
from herdr_mcp.core import setting_values
from herdr_mcp.core.settings import Settings
from herdr_mcp.core.stored import read_stored, write_stored
from herdr_mcp.net.failures import Kind, NetError


class DeviceKey:
    """An Ed25519 key. Make a fresh one for each edge, so that no edge can pass a signature to another."""

    def __init__(self, private_key: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(private_key)
        self.public_key = self._key.public_key().public_bytes_raw()
        self.device_id = device_id_of(self.public_key)

    @classmethod
    def generate(cls) -> "DeviceKey":
        return cls(os.urandom(32))

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)

    def private_bytes(self) -> bytes:
        return self._key.private_bytes_raw()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceKey) and other.public_key == self.public_key

    def __hash__(self) -> int:
        return hash(self.public_key)

    def __repr__(self) -> str:
        return f"DeviceKey({self.device_id})"


@dataclass(frozen=True, kw_only=True)
class Enrolment:
    """This device's key and name, and the addresses of the edge that knows them."""

    origin: str
    key: DeviceKey
    name: str
    other_origins: tuple[str, ...] = ()  # further names of the same edge
    edge_secret: str | None = field(default=None, repr=False)  # see `signing.edge_proof`
    embedded: bool = False

    @property
    def device_id(self) -> str:
        return self.key.device_id

    @property
    def origins(self) -> tuple[str, ...]:
        """Every origin at which the edge answers, the main one first."""
        return tuple(dict.fromkeys((self.origin, *self.other_origins)))


def enrolment_path(home: Path, *, embedded: bool) -> Path:
    return home / ("enrolment-embedded.json" if embedded else "enrolment.json")


def load_enrolment(settings: Settings) -> Enrolment | None:
    """Load the remote enrolment, else the embedded one. HERDR_EDGE_URL overrides its origin."""
    saved = read_enrolment(settings, embedded=False) or read_enrolment(settings, embedded=True)
    if saved is None or settings.edge_url is None:
        return saved
    others = [origin for origin in saved.origins if origin != settings.edge_url]
    # An address that we don't know replaces the others, or a fallback would hide a mistake in it.
    kept = tuple(others) if settings.edge_url in saved.origins else ()
    return replace(saved, origin=settings.edge_url, other_origins=kept)


def require_enrolment(settings: Settings) -> Enrolment:
    if enrolment := load_enrolment(settings):
        return enrolment
    raise NetError(
        Kind.NOT_ENROLLED,
        "This computer is not enrolled with an edge. "
        "Run `herdr-mcp up`, `herdr-mcp worker bootstrap` or `herdr-mcp worker connect ADDRESS`.",
    )


def read_enrolment(settings: Settings, *, embedded: bool) -> Enrolment | None:
    """Read one of the two, exactly as it was saved."""

    def parse(data: Json) -> Enrolment:
        secret = data.get("edge_secret")
        return Enrolment(
            origin=setting_values.origin(data["origin"]),
            other_origins=tuple(map(setting_values.origin, data.get("other_origins", ()))),
            key=DeviceKey(from_b64url(data["private_key"])),
            name=setting_values.text(data["name"]),
            edge_secret=None if secret is None else setting_values.text(secret),
            embedded=embedded,
        )

    advice = "Restore it, or move it away and enrol this computer again."
    return read_stored(enrolment_path(settings.home, embedded=embedded), parse, if_damaged=advice)


def save_enrolment(settings: Settings, enrolment: Enrolment) -> None:
    """Save an enrolment.

    A remote enrolment replaces the last remote one, and leaves the embedded one beside it.
    """
    record = {
        "origin": enrolment.origin,
        "other_origins": enrolment.other_origins,
        "name": enrolment.name,
        "private_key": b64url(enrolment.key.private_bytes()),
        "edge_secret": enrolment.edge_secret,
    }
    write_stored(enrolment_path(settings.home, embedded=enrolment.embedded), record)


def forget_enrolment(settings: Settings, *, embedded: bool = False) -> None:
    enrolment_path(settings.home, embedded=embedded).unlink(missing_ok=True)


def default_name() -> str:
    """Give what this device is called until its owner renames it."""
    return socket.gethostname().partition(".")[0] or "workstation"
