"""`herdr-mcp up`: the runtime, the Link and an edge in one process."""

import click

from herdr_mcp.cli.output import json_option, print_json


@click.command("up", epilog="Example: herdr-mcp up --root ~/code/app --public-url https://mcp.example.com")
@click.option(
    "--root", "roots", multiple=True, metavar="DIR", help="A folder to serve (default: this checkout)."
)
@click.option("--port", type=click.IntRange(0, 65535), help="The local door's port (default 8772; 0: any).")
@click.option(
    "--edge-port", type=click.IntRange(0, 65535), help="The embedded edge's port (default 8771; 0: any)."
)
@click.option(
    "--public-url", metavar="URL", help="Where web clients reach the embedded edge, such as a tunnel."
)
@json_option
def command(
    roots: tuple[str, ...], port: int | None, edge_port: int | None, public_url: str | None, as_json: bool
) -> None:
    """Run everything in the foreground: the runtime, the Link and, unless enrolled with one, an edge."""
    import asyncio

    from herdr_mcp.core.lifecycle import run_until_signalled
    from herdr_mcp.core.logs import configure_logging
    from herdr_mcp.core.request_text import describe_request, how_to_decide
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.console import take_approvals, welcome
    from herdr_mcp.ops.default_root import with_default_root
    from herdr_mcp.ops.up import run_chain

    settings = with_default_root(
        load_settings(roots=roots, port=port, edge_port=edge_port, public_url=public_url)
    )
    configure_logging(settings.log_level if "log_level" in settings.sources else "warning")

    def say(text: str) -> None:
        click.echo(text, err=as_json)

    async def up() -> None:
        async with run_chain(settings) as chain:
            if as_json:
                print_json({"mcp_url": chain.mcp_url, "local_mcp_url": chain.local_mcp_url})
            say(welcome(chain))
            chain.requests.on_new.append(lambda new: say(f"\n{describe_request(new)}\n{how_to_decide(new)}"))
            console = asyncio.create_task(take_approvals(settings, say))
            try:
                raise await chain.link.wait_stopped()
            finally:
                console.cancel()

    run_until_signalled(up())
