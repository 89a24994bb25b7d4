"""`herdr-mcp device`"""

import click

from herdr_mcp.cli.asking import edge_client
from herdr_mcp.cli.output import ago, json_option, print_json, print_table
from herdr_mcp.core.redaction import printable


@click.group(epilog="Example: herdr-mcp device list")
def command() -> None:
    """Manage the computers enrolled with the edge. `worker pair` adds one."""


@command.command("list", epilog="Example: herdr-mcp device list --json")
@json_option
def list_devices(as_json: bool) -> None:
    """Show each computer, and whether it is online."""
    import asyncio

    from herdr_mcp.ops import enrolment

    found = asyncio.run(enrolment.list_devices(edge_client()))
    if as_json:
        print_json({"devices": found})
        return
    rows = (
        (
            each["device_id"],
            each["name"] + (" (this one)" if each["this_device"] else ""),
            "yes" if each["admin"] else "no",
            each["connection"],
            each["runtime_version"],
            ago(each["last_seen_ago_ms"]),
        )
        for each in found
    )
    print_table(("ID", "NAME", "ADMIN", "CONNECTION", "RUNTIME", "LAST SEEN"), rows, empty="No devices.")


@command.command(epilog="Example: herdr-mcp device rename dev_5b1e0c7a9f3d2468 laptop")
@click.argument("device")
@click.argument("name")
@json_option
def rename(device: str, name: str, as_json: bool) -> None:
    """Give DEVICE (an id or a name) the NAME by which calls choose it."""
    import asyncio

    from herdr_mcp.ops.enrolment import rename_device

    renamed = asyncio.run(rename_device(edge_client(), device, name))
    if as_json:
        print_json(renamed)
    else:
        click.echo(printable(f"{renamed['device_id']} is now called {renamed['name']}."))


@command.command(epilog="Example: herdr-mcp device revoke old-laptop --with-connectors")
@click.argument("device")
@click.option("--with-connectors", is_flag=True, help="Also revoke every connector that it approved.")
@json_option
def revoke(device: str, with_connectors: bool, as_json: bool) -> None:
    """Disconnect DEVICE (an id or a name) and refuse its key for good."""
    import asyncio

    from herdr_mcp.ops.enrolment import revoke_device

    revoked = asyncio.run(revoke_device(edge_client(), device, with_connectors=with_connectors))
    if as_json:
        print_json(revoked)
        return
    lines = [f"Revoked {revoked['device_id']} ({revoked['name']})."]
    if ended := revoked["revoked_connectors"]:
        lines.append(f"Revoked the connectors that it approved: {', '.join(ended)}.")
    if kept := revoked["kept_connectors"]:
        lines.append(f"The connectors that it approved still work: {', '.join(kept)}.")
    if not revoked["admins_left"]:
        lines.append("No admin is left. Restart the edge, or run `worker bootstrap --take-over`.")
    click.echo("\n".join(map(printable, lines)))
