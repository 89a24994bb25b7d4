import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.edges import KINDS, start_edge
from tests.support.memory_edge import MemoryEdge
from tests.support.tls import Authority


class Site:
    """An https server of client metadata documents. `pages` maps a path to (status, headers, body)."""

    def __init__(self, authority):
        self.pages, self.visits = {}, []
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                site.visits.append(self.path)
                status, headers, body = site.pages.get(self.path, (404, {}, b""))
                self.send_response(status)
                for name, value in (headers | {"content-length": len(body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        context = authority.server_context("127.0.0.1")
        self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.authority = f"127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def publish(self, path, document, headers=None):
        url = f"https://{self.authority}{path}"
        self.pages[path] = (200, headers or {}, json.dumps({"client_id": url} | document).encode())
        return url

    def close(self):
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def site(authority):
    """Listed in the edge's `outbound_allow`."""
    served = Site(authority)
    yield served
    served.close()


@pytest.fixture
def unlisted_site(authority):
    served = Site(authority)
    yield served
    served.close()


@pytest.fixture(scope="session")
def shared_edge(site, authority):
    """One edge of each kind for all the files that a pytest process runs, since workerd is slow to boot."""
    started = {}
    with ExitStack() as stack:

        def get(kind):
            if kind not in started:
                settings = {"outbound_allow": site.authority, "ca_file": authority.file}
                started[kind] = stack.enter_context(start_edge(kind, **settings))
            return started[kind]

        yield get


@pytest.fixture(params=KINDS)
def edge(request, shared_edge):
    running = shared_edge(request.param)
    yield running
    running.admin("POST", "/admin/approvals/clear").expect()
    assert "request failed" not in running.log


@pytest.fixture
def memory():
    with MemoryEdge() as created:
        yield created
        assert not [fields for event, fields in created.host.events if event == "request failed"]
