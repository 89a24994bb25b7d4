"""`herdr-mcp root`: the folders that are served."""

import click

from herdr_mcp.cli.output import json_option, print_json, print_table
from herdr_mcp.contract.results import Json
from herdr_mcp.core.paths import config_dir
from herdr_mcp.core.redaction import printable
from herdr_mcp.ops.roots import add_root, list_roots, remove_root

_NOT_SERVED = {
    "missing": "not served: it is not a folder",
    "moved": "not served: a symlink now leads it elsewhere",
    "idle": "not served now",
}


@click.group("root", epilog="Example: herdr-mcp root add ~/code/app")
def command() -> None:
    """List, add and remove the served folders, with no restart."""


@command.command("list", epilog="Example: herdr-mcp root list --json")
@json_option
def list_all(as_json: bool) -> None:
    """List the roots, and why each is one."""
    listed = list_roots(config_dir())
    if as_json:
        print_json(listed)
        return
    rows = ((root["path"], _origin(root), _state(root)) for root in listed["roots"])
    print_table(("ROOT", "FROM", "STATE"), rows, empty="There is no root. `herdr-mcp root add DIR` adds one.")
    if not listed["runtime_running"]:
        click.echo("The runtime is not running, so roots that Herdr's panes would bring are not shown.")


@command.command(epilog="Example: herdr-mcp root add ~/code/app")
@click.argument("folder", metavar="DIR")
@json_option
def add(folder: str, as_json: bool) -> None:
    """Serve a folder from now on, to every connector that is not limited to other folders."""
    result = add_root(config_dir(), folder)
    if as_json:
        print_json(result)
        return
    when = "now" if result["runtime_running"] else "once the runtime starts"
    click.echo(f"Added {printable(result['added'])}. It is served {when}.")
    _warn_of_override(result)


@command.command(epilog="Example: herdr-mcp root remove ~/code/app")
@click.argument("folder", metavar="DIR")
@json_option
def remove(folder: str, as_json: bool) -> None:
    """Stop serving a folder. Sandboxed commands that could reach it end; others go on."""
    result = remove_root(config_dir(), folder)
    if as_json:
        print_json(result)
        return
    click.echo(f"Removed {printable(result['removed'])}.")
    for root in result["still_served_by"]:
        why = "is a root" if root["kind"] == "named" else "has a Herdr pane in it (see pane_roots)"
        click.echo(f"It is still served, because {printable(root['path'])} {why}.")
    _warn_of_override(result)


def _origin(root: Json) -> str:
    if root["kind"] != "named":
        return "a Herdr pane"
    return "config.toml" if root["saved"] else "this start only"


def _state(root: Json) -> str:
    if root["state"] in _NOT_SERVED:
        return _NOT_SERVED[root["state"]]
    return "served" if root["writable"] else "served, read-only"


def _warn_of_override(result: Json) -> None:
    if source := result["overridden_by"]:
        click.echo(f"A start with {source} serves the roots given there, in place of the saved ones.")
