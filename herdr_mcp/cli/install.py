"""`herdr-mcp install`"""

import click

from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.cli.service import print_notes, print_services


@click.command("install", epilog="Example: herdr-mcp install --root ~/code/app")
@click.option(
    "--root", "roots", multiple=True, metavar="DIR", help="A folder to serve, added to those saved."
)
@json_option
def command(roots: tuple[str, ...], as_json: bool) -> None:
    """Keep herdr-mcp running, now and at each login, as launchd or systemd user services.

    They get this shell's PATH and proxy settings. Run it again to apply a change.
    """
    from herdr_mcp.core.settings import load_settings, parse_setting
    from herdr_mcp.ops.services.install import install

    report = install(load_settings(), list(parse_setting("roots", roots, "the command line")))
    if as_json:
        print_json(report)
        return
    done = "Installed the services" if report["changed"] else "The services were already installed"
    click.echo(f"{done} with {report['manager']}.\n")
    print_services(report["services"])
    click.echo(f"\nMCP URL    {report['mcp_url']}\nLocal URL  {report['local_mcp_url']}")
    click.echo("Add the MCP URL to your client, then type its code into `herdr-mcp connector approve`.")
    print_notes(report["notes"])
