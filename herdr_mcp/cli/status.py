"""`herdr-mcp status`: a quick look at each layer, from this computer alone."""

from collections.abc import Callable

import click

from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.contract.results import Json

_MARKS = {
    "ok": ("ok", "green"),
    "warning": ("warn", "yellow"),
    "failed": ("FAIL", "red"),
    "note": ("note", None),
    "not_judged": ("-", None),
    "not_checked": ("-", None),
}
_INDENT = " " * 15


def timeout_option(seconds: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make the `--timeout` option, with this default."""
    about = "Seconds to wait for each part to answer."
    return click.option(
        "--timeout", type=click.IntRange(1, 600), default=seconds, show_default=True, help=about
    )


@click.command("status", epilog="Example: herdr-mcp status --json")
@timeout_option(5)
@json_option
def command(timeout: float, as_json: bool) -> None:
    """Show each layer and the first broken one, without using the network.

    Exits 1 if a layer is broken. `herdr-mcp doctor` looks further.
    """
    from herdr_mcp.ops.health.status import status

    verdict = status(timeout)
    if as_json:
        print_json(verdict)
    else:
        print_layers(verdict, notes=False)
        print_ending(verdict, "Nothing is broken that shows from here. `herdr-mcp doctor` looks further.")
    raise SystemExit(0 if verdict["ok"] else 1)


def print_layers(verdict: Json, *, notes: bool) -> None:
    """Print a line for each layer, and under it what was found there."""
    for layer in verdict["layers"]:
        mark, colour = _MARKS[layer["state"]]
        click.echo(f"{click.style(f'{mark:<4}', fg=colour)}  {layer['name']:<7}  {layer['detail']}")
        for finding in layer["findings"]:
            if finding["message"] != layer["detail"]:
                click.echo(_INDENT + finding["message"])
            if notes or finding["severity"] != "note":
                click.echo(f"{_INDENT}Next: {finding['next_step']}")


def print_ending(verdict: Json, when_fine: str) -> None:
    """Print the last line: the first broken layer, or `when_fine`."""
    first = next((layer for layer in verdict["layers"] if layer["ok"] is False), None)
    click.echo()
    click.secho(f"First broken layer: {first['name']} ({first['code']})." if first else when_fine, bold=True)
