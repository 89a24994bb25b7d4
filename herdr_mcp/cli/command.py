"""`herdr-mcp command`: the commands that connectors are running."""

import time

import click

from herdr_mcp.cli.output import ago, json_option, print_json, print_table
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import config_dir
from herdr_mcp.core.runtime_client import control_or_fail


@click.group("command", epilog="Example: herdr-mcp command list")
def command() -> None:
    """See and end the commands that connectors are running."""


@command.command("list", epilog="Example: herdr-mcp command list --json")
@json_option
def list_commands(as_json: bool) -> None:
    """List the running commands, with who started each."""
    answer = control_or_fail(config_dir(), "command.list")
    if as_json:
        print_json(answer)
        return
    rows = (
        (
            item["session_id"],
            item["connector"],
            ago(time.time() * 1000 - item["started_ms"]),
            "yes" if item["sandboxed"] else "no",
            item["folder"],
            item["command"],
        )
        for item in answer["commands"]
    )
    print_table(
        ("ID", "CONNECTOR", "STARTED", "SANDBOX", "FOLDER", "COMMAND"), rows, empty="None is running."
    )


@command.command(epilog="Example: herdr-mcp command kill exec_0a1b2c3d4e5f6a7b")
@click.argument("session_id", metavar="ID")
@json_option
def kill(session_id: str, as_json: bool) -> None:
    """End a command and every process that it started."""
    answer = control_or_fail(config_dir(), "command.kill", {"id": session_id})
    if as_json:
        print_json(answer)
    elif answer["running"] or answer.get("hint"):
        raise UserError(answer.get("hint") or f"{session_id} is still running.")
    else:
        click.echo(f"Ended {session_id}." if answer["killed"] else f"{session_id} had already ended.")
