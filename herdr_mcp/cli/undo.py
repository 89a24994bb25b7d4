import time

import click

from herdr_mcp.cli.output import ago, json_option, print_json, print_table
from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable


@click.command("undo", epilog="Example: herdr-mcp undo --list")
@click.argument("change_id", required=False)
@click.option("--list", "listing", is_flag=True, help="Show recent changes instead of undoing one.")
@click.option(
    "--limit", type=click.IntRange(1, 100_000), default=20, show_default=True, help="How many to list."
)
@json_option
def command(change_id: str | None, listing: bool, limit: int, as_json: bool) -> None:
    """Undo a change made by a file tool.

    With no CHANGE_ID, undoes the newest change that still stands. It refuses if a file has changed since,
    and works whether or not the runtime is running.
    """
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.undoing import list_changes, undo_change

    if listing and change_id:
        raise click.UsageError("Give CHANGE_ID or --list, not both.")
    if listing:
        changes = list_changes(load_settings(), limit)
        if as_json:
            print_json({"changes": changes})
        else:
            print_table(
                ("CHANGE", "WHEN", "BY", "TOOL", "STATE", "FILES"),
                map(_row, changes),
                empty="No changes are kept.",
            )
        return
    result = undo_change(load_settings(), change_id)
    if as_json:
        print_json(result)
        raise SystemExit(0 if result["ok"] else 1)
    if not result["ok"]:
        raise UserError(printable(f"{result['message']} {result.get('hint', '')}".strip()))
    click.echo(f"Undid {result['undone_change_id']}:")
    for path in result["restored"]:
        click.echo(f"  {printable(path)}")
    click.echo(f"To bring it back: herdr-mcp undo {result['change_id']}")


def _row(change: Json) -> tuple[object, ...]:
    first, *others = change["files"]
    files = first["path"] + (f" and {len(others)} more" if others else "")
    when = ago(time.time() * 1000 - change["at_ms"])
    state = "undone" if change["undone"] else "applied"
    return change["change_id"], when, change["connector"], change["tool"], state, files
