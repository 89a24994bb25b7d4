"""`herdr-mcp permissions`"""

import sys

import click

from herdr_mcp.cli.output import json_option, print_json, print_table
from herdr_mcp.contract.results import Json

_STEPS = """
To let the services into Documents, Desktop, Downloads and other protected folders:
  1. Open System Settings, Privacy & Security, Full Disk Access.
  2. Click +, press Shift-Command-G, and paste: {broker}
  3. Run `herdr-mcp service restart server`, then `herdr-mcp permissions verify`."""


@click.group("permissions", epilog="Example: herdr-mcp permissions verify")
def command() -> None:
    """Give the services access to folders that macOS protects."""


@command.command(epilog="Example: herdr-mcp permissions status --json")
@json_option
def status(as_json: bool) -> None:
    """Show whether the broker, which holds the grant, is built and in use."""
    from herdr_mcp.core.paths import config_dir
    from herdr_mcp.ops.permissions.grant import permission_status

    (print_json if as_json else _print_status)(permission_status(config_dir()))


@command.command(epilog="Example: herdr-mcp permissions setup")
@json_option
def setup(as_json: bool) -> None:
    """Build the broker if there is none, run the runtime's service under it, and show how to grant access."""
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.permissions.grant import set_up, show_where_to_grant

    settings = load_settings()
    found = set_up(settings)
    (print_json if as_json else _print_status)(found)
    if found["needed"] and not as_json:
        click.echo(_STEPS.format(broker=found["broker"]))
        if sys.stdout.isatty():
            show_where_to_grant(settings.home)


@command.command(epilog="Example: herdr-mcp permissions verify")
@json_option
def verify(as_json: bool) -> None:
    """Have the running runtime list each root. Exits 1 if one is refused."""
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.permissions import grant

    found = grant.verify(load_settings())
    if as_json:
        print_json(found)
    else:
        _print_status(found)
        rows = [
            (each["root"], "readable" if each["ok"] else f"{each['message']} {each['next_step']}")
            for each in found["roots"]
        ]
        click.echo()
        print_table(("ROOT", "ACCESS"), rows, empty="No root is served, so nothing was tried.")
    if not found["ok"]:
        raise SystemExit(1)


def _print_status(found: Json) -> None:
    if not found["needed"]:
        click.echo("Only macOS needs a grant; here, the files' own permissions decide.")
    elif not found["broker_built"]:
        click.echo("The broker isn't built. Run `herdr-mcp permissions setup`.")
    else:
        runtime = {
            True: "The runtime runs under it, so its grant applies.",
            False: "The runtime doesn't run under it. One started in a terminal has that terminal's access.",
            None: "No runtime is running; `herdr-mcp install` starts one under it.",
        }[found["runtime_under_broker"]]
        click.echo(f"The broker is {found['broker']}.\n{runtime}")
