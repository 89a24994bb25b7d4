"""`herdr-mcp install` and `uninstall`."""

import sys

import click

from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.cli.service import print_notes, print_services
from herdr_mcp.core.redaction import printable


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


@click.command("uninstall", epilog="Example: herdr-mcp uninstall --purge")
@click.option("--purge", is_flag=True, help="Also delete the settings, keys, grants, history and logs.")
@click.option("--yes", is_flag=True, help="On a terminal, don't ask before purging.")
@json_option
def uninstall_command(purge: bool, yes: bool, as_json: bool) -> None:
    """Remove the services, the ~/.local/bin link and the native host, and list what remains."""
    from herdr_mcp.core.paths import config_dir
    from herdr_mcp.ops.services.uninstall import uninstall

    home = config_dir()
    if purge and not yes and sys.stdin and sys.stdin.isatty():
        click.confirm(f"Delete {home}, with this device's keys and the undo history?", abort=True, err=True)
    report = uninstall(purge=purge)
    if as_json:
        print_json(report)
        return
    click.echo("\n".join(f"Removed {printable(path)}" for path in report["removed"]) or "Nothing to remove.")
    # No table: a purge may have deleted the generation from which its library would be imported.
    click.echo("\nWhat remains, and how to remove it:" if report["remains"] else "\nNothing remains.")
    for each in report["remains"]:
        click.echo(f"  {each['kind'].replace('_', ' ')}: {printable(each['name'])}")
        click.echo(f"    {printable(each['to_remove'])}")
