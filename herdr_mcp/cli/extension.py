"""`herdr-mcp extension`: the Chrome extension's files."""

from pathlib import Path

import click

from herdr_mcp.cli.output import json_option, print_json, print_table
from herdr_mcp.core.paths import config_dir
from herdr_mcp.core.redaction import printable

_FIRST_STEPS = """\
To load it, once:
  1. Open chrome://extensions and turn on Developer mode.
  2. Choose Load unpacked, and pick that folder.
  3. Run: herdr-mcp native-host install --channel standalone
  4. Open ChatGPT and click the herdr-mcp icon in the toolbar."""


@click.group("extension", epilog="Example: herdr-mcp extension standalone install")
def command() -> None:
    """Install or package the browser extension."""


@command.group(epilog="Example: herdr-mcp extension standalone install")
def standalone() -> None:
    """Manage a copy with a fixed id, kept in the settings folder for Chrome's Load unpacked."""


@standalone.command(epilog="Example: herdr-mcp extension standalone install")
@json_option
def install(as_json: bool) -> None:
    """Write or update the copy, and say how to load it."""
    from herdr_mcp.browser.copies import install_standalone

    copy = install_standalone(config_dir())
    if as_json:
        print_json(copy)
        return
    click.echo(f"Extension {copy['version']} ({copy['extension_id']}) is in:\n  {printable(copy['path'])}\n")
    if copy["updated"]:
        click.echo("It has changed: if it is loaded, press its reload arrow in chrome://extensions.\n")
    click.echo(_FIRST_STEPS)


@standalone.command(epilog="Example: herdr-mcp extension standalone status --json")
@json_option
def status(as_json: bool) -> None:
    """Show the copy, and where browsers load it from. Exits 1 if it is absent, outdated or bypassed."""
    from herdr_mcp.browser.findings import standalone_findings

    found = standalone_findings(config_dir())
    healthy = found["current"] and not found["drift_count"]
    if as_json:
        print_json({"ok": healthy, **found})
    else:
        state = "not installed"
        if found["installed"]:
            state = "up to date" if found["current"] else "outdated"
        advice = "" if found["current"] else " Run `herdr-mcp extension standalone install`."
        click.echo(printable(f"{found['path']} is {state}.{advice}"))
        rows = (
            (row["user_data_dir"], row["profile"], row["path"] if row["drifted"] else "this copy")
            for row in found["profiles"]
        )
        print_table(("BROWSER", "PROFILE", "LOADS"), rows, empty="No browser profile has loaded it.")
    if not healthy:
        raise SystemExit(1)


@command.command(epilog="Example: herdr-mcp extension package --out dist")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="dist", show_default=True)
@json_option
def package(out: Path, as_json: bool) -> None:
    """Build the zip for a store, and its .sha256."""
    from herdr_mcp.browser.copies import build_zip

    built = build_zip(out)
    if as_json:
        print_json(built)
    else:
        click.echo(f"{built['zip']}\n{built['sha256_file']}")
