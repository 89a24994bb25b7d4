"""`herdr-mcp artifact`: moving a file into a root by way of the edge."""

import os
from typing import BinaryIO

import click

from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.core.redaction import printable


@click.group(epilog="Example: herdr-mcp artifact import URL assets/logo.png")
def command() -> None:
    """Hand a file of up to 8 MiB to a workstation."""


@command.command(epilog="Example: herdr-mcp artifact upload logo.png")
@click.argument("file", type=click.File("rb"))
@json_option
def upload(file: BinaryIO, as_json: bool) -> None:
    """Put FILE on the edge, and print an address that works for 15 minutes."""
    import asyncio

    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.edge import artifacts
    from herdr_mcp.net.edge_client import EdgeClient, payload_of

    data = file.read(artifacts.MAX_BYTES + 1)
    if len(data) > artifacts.MAX_BYTES:
        raise click.ClickException(f"An artifact is at most {artifacts.MAX_BYTES} bytes.")
    receipt = payload_of(asyncio.run(EdgeClient.enrolled(load_settings()).send("POST", artifacts.PATH, data)))
    if as_json:
        print_json(receipt)
    else:
        click.echo(printable(receipt["url"]))


@command.command("import", epilog="Example: herdr-mcp artifact import URL assets/logo.png")
@click.argument("url")
@click.argument("path")
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@click.option("--sha256", help="Write nothing unless the download has this hash.")
@click.option("--confirm-dirty", is_flag=True, help="Replace it even if it has uncommitted changes.")
@click.option("--confirm-busy", is_flag=True, help="Go ahead while an agent is working in that root.")
@json_option
def import_(url: str, path: str, as_json: bool, **options: object) -> None:
    """Download URL into PATH, which must be in a served root. `herdr-mcp undo` takes it back."""
    from herdr_mcp.core.paths import config_dir
    from herdr_mcp.core.runtime_client import call_method

    params = {"url": url, "path": os.path.join(os.getcwd(), os.path.expanduser(path)), **options}
    answer = call_method(config_dir(), "herdr_mcp.artifact.import", params)
    if as_json:
        print_json(answer.get("result", {}) | {key: answer[key] for key in answer if key != "result"})
    elif answer["ok"]:
        click.echo(printable(f"Wrote {path} (change {answer['result'].get('change_id')})."))
    if not answer["ok"]:
        raise click.ClickException(printable(f"{answer['message']} {answer.get('hint', '')}".strip()))
