"""MCP itself, on the runtime and on both edge hosts: the official conformance suite, and bad input."""

import http.client
import json
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests.support.endpoints import ENDPOINTS, start_endpoint
from tests.support.home import CHECKOUT, missing
from tests.support.raw_mcp import ENVELOPE, MODERN, RawMcp, request, tool_call


@pytest.fixture(scope="module", params=ENDPOINTS)
def endpoint(request):
    with start_endpoint(request.param) as started:
        yield started


@pytest.fixture
def mcp(endpoint):
    return RawMcp(*endpoint)


@pytest.fixture(scope="module")
def url_needing_no_bearer(endpoint):
    """The conformance suite can't send one, so this adds it and changes nothing else."""
    url, token = endpoint

    class AddBearer(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            upstream = http.client.HTTPConnection(urlsplit(url).netloc)
            ours, theirs = f"127.0.0.1:{self.server.server_port}", urlsplit(url).netloc
            headers = {name: value.replace(ours, theirs) for name, value in self.headers.items()}
            upstream.request(self.command, self.path, body, headers | {"Authorization": f"Bearer {token}"})
            reply = upstream.getresponse()
            self.send_response(reply.status)
            self.send_header("content-type", reply.getheader("content-type", "text/plain"))
            self.end_headers()
            self.wfile.write(reply.read())
            upstream.close()

        do_POST = do_GET = do_DELETE = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), AddBearer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


# Each scenario that needs no fixture tools, prompts or resources, with its checks that do need them.
SCENARIOS = [
    ("server-initialize", "2025-11-25", set()),
    ("ping", "2025-11-25", set()),
    ("tools-list", "2025-11-25", set()),
    ("tools-list", MODERN, set()),
    ("http-header-validation", MODERN, set()),
    ("dns-rebinding-protection", MODERN, set()),
    ("server-sse-multiple-streams", MODERN, set()),
    (
        "server-stateless",
        MODERN,
        {
            "sep-2575-http-server-no-independent-requests-on-stream",
            "sep-2575-missing-capability-http-400",
            "sep-2575-server-no-log-without-loglevel",
            "sep-2575-server-rejects-undeclared-capability",
        },
    ),
    (
        "caching",
        MODERN,
        {f"sep-2549-{what}-list-caching-hints" for what in ("prompts", "resources", "resources-templates")},
    ),
]


@pytest.mark.parametrize(("scenario", "revision", "needs_fixtures"), SCENARIOS)
def test_conformance(url_needing_no_bearer, scenario, revision, needs_fixtures, tmp_path):
    if not (program := shutil.which("conformance", path=CHECKOUT / "node_modules/.bin")):
        missing("the MCP conformance suite")
    options = [
        "--url",
        url_needing_no_bearer,
        "--scenario",
        scenario,
        "--spec-version",
        revision,
        "-o",
        tmp_path,
    ]
    done = subprocess.run([program, "server", *options], cwd=tmp_path, capture_output=True, text=True)
    checks = [check for path in tmp_path.rglob("checks.json") for check in json.loads(path.read_text())]
    assert any(check["status"] == "SUCCESS" for check in checks), done.stdout + done.stderr
    failed = {check["id"]: check.get("errorMessage") for check in checks if check["status"] == "FAILURE"}
    assert set(failed) == needs_fixtures, failed


@pytest.mark.parametrize(
    ("asked", "agreed"),
    [
        ("2024-11-05", "2024-11-05"),
        ("2025-03-26", "2025-03-26"),
        ("2025-06-18", "2025-06-18"),
        ("2025-11-25", "2025-11-25"),
        ("1999", "2025-11-25"),
    ],
)
def test_initialize_echoes_a_known_revision_or_offers_one_and_then_serves_it(mcp, asked, agreed):
    params = {"protocolVersion": asked, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    result = mcp.send(request("initialize", params))[1]["result"]
    assert (result["protocolVersion"], result["serverInfo"]["name"]) == (agreed, "herdr-mcp")
    assert "herdr_inspect" in result["instructions"][:512]
    status, response = mcp.send(tool_call("herdr_skill"), {"mcp-protocol-version": agreed})
    assert status == 200 and "result" in response


def test_discovery_lists_the_stateless_revision_and_events(mcp):
    headers = {"mcp-protocol-version": MODERN, "mcp-method": "server/discover"}
    result = mcp.send(request("server/discover", {"_meta": ENVELOPE}), headers)[1]["result"]
    assert MODERN in result["supportedVersions"] and {"tools", "events"} <= set(result["capabilities"])


def test_only_the_oldest_revision_has_batches(mcp):
    batch = [request("ping", id="a"), {"jsonrpc": "2.0", "method": "notifications/initialized"}, 7]
    status, (pong, refusal) = mcp.send(batch)
    assert (status, pong["id"], pong["result"], refusal["error"]["code"]) == (200, "a", {}, -32600)
    assert mcp.send(batch[1:2]) == (202, None)
    assert mcp.send(batch, {"mcp-protocol-version": "2025-06-18"})[0] == 400


MODERN_CALL = request("tools/call", {"name": "herdr_inspect", "_meta": ENVELOPE})
MODERN_HEADERS = {"mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": "herdr_inspect"}


@pytest.mark.parametrize(
    ("message", "headers", "status", "code"),
    [
        (b"{not json", {}, 400, -32700),
        (b"\xff\xfe", {}, 400, -32700),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"n":NaN}}', {}, 400, -32700),
        (b"[" * 100 + b"]" * 100, {}, 400, -32700),
        (b"[" * 100_000, {}, 400, -32700),
        (b"[]", {}, 400, -32600),
        (b'"text"', {}, 400, -32600),
        ({"id": 1, "method": "ping"}, {}, 400, -32600),
        (request("ping", id=None), {}, 400, -32600),
        (request("ping", id=[1]), {}, 400, -32600),
        (request("ping") | {"params": [1]}, {}, 400, -32602),
        (request("no/such"), {}, 200, -32601),
        (tool_call("no_such_tool"), {}, 200, -32602),
        (tool_call("list_herdr_agents"), {}, 200, -32602),
        (request("tools/call", {"name": "herdr_inspect", "arguments": []}), {}, 200, -32602),
        (request("ping"), {"mcp-protocol-version": "2031-01-01"}, 400, -32022),
        (MODERN_CALL, MODERN_HEADERS | {"mcp-name": "herdr_exec"}, 400, -32020),
        (MODERN_CALL, {}, 400, -32020),
        (request("ping"), {"content-type": "text/plain"}, 415, -32600),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_bad_input_gets_its_error_and_leaves_the_server_serving(mcp, message, headers, status, code):
    got_status, response = mcp.send(message, headers)
    assert (got_status, response["error"]["code"]) == (status, code)
    assert mcp.send(request("ping"))[1]["result"] == {}


def test_a_body_over_16_mib_is_refused(mcp):
    assert mcp.send(b" " * (16 * 1024 * 1024 + 1))[0] == 413
    assert mcp.send(request("ping"))[0] == 200


def test_there_are_no_sessions_to_open_or_end(mcp):
    assert [mcp.send(None, method=method)[0] for method in ("GET", "DELETE")] == [405, 405]
