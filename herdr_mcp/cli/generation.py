"""`herdr-mcp generation`"""

from contextlib import suppress

import click

from herdr_mcp.cli.output import json_option, print_json, print_table
from herdr_mcp.cli.service import print_notes
from herdr_mcp.contract.results import Json


@click.group("generation", epilog="Example: herdr-mcp generation status")
def command() -> None:
    """Inspect the installed copies that `update` and `rollback` move between."""


@command.command(epilog="Example: herdr-mcp generation status --json")
@json_option
def status(as_json: bool) -> None:
    """Show the active generation and the previous one."""
    from herdr_mcp.core.paths import config_dir
    from herdr_mcp.ops.generations.upgrade import generation_status

    (print_json if as_json else _print_generations)(generation_status(config_dir()))


@command.command(hidden=True, epilog="Example: herdr-mcp generation describe")
def describe() -> None:
    """Tell another generation what this one is."""
    from herdr_mcp.ops.generations import handover

    print_json(handover.describe())


@command.command(hidden=True, epilog="Example: herdr-mcp generation follow")
def follow() -> None:
    """Bring the native host and the managed extension in line with this generation."""
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.generations import handover

    print_json(handover.follow(load_settings()))


def say(progress: str) -> None:
    """Print a line if possible. A lost terminal must not stop the old generation being put back."""
    with suppress(OSError):
        click.echo(progress, err=True)


def print_outcome(outcome: Json, as_json: bool) -> None:
    if as_json:
        print_json(outcome)
        return
    version = outcome["active"]["version"]
    click.echo(f"Now on {version}.\n" if outcome["changed"] else f"Already up to date, on {version}.\n")
    _print_generations(outcome)
    print_notes(outcome["notes"])


def _print_generations(found: Json) -> None:
    rows = [
        (role, each["id"], each["version"], each["contract_epoch"], each["source"])
        for role in ("active", "previous")
        if (each := found[role])
    ]
    print_table(("ROLE", "GENERATION", "VERSION", "EPOCH", "SOURCE"), rows, empty="")
    if found["running_version"] not in (None, found["active"]["version"]):
        click.echo(f"\nThe running runtime is {found['running_version']}.")
