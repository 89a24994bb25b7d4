"""Where the native host finds the runtime. Frames are as in `wire.py`, each holding one JSON object."""

from pathlib import Path

from herdr_mcp.core.paths import socket_path


def browser_socket(home: Path) -> Path:
    return socket_path(home, "extension.sock")
