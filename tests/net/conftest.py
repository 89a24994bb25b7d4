import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from herdr_mcp.core.settings import Settings
from tests.support.proxies import install_scutil
from tests.support.tls import Authority, TlsFront


class Site(BaseHTTPRequestHandler):
    """Echoes the request as JSON, unless `server.answers` has raw bytes for its path."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = {"method": self.command, "target": self.path, "headers": headers, "body": body.decode()}
        self.server.requests.append(seen)
        echo = b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(seen | {"service": "herdr-mcp-edge"}).encode()
        self.wfile.write(self.server.answers.get(self.path, echo))

    do_GET = do_POST = answer


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.requests, server.answers = [], {}
        server.origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def front(site, authority):
    with TlsFront(authority, site.server_port) as created:
        yield created


@pytest.fixture
def settings(tmp_path, authority):
    return lambda **values: Settings(**{"home": tmp_path, "link_ca_file": str(authority.file)} | values)


@pytest.fixture(autouse=True)
def scutil(tmp_path, monkeypatch):
    """Sets the system's proxy settings. They start empty, so that no test finds a developer's own."""
    monkeypatch.setenv("PATH", f"{install_scutil(tmp_path / 'tools')}:{os.environ['PATH']}")
    return lambda **values: install_scutil(tmp_path / "tools", **values)
