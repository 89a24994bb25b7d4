"""One connection to the private socket, as frames in and frames out. No I/O.

It starts as the owner's. After `attach {role: link}` it can only make calls for the edge's connectors.
"""

import json
from collections.abc import Callable

from herdr_mcp.contract import frames
from herdr_mcp.contract.callers import Caller, owner
from herdr_mcp.contract.delivery import RequestId
from herdr_mcp.contract.frames import Frame, FrameError, RuntimeInfo
from herdr_mcp.contract.rpc_calls import as_chat_id
from herdr_mcp.core.call import Call, Webhook
from herdr_mcp.runtime.pipeline import CancelCall, Pipeline
from herdr_mcp.runtime.registry import Registry


class PrivateConnection:
    """Turns one peer's frames into calls to the pipeline, and their answers into frames."""

    def __init__(
        self,
        pipeline: Pipeline,
        registry: Registry,
        info: RuntimeInfo,
        send: Callable[[str], None],
        own_roots: tuple[str, ...] = (),
    ) -> None:
        self.is_link = False
        self.hosts_roots: tuple[str, ...] = ()  # those of a stdio client whose process is the runtime
        self._pipeline = pipeline
        self._registry = registry
        self._info = info
        self._send = send
        self._owner = owner("cli", own_roots)
        self._edge_offset_ms = 0
        self._waiting: dict[str, CancelCall] = {}

    def received(self, frame: Frame) -> None:
        """Act on a frame. Raises FrameError for one that makes no sense; close the connection then."""
        header = frame.header
        try:
            if frame.kind == "call":
                self._call(frame)
            elif frame.kind == "cancel":
                self._cancel(str(header["id"]))
            elif frame.kind == "clock":
                self._edge_offset_ms = int(header["offset_ms"])
            elif frame.kind == "revoked":
                self._hear_of_connectors(frame)
            elif frame.kind == "attach" and not self.is_link:
                self.is_link = header["role"] == "link"
                via = "cli" if header["role"] == "cli" else "stdio"
                self._owner = owner(via, tuple(map(str, header.get("roots", ()))))
                self.hosts_roots = self._owner.own_roots if header.get("hosting") else ()
                self.announce()
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            raise FrameError(f"a malformed {frame.kind} frame") from error

    def announce(self) -> None:
        """Tell the peer how the runtime stands."""
        self._send(frames.encode("runtime", runtime=self._info))

    def closed(self) -> None:
        """Tell the pipeline that nobody waits for this peer's calls any more."""
        while self._waiting:
            self._waiting.popitem()[1]()
        self._set_edge_contact(False)

    def _hear_of_connectors(self, frame: Frame) -> None:
        live = [Caller.from_json(caller, via="edge") for caller in json.loads(frame.body or "[]")]
        for tell_revoked in self._registry.on_revoked:
            tell_revoked([str(connector) for connector in frame.header["connectors"]])
        for tell_limits in self._registry.on_limits:
            tell_limits(live)
        self._set_edge_contact(True)

    def _set_edge_contact(self, contact: bool) -> None:
        for tell in self._registry.on_edge_contact if self.is_link else ():
            tell(contact)

    def _cancel(self, frame_id: str) -> None:
        if cancel := self._waiting.pop(frame_id, None):
            cancel()
        elif (request_id := RequestId.parse(frame_id)) and request_id.changes:
            self._pipeline.abandon(frame_id)  # its result and the client's leaving crossed

    def _call(self, frame: Frame) -> None:
        frame_id = str(frame.header["id"])
        if frame_id in self._waiting:
            return
        call = self._parse(frame)
        if frame.header.get("progress"):
            call.on_progress = lambda text: self._send(frames.encode("progress", id=frame_id, message=text))
        answered = False

        def answer(result: str) -> None:
            nonlocal answered
            answered = True
            self._waiting.pop(frame_id, None)
            self._send(frames.encode("result", result, id=frame_id))

        cancel = self._pipeline.submit(call, answer)
        if not answered:
            self._waiting[frame_id] = cancel

    def _parse(self, frame: Frame) -> Call:
        header, tool, arguments = frame.header, frame.header["tool"], json.loads(frame.body)
        if not isinstance(arguments, dict) or not isinstance(tool, str) or not tool.isascii():
            raise ValueError("a call needs a tool and an object")
        if self.is_link:
            caller = Caller.from_json(header["caller"], via="edge")
            if RequestId.parse(header["id"]) is None or caller.id == self._owner.id:
                raise ValueError("the edge's calls have request ids, and are never the owner's")
            left_ms = header["deadline_ms"] - self._edge_offset_ms - self._pipeline.now_ms()
            call = Call(caller, tool, arguments, self._pipeline.monotonic() + left_ms / 1000, header["id"])
        else:
            call = self._pipeline.local_call(self._owner, tool, arguments)
            call.request_id = header["id"] if RequestId.parse(header["id"]) else None
        call.chat_id = as_chat_id(header.get("chat_id"))
        if callback := header.get("callback"):
            call.callback = Webhook(str(callback["url"]), callback.get("token"))
        return call
