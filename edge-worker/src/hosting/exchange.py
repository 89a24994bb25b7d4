"""One HTTP exchange: the runtime's Request in, the edge's Response out."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from js import Object, ReadableStream, WritableStream
from js import Response as JsResponse
from pyodide.ffi import create_proxy, to_js

from herdr_mcp.edge.ports import Request, Response
from hosting.convert import headers_from_js, plain_to_js, read_bounded


def read_head(incoming: Any) -> Request:
    """Convert the request without its body."""
    headers = headers_from_js(incoming.headers)
    scheme, _, rest = incoming.url.partition("://")
    host, _, target = rest.partition("/")
    path, _, query = target.partition("?")
    address = headers.get("cf-connecting-ip", "unknown")  # Cloudflare overwrites what a client sends
    return Request(incoming.method, f"{scheme}://{host}".lower(), f"/{path}", query, headers, b"", address)


def declared_length(request: Request) -> int | None:
    declared = request.headers.get("content-length", "")
    return int(declared) if declared.isdecimal() and "transfer-encoding" not in request.headers else None


async def read_body(incoming: Any, length: int | None, limit: int) -> bytes | None:
    """Read the body, or return None if it is too long."""
    if length is None:
        return await read_bounded(incoming.body, limit)
    return (await incoming.arrayBuffer()).to_bytes() if length <= limit else None


async def discard_body(incoming: Any) -> None:
    """Read the body and drop it.

    Otherwise a client that is still sending would see a broken connection instead of its refusal.
    """
    if incoming.body:
        await incoming.body.pipeTo(WritableStream.new())


def _respond(body: Any, response: Response) -> Any:
    return JsResponse.new(body, plain_to_js({"status": response.status, "headers": response.headers}))


def whole_response(response: Response) -> Any:
    # Bytes cross in one copy; text would cross a character at a time.
    body = response.body.encode() if isinstance(response.body, str) else response.body
    return _respond(to_js(body) if body else None, response)


def streamed_response(
    response: Response, chunks: AsyncGenerator[str, None]
) -> tuple[Any, asyncio.Task[None]]:
    """Make the response and the task that feeds it.

    A write to a client that has left would never return, so chunks are queued instead; the edge's own
    deadline bounds the queue.
    """
    controllers: list[Any] = []
    wanted = True

    async def pump() -> None:
        async with aclosing(chunks):
            async for chunk in chunks:
                controllers[0].enqueue(to_js(chunk.encode()))

    def unwanted(_reason: object = None) -> None:
        nonlocal wanted
        wanted = False
        task.cancel()

    def finish(_task: object) -> None:
        if wanted:
            controllers[0].close()
        start.destroy()
        cancel.destroy()

    start, cancel = create_proxy(controllers.append), create_proxy(unwanted)
    stream = ReadableStream.new(to_js({"start": start, "cancel": cancel}, dict_converter=Object.fromEntries))
    task = asyncio.ensure_future(pump())
    task.add_done_callback(finish)
    return _respond(stream, response), task
