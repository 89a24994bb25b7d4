"""Where `serve --stdio` and `call` send calls: to the running runtime, or their own while there is none."""

import asyncio
import importlib
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from herdr_mcp.contract import delivery, frames
from herdr_mcp.contract.delivery import LOCAL_DEVICE, RequestId
from herdr_mcp.contract.effects import effect_of
from herdr_mcp.contract.frames import Frame, RuntimeInfo
from herdr_mcp.contract.results import Json, compact_json, decode_result, encode_result
from herdr_mcp.contract.rpc_calls import ToolRequest
from herdr_mcp.contract.rpc_http import Progress
from herdr_mcp.core.config_file import config_path
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.locks import AlreadyRunning
from herdr_mcp.core.runtime_client import runtime_socket
from herdr_mcp.core.settings import Settings
from herdr_mcp.core.wire import Wire
from herdr_mcp.runtime.prerequisites import check_prerequisites
from herdr_mcp.runtime.succession import covers, no_looser, reloaded

if TYPE_CHECKING:  # the runtime is most of what starting costs, so it is imported only to be run
    from herdr_mcp.runtime.context import Runtime
    from herdr_mcp.runtime.doors.connection import PrivateConnection

_RETRY_S = 0.05
_SUCCESSOR_WAIT_S = 10.0  # a runtime that is restarting, or that asked for our place, gets it first
_CONNECT_WAIT_S = 40.0
_GREETING_WAIT_S = 5.0
_OVERDUE_CHECK_S = 1.0


class _Pending(NamedTuple):
    answer: asyncio.Future[str | None]  # None: the runtime has gone
    asked: ToolRequest
    progress: Progress | None


class _Attached:
    """One connection to one runtime, with the calls that wait for its answers."""

    def __init__(self, settings: Settings, wire: Wire, info: Json, via: str) -> None:
        self._via = via
        self.unsaved_limits: Json = info.get("unsaved_limits") or {}
        self._settings = settings
        self._wire = wire
        self._journal_id = info["journal_id"]
        self._direct: PrivateConnection | None = None
        self._own_info: RuntimeInfo | None = None
        self._waiting: dict[str, _Pending] = {}
        self.task = asyncio.create_task(self._receive())

    @classmethod
    async def connect(cls, settings: Settings, via: str) -> "_Attached":
        wire = await Wire.connect(runtime_socket(settings.home))
        wire.send(frames.encode("control", "{}", id="info", operation="info"))
        reply = None
        with suppress(TimeoutError):  # a frozen runtime's socket still accepts
            reply = await asyncio.wait_for(wire.receive(), _GREETING_WAIT_S)
        if reply is None:
            wire.close()
            raise ConnectionResetError
        info = decode_result(frames.decode(reply).body)
        writable = info["write_roots"] or ["/"]
        loosens_roots = settings.write_roots and not all(covers(settings.write_roots, at) for at in writable)
        if not info["readonly"] and (settings.readonly or loosens_roots):
            wire.close()
            raise UserError(
                "A runtime is already running without your readonly or write_roots setting. Restart it with "
                "that setting, or give this one its own HERDR_MCP_CONFIG_DIR."
            )
        wire.send(frames.encode("attach", role=via, roots=settings.roots))
        return cls(settings, wire, info, via)

    def bypass_socket(self, runtime: "Runtime") -> None:
        """Hand frames straight to a runtime in this process. The socket still says when it stops."""
        from herdr_mcp.runtime.doors.connection import PrivateConnection

        self._own_info = runtime.info
        self._direct = PrivateConnection(runtime.pipeline, runtime.registry, runtime.info, self._take)
        self._attach()

    def use(self, settings: Settings) -> None:
        """Take up settings that were read again, so that a root which the owner removed is gone here too."""
        before, self._settings = self._settings, settings
        if settings.roots != before.roots:
            self._attach()

    def _attach(self) -> None:
        header = {"role": self._via, "roots": self._settings.roots}
        if self._direct:
            self._direct.received(Frame({"t": "attach", **header}))
        # Roots from the settings file are the runtime's own, and `root remove` must reach them.
        hosting = self._direct is not None and not _has_saved_roots(self._settings)
        self._wire.send(frames.encode("attach", **header, hosting=hosting))

    def _way_in(self) -> Callable[[Frame], None]:
        """Choose how to send a frame. A runtime that is stopping gets none once its socket has closed."""
        if self._direct and self._own_info and not self._own_info["draining"]:
            return self._direct.received
        return lambda frame: self._wire.send(frames.encode(frame.kind, frame.body, **frame.header))

    def _take(self, text: str) -> None:
        frame = frames.decode(text)
        answer, _, progress = self._waiting.get(frame.header.get("id", ""), (None, None, None))
        if frame.kind == "progress" and progress:
            progress(frame.header["message"])
        elif frame.kind == "result" and answer and not answer.done():
            answer.set_result(frame.body)

    async def _expire_overdue(self) -> None:
        """Fail overdue calls, which the private socket leaves to us. A sweep costs less than a timer each."""
        waited: dict[str, float] = {}
        while True:
            await asyncio.sleep(_OVERDUE_CHECK_S)
            waited = {key: waited.get(key, -_OVERDUE_CHECK_S) + _OVERDUE_CHECK_S for key in self._waiting}
            for request_id, (answer, asked, _) in list(self._waiting.items()):
                watching = 0 if asked.tool.startswith("herdr_") else self._settings.watch_window
                if waited[request_id] >= self._settings.call_timeout + watching and not answer.done():
                    answer.set_result(_unknown("timeout", "The call ran out of time.", request_id, asked))
                    self._way_in()(Frame({"t": "cancel", "id": request_id}))

    async def _receive(self) -> None:
        expiring = asyncio.create_task(self._expire_overdue())
        try:
            while (text := await self._wire.receive()) is not None:
                self._take(text)
        finally:
            expiring.cancel()
            self._wire.close()
            if self._direct:
                self._direct.closed()
            for answer, _, _ in self._waiting.values():
                if not answer.done():
                    answer.set_result(None)

    async def run(self, asked: ToolRequest, progress: Progress | None) -> str:
        changes = effect_of(asked.tool, asked.arguments).changes
        now_ms = int(time.time() * 1000)
        request_id = str(RequestId(LOCAL_DEVICE, self._journal_id, now_ms, changes, secrets.token_hex(8)))
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._waiting[request_id] = _Pending(answer, asked, progress)
        send, header = self._way_in(), {"id": request_id, "tool": asked.tool, "progress": bool(progress)}
        send(Frame({"t": "call", "chat_id": asked.chat_id, **header}, compact_json(asked.arguments)))
        try:
            result = await answer
        except asyncio.CancelledError:
            send(Frame({"t": "cancel", "id": request_id}))
            raise
        finally:
            del self._waiting[request_id]
        return result or _unknown(
            "runtime_lost", "The runtime stopped before it answered.", request_id, asked
        )


