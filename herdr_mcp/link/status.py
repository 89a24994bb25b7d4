"""Asking the Link how it is. Blocking, and quick to import.

A running Link answers on a socket, so a dead or frozen one can't look online. One that has stopped
leaves its last status in a file.
"""

import json
import socket
from contextlib import suppress
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.core.paths import socket_path

BLANK_STATUS: Json = {
    "version": 1,
    "state": "stopped",  # online, connecting, offline or stopped
    "stop_reason": None,  # revoked, offline, or asked
    "since_ms": None,
    "pid": None,
    "link_version": None,
    "device_id": None,
    "origin": None,
    "route": None,  # direct, proxy or relay, while online
    "proxy_source": None,  # of the proxy in use, or else of the first that the chain finds
    "last_error": None,
    "last_failure": None,  # the same as {kind, message, at_ms, status?, code?, issuer?}
    "routes": [],  # {route, origin, proxy, proxy_source, relay, in_use, failure}
    "runtime": None,
    "clock_offset_ms": None,  # the edge's time minus ours
    "connections": 0,
}


def status_socket(home: Path) -> Path:
    return socket_path(home, "link.sock")


def last_status_path(home: Path) -> Path:
    return home / "link-status.json"


def evidence_path(home: Path) -> Path:
    """Name the file with the status and recent events of the last Link that gave up."""
    return home / "link-evidence.json"


def read_link_status(home: Path, *, timeout: float = 5) -> Json:
    """Ask the running Link for its status. With none running, give the one that the last Link left."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            connection.connect(str(status_socket(home)))
            with connection.makefile("rb") as answer:
                return BLANK_STATUS | dict(json.load(answer))
    except (TimeoutError, BlockingIOError):
        message = f"The Link is running but did not answer in {timeout:g} s. Restart it."
        failure = {"kind": "frozen", "message": message}
        return BLANK_STATUS | {"state": "offline", "last_error": message, "last_failure": failure}
    except (OSError, ValueError):
        with suppress(OSError, ValueError, TypeError):
            return BLANK_STATUS | dict(json.loads(last_status_path(home).read_bytes()))
        return dict(BLANK_STATUS)
