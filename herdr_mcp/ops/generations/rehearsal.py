"""Trying a generation on a copy of the state: `up`, a real call, and the catalog that it serves."""

import http.client
import json
import os
import secrets
import select
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from herdr_mcp.contract.callers import SECRET_PREFIX
from herdr_mcp.contract.catalog import CATALOG_PATHS, runtime_tools
from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import private_dir
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.runtime_client import call_tool
from herdr_mcp.ops.generations.building import ending
from herdr_mcp.ops.generations.ledger import generations_folder
from herdr_mcp.ops.generations.state_copy import copy_state, oldest_schemas

_START_TIMEOUT_S = 120
_ANSWER_TIMEOUT_S = 30


class Rehearsal(NamedTuple):
    """What a trial showed: the arguments that would be lost, and what could not be rolled back."""

    lost_arguments: list[str]  # that this copy's tools take and that one's don't
    one_way: list[str]  # databases that older code can't open once that generation has


def rehearse(home: Path, python: str) -> Rehearsal:
    """Try a generation. Raises UserError unless it starts, comes online, answers and serves every tool."""
    with tempfile.TemporaryDirectory(dir=private_dir(generations_folder(home)), prefix="try") as scratch:
        copy, token = Path(scratch), SECRET_PREFIX + secrets.token_hex(16)
        copy_state(home, copy)
        before = oldest_schemas(copy)
        with _running(python, copy, token) as url:
            if not (answer := call_tool(copy, "herdr_inspect", {}, timeout=_ANSWER_TIMEOUT_S))["ok"]:
                raise UserError(f"Its herdr_inspect failed: {printable(answer['message'])}")
            lost = [name for path in CATALOG_PATHS for name in _lost_arguments(url, path, token)]
        after = oldest_schemas(copy)
        return Rehearsal(lost, [name for name, oldest in before.items() if after.get(name) != oldest])


def _environment(copy: Path, token: str) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("HERDR_") and not name.upper().endswith("_PROXY")
    }
    return inherited | {
        "HERDR_MCP_CONFIG_DIR": str(copy),
        "HERDR_MCP_TOKEN": token,
        "HERDR_MCP_READONLY": "1",
        "HERDR_SOCKET_PATH": str(copy / "no-herdr"),
        "NO_PROXY": "*",
        **dict.fromkeys(("HERDR_MCP_HOST", "HERDR_MCP_EDGE_HOST"), "127.0.0.1"),
        **dict.fromkeys(("HERDR_MCP_PORT", "HERDR_MCP_EDGE_PORT"), "0"),
    }


@contextmanager
def _running(python: str, copy: Path, token: str) -> Iterator[str]:
    """Run `up` and give its local MCP URL, which it prints once its Link is online with its own edge."""
    with (
        (copy / "errors").open("wb") as errors,
        subprocess.Popen(
            [python, "-P", "-m", "herdr_mcp", "up", "--json"],
            env=_environment(copy, token),
            cwd=copy,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process,
    ):
        try:
            assert process.stdout
            printed = select.select([process.stdout], [], [], _START_TIMEOUT_S)[0]
            try:
                url = json.loads(process.stdout.readline() if printed else b"")["local_mcp_url"]
            except (ValueError, KeyError, TypeError):
                said = ending((copy / "errors").read_bytes())
                raise UserError(f"It did not start on a copy of your state:{said}") from None
            yield url
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()


def _lost_arguments(url: str, path: str, token: str) -> Iterator[str]:
    served = _served_tools(url, path, token)
    for tool in runtime_tools(CATALOG_PATHS[path]):
        if (name := tool["name"]) not in served:
            raise UserError(f"Its catalog lacks {name}.")
        taken = served[name].get("properties", {})
        yield from (f"{name}.{each}" for each in tool["inputSchema"]["properties"] if each not in taken)


def _served_tools(url: str, path: str, token: str) -> dict[str, Json]:
    headers = {
        "authorization": f"Bearer {token}",
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
    }
    try:
        with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=_ANSWER_TIMEOUT_S)) as door:
            door.request(
                "POST", path, json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}), headers
            )
            tools = json.load(door.getresponse())["result"]["tools"]
        return {tool["name"]: tool["inputSchema"] for tool in tools}
    except (OSError, http.client.HTTPException, ValueError, KeyError, TypeError):
        raise UserError(f"It did not list its tools at {path}.") from None
