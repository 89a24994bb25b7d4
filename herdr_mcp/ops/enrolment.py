"""The owner's side of the edge's devices: pairing, listing, renaming and revoking them.

To pair, one computer asks the edge for an address and a code, and another joins with them. A device is
named by its id or its name.
"""

import re
from urllib.parse import urlsplit

from herdr_mcp.contract.results import Json
from herdr_mcp.contract.signing import b64url
from herdr_mcp.core import setting_values
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.core.stored import write_file
from herdr_mcp.net.approvals import read_code
from herdr_mcp.net.edge_client import EdgeClient
from herdr_mcp.net.identity import (
    DeviceKey,
    Enrolment,
    default_name,
    enrolment_path,
    load_enrolment,
    read_enrolment,
    require_enrolment,
    save_enrolment,
)


def remote_enrolment(settings: Settings) -> Enrolment | None:
    """Load the enrolment with a remote edge. None calls for the embedded edge."""
    remote = read_enrolment(settings, embedded=False) and load_enrolment(settings)
    if settings.edge_url and not remote:
        raise UserError(
            f"This computer is not enrolled with {settings.edge_url}; run `herdr-mcp worker connect`."
        )
    return remote


async def invite(settings: Settings, *, admin: bool) -> Json:
    """Ask the edge for a pairing invitation, and return `{address, code, admin, expires_in_ms}`."""
    enrolment = require_enrolment(settings)
    client = EdgeClient.enrolled(settings, enrolment)
    # This computer's loopback address would mean nothing, or something else, to another.
    public = [origin for origin in enrolment.origins if origin.startswith("https://")]
    origin = public[0] if public else (await client.health())["issuer"]
    answer = await client.call("POST", "/admin/pairings", {"admin": admin, "origins": public or None})
    return {"address": origin + answer["path"]} | {
        key: answer[key] for key in ("code", "admin", "expires_in_ms")
    }


def parse_address(address: str) -> tuple[str, str]:
    """Split a pairing address into its origin and its path."""
    try:
        url = urlsplit(address.strip())
        origin = setting_values.origin(f"{url.scheme}://{url.netloc}")
        if re.fullmatch(r"/pair/\w+", path := url.path.rstrip("/"), re.ASCII):
            return origin, path
    except ValueError:
        pass
    raise UserError(
        "That is not a pairing address, which looks like https://mcp.example.com/pair/…."
        " `herdr-mcp worker pair` on an enrolled computer prints one, and so does a new `edge serve`."
    )


async def join(settings: Settings, address: str, typed: str, *, name: str | None) -> Json:
    """Enrol with a fresh key. Until the edge accepts it, the enrolment that we had stays as it is."""
    origin, path = parse_address(address)
    earlier = read_enrolment(settings, embedded=False)
    key = DeviceKey.generate()
    data = {"code": read_code(typed), "public_key": b64url(key.public_key), "name": name or default_name()}
    answer = await EdgeClient(settings, [origin], key).call("POST", path, data)
    try:
        others = tuple(other for other in map(setting_values.origin, answer["origins"]) if other != origin)
        name, secret = setting_values.text(answer["name"]), setting_values.text(answer["edge_secret"])
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{origin} answers, but not as a herdr-mcp edge does.") from None
    replaced = earlier and set_aside(settings, earlier)
    save_enrolment(
        settings, Enrolment(origin=origin, other_origins=others, key=key, name=name, edge_secret=secret)
    )
    return {
        "device_id": key.device_id,
        "name": name,
        "admin": answer.get("admin") is True,
        "origin": origin,
        "mcp_url": f"{origin}/mcp",
        "replaced": replaced,
    }


def set_aside(settings: Settings, earlier: Enrolment) -> Json:
    """Keep a copy of an earlier enrolment, since it may hold the only admin key of another edge."""
    path = enrolment_path(settings.home, embedded=False)
    copy = path.with_stem(f"{path.stem}-{earlier.device_id}")
    write_file(copy, path.read_bytes())
    return {"origin": earlier.origin, "device_id": earlier.device_id, "kept_in": str(copy)}


async def list_devices(client: EdgeClient) -> list[Json]:
    devices: list[Json] = (await client.call("GET", "/admin/devices"))["devices"]
    return devices


async def rename_device(client: EdgeClient, device: str, name: str) -> Json:
    return await client.call("POST", "/admin/devices/rename", {"device": device, "name": name})


async def revoke_device(client: EdgeClient, device: str, *, with_connectors: bool) -> Json:
    data = {"device": device, "with_connectors": with_connectors}
    return await client.call("POST", "/admin/devices/revoke", data)
