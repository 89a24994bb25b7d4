"""MCP over plain HTTP, for what the SDK's client won't do: send nonsense, or hang up."""

import http.client
import json
import socket
import struct
from contextlib import suppress
from urllib.parse import urlsplit

from tests.support.home import PATIENCE

MODERN = "2026-07-28"
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
}


def request(method, params=None, *, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}


def tool_call(tool, **arguments):
    return request("tools/call", {"name": tool, "arguments": arguments})


def payload(response):
    return json.loads(response["result"]["content"][0]["text"])


class RawMcp:
    def __init__(self, url, token):
        self.url = urlsplit(url)
        self.headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        if token:
            self.headers["authorization"] = f"Bearer {token}"

    def begin(self, message, headers=None, *, method="POST", path=None):
        """Send it, and return the connection with its answer unread."""
        connection = http.client.HTTPConnection(self.url.netloc, timeout=PATIENCE)
        body = message if message is None or isinstance(message, bytes) else json.dumps(message).encode()
        with suppress(
            BrokenPipeError, ConnectionResetError
        ):  # if refused early, the answer may still be read
            connection.request(method, path or self.url.path, body, self.headers | (headers or {}))
        return connection

    def send(self, message, headers=None, **options):
        """The status and the parsed body."""
        return finish(self.begin(message, headers, **options))

    def call(self, tool, /, **arguments):
        status, response = self.send(tool_call(tool, **arguments))
        assert status == 200, response
        return payload(response)

    def status(self, **params):
        answer = self.call("herdr_call", method="herdr_mcp.request.status", params=params)
        return answer["result"] if answer["ok"] else answer


def finish(connection):
    try:
        response = connection.getresponse()
        body = response.read()
        return response.status, json.loads(body) if body else None
    finally:
        connection.close()


def hang_up(connection):
    """With a reset, since workerd takes a polite close for a client that is still listening."""
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()
