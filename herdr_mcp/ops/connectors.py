"""The owner's side of connectors. The steps of an approval are in `net.approvals`."""

import os
from dataclasses import dataclass

from herdr_mcp.contract.callers import SCOPE_MEANINGS, SCOPES
from herdr_mcp.contract.results import Json
from herdr_mcp.core import setting_values
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
from herdr_mcp.net import approvals
from herdr_mcp.net.edge_client import EdgeClient


@dataclass(frozen=True)
class Choice:
    """What the owner allows. An empty limit is no limit."""

    scopes: tuple[str, ...] = ()
    roots: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()


def read_choice(scopes: tuple[str, ...], roots: tuple[str, ...], devices: tuple[str, ...]) -> Choice:
    """From flags. A blank one is refused, since a script's unset variable must not lift a limit."""
    if not all(value.strip(", \t") for value in (*scopes, *roots, *devices)):
        raise UserError("--scope, --root and --device need a value.")
    named = " ".join(scopes).replace(",", " ").split()
    if unknown := [scope for scope in named if scope not in SCOPES]:
        raise UserError(f"There is no scope {printable(unknown[0])}. The scopes are {', '.join(SCOPES)}.")
    paths = tuple(dict.fromkeys(map(setting_values.path, roots)))
    for path in paths:
        if not devices and not os.path.isdir(path):
            advice = "For a folder on another computer, name that computer with --device."
            raise UserError(f"{printable(path)} is not a folder. {advice}")
    return Choice(tuple(scope for scope in SCOPES if scope in named), paths, devices)


def describe_request(request: Json, choice: Choice) -> list[str]:
    """What approving would mean, as lines that are safe to print."""
    host = request["client_host"]
    scopes = choice.scopes or request["default_scopes"]
    local = " (a program on the computer that asked)" if request["redirect_is_local"] else ""
    lines = [
        f"Client:      {request['client_name']}",
        f"Identity:    {f'published by {host}' if host else 'not verified; the client chose its own name'}",
        f"Redirect:    {request['redirect_host']}{local}",
        f"Asked:       {request['age_ms'] // 1000:.0f} s ago, from {request['address']}",
        f"Endpoint:    {request['endpoint']}",
        f"Roots:       {', '.join(choice.roots) or 'every served root'}",
        f"Devices:     {', '.join(choice.devices) or 'all'}",
        "It will be able to:",
        *(f"  {scope:<7} {SCOPE_MEANINGS[scope]}" for scope in scopes),
    ]
    if choice.roots and {"exec", "agents"} & set(scopes):
        lines.append("Commands and agents start in those roots, but can reach whatever you can.")
    # Anyone can ask in any client's name and collect the result by polling.
    lines.append("This goes to whoever is looking at that code. Never approve one that someone sent you.")
    return [printable(line) for line in lines]


async def approve(client: EdgeClient, typed: str, request: Json, choice: Choice) -> Json:
    """`request` is what `approvals.look_up` gave for `typed`. Returns the new connector."""
    return await approvals.approve(
        client, typed, request["request_id"], scopes=choice.scopes, roots=choice.roots, devices=choice.devices
    )


async def list_connectors(client: EdgeClient) -> list[Json]:
    connectors: list[Json] = (await client.call("GET", "/admin/connectors"))["connectors"]
    return connectors


async def revoke_connector(client: EdgeClient, connector_id: str) -> Json:
    answer = await client.call("POST", "/admin/connectors/revoke", {"connector_id": connector_id})
    connector: Json = answer["connector"]
    return connector
