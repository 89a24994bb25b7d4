"""Becoming the first device of a Worker, whose variables name the key to enrol."""

import asyncio
import time
from collections.abc import Sequence

from herdr_mcp.contract import frames
from herdr_mcp.contract.results import Json
from herdr_mcp.contract.signing import b64url
from herdr_mcp.core import setting_values
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import DEFINITIONS, Settings
from herdr_mcp.net.edge_client import EdgeClient
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.identity import DeviceKey, Enrolment, default_name, read_enrolment, save_enrolment
from herdr_mcp.ops.cloudflare import saved
from herdr_mcp.ops.cloudflare.failures import DeployError, Failure
from herdr_mcp.ops.cloudflare.target import OWNER_KEY
from herdr_mcp.ops.enrolment import set_aside

_EDGE_SETTINGS = ("outbound_allow", "call_timeout", "reconnect_grace", "recently_online", "client_documents")


def _as_text(value: tuple[str, ...] | float | bool) -> str:
    if isinstance(value, tuple):
        return ",".join(value)
    return str(value).lower() if isinstance(value, bool) else f"{value:g}"


def variables(settings: Settings, new_owner: DeviceKey | None) -> dict[str, str]:
    """Give the Worker's variables: the edge's settings that the owner has set here, and a key to enrol."""
    found = {}
    for key in _EDGE_SETTINGS:
        if key in settings.sources:
            found[DEFINITIONS[key].variable] = _as_text(getattr(settings, key))
    if new_owner:
        found[OWNER_KEY] = b64url(new_owner.public_key)
        found["HERDR_OWNER_NAME"] = default_name()
    return found


def refuse_to_replace(enrolment: Enrolment) -> DeployError:
    """Make the error for a deployment that would take this computer from its present edge."""
    message = (
        f"This computer is enrolled with {enrolment.origin}, and would leave that edge. "
        "Pass --replace if you mean that."
    )
    return DeployError(Failure.CONFLICT, message)


async def _introduce(client: EdgeClient, wait_s: float) -> Json:
    """Ask the Worker about this device until it knows the key.

    If only its variables changed, the earlier version passes for the new one, and may still answer.
    """
    deadline = time.monotonic() + wait_s
    while True:
        try:
            return await client.call("GET", "/admin/self")
        except NetError as error:
            if error.code != frames.DEVICE_UNKNOWN or time.monotonic() > deadline:
                raise
        await asyncio.sleep(2)


async def enrol(
    settings: Settings, origins: Sequence[str], key: DeviceKey, *, if_rejected: str, wait_s: float = 0
) -> Json:
    """Save the enrolment once the edge has accepted `key`. The first origin is the one for clients."""
    try:
        device = await _introduce(EdgeClient(settings, origins[:1], key), wait_s)
    except NetError as error:
        advice = if_rejected if error.kind == Kind.REJECTED else "Run this again."
        message = f"{origins[0]} did not accept this computer's key. {error} {advice}"
        raise DeployError(Failure.ENROLMENT, message) from None
    earlier = read_enrolment(settings, embedded=False)
    secret = earlier.edge_secret if earlier and earlier.key == key else None
    enrolment = Enrolment(
        origin=origins[0], other_origins=tuple(origins[1:]), key=key, name=device["name"], edge_secret=secret
    )
    replaced = set_aside(settings, earlier) if earlier and earlier.key != key else None
    save_enrolment(settings, enrolment)
    saved.forget_owner_key(settings.home, key)
    return {
        "mcp_url": f"{enrolment.origin}/mcp",
        "origins": list(enrolment.origins),
        "device_id": key.device_id,
        "device_name": enrolment.name,
        "replaced": replaced,
    }


async def claim(settings: Settings, address: str, *, replace: bool) -> Json:
    """Enrol with a Worker that was deployed some other way, with the key that `worker key` printed."""
    try:
        origin = setting_values.origin(address if "://" in address else f"https://{address}")
    except ValueError as expected:
        raise UserError(f"The Worker's address must be {expected}.") from None
    enrolment = read_enrolment(settings, embedded=False)
    here = enrolment is not None and origin in enrolment.origins
    if enrolment and not here and not replace:
        raise refuse_to_replace(enrolment)
    advice = f"Deploy it with the variable {OWNER_KEY} set to what `herdr-mcp worker key` prints."
    key = saved.read_owner_key(settings.home) or (enrolment.key if enrolment and here else None)
    if key is None:
        raise DeployError(Failure.ENROLMENT, f"This computer has no key waiting for a Worker. {advice}")
    origins = list(dict.fromkeys([origin, *(enrolment.origins if enrolment and here else ())]))
    return await enrol(settings, origins, key, if_rejected=advice)
