"""The command by which a client starts herdr-mcp, and a trial of it."""

import asyncio
import os
import sys
import tempfile

from herdr_mcp.contract.results import Json
from herdr_mcp.core.config_file import config_path
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.settings import DEFINITIONS, Settings
from herdr_mcp.ops.services.launcher import launcher_path

_TRIAL_S = 60


def stdio_server(settings: Settings) -> Json:
    """Describe `serve --stdio` with these settings, for a client that has no PATH or variables of ours.

    An installation's launcher is preferred, since it follows updates. Secrets are left out.
    """
    launcher = launcher_path(settings.home)
    command, *args = [str(launcher)] if launcher.is_file() else [sys.executable, "-P", "-m", "herdr_mcp"]
    args += ["serve", "--stdio"]
    if settings.sources.get("roots") != str(config_path(settings.home)):
        args += [word for root in settings.roots for word in ("--root", root)]
    variables = {
        item.variable: os.environ[item.variable]
        for key, item in DEFINITIONS.items()
        if settings.sources.get(key) == item.variable and key != "roots" and not item.secret
    }
    if os.environ.get("HERDR_MCP_CONFIG_DIR"):
        variables["HERDR_MCP_CONFIG_DIR"] = str(settings.home)
    return {"command": command, "args": args} | ({"env": variables} if variables else {})


def count_tools(server: Json) -> int:
    """Start `server` as a client would, with the official SDK, and count the tools that it lists."""
    from mcp import Client, StdioServerParameters, stdio_client

    with tempfile.TemporaryFile("w+", errors="replace") as log:

        async def count() -> int:
            transport = stdio_client(StdioServerParameters(**server), errlog=log)
            async with asyncio.timeout(_TRIAL_S), Client(transport) as client:
                return len((await client.list_tools()).tools)

        try:
            return asyncio.run(count())
        except Exception as error:  # the SDK wraps each way of failing in groups of its own
            log.seek(0)
            cause = printable((log.read().splitlines() or [repr(error)])[-1].removeprefix("Error: "))
            raise UserError(f"Nothing was saved, because the server doesn't start: {cause}") from None
