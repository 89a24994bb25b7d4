"""`herdr-mcp service`"""

import click

from herdr_mcp.cli.output import json_option, print_json, print_table
from herdr_mcp.contract.results import Json
from herdr_mcp.ops.services.definitions import SERVICES

names_argument = click.argument("names", nargs=-1, type=click.Choice(list(SERVICES)))


@click.group("service", epilog="Example: herdr-mcp service restart")
def command() -> None:
    """Start, stop or inspect the installed services: all of them, or those named."""


@command.command(epilog="Example: herdr-mcp service start")
@names_argument
@json_option
def start(names: tuple[str, ...], as_json: bool) -> None:
    """Start those that aren't running, and wait until they answer."""
    _change("start", names, as_json)


@command.command(epilog="Example: herdr-mcp service stop link")
@names_argument
@json_option
def stop(names: tuple[str, ...], as_json: bool) -> None:
    """Stop them until `service start` or the next login. Background commands keep running."""
    _change("stop", names, as_json)


@command.command(epilog="Example: herdr-mcp service restart server")
@names_argument
@json_option
def restart(names: tuple[str, ...], as_json: bool) -> None:
    """Let running calls end, then restart them with the settings as they now are."""
    _change("restart", names, as_json)


@command.command(epilog="Example: herdr-mcp service status --json")
@json_option
def status(as_json: bool) -> None:
    """Show what the service manager says. Exits 1 unless every service runs as it should."""
    from herdr_mcp.core.paths import config_dir
    from herdr_mcp.ops.services.findings import service_findings

    found = service_findings(config_dir())
    if as_json:
        print_json(found)
    elif not found["installed"]:
        click.echo("The services are not installed. Run `herdr-mcp install`.")
    else:
        print_services(found["services"])
        print_notes([f"{problem['message']} {problem['next_step']}" for problem in found["problems"]])
    if found["problems"] or not found["installed"]:
        raise SystemExit(1)


@command.command(hidden=True, epilog="Example: herdr-mcp service watch")
def watch() -> None:
    """Run the watchdog, as its service does."""
    from herdr_mcp.core.logs import configure_logging
    from herdr_mcp.ops.services.environment import settings_or_defaults
    from herdr_mcp.ops.services.watchdog import watch_forever

    settings = settings_or_defaults()
    configure_logging(settings.log_level)
    watch_forever(settings)


def _change(action: str, names: tuple[str, ...], as_json: bool) -> None:
    from herdr_mcp.ops.services.control import change_services

    services = change_services(action, names)
    if as_json:
        print_json({"services": services})
    else:
        print_services(services)


def print_services(services: list[Json]) -> None:
    rows = [(each["name"], each["state"], each["pid"], each["label"]) for each in services]
    print_table(("SERVICE", "STATE", "PID", "LABEL"), rows, empty="")


def print_notes(notes: list[str]) -> None:
    for note in notes:
        click.echo(f"\n{note}")
