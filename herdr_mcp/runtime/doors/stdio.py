"""`serve --stdio`: MCP as lines on standard input and output, for the owner."""

import asyncio
import os
import stat
from collections.abc import Callable
from contextlib import aclosing

from herdr_mcp.contract import rpc
from herdr_mcp.contract.limits import MAX_BODY_BYTES
from herdr_mcp.contract.rpc import Message, RpcError
from herdr_mcp.contract.rpc_calls import answer_locally
from herdr_mcp.contract.rpc_http import Progress, answer_batch, answer_one
from herdr_mcp.core.settings import Settings
from herdr_mcp.runtime.doors.stdio_backend import Backend

_READ_BYTES = 64 * 1024


async def serve_stdio(settings: Settings, catalog: str) -> None:
    """Serve until standard input ends and what it asked has been answered.

    Only calls wait for a runtime to start. Codex begins its first turn without a server that is slow to list
    its tools.
    """
    write = await _take_stdout()
    backend = Backend(settings)
    tasks: set[asyncio.Task[None]] = set()
    by_id: dict[rpc.MessageId, asyncio.Task[None]] = {}

    async def answer(message: Message, progress: Progress | None) -> str:
        return await answer_locally(message, catalog, lambda asked: backend.run(asked, progress))

    async def respond(request: Message | list[object]) -> None:
        if isinstance(request, list):
            text = await answer_batch(request, None, answer)
        else:
            try:
                text = await answer_one(request, answer, write)
            finally:
                by_id.pop(request.id, None)
        if text:
            write(text)

    def receive(line: bytes | None) -> None:
        if line is None:
            raise RpcError(rpc.INVALID_REQUEST, f"The message is over {MAX_BODY_BYTES >> 20} MiB")
        data = rpc.load(line)
        request = rpc.batch_items(data, None) if isinstance(data, list) else rpc.parse(data, None)
        if isinstance(request, Message) and request.id is None:
            cancelled = (
                request.params.get("requestId") if request.method == "notifications/cancelled" else None
            )
            if isinstance(cancelled, str | int) and cancelled in by_id:
                by_id.pop(cancelled).cancel()
            return
        task = asyncio.create_task(respond(request))
        tasks.add(task)
        task.add_done_callback(tasks.discard)
        if isinstance(request, Message):
            by_id[request.id] = task

    def receive_or_refuse(line: bytes | None) -> None:
        try:
            receive(line)
        except RpcError as error:
            write(error.response())

    async with aclosing(backend):
        await backend.attach_if_running()
        await asyncio.gather(backend.connect(), _read_lines(receive_or_refuse))
        await asyncio.gather(*tasks, return_exceptions=True)
        while write.unsent():
            await asyncio.sleep(0.01)


class _Output:
    def __init__(self, send: Callable[[bytes], object], unsent: Callable[[], int]) -> None:
        self._send = send
        self.unsent = unsent

    def __call__(self, text: str) -> None:
        self._send(f"{text}\n".encode())


async def _take_stdout() -> _Output:
    """Reserve standard output for MCP.

    Afterwards a stray print lands on standard error, and a client that stops reading stalls no other.
    """
    file = open(os.dup(1), "wb", buffering=0)  # noqa: SIM115
    os.dup2(2, 1)
    mode = os.fstat(file.fileno()).st_mode
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return _Output(file.write, int)
    transport, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, file)
    return _Output(transport.write, transport.get_write_buffer_size)


async def _read_lines(receive: Callable[[bytes | None], None]) -> None:
    """Pass on each line that isn't blank, or None for one too long, which is dropped as it arrives."""
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[None] = loop.create_future()
    pieces: list[bytes] = []
    size = 0

    def read() -> None:
        nonlocal pieces, size
        try:
            chunk = os.read(0, _READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        *complete, rest = (chunk or b"\n").split(b"\n")
        for piece in complete:
            if size + len(piece) > MAX_BODY_BYTES:
                receive(None)
            elif line := b"".join((*pieces, piece)).strip():
                receive(line)
            pieces, size = [], 0
        size += len(rest)
        if size <= MAX_BODY_BYTES:
            pieces.append(rest)
        if not chunk and not ended.done():
            ended.set_result(None)

    try:
        loop.add_reader(0, read)
    except OSError:  # a file can't be waited on, and needn't be
        while not ended.done():
            read()
        return
    try:
        await ended
    finally:
        loop.remove_reader(0)
