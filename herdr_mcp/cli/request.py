"""`herdr-mcp request`: deciding what sandboxed connectors ask for."""

import click

from herdr_mcp.cli.asking import ask
from herdr_mcp.cli.output import json_option, print_json, print_table
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import config_dir
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.request_text import describe_request, how_to_decide
from herdr_mcp.core.runtime_client import control_or_fail


@click.group("request", epilog="Example: herdr-mcp request list")
def command() -> None:
    """Decide on commands and hosts that sandboxed connectors ask for."""


@command.command("list", epilog="Example: herdr-mcp request list --json")
@json_option
def list_requests(as_json: bool) -> None:
    """Show what waits for you, and the hosts that you have approved."""
    answer = control_or_fail(config_dir(), "request.list")
    if as_json:
        print_json(answer)
        return
    shown = [f"{describe_request(request)}\n{how_to_decide(request)}" for request in answer["requests"]]
    click.echo("\n\n".join(shown) or "Nothing waits for you.")
    if answer["hosts"]:
        click.echo("\nApproved hosts; `herdr-mcp request deny ID` takes one back:")
        rows = ((item["id"], item["connector"], item["host"]) for item in answer["hosts"])
        print_table(("ID", "CONNECTOR", "HOST"), rows, empty="")


@command.command(epilog="Example: herdr-mcp request approve req_0a1b2c3d")
@click.argument("request_id", metavar="ID")
@click.option("--yes", is_flag=True, help="Don't ask first.")
@json_option
def approve(request_id: str, yes: bool, as_json: bool) -> None:
    """Run a command once, outside the sandbox, or let a connector reach a host."""
    home = config_dir()
    waiting = {request["id"]: request for request in control_or_fail(home, "request.list")["requests"]}
    if request := waiting.get(request_id):  # else the runtime says what became of it
        click.echo(describe_request(request), err=True)
        if not yes and (ask("Approve it? [y/N]") or "").lower() not in ("y", "yes"):
            raise UserError("Not approved. It is still waiting.")
    answer = control_or_fail(home, "request.approve", {"id": request_id})
    if as_json:
        print_json(answer)
    elif "session_id" in answer:
        click.echo(f"Approved, and started as {answer['session_id']}.")
    else:
        click.echo(f"Approved. To take it back: herdr-mcp request deny {request_id}")


@command.command(epilog="Example: herdr-mcp request deny req_0a1b2c3d")
@click.argument("request_id", metavar="ID")
@json_option
def deny(request_id: str, as_json: bool) -> None:
    """Refuse a request, or take back a host that you approved."""
    answer = control_or_fail(config_dir(), "request.deny", {"id": request_id})
    if as_json:
        print_json(answer)
    else:
        click.echo(f"Denied {printable(request_id)}.")
