"""`herdr-mcp connect`: setting a client up."""

import click

from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings, load_settings

_LOCAL = ("codex", "claude-code", "cursor", "vscode", "gemini")
_WEB = ("home-assistant", "chatgpt")


@click.command("connect", epilog="Example: herdr-mcp connect codex --root ~/code/app --write")
@click.argument("client", type=click.Choice(_LOCAL + _WEB), metavar="CLIENT")
@click.option("--write", is_flag=True, help="Save it in the client's settings, leaving the rest as it is.")
@click.option(
    "--root", "roots", multiple=True, metavar="DIR", help="A folder to serve (default: this checkout)."
)
@json_option
def command(client: str, write: bool, roots: tuple[str, ...], as_json: bool) -> None:
    """Print or save a client's set-up.

    CLIENT is codex, claude-code, cursor, vscode, gemini, home-assistant or chatgpt.
    """
    settings = load_settings(roots=roots)
    if client in _LOCAL:
        _connect_local(client, settings, write=write, as_json=as_json)
    elif write:
        raise UserError(f"{client} is set up in its own pages, so nothing can be saved; leave out --write.")
    elif roots:
        raise UserError(f"Limit {client} to a folder when you approve it: `connector approve --root DIR`.")
    else:
        _print_steps(client, settings, as_json=as_json)


def _connect_local(name: str, settings: Settings, *, write: bool, as_json: bool) -> None:
    from herdr_mcp.core.logs import configure_logging
    from herdr_mcp.ops.clients.settings_files import LOCAL_CLIENTS
    from herdr_mcp.ops.clients.stdio_server import count_tools, stdio_server
    from herdr_mcp.ops.default_root import with_default_root
    from herdr_mcp.runtime.prerequisites import check_prerequisites

    configure_logging("warning")
    settings = with_default_root(settings)
    check_prerequisites(settings)
    client, server = LOCAL_CLIENTS[name], stdio_server(settings)
    path, tools = client.settings_file(), None
    if write:
        tools = count_tools(server)
        client.save(server)
    if as_json:
        saved = {"client": name, "file": str(path), "written": write, "tools": tools}
        print_json(saved | {"server": client.extras | server, "roots": settings.roots})
        return
    if write:
        click.echo(f"Saved in {path}. The server starts and lists {tools} tools; restart {client.title}.")
    else:
        click.echo(f"Add this to {path}, or run this command again with --write:\n", err=True)
        click.echo(client.snippet(server))
    served = ", ".join(settings.roots) or "no folder of its own; name one with --root"
    click.echo(f"\nIt serves {served}.", err=True)


def _print_steps(name: str, settings: Settings, *, as_json: bool) -> None:
    from herdr_mcp.ops.clients.web_steps import WEB_CLIENTS

    setup = WEB_CLIENTS[name](settings)
    if as_json:
        print_json({"client": name, "url": setup.url, "steps": setup.steps})
        return
    for number, step in enumerate(setup.steps, 1):
        click.echo(f"{number}. {step}")
