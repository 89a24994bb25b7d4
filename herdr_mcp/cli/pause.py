"""`herdr-mcp pause` and `resume`."""

import click

from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import config_dir
from herdr_mcp.core.pause_marker import save_paused
from herdr_mcp.core.runtime_client import RuntimeUnavailable, control


def _set_paused(paused: bool) -> int | None:
    """Pause or resume. Returns how many commands were stopped, or None if no runtime is running.

    It reads no settings, so that it works while they are broken.
    """
    home, unsaved = config_dir(), None
    try:
        save_paused(home, paused)  # first, for a runtime that is starting or frozen
    except UserError as error:
        unsaved = error
    try:
        answer = control(home, "set_paused", {"paused": paused})
    except RuntimeUnavailable as error:
        if unsaved:
            raise unsaved from None
        if error.sent:
            raise UserError(f"{error} This is saved, and holds once it is restarted.") from None
        return None
    if answer.get("code") == "unknown_operation":
        raise UserError("The running runtime is an older release, with no pause. Stop or restart it.")
    if not answer["ok"]:
        raise UserError(answer["message"])
    return int(answer["stopped_commands"])


@click.command("pause", epilog="Example: herdr-mcp pause")
@json_option
def command(as_json: bool) -> None:
    """Refuse every connector's and token's calls, and stop their commands, until `resume`.

    Your own calls go on: the command line, the Control Center, stdio and the owner's bearer. So do
    coding agents that are already at work.
    """
    stopped = _set_paused(True)
    if as_json:
        print_json({"paused": True, "stopped_commands": stopped or 0, "runtime_running": stopped is not None})
        return
    if stopped is None:
        commands = "The runtime is not running; it will stop their commands when it starts."
    else:
        commands = f"Stopped {stopped} of their commands." if stopped else "They had no command running."
    click.echo(f"Paused: connectors' and tokens' calls are refused until `herdr-mcp resume`. {commands}")


@click.command("resume", epilog="Example: herdr-mcp resume")
@json_option
def resume_command(as_json: bool) -> None:
    """End a pause. Commands that it stopped are not started again."""
    _set_paused(False)
    if as_json:
        print_json({"paused": False})
    else:
        click.echo("Resumed: connectors and tokens can call again.")
