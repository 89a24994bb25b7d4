"""`herdr-mcp rollback`"""

import click

from herdr_mcp.cli.generation import print_outcome, say
from herdr_mcp.cli.output import json_option


@click.command("rollback", epilog="Example: herdr-mcp rollback")
@click.option("--force", is_flag=True, help="Go on even if calls keep running.")
@json_option
def command(force: bool, as_json: bool) -> None:
    """Go back to the previous generation, keeping everything that was stored since."""
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.generations.upgrade import rollback

    print_outcome(rollback(load_settings(), force=force, say=say), as_json)
