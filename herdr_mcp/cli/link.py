"""`herdr-mcp link`: the outbound connection to the edge."""

import time

import click

from herdr_mcp.cli.output import ago, json_option, print_json, print_table
from herdr_mcp.contract.results import Json


@click.group("link", epilog="Example: herdr-mcp link status")
def command() -> None:
    """Run or inspect this computer's connection to the edge."""


@command.command(epilog="Example: HERDR_LINK_PROXY=socks5://127.0.0.1:1080 herdr-mcp link run")
@click.option(
    "--service",
    is_flag=True,
    help="For a service manager that restarts on failure: wait to be enrolled, and exit 0 once revoked.",
)
def run(service: bool) -> None:
    """Run the Link alone, in the foreground.

    It exits 1 if this device is revoked, or after 300 s offline (HERDR_LINK_OFFLINE_EXIT).
    """
    from herdr_mcp.core.lifecycle import run_until_signalled
    from herdr_mcp.core.logs import configure_logging
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.link.run import check_settings, run_link
    from herdr_mcp.net.identity import require_enrolment

    settings = load_settings()
    configure_logging(settings.log_level)
    check_settings(settings)
    if not service:
        require_enrolment(settings)

    async def main() -> None:
        async with run_link(settings, exit_when_offline=True) as link:
            stopped = await link.wait_stopped()
        if not (service and stopped.reason == "revoked"):
            raise stopped

    run_until_signalled(main())


@command.command(epilog="Example: herdr-mcp link status --json")
@json_option
def status(as_json: bool) -> None:
    """Show the route in use and why each other one failed. Exits 1 unless the Link is online."""
    from herdr_mcp.core.paths import config_dir
    from herdr_mcp.link.status import read_link_status

    found = read_link_status(config_dir())
    if as_json:
        print_json(found)
    else:
        _print_status(found)
    if found["state"] != "online":
        raise SystemExit(1)


def _print_status(found: Json) -> None:
    since = found["since_ms"] and ago(time.time() * 1000 - found["since_ms"]).removesuffix(" ago")
    click.echo(f"The Link is {found['state']}{f', and has been for {since}' if since else ''}.")
    if found["last_error"]:
        click.echo(found["last_error"])
    if found["state"] == "stopped" and found["stop_reason"] != "revoked":
        click.echo("Start it with `herdr-mcp up`, `herdr-mcp service start` or `herdr-mcp link run`.")
    if found["state"] == "online" and not found["runtime"]:
        click.echo("No runtime is running, so calls can't be served. Start it with `herdr-mcp serve`.")
    if found["routes"] and found["stop_reason"] not in ("asked", "revoked"):
        click.echo()
        print_table(("ROUTE", "EDGE", "RESULT"), map(_route_row, found["routes"]), empty="")


def _route_row(route: Json) -> tuple[str, str, str]:
    ways = [f"relay {route['relay']}"] if route["relay"] else []
    if route["proxy_source"]:
        ways.append(f"{route['proxy'] or 'proxy'} ({route['proxy_source']})")
    failure = route["failure"] and f"{route['failure']['kind']}: {route['failure']['message']}"
    return (
        " via ".join(ways) or "direct",
        route["origin"],
        "in use" if route["in_use"] else failure or "not tried",
    )
