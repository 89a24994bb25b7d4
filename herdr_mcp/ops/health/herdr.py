"""Whether Herdr is there and answers. Blocking, and quick to import."""

import json
import shlex
import socket

from herdr_mcp.contract.results import Json
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.locations import find_program, find_socket
from herdr_mcp.ops.health.checks import Finding, found, passed

_PING = b'{"id":"herdr-mcp","method":"ping","params":{}}\n'
_MAX_REPLY_BYTES = 65536


def herdr_finding(settings: Settings, inspected: Json | None, *, timeout: float) -> Finding:
    """Check Herdr. `inspected` is the runtime's view, which may be of another socket than this shell's."""
    path = find_socket(settings)
    seen = inspected["herdr"] if inspected else {}
    try:
        version = _ping(path, timeout)
    except TimeoutError:
        return found("herdr_socket_dead", socket=path, why=f"gave no answer in {timeout:g} s")
    except (OSError, ValueError) as error:
        if seen.get("available"):
            return passed("herdr", f"The runtime is connected to Herdr {seen.get('version', '')}")
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            return (
                found("herdr_not_running", socket=path) if find_program(settings) else found("herdr_missing")
            )
        why = (
            "nothing listens on it"
            if isinstance(error, ConnectionRefusedError)
            else f"can't be used: {error}"
        )
        return found("herdr_socket_dead", socket=path, why=why)
    if inspected and not seen["available"]:
        return found("herdr_not_seen", socket=path, quoted=shlex.quote(path), why=seen.get("reason", ""))
    return passed("herdr", f"Herdr {version} answers.")


def _ping(path: str, timeout: float) -> str:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        connection.connect(path)
        connection.sendall(_PING)
        with connection.makefile("rb") as replies:
            line = replies.readline(_MAX_REPLY_BYTES)
    try:
        return str(json.loads(line)["result"]["version"])[:40]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ValueError("what answers is not Herdr") from None
