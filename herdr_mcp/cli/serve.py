"""`herdr-mcp serve`: the runtime alone."""

import click

from herdr_mcp.cli.output import json_option, print_json


@click.command("serve", epilog="Example: herdr-mcp serve --stdio --root ~/code/app")
@click.option("--root", "roots", multiple=True, metavar="DIR", help="A folder to serve. Repeat for more.")
@click.option("--host", metavar="H", help="Address to listen on (default 127.0.0.1).")
@click.option("--port", type=click.IntRange(0, 65535), help="Port (default 8772; 0 picks a free one).")
@click.option("--stdio", is_flag=True, help="Speak MCP on standard input and output instead of HTTP.")
@click.option(
    "--catalog",
    type=click.Choice(["workstation", "agents"]),
    default="workstation",
    help="Which tools are at /mcp.",
)
@json_option
def command(
    roots: tuple[str, ...], host: str | None, port: int | None, stdio: bool, catalog: str, as_json: bool
) -> None:
    """Run the runtime alone, for MCP clients on this computer."""
    import asyncio

    from herdr_mcp.core.lifecycle import run_until_signalled
    from herdr_mcp.core.logs import configure_logging
    from herdr_mcp.core.settings import load_settings

    settings = load_settings(roots=roots, host=host, port=port)
    configure_logging(settings.log_level)
    if stdio:
        from herdr_mcp.runtime.doors.stdio import serve_stdio

        run_until_signalled(serve_stdio(settings, catalog))
        return
    from herdr_mcp.runtime.server import run_runtime

    async def serve() -> None:
        async with run_runtime(settings, catalog=catalog) as running:
            if as_json:
                print_json({"local_mcp_url": running.local_mcp_url})
            else:
                click.echo(f"Serving MCP at {running.local_mcp_url}; `herdr-mcp token` prints its bearer.")
            await asyncio.Event().wait()

    run_until_signalled(serve())
