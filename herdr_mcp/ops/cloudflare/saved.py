"""What this computer remembers of its deployment. The API token is never part of it.

cloudflare.json   {"version": 1, "account_id": "…", "name": "herdr-mcp"}
owner-key.json    {"version": 1, "private_key": "<base64url>"}, until an edge has enrolled that key
"""

from pathlib import Path
from typing import NamedTuple

from herdr_mcp.contract.results import Json
from herdr_mcp.contract.signing import b64url, from_b64url
from herdr_mcp.core import setting_values
from herdr_mcp.core.stored import read_stored, write_stored
from herdr_mcp.net.identity import DeviceKey

_IF_DAMAGED = "Move it away and run this again."
_DEPLOYMENT = "cloudflare.json"
_OWNER_KEY = "owner-key.json"


class Deployment(NamedTuple):
    """The account and the name under which the Worker was deployed."""

    account_id: str
    name: str


def read_deployment(home: Path) -> Deployment | None:
    def parse(data: Json) -> Deployment:
        return Deployment(setting_values.text(data["account_id"]), setting_values.text(data["name"]))

    return read_stored(home / _DEPLOYMENT, parse, if_damaged=_IF_DAMAGED)


def save_deployment(home: Path, deployment: Deployment) -> None:
    write_stored(home / _DEPLOYMENT, deployment._asdict())


def forget_deployment(home: Path) -> None:
    (home / _DEPLOYMENT).unlink(missing_ok=True)


def read_owner_key(home: Path) -> DeviceKey | None:
    def parse(data: Json) -> DeviceKey:
        return DeviceKey(from_b64url(data["private_key"]))

    return read_stored(home / _OWNER_KEY, parse, if_damaged=_IF_DAMAGED)


def owner_key(home: Path) -> DeviceKey:
    """Return the key that the next Worker will enrol.

    It is on disk before any upload, so a rerun finds it.
    """
    if key := read_owner_key(home):
        return key
    key = DeviceKey.generate()
    write_stored(home / _OWNER_KEY, {"private_key": b64url(key.private_bytes())})
    return key


def forget_owner_key(home: Path, key: DeviceKey) -> None:
    """Delete the saved owner's key, if it is this one."""
    if read_owner_key(home) == key:
        (home / _OWNER_KEY).unlink()
