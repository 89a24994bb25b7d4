"""Saving a chat's attachment with herdr_fs_write."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.home import Home
from tests.support.runtime import ServedRuntime
from tests.support.tls import Authority

BINARY = bytes(range(256))


class Store(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.headers["host"].partition(":")[0], self.path))
        other_name = f"https://localhost:{self.server.server_port}/file"
        location = {"/moved": "/file", "/loop": "/loop", "/elsewhere": other_name}.get(self.path)
        self.send_response(302 if location else 200)
        self.send_header("location", location or "")
        self.end_headers()
        self.wfile.write(BINARY)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def served():
    with Home() as home, ThreadingHTTPServer(("127.0.0.1", 0), Store) as store:
        authority = Authority(home.path)
        store.socket = authority.server_context("127.0.0.1").wrap_socket(store.socket, server_side=True)
        store.asked, address = [], f"127.0.0.1:{store.server_port}"
        threading.Thread(target=store.serve_forever, args=(0.02,)).start()
        env = {"HERDR_MCP_OUTBOUND_ALLOW": address, "HERDR_LINK_CA_FILE": str(authority.file)}
        (home.path / "code").mkdir()
        try:
            with ServedRuntime(home, home.path / "code", env=env) as runtime:
                runtime.root, runtime.store, runtime.origin = home.path / "code", store, f"https://{address}"
                yield runtime
        finally:
            store.shutdown()


def save(served, path, address, **more):
    file = {"download_url": served.origin + address, "file_id": "file_1", "file_name": "../x"}
    return served.mcp.call("herdr_fs_write", path=str(path), file=file, **more)


def test_the_tool_declares_an_attachment_as_chatgpt_requires(mcp):
    (tool,) = (tool for tool in mcp.tools() if tool.name == "herdr_fs_write")
    file = tool.input_schema["properties"]["file"]
    assert tool.meta["openai/fileParams"] == ["file"]
    assert file["required"] == ["download_url", "file_id"]
    types = {name: field["type"] for name, field in file["properties"].items()}
    assert types == dict.fromkeys(["download_url", "file_id", "mime_type", "file_name"], "string")


def test_an_attachment_is_saved_as_it_is_after_a_redirect_and_can_be_undone(served, folder):
    change = save(served, folder / "logo.png", "/moved", content="")["change_id"]
    assert (folder / "logo.png").read_bytes() == BINARY
    assert save(served, folder / "logo.png", "/file")["code"] == "file_exists"
    served.mcp.method("herdr_mcp.change.undo", change_id=change)
    assert list(folder.iterdir()) == []


def test_an_attachment_passes_the_guards_at_every_hop(served, folder):
    served.store.asked.clear()
    assert save(served, folder / ".env", "/file")["code"] == "secret_path_denied"
    assert save(served, folder / "a", "/file", content="too")["code"] == "invalid_params"
    assert save(served, folder / "a", "/elsewhere")["code"] == "url_not_allowed"
    assert served.store.asked == [("127.0.0.1", "/elsewhere")]
    assert save(served, folder / "a", "/loop")["code"] == "artifact_unavailable"
    assert list(folder.iterdir()) == []
