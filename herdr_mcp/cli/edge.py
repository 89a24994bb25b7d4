"""`herdr-mcp edge`"""

import click

from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.contract.results import Json


@click.group(epilog="Example: herdr-mcp edge serve --public-url https://mcp.example.com")
def command() -> None:
    """Host the edge yourself, without Cloudflare."""


@command.command(epilog="Example: herdr-mcp edge serve --port 8771 --public-url https://mcp.example.com")
@click.option("--port", type=click.IntRange(0, 65535), help="Port to listen on (8771); 0 picks a free one.")
@click.option("--host", help="Address to listen on (127.0.0.1).")
@click.option("--public-url", metavar="URL", help="Where clients reach it, through your tunnel or proxy.")
@click.option("--embedded", is_flag=True, help="Enrol this computer, as `up` does.")
@click.option("--pair", is_flag=True, help="Print an admin pairing code even though an admin is enrolled.")
@json_option
def serve(
    port: int | None, host: str | None, public_url: str | None, embedded: bool, pair: bool, as_json: bool
) -> None:
    """Run an edge in the foreground. A new one prints the code that enrols its first device."""
    import asyncio

    from herdr_mcp.core.lifecycle import run_until_signalled
    from herdr_mcp.core.logs import configure_logging
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.edge_server.server import announcements, serve_edge

    settings = load_settings(edge_port=port, edge_host=host, public_url=public_url)
    configure_logging(settings.log_level)

    async def run() -> None:
        async with serve_edge(settings, embedded=embedded) as running:
            async for announcement in announcements(running, pair=pair):
                (print_json if as_json else _print_announcement)(announcement)
            await asyncio.Event().wait()

    run_until_signalled(run())


def _print_announcement(about: Json) -> None:
    click.echo(f"The edge is listening on {about['local_origin']}.\nMCP URL: {about['origin']}/mcp")
    if about["origin"] == about["local_origin"]:
        click.echo("Web clients and other computers need an https tunnel or proxy, named with --public-url.")
    if "code" in about:
        click.echo("\nTo enrol your computer as an admin device, run this on it within ten minutes:")
        click.echo(f"  herdr-mcp worker connect {about['address']}\nand type the code {about['code']}")
