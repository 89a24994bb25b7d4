"""Asking the runtime something over its private socket, as the owner. Blocking, and quick to import."""

import json
import socket
from pathlib import Path

from herdr_mcp.contract import frames
from herdr_mcp.contract.results import Json, compact_json, decode_result
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import socket_path
from herdr_mcp.core.redaction import printable


class RuntimeUnavailable(UserError):
    """No runtime answered. `sent` is False only if the request surely never reached one."""

    def __init__(self, message: str, *, sent: bool) -> None:
        super().__init__(message)
        self.sent = sent


def runtime_socket(home: Path) -> Path:
    return socket_path(home, "runtime.sock")


def call_tool(home: Path, tool: str, arguments: Json, *, timeout: float = 60) -> Json:
    """Call a tool through the pipeline, and return its payload, which has `ok`."""
    return _exchange(home, frames.encode("call", compact_json(arguments), id="1", tool=tool), timeout)


def call_method(home: Path, method: str, params: Json, *, timeout: float = 60) -> Json:
    """Call a method through `herdr_call`, as the owner."""
    return call_tool(home, "herdr_call", {"method": method, "params": params}, timeout=timeout)


def control(home: Path, operation: str, params: Json | None = None, *, timeout: float = 60) -> Json:
    """Run an operation that only the owner has, such as `info`, and return its payload, which has `ok`."""
    frame = frames.encode("control", compact_json(params or {}), id="1", operation=operation)
    return _exchange(home, frame, timeout)


def control_or_fail(home: Path, operation: str, params: Json | None = None) -> Json:
    """Ask as `control` does and return the answer's fields. A refusal is a UserError."""
    answer = control(home, operation, params)
    if not answer.pop("ok"):
        raise UserError(printable(f"{answer['message']} {answer.get('hint', '')}".strip()))
    return answer


def _exchange(home: Path, request: str, timeout: float) -> Json:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        try:
            connection.connect(str(runtime_socket(home)))
        except OSError as error:
            message = "The runtime is not running. Start it with `herdr-mcp up` or `herdr-mcp service start`."
            raise RuntimeUnavailable(message, sent=False) from error
        try:
            data = request.encode()
            connection.sendall(len(data).to_bytes(4) + data)
            with connection.makefile("rb") as replies:
                while True:
                    frame = frames.decode(replies.read(int.from_bytes(replies.read(4))).decode())
                    if frame.kind == "result":
                        return decode_result(frame.body)
        except TimeoutError as error:
            raise RuntimeUnavailable(f"The runtime did not answer in {timeout:g} s.", sent=True) from error
        except (OSError, frames.FrameError, json.JSONDecodeError) as error:
            raise RuntimeUnavailable("The runtime stopped before it answered.", sent=True) from error
