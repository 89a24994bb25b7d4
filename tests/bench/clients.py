"""The least that an MCP client can be, used for every contender. `seconds` is the last exchange's time,
from the first byte sent to the last received; encoding, parsing and checking are outside it."""

import itertools
import json
import socket
import subprocess
import time
from urllib.parse import urlsplit

from tests.support.home import PATIENCE

PROTOCOL = "2025-11-25"


class Client:
    def __init__(self):
        self.seconds = 0.0
        self._ids = itertools.count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def initialize(self):
        about = {"name": "bench", "version": "1"}
        hello = self.ask("initialize", {"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": about})
        self.instructions = hello.get("instructions", "")
        self.notify(b'{"jsonrpc":"2.0","method":"notifications/initialized"}')
        return self

    def ask(self, method, params):
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        answer = json.loads(self.exchange(json.dumps(message).encode()))
        assert answer.get("id") == message["id"] and "result" in answer, str(answer)[:1000]
        return answer["result"]

    def result(self, tool, /, **arguments):
        result = self.ask("tools/call", {"name": tool, "arguments": arguments})
        assert not result.get("isError"), str(result)[:1000]
        return result

    def ok(self, tool, /, **arguments):
        """The payload of one of our tools, which must succeed."""
        return json.loads(self.result(tool, **arguments)["content"][0]["text"])

    def call(self, tool, /, **arguments):
        """The payload of one of our tools, whether it failed or not."""
        return json.loads(
            self.ask("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"]
        )


class StdioClient(Client):
    def __init__(self, argv, env):
        super().__init__()
        pipe = subprocess.PIPE
        self._server = subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)

    def notify(self, message):
        self._server.stdin.write(message + b"\n")
        self._server.stdin.flush()

    def exchange(self, message):
        started = time.perf_counter()
        self.notify(message)
        for line in self._server.stdout:
            self.seconds = time.perf_counter() - started
            if "method" not in json.loads(line):  # some servers send their log as notifications
                return line
        raise AssertionError(f"{self._server.args} has ended")

    def close(self):
        self._server.terminate()
        self._server.communicate()


class HttpClient(Client):
    """Keeps its connection for as long as the server does."""

    def __init__(self, url, token):
        super().__init__()
        address = urlsplit(url)
        assert address.hostname == "127.0.0.1", url
        self._address = address.hostname, address.port
        self._socket = self._incoming = None
        self._head = (
            f"POST {address.path} HTTP/1.1\r\nHost: {address.netloc}\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {PROTOCOL}\r\n"
        ).encode()

    def exchange(self, message):
        request = b"%sContent-Length: %d\r\n\r\n%s" % (self._head, len(message), message)
        started = time.perf_counter()
        if self._socket is None:
            self._socket = socket.create_connection(self._address, PATIENCE)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._incoming = self._socket.makefile("rb", 65536)
        self._socket.sendall(request)
        status, headers = self._incoming.readline(), {}
        while line := self._incoming.readline().strip():
            name, _, value = line.lower().partition(b": ")
            headers[name] = value
        if b"transfer-encoding" in headers:
            body = b"".join(self._chunks())
        else:
            body = self._incoming.read(int(headers.get(b"content-length", 0)))
        self.seconds = time.perf_counter() - started
        if status.startswith(b"HTTP/1.0") or headers.get(b"connection") == b"close":
            self.close()
        assert status[9:12] in (b"200", b"202"), (status, body[:1000])
        return body

    notify = exchange

    def _chunks(self):
        while size := int(self._incoming.readline(), 16):
            yield self._incoming.read(size)
            self._incoming.readline()
        self._incoming.readline()

    def close(self):
        if self._socket:
            self._incoming.close()
            self._socket.close()
            self._socket = None
