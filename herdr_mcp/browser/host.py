"""The Native Messaging host: a pipe between Chrome and the runtime's socket. It holds no credential.

Both ends frame their JSON with its length. The host outlives the runtime and connects again by itself.
It never sends a request twice.
"""

import json
import re
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from herdr_mcp.browser.registration import load_registration
from herdr_mcp.contract.limits import MAX_BODY_BYTES
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.browser_socket import browser_socket
from herdr_mcp.core.errors import UserError

_MAX_ANSWER_BYTES = 256 * 1024 * 1024
_LONGEST_PAUSE_S = 1.0
_REQUEST_ID = re.compile(rb'"id":\s*(\d{1,15})')
Order = Literal["little", "big"]

CHROME_LIMIT_BYTES = 1024 * 1024  # a longer message from a host closes the port
_PART_CHARS = 80_000  # escaped, a character takes at most 12 bytes


class FrameTooLong(Exception):
    """`start` is the beginning of the frame; the rest has been skipped."""

    def __init__(self, start: bytes) -> None:
        self.start = start


def read_frame(stream: BinaryIO, order: Order, limit: int) -> bytes | None:
    """Read one frame. Return None at the end of the stream, even if that is in the middle of a frame."""
    header = stream.read(4)
    if len(header) < 4:
        return None
    size = int.from_bytes(header, order)
    data = stream.read(min(size, limit))
    left = size - len(data)
    while left and (skipped := stream.read(min(left, 65_536))):
        left -= len(skipped)
    if left:
        return None
    if size > limit:
        raise FrameTooLong(data[:100])
    return data


def frame(data: bytes, order: Order) -> bytes:
    """Put the data's length before it."""
    return len(data).to_bytes(4, order) + data


def for_chrome(message: bytes) -> Iterator[bytes]:
    """Yield the message, or if it is too long, `{part, more}` pieces that the extension joins again."""
    if len(message) <= CHROME_LIMIT_BYTES:
        yield message
        return
    text = message.decode(errors="replace")
    for start in range(0, len(text), _PART_CHARS):
        end = start + _PART_CHARS
        yield json.dumps({"part": text[start:end], "more": end < len(text)}).encode()


class _Pipe:
    def __init__(self, path: Path, to_chrome: BinaryIO) -> None:
        self._path = path
        self._to_chrome = to_chrome
        self._writing = threading.Lock()
        self._runtime: socket.socket | None = None

    def tell_chrome(self, message: bytes) -> None:
        with self._writing:
            for piece in for_chrome(message):
                self._to_chrome.write(frame(piece, sys.byteorder))
            self._to_chrome.flush()

    def refuse(self, request: bytes, error: ToolError) -> None:
        found = _REQUEST_ID.search(request[:100])
        self.tell_chrome(json.dumps({"id": found and int(found[1]), "answer": error.payload()}).encode())

    def tell_runtime(self, request: bytes) -> None:
        try:
            request.decode()
        except UnicodeDecodeError:  # the runtime would hang up, on every other request too
            self.refuse(request, ToolError("invalid_params", "The request is not UTF-8."))
            return
        with suppress(OSError):  # the runtime never acts on part of a frame
            if runtime := self._runtime:
                runtime.sendall(frame(request, "big"))
                return
        self.refuse(request, ToolError("runtime_unavailable", "The runtime is not running."))

    def keep_connected(self) -> None:
        pause, told = 0.05, False
        with suppress(BrokenPipeError):  # Chrome has gone
            while True:
                if self._relay():
                    pause, told = 0.05, False
                if not told:
                    self.tell_chrome(json.dumps({"event": "offline", "socket": str(self._path)}).encode())
                    told = True
                time.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE_S)

    def _relay(self) -> bool:
        """Pass the runtime's messages to Chrome until the connection ends. Say whether there were any."""
        heard = False
        with socket.socket(socket.AF_UNIX) as runtime, suppress(OSError, FrameTooLong):
            runtime.connect(str(self._path))
            self._runtime = runtime
            with runtime.makefile("rb") as messages:
                while (message := read_frame(messages, "big", _MAX_ANSWER_BYTES)) is not None:
                    heard = True
                    self.tell_chrome(message)
        self._runtime = None
        return heard


def run_host(home: Path, origin: str) -> None:
    """Relay between Chrome and the runtime until Chrome closes standard input.

    `origin` is the calling extension's, as Chrome passes it.
    """
    registration = load_registration(home)
    if registration is None or origin != registration.origin:
        raise UserError(f"The native host isn't registered for {origin}. See `herdr-mcp native-host status`.")
    # Not sys.stdout itself, whose lock the other thread could be holding when the interpreter exits.
    pipe = _Pipe(browser_socket(home), open(sys.stdout.fileno(), "wb", closefd=False))  # noqa: SIM115
    threading.Thread(target=pipe.keep_connected, daemon=True).start()
    while True:
        try:
            request = read_frame(sys.stdin.buffer, sys.byteorder, MAX_BODY_BYTES)
        except FrameTooLong as error:
            pipe.refuse(error.start, ToolError("too_large", "The request is over 16 MiB."))
            continue
        if request is None:
            return
        pipe.tell_runtime(request)
