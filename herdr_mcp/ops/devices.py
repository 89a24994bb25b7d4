"""The owner's side of the edge's devices. A device is named by its id or its name."""

from herdr_mcp.contract.results import Json
from herdr_mcp.net.edge_client import EdgeClient


async def list_devices(client: EdgeClient) -> list[Json]:
    devices: list[Json] = (await client.call("GET", "/admin/devices"))["devices"]
    return devices


async def rename_device(client: EdgeClient, device: str, name: str) -> Json:
    return await client.call("POST", "/admin/devices/rename", {"device": device, "name": name})


async def revoke_device(client: EdgeClient, device: str, *, with_connectors: bool) -> Json:
    data = {"device": device, "with_connectors": with_connectors}
    return await client.call("POST", "/admin/devices/revoke", data)
