"""`herdr-mcp connector`"""

from typing import TYPE_CHECKING

import click

from herdr_mcp.cli.asking import ask, ask_for_code, edge_client
from herdr_mcp.cli.output import ago, json_option, print_json, print_table
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable

if TYPE_CHECKING:
    from herdr_mcp.ops.connectors import Choice

scope_option = click.option("--scope", "scopes", multiple=True, help="read, write, sandbox, exec or agents.")
root_option = click.option("--root", "roots", multiple=True, metavar="DIR", help="Limit it to this folder.")
device_option = click.option(
    "--device", "devices", multiple=True, metavar="DEVICE", help="Limit it to this computer."
)


@click.group(epilog="Example: herdr-mcp connector approve --scope read")
def command() -> None:
    """Approve, list, edit and revoke the clients that may use this computer."""


def _read_choice(limits: dict[str, tuple[str, ...]]) -> "Choice":
    from herdr_mcp.ops.connectors import read_choice

    try:
        return read_choice(**limits)
    except UserError as error:
        raise click.UsageError(str(error)) from None


@command.command(epilog="Example: herdr-mcp connector approve --scope read --scope write --root ~/code/app")
@scope_option
@root_option
@device_option
@click.option("--yes", "-y", is_flag=True, help="Don't ask. With no --scope, this gives full access.")
@json_option
def approve(yes: bool, as_json: bool, **limits: tuple[str, ...]) -> None:
    """Approve the client whose page shows a six-digit code, read from the terminal or standard input.

    With no --scope, you choose between read only, work in the sandbox and full access.
    """
    import asyncio

    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.net.identity import require_enrolment
    from herdr_mcp.ops import approving

    def say(text: str) -> None:
        click.echo(text, err=as_json)

    async def ask_here(question: str) -> str | None:
        return ask(question)

    choice, settings = _read_choice(limits), load_settings()
    require_enrolment(settings)  # before the owner is made to type
    code = ask_for_code("Code on the approval page:")
    try:
        with asyncio.Runner() as runner:  # `run` would hold back a Ctrl-C typed at a prompt
            approval = approving.approve(settings, code, choice, say, None if yes else ask_here)
            connector = runner.get_loop().run_until_complete(approval)
    except approving.Undecided:
        raise UserError("Not approved; the request is still waiting. Answer y, or add --yes.") from None
    if as_json:
        print_json({"ok": True} | connector)
    else:
        click.echo(approving.approved_line(connector))


@command.command(
    epilog="Example: herdr-mcp connector edit con_3f9a1c0b7d2e4a65 --scope read --root ~/code/app"
)
@click.argument("connector_id", metavar="ID")
@scope_option
@root_option
@device_option
@click.option("--all-roots", is_flag=True, help="Lift its limit on roots.")
@click.option("--all-devices", is_flag=True, help="Lift its limit on computers.")
@json_option
def edit(
    connector_id: str, all_roots: bool, all_devices: bool, as_json: bool, **limits: tuple[str, ...]
) -> None:
    """Change what a connector may do, from its next call and with no new login.

    The scopes, roots or devices that you give replace its own. Those that you leave out stay.
    """
    import asyncio

    from herdr_mcp.core.paths import config_dir
    from herdr_mcp.ops.connectors import edit_connector
    from herdr_mcp.policy.offer import scope_terms
    from herdr_mcp.policy.pins import Pins

    choice = _read_choice(limits)
    lifted = [name for name, is_lifted in (("roots", all_roots), ("devices", all_devices)) if is_lifted]
    if not (lifted or any(limits.values())):
        raise click.UsageError("Say what to change: --scope, --root, --device, --all-roots or --all-devices.")
    for name in lifted:
        if limits[name]:
            raise click.UsageError(f"Give --{name.removesuffix('s')} or --all-{name}, not both.")
    Pins(config_dir()).pin(choice.roots)
    connector = asyncio.run(edit_connector(edge_client(), connector_id.strip(), choice, lifted))
    if as_json:
        print_json({"ok": True} | connector)
        return
    click.echo(printable(f"From its next call, {connector['connector_id']} ({connector['name']}) has"))
    for label, key in (("Scopes", "scopes"), ("Roots", "roots"), ("Devices", "device_names")):
        click.echo(printable(f"  {label:<9}{', '.join(connector[key] or ['all'])}"))
    for warning in scope_terms(connector["scopes"])["warnings"]:
        click.echo(warning["text"])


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
