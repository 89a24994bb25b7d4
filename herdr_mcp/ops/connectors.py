"""Listing, editing and revoking connectors. Approving one is in `ops.approving`."""

import os
from dataclasses import dataclass

from herdr_mcp.contract.callers import SCOPES
from herdr_mcp.contract.results import Json
from herdr_mcp.core import setting_values
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
from herdr_mcp.net.edge_client import EdgeClient


@dataclass(frozen=True)
class Choice:
    """What the owner allows. An empty limit is no limit."""

    scopes: tuple[str, ...] = ()
    roots: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()


def read_choice(scopes: tuple[str, ...], roots: tuple[str, ...], devices: tuple[str, ...]) -> Choice:
    """Read the flags. A blank one is refused, since a script's unset variable must not lift a limit."""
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


async def list_connectors(client: EdgeClient) -> list[Json]:
    connectors: list[Json] = (await client.call("GET", "/admin/connectors"))["connectors"]
    return connectors


async def edit_connector(client: EdgeClient, connector_id: str, choice: Choice, lifted: list[str]) -> Json:
    """Replace each limit that `choice` has, lift those named in `lifted`, and keep the rest."""
    changes = {name: list(items) for name, items in vars(choice).items() if items} | dict.fromkeys(lifted)
    answer = await client.call("POST", "/admin/connectors/edit", {"connector_id": connector_id} | changes)
    connector: Json = answer["connector"]
    return connector


async def revoke_connector(client: EdgeClient, connector_id: str) -> Json:
    answer = await client.call("POST", "/admin/connectors/revoke", {"connector_id": connector_id})
    connector: Json = answer["connector"]
    return connector
