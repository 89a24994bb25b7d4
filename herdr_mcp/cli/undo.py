"""`herdr-mcp undo`: taking changes back."""

import time
from typing import TYPE_CHECKING

import click

from herdr_mcp.cli.asking import ask
from herdr_mcp.cli.diff import INCOMPLETE, connector_option, since_option, tell_beyond_undo, what_ran
from herdr_mcp.cli.output import ago, json_option, print_json, print_table
from herdr_mcp.contract.callers import owner
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable

if TYPE_CHECKING:
    from herdr_mcp.workstation.undo.review import Review

_HEADINGS = ("CHANGE", "WHEN", "BY", "TOOL", "STATE", "FILES")
_CONFLICTS = {
    "changed_since": "someone else has changed it since",
    "maybe_others": "someone else may have made this change",
    "only_copy": "it may be the only copy of something that wasn't kept",
}
_MAX_COMMAND_CHARS = 40


@click.command("undo", epilog="Example: herdr-mcp undo --since 1h")
@click.argument("change_id", required=False)
@since_option
@connector_option
@click.option("--yes", "-y", is_flag=True, help="With --since, don't ask first.")
@click.option("--force", is_flag=True, help="Also discard later work on those files. That can be undone too.")
@click.option("--list", "listing", is_flag=True, help="Show recent changes instead of undoing one.")
@click.option(
    "--limit", type=click.IntRange(1, 100_000), default=20, show_default=True, help="How many to list."
)
@json_option
def command(
    change_id: str | None,
    since_ms: int | None,
    connector: str | None,
    yes: bool,
    force: bool,
    listing: bool,
    limit: int,
    as_json: bool,
) -> None:
    """Undo what a file tool, a command or an agent changed.

    With no CHANGE_ID, undoes the newest change that still stands. With --since, shows all that happened in
    that time, and takes it back as one change. It refuses to discard later work, and works whether or not
    the runtime is running.
    """
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.undoing import open_review

    if change_id and (listing or since_ms is not None or connector):
        raise click.UsageError("Give CHANGE_ID alone, without --list, --since or --connector.")
    with open_review(load_settings()) as review:
        if listing:
            return _list(review, since_ms, connector, limit, as_json=as_json)
        try:
            if since_ms is None:
                selection = review.named(change_id, connector)
            else:
                selection = review.since(since_ms, connector, standing_only=True)
                _confirm(review.preview(selection), yes=yes, force=force, as_json=as_json)
            if not selection.changes:
                raise UserError("There is no change to undo.")
            result = review.undo(selection, owner("cli"), force=force)
            if result["ok"] and since_ms is not None:
                result["undone_change_ids"] = [change.id for change in selection.changes]
        except ToolError as error:
            result = error.payload()
    return _report(result, as_json=as_json)


def _list(
    review: "Review", since_ms: int | None, connector: str | None, limit: int, *, as_json: bool
) -> None:
    if since_ms is None and not connector:
        events = review.newest(limit)
    else:
        selected = review.since(since_ms or 0, connector, standing_only=False).changes
        events = review.timeline.events(selected[::-1][:limit])
    changes = [event.describe() for event in events]
    if as_json:
        print_json({"changes": changes})
    else:
        print_table(_HEADINGS, map(_row, changes), empty="No changes are kept.")


def _confirm(preview: Json, *, yes: bool, force: bool, as_json: bool) -> None:
    """Show what an undo would do, and raise unless it is to go ahead."""
    if not as_json:
        _show(preview)
    if not preview["files"]:
        raise ToolError("nothing_to_undo", "There is nothing to undo from that time.", plan=preview)
    if preview["conflicts"] and not force:
        conflicting = [file["path"] for file in preview["files"] if "conflict" in file]
        message = f"That could discard work in {conflicting[0]}, so nothing was undone."
        hint = "Pass --force to go ahead; that can be undone too."
        raise ToolError("file_changed", message, hint=hint, files=conflicting, plan=preview)
    if not yes and (ask("Undo all of this? [y/N]") or "").lower() not in ("y", "yes"):
        raise ToolError(
            "not_confirmed", "Nothing was undone.", hint="--yes skips the question.", plan=preview
        )


def _show(preview: Json) -> None:
    if preview["changes"]:
        print_table(_HEADINGS, map(_row, preview["changes"]), empty="")
    if preview["files"]:
        click.echo("\nUndoing these will:")
    for file in preview["files"]:
        warning = f"  (!) {_CONFLICTS[file['conflict']]}" if "conflict" in file else ""
        click.echo(f"  {file['action'].replace('_', ' '):<10}  {printable(file['path'])}{warning}")
    if any(change.get("running") for change in preview["changes"]):
        click.echo("Some of these are still running, and may change more.")
    if "hint" in preview:
        click.echo("What you edited while a command or task ran counts as its change.")
    if not preview["complete"]:
        click.echo(INCOMPLETE)
    tell_beyond_undo(preview)


def _report(result: Json, *, as_json: bool) -> None:
    if as_json:
        print_json(result)
        raise SystemExit(0 if result["ok"] else 1)
    if not result["ok"]:
        raise UserError(printable(f"{result['message']} {result.get('hint', '')}".strip()))
    if undone := result.get("undone_change_ids"):
        click.echo(f"Undid {len(undone)} change{'s' * (len(undone) > 1)}.")
    else:
        click.echo(f"Undid {result['undone_change_id']}:")
        for path in result["restored"]:
            click.echo(f"  {printable(path)}")
        tell_beyond_undo(result)
    click.echo(f"To bring it back: herdr-mcp undo {result['change_id']}")


def _row(change: Json) -> tuple[object, ...]:
    first, *others = change["files"]
    files = first["path"] + (f" and {len(others)} more" if others else "")
    when = ago(time.time() * 1000 - change["at_ms"])
    who = " or ".join(dict.fromkeys([change["connector"], *change.get("shared_with", ())]))
    what = what_ran(change)
    if len(what) > _MAX_COMMAND_CHARS:
        what = what[: _MAX_COMMAND_CHARS - 1] + "…"
    return change["change_id"], when, who, what, "undone" if change["undone"] else "applied", files
