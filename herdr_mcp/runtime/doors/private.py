"""The private Unix socket, for the Link, the command line and `serve --stdio`."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from herdr_mcp.contract import frames
from herdr_mcp.contract.frames import Frame, FrameError
from herdr_mcp.contract.results import Json, ToolError, encode_result
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.runtime_client import runtime_socket
from herdr_mcp.core.wire import Wire, listening
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.doors.connection import PrivateConnection

log = get_logger("runtime")


class PrivateDoor:
    """Listens on the socket, and answers the owner's control frames itself."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._connections: dict[PrivateConnection, Wire] = {}

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        try:
            async with listening(runtime_socket(self._runtime.settings.home), self._serve):
                yield
        finally:
            for wire in self._connections.values():
                wire.close()

    def announce(self) -> None:
        """Tell each Link that `runtime.info` has changed."""
        for connection in self._connections:
            if connection.is_link:
                connection.announce()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        wire, runtime = Wire(reader, writer), self._runtime
        # So that `status` finds the folders of a runtime that only a stdio client is using.
        roots = tuple(root for other in self._connections for root in other.hosts_roots)
        connection = PrivateConnection(runtime.pipeline, runtime.registry, runtime.info, wire.send, roots)
        self._connections[connection] = wire
        try:
            while (text := await wire.receive()) is not None:
                frame = frames.decode(text)
                if frame.kind == "control" and not connection.is_link:
                    result = encode_result(await self._control(frame))
                    wire.send(frames.encode("result", result, id=frame.header.get("id")))
                else:
                    connection.received(frame)
        except FrameError as error:
            log.warning("closing a private connection", cause=error)
        except asyncio.CancelledError:
            pass  # shutting down; Python 3.11 would log it as this callback's failure
        finally:
            del self._connections[connection]
            connection.closed()
            with suppress(OSError):
                wire.close()

    async def _control(self, frame: Frame) -> Json:
        operation = self._runtime.registry.controls.get(str(frame.header.get("operation")))
        try:
            if operation is None:
                raise ToolError(
                    "unknown_operation", "This runtime doesn't know that; it may be an older release."
                )
            return {"ok": True, **await operation(json.loads(frame.body))}
        except ToolError as error:
            return error.payload()
        except (KeyError, TypeError, ValueError) as error:
            raise FrameError("a malformed control frame") from error
