"""The owner's API, under /admin/. Every request is signed by a device; most need an admin device."""

from collections.abc import Callable

from herdr_mcp.contract.callers import SCOPES
from herdr_mcp.contract.results import Json
from herdr_mcp.edge.devices import Devices
from herdr_mcp.edge.links import Links
from herdr_mcp.edge.messages import (
    NO_STORE,
    Refusal,
    as_label,
    invalid_request,
    list_field,
    parse_object,
    text_field,
)
from herdr_mcp.edge.oauth.connectors import Limits
from herdr_mcp.edge.oauth.server import OAuthServer
from herdr_mcp.edge.pairing import LIFETIME_MS, Pairing
from herdr_mcp.edge.ports import Host, Request, Response, json_response
from herdr_mcp.edge.records import Device

Operation = Callable[[Device, Json], Json]


class AdminApi:
    """Serves the owner's requests about devices, pairings and connectors."""

    def __init__(
        self, host: Host, devices: Devices, pairing: Pairing, oauth: OAuthServer, links: Links
    ) -> None:
        self._host = host
        self._devices = devices
        self._pairing = pairing
        self._oauth = oauth
        self._links = links

    async def handle(self, request: Request, device: Device) -> Response:
        """Route a request from a device whose signature has been checked."""
        route = f"{request.method} {request.path}"
        if route == "POST /admin/probe":
            return json_response(200, await self._links.probe(device.device_id), NO_STORE)
        for_any_device: dict[str, Operation] = {
            "GET /admin/self": self._self,
            "GET /admin/devices": self._list_devices,
            "POST /admin/devices/rename": self._rename_device,
            "POST /admin/devices/revoke": self._revoke_device,
        }
        for_admins: dict[str, Operation] = {
            "POST /admin/pairings": self._invite,
            "GET /admin/approvals": self._list_approvals,
            "POST /admin/approvals/lookup": self._look_up,
            "POST /admin/approvals/approve": self._approve,
            "POST /admin/approvals/deny": self._deny,
            "POST /admin/approvals/clear": self._clear_approvals,
            "GET /admin/connectors": self._list_connectors,
            "POST /admin/connectors/edit": self._edit_connector,
            "POST /admin/connectors/revoke": self._revoke_connector,
        }
        if route in for_admins:
            _require_admin(device)
        if (operation := (for_any_device | for_admins).get(route)) is None:
            message = "This edge has no such operation. It may be older than this program: update it."
            raise Refusal(404, "not_found", message)
        payload = operation(device, parse_object(request.body) if request.body else {})
        return json_response(200, {"ok": True} | payload, NO_STORE)

    def _self(self, device: Device, _data: Json) -> Json:
        (row,) = (row for row in self._device_rows(device) if row["this_device"])
        return row | {"connectors": self._oauth.connectors.count(), "now_ms": self._host.clock.now_ms()}

    def _device_rows(self, asking: Device) -> list[Json]:
        admins = {device.device_id for device in self._devices.active() if device.admin}
        return [
            row | {"admin": row["device_id"] in admins, "this_device": row["device_id"] == asking.device_id}
            for row in self._links.describe()
        ]

    def _list_devices(self, device: Device, _data: Json) -> Json:
        return {"devices": self._device_rows(device)}

    def _target(self, device: Device, data: Json) -> Device:
        """Find the device that a request is about. Any device may rename or revoke itself."""
        target = self._devices.find(text_field(data, "device"))
        if target.device_id != device.device_id:
            _require_admin(device)
        return target

    def _rename_device(self, device: Device, data: Json) -> Json:
        renamed = self._devices.rename(self._target(device, data), text_field(data, "name"))
        return {"device_id": renamed.device_id, "name": renamed.name}

    def _revoke_device(self, device: Device, data: Json) -> Json:
        target = self._target(device, data)
        approved = self._oauth.connectors.approved_by(target.device_id)
        ended = approved if data.get("with_connectors") is True else []
        for connector_id in ended:
            self._oauth.connectors.revoke(connector_id)
        self._devices.revoke(target)
        self._links.device_revoked(target.device_id)
        self._host.log("device revoked", device=target.device_id, by=device.device_id)
        return {
            "device_id": target.device_id,
            "name": target.name,
            "revoked_connectors": ended,
            "kept_connectors": [] if ended else approved,
            "admins_left": sum(other.admin for other in self._devices.active()),
        }

    def _invite(self, device: Device, data: Json) -> Json:
        admin = data.get("admin") is True
        origins = list_field(data, "origins", most=8) or ()
        path, code = self._pairing.invite(admin=admin, created_by=device.device_id, origins=origins)
        return {"path": path, "code": code, "admin": admin, "expires_in_ms": LIFETIME_MS}

    def _list_approvals(self, _device: Device, _data: Json) -> Json:
        return {"requests": self._oauth.approvals.waiting()}

    def _look_up(self, _device: Device, data: Json) -> Json:
        approval = self._oauth.approvals.with_user_code(text_field(data, "user_code"))
        about_edge = {"known_scopes": SCOPES, "device_count": len(self._devices.active())}
        return {"request": approval.describe(self._host.clock.now_ms()) | about_edge}

    def _approve(self, device: Device, data: Json) -> Json:
        code, request_id = text_field(data, "user_code"), text_field(data, "request_id")
        approval = self._oauth.approvals.with_user_code(code, request_id)
        limits = self._limits(data, approval.default_scopes)
        connector_id = self._oauth.approve(approval, limits, approved_by=device.device_id)
        self._host.log("connector approved", connector=connector_id, by=device.device_id)
        return {"connector": self._named(self._oauth.connectors.describe(connector_id))}

    def _limits(self, data: Json, default_scopes: tuple[str, ...]) -> Limits:
        scopes = list_field(data, "scopes") or default_scopes
        if unknown := [scope for scope in scopes if scope not in SCOPES]:
            raise invalid_request(f"There is no scope {as_label(unknown[0], 40)}: use {', '.join(SCOPES)}.")
        roots = list_field(data, "roots")
        if roots and not all(root.startswith("/") for root in roots):
            raise invalid_request("Each root must be an absolute path.")
        names = list_field(data, "devices")
        devices = sorted({self._devices.find(name).device_id for name in names}) if names else None
        return Limits([scope for scope in SCOPES if scope in scopes], roots, devices)

    def _deny(self, _device: Device, data: Json) -> Json:
        """Deny a waiting request. Denying grants nothing, so it needs no code."""
        self._oauth.approvals.deny(text_field(data, "request_id"))
        return {}

    def _clear_approvals(self, _device: Device, _data: Json) -> Json:
        return {"cleared": self._oauth.approvals.clear()}

    def _named(self, connector: Json) -> Json:
        def name_of(device_id: str) -> str:
            device = self._devices.get(device_id)
            return device_id if device is None else device.name + (" (revoked)" if device.revoked else "")

        names = connector["devices"] and [name_of(device_id) for device_id in connector["devices"]]
        return connector | {"approved_by_name": name_of(connector["approved_by"]), "device_names": names}

    def _list_connectors(self, _device: Device, _data: Json) -> Json:
        return {"connectors": [self._named(connector) for connector in self._oauth.connectors.live()]}

    def _edit_connector(self, device: Device, data: Json) -> Json:
        """Replace the limits that are given. An absent one stays, and null lifts `roots` or `devices`."""
        connectors, connector_id = self._oauth.connectors, text_field(data, "connector_id")
        before = connectors.describe(connector_id)
        kept = {name: before[name] for name in ("roots", "devices") if name not in data}
        limits = self._limits(data, before["scopes"])._replace(**kept)
        connectors.edit(connector_id, limits)
        self._links.connector_edited(connector_id)
        self._host.log("connector edited", connector=connector_id, by=device.device_id)
        return {"connector": self._named(connectors.describe(connector_id))}

    def _revoke_connector(self, device: Device, data: Json) -> Json:
        connector = self._oauth.connectors.describe(text_field(data, "connector_id"))
        self._oauth.connectors.revoke(connector["connector_id"])
        self._host.log("connector revoked", connector=connector["connector_id"], by=device.device_id)
        return {"connector": self._named(connector)}


def _require_admin(device: Device) -> None:
    if not device.admin:
        message = "Only an admin device may do that. Use one, or pair this one with `worker pair --admin`."
        raise Refusal(403, "admin_required", message)
