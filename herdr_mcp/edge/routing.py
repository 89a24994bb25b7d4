"""Which workstation a call is for. A change never goes to one that the caller may not have meant."""

import json
from collections.abc import Callable

from herdr_mcp.contract.delivery import NOT_DELIVERED, STATUS_METHOD, RequestId
from herdr_mcp.contract.effects import METHOD_TOOLS, effect_of
from herdr_mcp.contract.nesting import check_depth_and_size
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.edge.records import Device


def choose_device(
    named: object, tool: str, arguments: Json, devices: list[Device], is_online: Callable[[str], bool]
) -> Device:
    """Pick the workstation for a call. `devices` are those that this connector may use."""

    def refuse(code: str, message: str) -> ToolError:
        choices = [
            {"device_id": device.device_id, "name": device.name, "online": is_online(device.device_id)}
            for device in devices
        ]
        hint = "Pass one's id or name as `device`." if devices else None
        return ToolError(code, message, hint=hint, delivery_state=NOT_DELIVERED, devices=choices)

    asks_status = tool in METHOD_TOOLS and arguments.get("method") == STATUS_METHOD
    if named in (None, "") and asks_status:
        named = _device_asked_about(arguments.get("params"))
    if named not in (None, ""):
        if not isinstance(named, str):
            raise refuse("invalid_params", "device must be text.")
        wanted = named.strip().casefold()
        matches = [device for device in devices if device.device_id == wanted]
        matches = matches or [device for device in devices if device.name.casefold() == wanted]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise refuse("device_required", f"Several workstations are named {named[:100]}.")
        raise refuse("device_not_found", f"This connector has no workstation {named[:100]}.")
    if len(devices) == 1:
        return devices[0]
    if not devices:
        raise refuse("device_not_found", "No workstation that this connector may use is enrolled.")
    # The wrong workstation would truthfully say that a key never ran there.
    if not asks_status and not effect_of(tool, arguments).changes:
        online = [device for device in devices if is_online(device.device_id)]
        if len(online) == 1:
            return online[0]
    raise refuse("device_required", "Several workstations are enrolled; say which.")


def _device_asked_about(params: object) -> str | None:
    try:
        params = json.loads(check_depth_and_size(params)) if isinstance(params, str) else params
    except ValueError:
        return None
    request_id = RequestId.parse(params.get("request_id")) if isinstance(params, dict) else None
    return request_id.device_id if request_id and request_id.device_id.startswith("dev_") else None
