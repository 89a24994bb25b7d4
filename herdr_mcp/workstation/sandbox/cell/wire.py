"""Messages to and from a cell: a length, then JSON, with any open files attached to the length."""

import array
import json
import socket
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

TIMEOUT_S = 15.0
_LENGTH = struct.Struct("I")
_ATTACHMENT_BYTES = 256


class Message(NamedTuple):
    fields: dict[str, Any]
    files: list[int]
    sender: int  # its pid as the receiver knows it, on a channel from `connect`


def connect(path: str) -> socket.socket:
    channel = socket.socket(socket.AF_UNIX)
    try:
        channel.settimeout(TIMEOUT_S)
        channel.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        channel.connect(path)
    except OSError:
        channel.close()
        raise
    return channel


def send(channel: socket.socket, fields: dict[str, Any], files: Sequence[int] = ()) -> None:
    body = json.dumps(fields).encode()
    socket.send_fds(channel, [_LENGTH.pack(len(body))], files)
    channel.sendall(body)


def receive(channel: socket.socket) -> Message:
    """Read one message. Raises ConnectionError once the other end has gone."""
    length, attached, _, _ = channel.recvmsg(_LENGTH.size, _ATTACHMENT_BYTES, socket.MSG_CMSG_CLOEXEC)
    numbers = {kind: array.array("i", data).tolist() for _, kind, data in attached}
    body = bytearray()
    while not length or len(body) < _LENGTH.unpack(length)[0]:
        if not length or not (chunk := channel.recv(_LENGTH.unpack(length)[0] - len(body))):
            raise ConnectionResetError(0, "the sandbox has ended")
        body += chunk
    sender = numbers.get(socket.SCM_CREDENTIALS, [0])[0]
    return Message(json.loads(body), numbers.get(socket.SCM_RIGHTS, []), sender)
