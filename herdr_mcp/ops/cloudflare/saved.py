"""What this computer remembers of its deployment. The API token is never part of it.

cloudflare.json   {"version": 1, "account_id": "…", "name": "herdr-mcp"}
owner-key.json    {"version": 1, "private_key": "<base64url>"}, until an edge has enrolled that key
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from herdr_mcp.contract.results import Json
from herdr_mcp.contract.signing import b64url, from_b64url
from herdr_mcp.core import setting_values
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import write_private
from herdr_mcp.net.identity import DeviceKey

T = TypeVar("T")
_VERSION = 1
_DEPLOYMENT = "cloudflare.json"
_OWNER_KEY = "owner-key.json"


class Deployment(NamedTuple):
    account_id: str
    name: str


def _read(path: Path, parse: Callable[[Json], T]) -> T | None:
    try:
        data = json.loads(path.read_bytes())
        if data["version"] > _VERSION:
            raise UserError(
                f"{path} was written by a newer herdr-mcp. Update this one; the file is untouched."
            )
        return parse(data)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{path} is damaged. Move it away and run this again.") from None


def _write(path: Path, data: Json) -> None:
    try:
        write_private(path, json.dumps({"version": _VERSION, **data}, indent=2) + "\n")
    except OSError as error:
        raise UserError(f"Can't write {path}: {error.strerror}.") from None


def read_deployment(home: Path) -> Deployment | None:
    def parse(data: Json) -> Deployment:
        return Deployment(setting_values.text(data["account_id"]), setting_values.text(data["name"]))

    return _read(home / _DEPLOYMENT, parse)


def save_deployment(home: Path, deployment: Deployment) -> None:
    _write(home / _DEPLOYMENT, deployment._asdict())


def forget_deployment(home: Path) -> None:
    (home / _DEPLOYMENT).unlink(missing_ok=True)


def read_owner_key(home: Path) -> DeviceKey | None:
    return _read(home / _OWNER_KEY, lambda data: DeviceKey(from_b64url(data["private_key"])))


def owner_key(home: Path) -> DeviceKey:
    """The key that the next Worker will enrol. It is on disk before any upload, so a rerun finds it."""
    if key := read_owner_key(home):
        return key
    key = DeviceKey.generate()
    _write(home / _OWNER_KEY, {"private_key": b64url(key.private_bytes())})
    return key


def forget_owner_key(home: Path, key: DeviceKey) -> None:
    if read_owner_key(home) == key:
        (home / _OWNER_KEY).unlink()
