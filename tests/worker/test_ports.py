"""Each port of the edge, on real workerd."""

import http.client
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from herdr_mcp.contract import frames, limits
from tests.support.home import PATIENCE, until
from tests.support.workerd import Workerd, reset_on_close

PROBE = {"python_modules/herdr_mcp/edge/app.py": Path(__file__).with_name("probe_edge.py").read_bytes()}


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path == "/silent":
            self.rfile.read(1)  # until the Worker gives up
            return
        self.send_response(302 if self.path == "/moved" else 200)
        self.send_header("Location", "/page")
        self.send_header("X-From", "pages")
        self.end_headers()
        self.wfile.write(b"x" * 1001 if self.path == "/long" else b"hello")

    def log_message(self, *_):
        pass


def serve_pages():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


allowed = pytest.fixture(scope="module", name="allowed")(serve_pages)
unlisted = pytest.fixture(scope="module", name="unlisted")(serve_pages)


@pytest.fixture(scope="module")
def worker(allowed):
    variables = {"HERDR_MCP_OUTBOUND_ALLOW": f"other.test:1, 127.0.0.1:{allowed.server_port}"}
    with Workerd(variables, artifacts=True, files=PROBE) as started:
        yield started
        assert "Traceback" not in started.log
        assert "destroyed" not in started.log


def send(worker, path, body=None, method="POST", headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", worker.port, timeout=PATIENCE)
    connection.request(method, path, body, headers or {})
    return connection


def ask(worker, name, **arguments):
    response = send(worker, f"/{name}", json.dumps(arguments)).getresponse()
    assert response.status == 200, response.read()
    return json.load(response)


def link(worker, query=""):
    return connect(f"ws://127.0.0.1:{worker.port}/link{query}", proxy=None, open_timeout=PATIENCE)


def test_a_request_arrives_as_it_was_sent(worker):
    seen = json.load(
        send(worker, "/echo/a%2Fb?x=%20&y=?", b"\xff\0", "PROPFIND", {"X-Odd": "1"}).getresponse()
    )
    assert (seen["method"], seen["origin"], seen["length"]) == ("PROPFIND", worker.origin, 2)
    assert (seen["path"], seen["query"], seen["headers"]["x-odd"]) == ("/echo/a%2Fb", "x=%20&y=?", "1")
    assert send(worker, "/empty", method="GET").getresponse().status == 204


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:1", 200), ("localhost.invalid", 403), ("a.invalid", 403)]
)
def test_plain_http_is_for_loopback_only(worker, host, status):
    assert send(worker, "/echo", headers={"Host": host}).getresponse().status == status


def test_randomness_is_real_once_the_worker_runs(worker):
    assert len({ask(worker, "echo")["random"] for _ in range(3)}) == 3


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_is_taken_up_to_the_limit_and_no_further(worker, chunked):
    def post(size, path="/echo"):
        return send(worker, path, iter([b"x" * size]) if chunked else b"x" * size).getresponse()

    assert post(limits.MAX_BODY_BYTES + 1).status == 413
    assert post(1_000_000, "/echo?stranger").status == 401
    assert json.load(post(limits.MAX_BODY_BYTES))["length"] == limits.MAX_BODY_BYTES


def test_sql_keeps_values_and_undoes_a_failed_transaction(worker):
    ask(worker, "sql", query="CREATE TABLE kept (a TEXT, b INTEGER, c REAL, d TEXT, e INTEGER)")
    ask(
        worker,
        "sql",
        query="INSERT INTO kept VALUES (?, ?, ?, ?, ?)",
        params=["é😀", 2**53 - 1, 0.5, None, True],
    )
    row = {"a": "é😀", "b": 2**53 - 1, "c": 0.5, "d": None, "e": 1}
    assert ask(worker, "transaction", query="DELETE FROM kept", fail=True) == "undo it"
    assert ask(worker, "sql", query="SELECT * FROM kept") == [row]

    before = worker.counters()
    assert ask(worker, "transaction", query="DELETE FROM kept WHERE e = 1", fail=False) == {"kept": True}
    after = worker.counters()
    assert after["rows_written"] == before["rows_written"] + 1
    assert after["rows_read"] > before["rows_read"]


def test_a_timer_fires_and_a_cancelled_one_is_gone(worker):
    began = time.time() * 1000
    assert began - 1000 < ask(worker, "timers") < time.time() * 1000 + 1000
    assert worker.counters()["timers"] == 0


