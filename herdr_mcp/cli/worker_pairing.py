"""`herdr-mcp worker pair` and `herdr-mcp worker connect`, which work with any edge."""

import click

from herdr_mcp.cli.asking import ask_for_code
from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.core.redaction import printable


@click.command(epilog="Example: herdr-mcp worker pair --admin")
@click.option("--admin", is_flag=True, help="Let that computer approve connectors and pair others.")
@json_option
def pair(admin: bool, as_json: bool) -> None:
    """Print the address and code with which one more computer can enrol."""
    import asyncio

    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.enrolment import invite

    invitation = asyncio.run(invite(load_settings(), admin=admin))
    if as_json:
        print_json(invitation)
        return
    lines = [
        "On the other computer, run this within ten minutes:",
        f"  herdr-mcp worker connect {invitation['address']}",
        f"and type the code {invitation['code']}. It works once, with five tries.",
    ]
    if invitation["address"].startswith("http://"):
        lines.append("This edge has no https address, so only this computer can reach it. See --public-url.")
    click.echo("\n".join(map(printable, lines)))


@click.command(epilog="Example: herdr-mcp worker connect https://mcp.example.com/pair/hmcp_0a1b --name desk")
@click.argument("address")
@click.option("--name", help="What to call this computer; its host name unless given.")
@json_option
def connect(address: str, name: str | None, as_json: bool) -> None:
    """Enrol this computer at a pairing ADDRESS. The code is read from the terminal or standard input."""
    import asyncio

    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.enrolment import join, parse_address

    settings = load_settings()
    origin, _ = parse_address(address)
    click.echo(printable(f"Connectors approved at {origin} will be able to use this computer."), err=True)
    joined = asyncio.run(join(settings, address, ask_for_code("Pairing code:"), name=name))
    if as_json:
        print_json(joined)
        return
    role = "an admin device" if joined["admin"] else "a device"
    lines = [f"Enrolled with {origin} as {role} called {joined['name']} ({joined['device_id']})."]
    if earlier := joined["replaced"]:
        lines.append(f"It was {earlier['device_id']} at {earlier['origin']}, which `device revoke` can end.")
        lines.append(f"That key is kept in {earlier['kept_in']}.")
    lines.append("Next: `herdr-mcp up`, or `herdr-mcp service restart` if the services are installed.")
    click.echo("\n".join(map(printable, lines)))
