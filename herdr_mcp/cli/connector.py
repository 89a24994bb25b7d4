"""`herdr-mcp connector`"""

import click

from herdr_mcp.cli.asking import ask, ask_for_code, edge_client
from herdr_mcp.cli.output import ago, json_option, print_json, print_table
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable


@click.group(epilog="Example: herdr-mcp connector approve --scope read")
def command() -> None:
    """Approve, list and revoke the clients that may use this computer."""


@command.command(epilog="Example: herdr-mcp connector approve --scope read --scope write --root ~/code/app")
@click.option("--scope", "scopes", multiple=True, help="read, write, exec or agents; all unless given.")
@click.option("--root", "roots", multiple=True, metavar="DIR", help="Limit it to this folder.")
@click.option("--device", "devices", multiple=True, metavar="DEVICE", help="Limit it to this computer.")
@click.option("--yes", "-y", is_flag=True, help="Show the request, but don't ask before approving it.")
@json_option
def approve(
    scopes: tuple[str, ...], roots: tuple[str, ...], devices: tuple[str, ...], yes: bool, as_json: bool
) -> None:
    """Approve the client whose page shows a six-digit code, read from the terminal or standard input."""
    import asyncio

    from herdr_mcp.net import approvals
    from herdr_mcp.ops import connectors

    try:
        choice = connectors.read_choice(scopes, roots, devices)
    except UserError as error:
        raise click.UsageError(str(error)) from None
    client = edge_client()
    typed = ask_for_code("Code on the approval page:")
    request = asyncio.run(approvals.look_up(client, typed))
    click.echo("\n".join(connectors.describe_request(request, choice)), err=as_json)
    answer = "yes" if yes else (ask("Approve it? [y/n]") or "").lower()
    if answer in ("n", "no"):
        asyncio.run(approvals.deny(client, request["request_id"]))
        raise UserError("Denied.")
    if answer not in ("y", "yes"):
        raise UserError("Not approved; the request is still waiting. Answer y, or add --yes.")
    connector = asyncio.run(connectors.approve(client, typed, request, choice))
    if as_json:
        print_json({"ok": True} | connector)
    else:
        click.echo(f"Approved. To end it: herdr-mcp connector revoke {printable(connector['connector_id'])}")


@command.command(epilog="Example: herdr-mcp connector deny --all")
@click.option("--all", "every", is_flag=True, help="Drop every waiting request, without a code.")
@json_option
def deny(every: bool, as_json: bool) -> None:
    """Turn down a waiting request."""
    import asyncio

    from herdr_mcp.net import approvals

    client = edge_client()
    if every:
        denied = asyncio.run(approvals.clear(client))
    else:
        request = asyncio.run(approvals.look_up(client, ask_for_code("Code on the approval page:")))
        asyncio.run(approvals.deny(client, request["request_id"]))
        denied = 1
    if as_json:
        print_json({"ok": True, "denied": denied})
    else:
        click.echo(f"Denied {denied} {'request' if denied == 1 else 'requests'}.")


@command.command("list", epilog="Example: herdr-mcp connector list --json")
@json_option
def list_connectors(as_json: bool) -> None:
    """Show the approved connectors, and the requests that are waiting (without their codes)."""
    import asyncio

    from herdr_mcp.net import approvals
    from herdr_mcp.ops import connectors

    client = edge_client()
    approved = asyncio.run(connectors.list_connectors(client))
    waiting = asyncio.run(approvals.waiting(client))
    if as_json:
        print_json({"connectors": approved, "waiting": waiting})
        return
    rows = (
        (
            *(each["connector_id"], each["name"], each["redirect_host"], ",".join(each["scopes"])),
            *(", ".join(each[limit] or ["all"]) for limit in ("roots", "device_names")),
            f"{ago(each['approved_ago_ms'])} by {each['approved_by_name']}",
            ago(each["refreshed_ago_ms"]),
        )
        for each in approved
    )
    headings = ("ID", "CLIENT", "REDIRECT", "SCOPES", "ROOTS", "DEVICES", "APPROVED", "LAST TOKEN")
    print_table(headings, rows, empty="No connector is approved. Add the MCP URL to a client to begin.")
    if waiting:
        click.echo("\nWaiting for `herdr-mcp connector approve`:")
        asking = (
            (one["client_name"], one["redirect_host"], one["address"], ago(one["age_ms"])) for one in waiting
        )
        print_table(("CLIENT", "REDIRECT", "FROM", "ASKED"), asking, empty="")


@command.command(epilog="Example: herdr-mcp connector revoke con_3f9a1c0b7d2e4a65")
@click.argument("connector_id", metavar="ID")
@json_option
def revoke(connector_id: str, as_json: bool) -> None:
    """End a connector. Its next call is refused."""
    import asyncio

    from herdr_mcp.ops.connectors import revoke_connector

    connector = asyncio.run(revoke_connector(edge_client(), connector_id.strip()))
    if as_json:
        print_json({"ok": True} | connector)
    else:
        click.echo(printable(f"Revoked {connector['connector_id']} ({connector['name']})."))