def test_a_stream_arrives_whole(worker):
    assert send(worker, "/stream").getresponse().read().decode() == "één\ntwo\n"


@pytest.mark.parametrize("route", ["hang", "stream"])
def test_a_client_that_leaves_cancels_its_handler(worker, route):
    connection = send(worker, f"/{route}", json.dumps({"name": route}))
    if route == "stream":
        response = connection.getresponse()
        assert response.readline().decode() == "één\n"
    until(lambda: f"{route} began" in ask(worker, "report")["events"])
    assert worker.counters()["timers"] == 1
    reset_on_close(connection.sock)
    connection.close()
    until(lambda: f"{route} ended" in ask(worker, "report")["events"])
    assert worker.counters()["timers"] == 0


def test_only_a_true_signature_verifies(worker):
    key = Ed25519PrivateKey.generate()
    public, signature = key.public_key().public_bytes_raw(), key.sign(b"text")
    cases = [(public, b"text", signature), (public, b"next", signature), (b"", b"text", signature)]
    cases += [(public, b"text", signature[:9]), (public[:31], b"", b"")]
    verdicts = [ask(worker, "verify", parts=[part.hex() for part in case]) for case in cases]
    assert verdicts == [True, False, False, False, False]


def test_a_fetch_is_bounded_and_follows_no_redirect(worker, allowed):
    base = f"http://127.0.0.1:{allowed.server_port}"
    assert ask(worker, "fetch", url=f"{base}/moved") == "the address redirects"
    assert allowed.asked == ["/moved"]
    assert ask(worker, "fetch", url=f"{base}/page") == [200, "pages", "hello"]
    assert "over 1000 bytes" in ask(worker, "fetch", url=f"{base}/long")
    assert "in time" in ask(worker, "fetch", url=f"{base}/silent", timeout_ms=50)
    assert "not a URL" in ask(worker, "fetch", url="no address")
    assert "without a login" in ask(worker, "fetch", url=base.replace("//", "//me:secret@"))
    assert worker.counters()["timers"] == 0


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "LOCALHOST.", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_an_address_that_is_not_public_is_never_fetched(worker, unlisted, host):
    for scheme in ("http", "https"):
        assert "not a public address" in ask(
            worker, "fetch", url=f"{scheme}://{host}:{unlisted.server_port}/"
        )
    assert unlisted.asked == []


def test_blobs_go_to_the_bucket(worker):
    assert ask(worker, "blobs") == [True, None]


def test_a_socket_handles_messages_in_order_and_reports_its_close(worker):
    with link(worker) as socket:
        assert socket.recv(PATIENCE) == "opened"
        socket.send("slow")
        socket.send("quick")
        assert json.loads(socket.recv(PATIENCE)) == {"seen": ["slow"], "ping": None}
        assert json.loads(socket.recv(PATIENCE))["seen"] == ["slow", "quick"]

        messages = worker.counters()["websocket_messages"]
        socket.send(frames.PING)
        assert socket.recv(PATIENCE) == frames.PONG
        assert worker.counters()["websocket_messages"] == messages
        socket.send("last")
        assert json.loads(socket.recv(PATIENCE))["ping"] > 0
        assert ask(worker, "report")["sockets"] == 1
    assert socket.close_code == 1000
    until(lambda: "closed after ['slow', 'quick', 'last']" in ask(worker, "report")["events"])
    assert ask(worker, "report")["sockets"] == 0


@pytest.mark.parametrize(("message", "code"), [("close", 4001), (b"close", 4001), (b"\xff", 1007)])
def test_the_edge_can_close_a_socket(worker, message, code):
    with link(worker) as socket:
        socket.recv(PATIENCE)
        socket.send(message)
        with pytest.raises(ConnectionClosed) as closed:
            socket.recv(PATIENCE)
    assert closed.value.rcvd.code == code


def test_the_edge_can_refuse_an_upgrade(worker):
    with pytest.raises(InvalidStatus, match="429"):
        link(worker, "?refuse")


def test_a_wake_frees_the_edge_of_the_last_one(worker):
    assert ask(worker, "alive") == 1
    worker.after_hibernation(lambda: ask(worker, "report"))
    assert ask(worker, "alive") == 1
