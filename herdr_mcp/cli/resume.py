"""`herdr-mcp resume`."""

import click

from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.cli.pause import set_paused


@click.command("resume", epilog="Example: herdr-mcp resume")
@json_option
def command(as_json: bool) -> None:
    """End a pause. Commands that it stopped are not started again."""
    set_paused(False)
    if as_json:
        print_json({"paused": False})
    else:
        click.echo("Resumed: connectors and tokens can call again.")
