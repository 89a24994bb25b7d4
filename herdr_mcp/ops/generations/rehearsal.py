"""Trying a generation on a copy of the state: `up`, a real call, and the catalog that it serves."""

import http.client
import json
import os
import secrets
import select
import sqlite3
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
from herdr_mcp.core.config_file import read_config, save_config
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import private_dir
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.runtime_client import call_tool
from herdr_mcp.ops.generations.building import ending
from herdr_mcp.ops.generations.ledger import generations_folder

_START_TIMEOUT_S = 120
_ANSWER_TIMEOUT_S = 30
# Work that a runtime takes up when it starts, and that belongs to the real one: sending results to
# webhooks, and putting back the files of a change that looks half made.
_UNFINISHED_WORK = {
    "agents.db": ("DELETE FROM outbox", "DELETE FROM callbacks", "DELETE FROM subscriptions"),
    "undo.sqlite3": ("UPDATE changes SET state = 'undone' WHERE state = 'pending'", "DELETE FROM rewrites"),
}
_LEADS_OUTSIDE = ("edge_url", "public_url", "link_proxy", "link_relays", "advisory_url")


class Rehearsal(NamedTuple):
    """What a trial showed: the arguments that would be lost, and what could not be rolled back."""

    lost_arguments: list[str]  # that this copy's tools take and that one's don't
    one_way: list[str]  # databases that older code can't open once that generation has


def rehearse(home: Path, python: str) -> Rehearsal:
    """Try a generation. Raises UserError unless it starts, comes online, answers and serves every tool."""
    with tempfile.TemporaryDirectory(dir=private_dir(generations_folder(home)), prefix="try") as scratch:
        copy, token = Path(scratch), SECRET_PREFIX + secrets.token_hex(16)
        _copy_state(home, copy)
        before = _oldest_schemas(copy)
        with _running(python, copy, token) as url:
            if not (answer := call_tool(copy, "herdr_inspect", {}, timeout=_ANSWER_TIMEOUT_S))["ok"]:
                raise UserError(f"Its herdr_inspect failed: {printable(answer['message'])}")
            lost = [name for path in CATALOG_PATHS for name in _lost_arguments(url, path, token)]
        after = _oldest_schemas(copy)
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


def _databases(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix in (".db", ".sqlite", ".sqlite3"))


def _copy_state(home: Path, copy: Path) -> None:
    """Copy the databases and the settings. With no device key, the copy can't take this computer's Link."""
    save_config(copy, **{key: value for key, value in read_config(home).items() if key not in _LEADS_OUTSIDE})
    for path in _databases(home):
        try:
            with closing(sqlite3.connect(path)) as real, closing(sqlite3.connect(copy / path.name)) as copied:
                real.backup(copied)
                for statement in _UNFINISHED_WORK.get(path.name, ()):
                    copied.execute(statement)
                copied.commit()
        except sqlite3.Error as error:
            raise UserError(f"Can't copy {path} to try that generation on it: {error}.") from None


def _oldest_schemas(folder: Path) -> dict[str, int]:
    """Give, for each database, the oldest schema whose code may still open it."""
    oldest = {}
    for path in _databases(folder):
        with closing(sqlite3.connect(path)) as database, suppress(sqlite3.Error):
            oldest[path.name] = database.execute("SELECT max(oldest_version) FROM schema_info").fetchone()[0]
    return oldest
