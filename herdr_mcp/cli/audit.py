"""`herdr-mcp audit`: the record of calls."""

import re
import time
from contextlib import closing, suppress

import click

from herdr_mcp.cli.output import json_option, print_json, print_table
from herdr_mcp.contract.results import Json
from herdr_mcp.core.audit import AuditLog
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.settings import load_settings

_UNITS_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_CHAT_ID_SHOWN = 8  # its last characters, since a client's ids may all start alike


def parse_age(_context: click.Context, _option: click.Parameter, age: str | None) -> int:
    """Turn an age such as `15m` into the time that long ago, in milliseconds. With none, give 0."""
    if age is None:
        return 0
    if not (match := re.fullmatch(r"\s*(\d{1,6}(?:\.\d+)?) *([smhd])[a-z]*\s*", age.lower())):
        raise click.BadParameter("give an age such as 30s, 15m, 2h or 7d.")
    return int(time.time() * 1000 - float(match[1]) * _UNITS_MS[match[2]])


def _cells(entry: Json) -> tuple[str, ...]:
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry["at_ms"] / 1000))
    took = "-" if entry["duration_ms"] is None else f"{entry['duration_ms']:.0f} ms"
    who, outcome, target = entry["connector"], entry["outcome"], entry["target"] or "-"
    if entry["chat_id"]:
        who += f" (chat {entry['chat_id'][-_CHAT_ID_SHOWN:]})"
    if entry["exit_code"] is not None:
        outcome += f" (exit {entry['exit_code']})"
    if entry["change_id"]:
        target += f" ({entry['change_id']})"
    if entry["command"]:
        target += f" $ {entry['command']}"
    return when, who, entry["tool"], outcome, took, target


@click.command("audit", epilog="Example: herdr-mcp audit --connector chatgpt --since 2h --failed")
@click.option("--connector", metavar="TEXT", help="Only connectors whose name or id holds this.")
@click.option("--tool", metavar="TEXT", help="Only tools or methods whose name holds this.")
@click.option("--target", metavar="TEXT", help="Only targets that hold this, such as a folder.")
@click.option("--chat", metavar="TEXT", help="Only chats whose id holds this.")
@click.option("--command", "command_text", metavar="TEXT", help="Only commands that hold this.")
@click.option("--failed", is_flag=True, help="Only calls that were refused or failed.")
@click.option("--since", "since_ms", metavar="AGE", callback=parse_age, help="Only this recent: 15m, 2h, 7d.")
@click.option(
    "--limit", "-n", type=click.IntRange(1, 1_000_000), default=50, help="The newest N (default 50)."
)
@click.option("--follow", "-f", is_flag=True, help="Keep printing calls; with --json, one object a line.")
@json_option
def command(
    connector: str | None,
    tool: str | None,
    target: str | None,
    chat: str | None,
    command_text: str | None,
    failed: bool,
    since_ms: int,
    limit: int,
    follow: bool,
    as_json: bool,
) -> None:
    """Show the calls that reached this computer: who, which tool, on what, and how each ended."""
    filters: Json = {
        "connector": connector,
        "tool": tool,
        "target": target,
        "chat": chat,
        "command": command_text,
        "failed": failed,
        "since_ms": since_ms,
    }
    with closing(AuditLog.open(load_settings().home)) as log, suppress(KeyboardInterrupt):
        if follow:
            for entry in log.follow(limit, filters):
                if as_json:
                    print_json(entry)
                else:
                    click.echo("{}  {:<16}  {:<16}  {:<10}  {:>8}  {}".format(*map(printable, _cells(entry))))
        elif as_json:
            print_json({"entries": log.entries(limit=limit, **filters)})
        else:
            rows = map(_cells, log.entries(limit=limit, **filters))
            headings = ("WHEN", "CONNECTOR", "TOOL", "OUTCOME", "TOOK", "TARGET")
            print_table(headings, rows, empty="No call has been recorded that matches.")
