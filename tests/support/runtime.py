"""A real runtime in its own process, and the official MCP client made callable from plain tests."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from herdr_mcp.core.settings import Settings
from herdr_mcp.core.tokens import owner_token


def payload_of(result):
    payload = json.loads(result.content[0].text)
    assert result.is_error is not payload["ok"]
    return payload


class McpClient:
    """`with McpClient(...) as mcp`. It takes what the SDK's Client takes, and threads may share it."""

    def __init__(self, server, **options):
        self._client = Client(server, **options)
        self._stack = ExitStack()

    @classmethod
    def over_http(cls, url, token, headers=None, **options):
        http = create_mcp_http_client(headers={"Authorization": f"Bearer {token}", **(headers or {})})
        http.timeout = 180
        return cls(streamable_http_client(url, http_client=http), **options)

    def __enter__(self):
        with self._stack as stack:
            self.portal = stack.enter_context(start_blocking_portal())
            self.sdk = stack.enter_context(self.portal.wrap_async_context_manager(self._client))
            self._pool = stack.enter_context(ThreadPoolExecutor(64))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def tools(self):
        return self.portal.call(self.sdk.list_tools).tools

    def result(self, tool, arguments, **options):
        """The SDK's CallToolResult, with all its content blocks. `progress_callback` is an option."""
        return self.portal.call(lambda: self.sdk.call_tool(tool, arguments, **options))

    def call(self, tool, /, **arguments):
        """The result's JSON object, whether it failed or not."""
        return payload_of(self.result(tool, arguments))

    def ok(self, tool, /, **arguments):
        payload = self.call(tool, **arguments)
        assert payload["ok"], payload
        return payload

    def method(self, name, /, **params):
        """`result` of a herdr_call that must succeed."""
        return self.ok("herdr_call", method=name, params=json.dumps(params))["result"]

    def later(self, tool, /, **arguments):
        """Start a call and return its Future."""
        return self._pool.submit(self.call, tool, **arguments)


class ServedRuntime:
    """`with ServedRuntime(home, root) as runtime: runtime.mcp.ok("herdr_inspect")`."""

    def __init__(self, home, *roots, env=None, args=()):
        self.home = home
        self._args = [*(part for root in roots for part in ("--root", root)), *args]
        self._env = env or {}
        self._stack = ExitStack()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.process = self.home.start("serve", "--json", *self._args, env=self._env)
        self.url = self.process.first_json()["local_mcp_url"]
        self.token = owner_token(Settings(home=self.home.config))
        self.mcp = self.client()

    def client(self, token=None, path="/mcp", headers=None, **options):
        """A further client, closed when the runtime stops."""
        url = self.url.removesuffix("/mcp") + path
        return self._stack.enter_context(McpClient.over_http(url, token or self.token, headers, **options))

    def limited_client(self, scopes, roots=(), **options):
        flags = [*(f"--scope={scope}" for scope in scopes), *(f"--root={root}" for root in roots)]
        return self.client(self.home.json("token", "create", *flags)["token"], **options)

    def stop(self):
        self._stack.close()
        self.process.stop()

    def kill(self):
        """SIGKILL. Call `start` to bring it back, with a new `mcp`."""
        self.process.kill()
        try:  # noqa: SIM105
            self._stack.close()
        except Exception:
            pass  # a call was cut off
