"""`herdr-mcp update`"""

import click

from herdr_mcp.cli.generation import print_outcome, say
from herdr_mcp.cli.output import json_option


@click.command("update", epilog="Example: herdr-mcp update --from ~/src/herdr-mcp")
@click.option("--from", "source", metavar="WHEEL|DIR|GIT_URL", help="Where from (default: the last source).")
@click.option(
    "--force",
    is_flag=True,
    help="Go on even if calls keep running, a tool loses an argument, or no rollback would be possible.",
)
@json_option
def command(source: str | None, force: bool, as_json: bool) -> None:
    """Install a new generation beside the running one, check it, and move the services to it."""
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.generations.upgrade import update

    print_outcome(update(load_settings(), source, force=force, say=say), as_json)
