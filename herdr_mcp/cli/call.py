"""`herdr-mcp call`: trying a tool from the shell."""

import json
import os
import sys

import click

from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.contract.results import Json


@click.command("call", epilog="""Example: herdr-mcp call herdr_fs_read '{"path": "README.md"}'""")
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}")
@click.option("--root", "roots", multiple=True, metavar="DIR", help="A folder to serve for this call.")
@json_option
def command(tool: str, arguments: str, roots: tuple[str, ...], as_json: bool) -> None:
    """Call a tool as the owner, and print its result.

    JSON holds the arguments; with - they are read from standard input. If no runtime is running, one runs
    for this call and serves this checkout. Exits with 1 if the result is not ok.
    """
    import asyncio

    from herdr_mcp.contract.rpc_calls import ToolRequest
    from herdr_mcp.core.logs import configure_logging
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.calling import call_as_owner

    asked = ToolRequest(_known_tool(tool), _parse_arguments(arguments))
    settings = load_settings(roots=roots)
    configure_logging(settings.log_level if "log_level" in settings.sources else "error")
    result = asyncio.run(call_as_owner(settings, asked))
    if as_json:
        print_json(result)
    else:
        click.echo(_for_a_terminal(result))
    if not result["ok"]:
        raise SystemExit(1)


def _known_tool(tool: str) -> str:
    from herdr_mcp.contract.catalog import tool_names

    known = sorted(tool_names("workstation") | tool_names("agents"))
    if tool not in known:
        raise click.BadParameter(f"There is no {tool!r}. Choose from {', '.join(known)}.", param_hint="TOOL")
    return tool


def _parse_arguments(text: str) -> Json:
    from herdr_mcp.contract import rpc

    try:
        arguments = rpc.load(sys.stdin.buffer.read() if text == "-" else os.fsencode(text))
    except rpc.RpcError as error:
        raise click.BadParameter(str(error).replace("The body", "It"), param_hint="JSON") from None
    if not isinstance(arguments, dict):
        raise click.BadParameter('It must be an object, such as {"path": "README.md"}.', param_hint="JSON")
    return arguments


def _for_a_terminal(result: Json) -> str:
    """Indent the result, and escape each character that a terminal would obey or hide."""
    text = json.dumps(result, indent=2, ensure_ascii=False)
    return "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)
