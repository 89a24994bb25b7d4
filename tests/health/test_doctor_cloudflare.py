"""What stands before a Worker: Cloudflare's error pages, and a zone that blocks AI agents."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from herdr_mcp.net.cloudflare_pages import page_error
from tests.health.verdicts import doctor, status
from tests.support.chain import Workstation
from tests.support.edges import start_edge
from tests.support.home import until
from tests.support.oauth_client import send

HTML = '<h1><span class="cf-error-type">Error</span>\n  <span class="cf-error-code">{}</span></h1>'


class Zone(BaseHTTPRequestHandler):
    """Passes requests on to `server.edge`, unless `server.refusal(user_agent)` gives a status and a body."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if refusal := self.server.refusal(self.headers.get("user-agent", "")):
            code, headers, content = refusal[0], {"content-length": len(refusal[1])}, refusal[1].encode()
        else:
            reply = send(self.command, self.server.edge + self.path, dict(self.headers), body or None)
            code, headers, content = reply.status, reply.headers, reply.body
        self.send_response_only(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = answer
    protocol_version = "HTTP/1.1"


@pytest.fixture
def zone(home):
    with start_edge("server") as edge, ThreadingHTTPServer(("127.0.0.1", 0), Zone) as server:
        server.edge = edge.origin
        edge.enrol(home, origin=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("error code: 1027", "worker_over_quota"),
        (HTML.format(1101), "worker_crashed"),
        ('<span data-translate="error">Error</span>\n<span>1102</span>', "worker_over_limit"),
        ('{"title":"Worker threw exception","error_code":1101}', "worker_crashed"),
        ("error code: 1020", None),
        ("Room 1101 is booked", None),
    ],
)
def test_a_page_is_known_in_each_of_its_forms(body, code):
    assert getattr(page_error(500, body.encode()), "code", None) == code


def test_the_link_and_doctor_explain_cloudflares_page(home, zone):
    zone.refusal = lambda _agent: (429, HTML.format(1027))
    Workstation(home, home.repository()).start_runtime()
    home.start("link", "run")
    until(lambda: "worker_over_quota" in status(home).failures)
    assert "00:00 UTC" in doctor(home).blames("edge", "worker_over_quota")


def test_a_zone_that_blocks_an_ai_agent_is_noticed(home, zone):
    zone.refusal = lambda agent: "Claude-User" in agent and (403, "Your request was blocked.")
    words = doctor(home).words("ai_agents_blocked")
    assert "Claude-User" in words and "ChatGPT-User" not in words and "Block AI bots" in words
