"""Streamable HTTP without sessions: from one POST to its reply. The edge and the local door share it."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import NamedTuple

from herdr_mcp.contract import rpc
from herdr_mcp.contract.catalog import tool_names
from herdr_mcp.contract.rpc import Message, RpcError

Progress = Callable[[str], None]
# Gives the whole JSON-RPC response, or raises RpcError. It is cancelled when the client leaves.
Answer = Callable[[Message, Progress | None], Awaitable[str]]

_JSON = {"content-type": "application/json"}
_EVENTS = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}
_MAX_QUEUED_NOTIFICATIONS = 64


class Reply(NamedTuple):
    """An HTTP response, whose body is either `body` or the chunks of `stream`."""

    status: int
    body: str
    headers: dict[str, str]
    stream: AsyncGenerator[str, None] | None = None


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Reply:
    """Make an HTTP reply that holds an "invalid request" error."""
    return Reply(status, RpcError(rpc.INVALID_REQUEST, message).response(), {**_JSON, **(headers or {})})


async def reply_to(method: str, headers: Mapping[str, str], body: bytes, answer: Answer) -> Reply:
    """Answer one HTTP request, putting each message in it to `answer`."""
    if method != "POST":
        return refusal(405, "This endpoint has no sessions or streams to open; use POST", {"allow": "POST"})
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        return refusal(415, "Content-Type must be application/json")
    try:
        data = rpc.load(body)
        if isinstance(data, list):
            items = rpc.batch_items(data, headers.get("mcp-protocol-version"))
            text = await answer_batch(items, headers, answer)
            return Reply(200, text, dict(_JSON)) if text else Reply(202, "", {})
        message = rpc.parse(data, headers)
    except RpcError as error:
        return Reply(400, error.response(), dict(_JSON))
    if message.id is None:
        return Reply(202, "", {})
    if _reports_progress(message) and "text/event-stream" in headers.get("accept", ""):
        return Reply(200, "", dict(_EVENTS), _events(message, answer))
    try:
        return Reply(200, await answer(message, None), dict(_JSON))
    except RpcError as error:
        statuses = {rpc.METHOD_NOT_FOUND: 404, rpc.INVALID_PARAMS: 400} if message.modern else {}
        return Reply(statuses.get(error.code, 200), error.response(message.id), dict(_JSON))


async def answer_batch(items: list[object], headers: Mapping[str, str] | None, answer: Answer) -> str:
    """Answer a batch's messages. The text is empty when it held no request."""

    async def one(item: object) -> str:
        try:
            message = rpc.parse(item, headers)
        except RpcError as error:
            return error.response()
        return "" if message.id is None else await answer_one(message, answer, None)

    responses = [text for text in await asyncio.gather(*map(one, items)) if text]
    return f"[{','.join(responses)}]" if responses else ""


async def answer_one(message: Message, answer: Answer, notify: Callable[[str], None] | None) -> str:
    """Return one message's response, error or not. `notify` gets progress if the client asked for it."""
    token, steps = message.progress_token, itertools.count(1)

    def progress(text: str) -> None:
        if notify:
            notify(rpc.progress_notification(token, next(steps), text))

    try:
        return await answer(message, None if notify is None or token is None else progress)
    except RpcError as error:
        return error.response(message.id)


def _reports_progress(message: Message) -> bool:
    """Tell whether a call streams progress, which only the conversational tools do.

    The rest get plain JSON, which is quicker and has no cap on an event's size.
    """
    name = message.params.get("name")
    return message.progress_token is not None and isinstance(name, str) and name in tool_names("agents")


async def _events(message: Message, answer: Answer) -> AsyncGenerator[str, None]:
    queue: asyncio.Queue[str | None] = asyncio.Queue()

    def notify(text: str) -> None:
        if queue.qsize() < _MAX_QUEUED_NOTIFICATIONS:
            queue.put_nowait(text)

    task = asyncio.ensure_future(answer_one(message, answer, notify))
    task.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while (text := await queue.get()) is not None:
            yield f"event: message\ndata: {text}\n\n"
        yield f"event: message\ndata: {task.result()}\n\n"
    finally:
        task.cancel()