def _unknown(code: str, message: str, request_id: str, asked: ToolRequest) -> str:
    changes = effect_of(asked.tool, asked.arguments).changes
    return encode_result(delivery.delivery_unknown(code, message, request_id, changes=changes))


def _has_saved_roots(settings: Settings) -> bool:
    return settings.sources.get("roots") == str(config_path(settings.home))


def _for_everyone(settings: Settings) -> Settings:
    """Drop the roots named for this client alone, since other clients and the Link will attach too."""
    return settings if _has_saved_roots(settings) else replace(settings, roots=())


class Backend:
    """Sends calls to the runtime. Even its own gets frames, so calls fare the same whoever runs it."""

    def __init__(self, settings: Settings, *, via: str = "stdio") -> None:
        self._via = via  # the door, for the audit log
        self._settings = settings
        self._attached: _Attached | None = None
        self._own: asyncio.Task[None] | None = None
        self._own_runtime: Runtime | None = None
        self._connecting = asyncio.Lock()

    async def run(self, asked: ToolRequest, progress: Progress | None) -> str:
        """Make a call and return its encoded result."""
        try:
            attached = await self.connect()
        except UserError as error:
            return encode_result(delivery.unreachable("runtime_unavailable", str(error)))
        return await attached.run(asked, progress)

    async def attach_if_running(self) -> None:
        """Make the quick checks, so that a server that can't work fails before it lists any tools."""
        check_prerequisites(self._settings)
        with suppress(OSError):
            self._attached = await _Attached.connect(self._settings, self._via)

    async def connect(self) -> _Attached:
        """Return the connection to the runtime, starting one in this process if there is none."""
        async with self._connecting:
            if self._attached is None or self._attached.task.done():
                self._settings = reloaded(self._settings)
                self._attached = await self._find_or_start(_SUCCESSOR_WAIT_S if self._attached else 0)
            else:
                with suppress(UserError):  # the owner is in the middle of editing them
                    self._settings = reloaded(self._settings)
                self._attached.use(self._settings)
            return self._attached

    async def _find_or_start(self, patience: float) -> _Attached:
        """Attach to a runtime, becoming it if none has appeared within `patience` seconds."""
        started = time.monotonic()
        while (waited := time.monotonic() - started) < _CONNECT_WAIT_S:
            with suppress(OSError):
                attached = await _Attached.connect(self._settings, self._via)
                if self._own_runtime:
                    attached.bypass_socket(self._own_runtime)
                return attached
            if self._own and self._own.done():
                ended, self._own = self._own, None
                with suppress(AlreadyRunning):
                    ended.result()
            if self._own is None and waited >= patience:
                self._own = asyncio.create_task(self._be_the_runtime())
            await asyncio.sleep(_RETRY_S)
        raise UserError("A runtime holds this settings folder but doesn't answer; see `herdr-mcp doctor`.")

    async def _be_the_runtime(self) -> None:
        asked_to_leave = asyncio.Event()

        async def step_aside(_: Json) -> Json:
            asked_to_leave.set()
            return {}

        server = await asyncio.to_thread(importlib.import_module, "herdr_mcp.runtime.server")
        settings = reloaded(self._settings)  # the wait for a successor was long
        if self._attached:
            settings = no_looser(settings, self._attached.unsaved_limits)
        async with server.run_runtime(_for_everyone(settings), http=False) as running:
            controls = running.runtime.registry.controls
            controls["step_aside"] = step_aside
            self._own_runtime = running.runtime
            try:
                await asked_to_leave.wait()
                await controls["drain"]({})
            finally:
                self._own_runtime = None

    async def aclose(self) -> None:
        for task in (self._own, self._attached and self._attached.task):
            if task:
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)
