"""`herdr-mcp relay`: a fallback route for Links whose network blocks the edge."""

import click

from herdr_mcp.cli.output import json_option, print_json

_EXAMPLE = "Example: herdr-mcp relay serve --allow mcp.example.com:443"
_FILE = click.Path(exists=True, dir_okay=False)


@click.group("relay", epilog=_EXAMPLE)
def command() -> None:
    """Host a fallback relay for Links that can't reach their edge."""


@command.command(epilog=_EXAMPLE)
@click.option(
    "--allow", multiple=True, required=True, metavar="HOST:PORT", help="An edge to lead to. Repeatable."
)
@click.option("--host", default="127.0.0.1", show_default=True, help="Address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8773, show_default=True, help="0 picks a free one."
)
@click.option("--cert", type=_FILE, help="PEM certificate chain, to serve TLS without a front.")
@click.option("--key", type=_FILE, help="Its private key, unless it is in the same file.")
@click.option(
    "--max-tunnels", type=click.IntRange(1), default=100, show_default=True, help="Open at one time."
)
@json_option
def serve(
    allow: tuple[str, ...],
    host: str,
    port: int,
    cert: str | None,
    key: str | None,
    max_tunnels: int,
    as_json: bool,
) -> None:
    """Tunnel bytes to the allowed hosts and to nothing else. The relay can't read them."""
    import asyncio

    from herdr_mcp.core.lifecycle import run_until_signalled
    from herdr_mcp.core.logs import configure_logging
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.edge_server.tunnel import serve_relay, server_tls
    from herdr_mcp.net.addresses import parse_host_port

    try:
        allowed = [parse_host_port(entry) for entries in allow for entry in entries.split(",")]
    except ValueError:
        raise click.BadParameter(
            "write HOST:PORT, such as mcp.example.com:443.", param_hint="--allow"
        ) from None
    if key and not cert:
        raise click.UsageError("--key needs --cert.")
    settings = load_settings()
    configure_logging(settings.log_level)
    tls = server_tls(cert, key) if cert else None

    async def main() -> None:
        async with serve_relay(
            settings, allowed, host=host, port=port, tls=tls, max_tunnels=max_tunnels
        ) as url:
            if as_json:
                print_json({"url": url, "allow": list(map(str, allowed))})
            else:
                click.echo(f"The relay listens at {url} and leads to {', '.join(map(str, allowed))}.")
                front = "" if tls else "Put a TLS front before it, or restart it with --cert and --key. "
                click.echo(f"{front}On each workstation, set HERDR_LINK_RELAYS to its public wss:// address.")
            await asyncio.Event().wait()

    run_until_signalled(main())
