"""What a device is called until its owner renames it."""

import socket


def default_name() -> str:
    return socket.gethostname().partition(".")[0] or "workstation"
