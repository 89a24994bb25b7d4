"""Values across the border with JavaScript. Each crossing costs, so a structure goes as one JSON text."""

import json
from typing import Any

from js import JSON, Object


def plain_to_js(value: object) -> Any:
    return JSON.parse(json.dumps(value))


def plain_from_js(value: Any) -> Any:
    return json.loads(JSON.stringify(value))


def headers_from_js(headers: Any) -> dict[str, str]:
    found: dict[str, str] = plain_from_js(Object.fromEntries(headers))
    return found


async def read_bounded(stream: Any, max_bytes: int) -> bytes | None:
    """Read all of a ReadableStream (or of null), or None once it proves too long, leaving the rest unread."""
    if not stream:
        return b""
    reader = stream.getReader()
    body = bytearray()
    while not (chunk := await reader.read()).done:
        body += chunk.value.to_bytes()
        if len(body) > max_bytes:
            reader.releaseLock()
            return None
    return bytes(body)
