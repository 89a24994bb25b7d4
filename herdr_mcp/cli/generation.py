"""`herdr-mcp update`, `rollback` and `generation`."""

from contextlib import suppress

import click

from herdr_mcp.cli.output import json_option, print_json, print_table
from herdr_mcp.cli.service import print_notes
from herdr_mcp.contract.results import Json


@click.command("update", epilog="Example: herdr-mcp update --from ~/src/herdr-mcp")
@click.option("--from", "source", metavar="WHEEL|DIR|GIT_URL", help="Where from (default: the last source).")
@click.option(
    "--force",
    is_flag=True,
    help="Go on even if calls keep running, a tool loses an argument, or no rollback would be possible.",
)
@json_option
def update_command(source: str | None, force: bool, as_json: bool) -> None:
    """Install a new generation beside the running one, check it, and move the services to it."""
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.generations.upgrade import update

    _print_outcome(update(load_settings(), source, force=force, say=_say), as_json)


@click.command("rollback", epilog="Example: herdr-mcp rollback")
@click.option("--force", is_flag=True, help="Go on even if calls keep running.")
@json_option
def rollback_command(force: bool, as_json: bool) -> None:
    """Go back to the previous generation, keeping everything that was stored since."""
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.generations.upgrade import rollback

    _print_outcome(rollback(load_settings(), force=force, say=_say), as_json)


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


def _say(progress: str) -> None:
    """Print a line if possible. A lost terminal must not stop the old generation being put back."""
    with suppress(OSError):
        click.echo(progress, err=True)


def _print_outcome(outcome: Json, as_json: bool) -> None:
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
