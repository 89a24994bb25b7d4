"""`herdr-mcp native-host`: the extension's way to the runtime."""

from pathlib import Path

import click

from herdr_mcp.browser.browsers import BROWSERS
from herdr_mcp.browser.channels import CHANNELS
from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.core.paths import config_dir
from herdr_mcp.core.redaction import printable

_id_option = click.option(
    "--extension-id", metavar="ID", help="For the store channel, or a dev copy outside this checkout."
)


@click.group("native-host", epilog="Example: herdr-mcp native-host install")
def command() -> None:
    """Register the program through which the browser extension reaches the runtime."""


def _report(as_json: bool) -> None:
    from herdr_mcp.browser.findings import host_status

    status = host_status(config_dir())
    if as_json:
        print_json({"ok": not status["problems"], **status})
    else:
        if status["installed"]:
            click.echo(f"Registered for the {status['channel']} extension ({status['extension_id']}) in:")
        for manifest in status["manifests"]:
            click.echo(f"  {printable(manifest)}")
        for problem in status["problems"]:
            click.echo(printable(f"{problem['message']} {problem['next_step']}"))
    if status["problems"]:
        raise SystemExit(1)


@command.command(epilog="Example: herdr-mcp native-host install --user-data-dir ~/chrome-work")
@click.option("--channel", type=click.Choice(CHANNELS), help="The build to serve; at first, standalone.")
@_id_option
@click.option("--browser", "browsers", type=click.Choice(BROWSERS), multiple=True, help="Repeat for more.")
@click.option(
    "--user-data-dir",
    "folders",
    type=click.Path(file_okay=False, path_type=Path),
    multiple=True,
    help="For a browser started with this flag. Repeat for more.",
)
@click.option("--force", is_flag=True, help="Replace another program's host of the same name.")
@json_option
def install(
    channel: str | None,
    extension_id: str | None,
    browsers: tuple[str, ...],
    folders: tuple[Path, ...],
    force: bool,
    as_json: bool,
) -> None:
    """Register it with Chrome, Chromium, Edge and Brave: by default, those that you have."""
    from herdr_mcp.browser import registration

    registration.install(
        config_dir(),
        channel,
        extension_id=extension_id,
        browsers=browsers,
        user_data_dirs=[folder.expanduser() for folder in folders],
        force=force,
    )
    _report(as_json)


@command.command(epilog="Example: herdr-mcp native-host status --json")
@json_option
def status(as_json: bool) -> None:
    """Show where it is registered, and for which build. Exits 1 if it can't work."""
    _report(as_json)


@command.command(epilog="Example: herdr-mcp native-host use dev")
@click.argument("channel", type=click.Choice(CHANNELS))
@_id_option
@json_option
def use(channel: str, extension_id: str | None, as_json: bool) -> None:
    """Serve another build of the extension. The others then do nothing on pages."""
    from herdr_mcp.browser import registration

    registration.use(config_dir(), channel, extension_id)
    _report(as_json)


@command.command(epilog="Example: herdr-mcp native-host uninstall")
@json_option
def uninstall(as_json: bool) -> None:
    """Remove it from every browser."""
    from herdr_mcp.browser import registration

    removed = [str(path) for path in registration.uninstall(config_dir())]
    if as_json:
        print_json({"removed": removed})
    else:
        click.echo("\n".join(f"Removed {printable(path)}" for path in removed) or "It wasn't registered.")


@command.command(
    hidden=True,
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    epilog="Example: herdr-mcp native-host run chrome-extension://ID/",
)
@click.argument("origin")
def run(origin: str) -> None:
    """Be the host. The browser starts this."""
    from herdr_mcp.browser.host import run_host

    run_host(config_dir(), origin)
