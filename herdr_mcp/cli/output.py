"""What commands share for printing."""

import json
from collections.abc import Iterable, Sequence

import click

from herdr_mcp.core.redaction import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")


def print_json(data: object) -> None:
    """Print JSON on one line, so that a script can read it while the command keeps running."""
    click.echo(json.dumps(data))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    """Print aligned columns. Cells stay text, whoever wrote them, and are never cut, so ids can be copied."""
    cells = [["-" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    if not cells:
        click.echo(empty)
        return
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)]
    for index, row in enumerate([list(headings), *cells]):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        click.secho("  ".join(padded).rstrip(), bold=index == 0)


def ago(milliseconds: float | None) -> str:
    """Word a span of time that has passed, such as "5 min ago"."""
    if milliseconds is None:
        return "never"
    seconds = max(0, int(milliseconds / 1000))
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= size:
            return f"{seconds // size} {unit} ago"
    return f"{seconds} s ago"
