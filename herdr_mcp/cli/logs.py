"""`herdr-mcp logs`"""

from contextlib import suppress

import click

from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.cli.service import names_argument
from herdr_mcp.ops.services.definitions import SERVICES


@click.command("logs", epilog="Example: herdr-mcp logs link -f")
@names_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines, until Ctrl-C.")
@click.option("-n", "--lines", type=click.IntRange(0), default=40, help="Lines of each log (default 40).")
@json_option
def command(names: tuple[str, ...], follow: bool, lines: int, as_json: bool) -> None:
    """Print the end of the services' logs, merged by time."""
    from herdr_mcp.core.paths import config_dir
    from herdr_mcp.ops.services.logs import read_logs

    logs = {name: SERVICES[name].log(config_dir()) for name in names or SERVICES}
    if not any(log.exists() for log in logs.values()):
        click.echo("No logs yet. The services write them; `up` and `serve` log to their terminal.", err=True)
    with suppress(KeyboardInterrupt):
        for name, line in read_logs(logs, lines, follow=follow):
            if as_json:
                print_json({"service": name, "line": line})
            else:
                click.echo(line if len(logs) == 1 else f"{name:<8} {line}")
