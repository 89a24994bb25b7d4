import time

import click

from herdr_mcp.cli.audit import parse_age
from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.contract.results import Json
from herdr_mcp.core.redaction import printable

INCOMPLETE = "Some changes from that time are no longer kept (see undo_days and undo_max_mb)."
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}

since_option = click.option(
    "--since",
    "since_ms",
    metavar="AGE",
    callback=lambda context, option, age: None if age is None else parse_age(context, option, age),
    help="Everything this recent: 15m, 2h, 7d.",
)
connector_option = click.option("--connector", metavar="NAME", help="Only the connector of this name or id.")


@click.command("diff", epilog="Example: herdr-mcp diff --since 1h --connector chatgpt")
@click.argument("change_id", required=False)
@since_option
@connector_option
@json_option
def command(change_id: str | None, since_ms: int | None, connector: str | None, as_json: bool) -> None:
    """Show what file tools, commands and agents changed.

    With no CHANGE_ID and no --since, shows the newest change that still stands.
    """
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.undoing import open_review

    if change_id and (since_ms is not None or connector):
        raise click.UsageError("Give CHANGE_ID alone, without --since or --connector.")
    with open_review(load_settings()) as review:
        if since_ms is None:
            selection = review.named(change_id, connector)
        else:
            selection = review.since(since_ms, connector, standing_only=False)
        events = review.timeline.events(selection.changes) + selection.other_runs
        described = (
            event.describe() | {"diff": review.diff(event.change)}
            for event in sorted(events, key=lambda event: event.at_ms)
        )
        if as_json:
            return print_json({"changes": list(described), "complete": selection.complete})
        if not selection.complete:
            click.echo(INCOMPLETE)
        for change in described:
            _print_change(change)
    return None if events else click.echo("No change is kept that matches.")


def what_ran(change: Json) -> str:
    """Name the command, the agent or the tool that made a change."""
    if "command" in change:
        return f"$ {change['command']}"
    return f"task for {change['agent']}" if "agent" in change else str(change["tool"])


def tell_beyond_undo(about: Json) -> None:
    """Print what an undo of some changes doesn't take back."""
    for moved in about.get("moved_refs", ()):
        now = f"moved to {moved['new'][:12]}" if moved["new"] else "was deleted"
        click.echo(printable(f"{moved['ref']} was at {moved['old'][:12]} and {now}. To go back:"))
        click.echo(f"  {printable(moved['to_go_back'])}")
    for path in about.get("not_kept", ()):
        click.echo(f"Changed, but too large or left out, so undo can't restore it: {printable(path)}")
    for reason in about.get("no_checkpoint", ()):
        click.echo(printable(f"A command or task has no checkpoint, because {reason}."))
    if "hint" in about:
        click.echo(about["hint"])


def _print_change(change: Json) -> None:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(change["at_ms"] / 1000))
    facts = [change["change_id"], when, change["connector"], change["root"], change["undone"] and "(undone)"]
    click.secho(printable("  ".join(filter(None, facts))), fg="yellow")
    ending = f"  (exit {change['exit_code']})" if change.get("exit_code") else ""
    click.echo(printable(what_ran(change)) + ("  (still running)" if change.get("running") else ending))
    if sharers := change.get("shared_with"):
        click.echo(
            printable(f"This overlapped work for {', '.join(sharers)}, which may have made part of it.")
        )
    elif change.get("may_hold_others_work") or "agent" in change:
        click.echo("What you or another program edited meanwhile is in this change too.")
    tell_beyond_undo(change)
    click.echo()
    for line in change["diff"].split("\n") if change["diff"] else ():
        # A file's content must not be able to steer the terminal.
        click.secho("\t".join(map(printable, line.split("\t"))), fg=_COLOURS.get(line[:1]))
