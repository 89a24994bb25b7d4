"""What the aiohttp host adds: names, addresses, sockets, streams, and starting and stopping."""

import json
import signal
import socket
import sqlite3
import stat
from contextlib import closing, contextmanager, suppress

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from herdr_mcp.contract import frames, signing
from herdr_mcp.contract.results import encode_result
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.edge_client import signature_headers
from herdr_mcp.net.identity import enrolment_path, read_enrolment
from tests.support.edges import start_edge
from tests.support.home import PATIENCE, until
from tests.support.oauth_client import JSON, send

PUBLIC = "https://mcp.example.com"
RUNTIME = {"version": "1", "epoch": 5, "boot_id": "boot", "journal_id": "journal", "draining": False}


@pytest.fixture(scope="module")
def server():
    with start_edge("server", artifacts=True, reconnect_grace=0) as running:
        yield running


@pytest.fixture(scope="module")
def tunnelled():
    with start_edge("server", public_url=PUBLIC) as running:
        yield running


def next_frame(link, kind):
    while (frame := frames.decode(link.recv(PATIENCE))).kind != kind:
        pass
    return frame


@contextmanager
def linked(edge, **options):
    options["additional_headers"] = signature_headers(edge.key, "GET", "/link", b"")
    with connect(f"ws://127.0.0.1:{edge.port}/link", proxy=None, close_timeout=0, **options) as link:
        challenge = next_frame(link, "challenge").header["nonce"]
        signature = signing.b64url(edge.key.sign(signing.hello_message(edge.key.device_id, challenge)))
        hello = {"device_id": edge.key.device_id, "signature": signature, "nonce": "n", "instance": "i"}
        link.send(frames.encode("hello", **hello, protocol=1, runtime=RUNTIME))
        assert next_frame(link, "welcome").header["proof"] == signing.edge_proof(edge.edge_secret, "n")
        next_frame(link, "revoked")
        yield link


def start_call(edge, path, tool, **params):
    """The open connection, for a test that reads or leaves when it chooses."""
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, **params}}
    body = json.dumps(message).encode()
    head = (
        f"POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {edge.token(path=path)}\r\n"
        "accept: application/json, text/event-stream\r\ncontent-type: application/json\r\n"
        f"content-length: {len(body)}\r\n\r\n"
    )
    connection = socket.create_connection(("127.0.0.1", edge.port), PATIENCE)
    connection.sendall(head.encode() + body)
    return connection


def read_until(connection, wanted):
    seen = b""
    while wanted not in seen:
        chunk = connection.recv(65536)
        assert chunk, seen
        seen += chunk
    return seen


def test_a_foreign_host_header_gains_nothing(server):
    bearer = {"authorization": f"Bearer {server.token()}"}
    for host in ("rebound.example", "127.0.0.1.rebound.example", "localhost@rebound.example", ""):
        for method, path in (("GET", "/.well-known/oauth-authorization-server"), ("POST", "/mcp")):
            assert server.request(method, path, bearer | {"host": host}).refusal == (421, "unknown_host")
    forged = {"x-forwarded-host": "other.example", "x-forwarded-proto": "https"}
    assert server.request("GET", "/health", forged).json["issuer"] == server.origin


def test_behind_a_tunnel_the_issuer_is_the_public_url(tunnelled):
    for host in ("MCP.example.com", "mcp.example.com:443", "localhost:8771"):
        assert tunnelled.request("GET", "/health", {"host": host}).json["issuer"] == PUBLIC
    assert tunnelled.request("GET", "/health", {"host": "other.example"}).status == 421
    client = tunnelled.client()
    flow = client.authorize(resource=f"{PUBLIC}/mcp")
    tunnelled.approve(flow.user_code)
    assert "iss=https%3A%2F%2Fmcp.example.com" in client.poll(flow)["redirect_to"]
    assert client.works(client.finish(flow))


def test_the_client_address_is_the_one_that_the_tunnel_appended(server, tunnelled):
    for edge, expected in ((tunnelled, "198.51.100.7"), (server, "127.0.0.1")):
        headers = {"x-forwarded-for": "192.0.2.9, 198.51.100.7", "cf-connecting-ip": "192.0.2.9"}
        edge.send("GET", edge.client().authorize_url(), headers)
        assert [each["address"] for each in edge.admin("GET", "/admin/approvals").json["requests"]] == [
            expected
        ]


def test_a_frame_may_be_bytes_but_anything_other_than_utf8_ends_the_link(server):
    with linked(server) as link:
        link.send(frames.PING)
        assert link.recv(PATIENCE) == frames.PONG
        link.send(frames.encode("probe", id="é").encode())
        assert next_frame(link, "probed").header["id"] == "é"
        link.send(b"\xff")
        with pytest.raises(ConnectionClosed) as closed:
            link.recv(PATIENCE)
    assert closed.value.rcvd.code == 1003
    until(lambda: server.admin("GET", "/admin/self").json["connection"] == "offline")


def test_a_web_page_cannot_open_a_link(server):
    with pytest.raises(InvalidStatus, match="403"), linked(server, origin="https://other.example"):
        pass


def test_a_client_that_leaves_cancels_its_call(server):
    with linked(server) as link:
        with start_call(server, "/mcp", "herdr_inspect"):
            call = next_frame(link, "call")
        assert next_frame(link, "cancel").header["id"] == call.header["id"]


def test_progress_is_streamed_before_the_result(server):
    asking = {"arguments": {"agent": "one"}, "_meta": {"progressToken": 1}}
    with linked(server) as link, start_call(server, "/agents/mcp", "watch_herdr_agent", **asking) as client:
        call_id = next_frame(link, "call").header["id"]
        link.send(frames.encode("progress", id=call_id, message="halfway"))
        assert b"text/event-stream" in read_until(client, b"halfway")
        link.send(frames.encode("result", encode_result({"ok": True, "said": "finished"}), id=call_id))
        read_until(client, b"finished")


def test_a_link_that_stops_reading_is_dropped_rather_than_queued_for(server):
    with linked(server, max_queue=1) as link:

        def dropped():
            with suppress(ConnectionClosed):
                for _ in range(2000):
                    link.send(frames.encode("probe", id="x" * 100))
            return "it stopped reading" in server.log

        until(dropped, "the edge to drop the Link")
    assert server.request("GET", "/health").status == 200


def test_a_chunked_body_is_bounded_too(server):
    bearer = JSON | {"authorization": f"Bearer {server.token()}"}
    ping = [b'{"jsonrpc":"2.0",', b'"id":1,"method":"ping"}']
    assert server.request("POST", "/mcp", bearer, iter(ping)).status == 200
    assert server.request("POST", "/mcp", bearer, iter([b" " * 2**20] * 17)).refusal == (
        413,
        "request_too_large",
    )


def test_artifacts_need_the_write_scope_and_are_kept_in_a_private_folder(server):
    def upload(headers):
        return server.request("POST", "/artifacts", headers, b"\x00content")

    assert upload({}).status == 401
    assert upload({"authorization": f"Bearer {server.token(scopes=['read'])}"}).status == 403
    url = upload({"authorization": f"Bearer {server.token(scopes=['write'])}"}).expect(201)["url"]
    assert send("GET", url).body == b"\x00content"
    (blob,) = (server.home.config / "artifacts").iterdir()
    assert stat.S_IMODE(blob.stat().st_mode) == 0o600


def test_a_taken_port_or_a_second_edge_gets_one_sentence(server, home):
    taken = home.run("edge", "serve", "--port", server.port, check=False)
    assert taken.returncode == 1 and taken.stderr.count("\n") == 1 and "--port" in taken.stderr
    assert "already running" in server.home.run("edge", "serve", check=False).stderr


def test_an_embedded_edge_keeps_this_computer_as_its_only_device(home):
    def run_once():
        process = home.start("edge", "serve", "--embedded", "--json")
        first = process.first_json()
        enrolment = read_enrolment(Settings(home=home.config), embedded=True)
        (device,) = home.json("device", "list")["devices"]
        assert "code" not in first and enrolment.origin == first["origin"] and enrolment.edge_secret
        assert (device["device_id"], device["admin"]) == (enrolment.device_id, True)
        assert process.stop(signal.SIGINT) == 0
        return enrolment.device_id

    first = run_once()
    assert run_once() == first
    enrolment_path(home.config, embedded=True).unlink()
    assert run_once() != first

    database = home.config / "edge.sqlite"
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute("UPDATE schema_info SET version = 99, oldest_version = 99, oldest_release = '9.0'")
    before = database.read_bytes()
    assert "needs herdr-mcp 9.0" in home.run("edge", "serve", check=False).stderr
    assert database.read_bytes() == before


def test_ctrl_c_during_a_call_stops_the_edge_cleanly_and_tells_the_link():
    with start_edge("server") as edge, linked(edge) as link, start_call(edge, "/mcp", "herdr_inspect"):
        next_frame(link, "call")
        assert edge.process.stop(signal.SIGINT) == 0
        with pytest.raises(ConnectionClosed) as closed:
            link.recv(PATIENCE)
        assert closed.value.rcvd.code == 1001 and "Traceback" not in edge.log


def test_malformed_http_gets_400_and_leaves_nothing_in_the_log(server):
    for line in (b"x-callback-token: sesame\0", b"sesame"):
        with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as connection:
            connection.sendall(b"GET /health HTTP/1.1\r\nhost: localhost\r\n" + line + b"\r\n\r\n")
            assert b" 400 " in read_until(connection, b"\r\n")
    server.pair(name="logged-afterwards")
    until(lambda: "logged-afterwards" in server.log)
    server.admin("POST", "/admin/devices/revoke", {"device": "logged-afterwards"}).expect()
    assert "sesame" not in server.log and "Traceback" not in server.log


def test_what_was_signed_while_the_embedded_edge_was_down_is_refused_afterwards(home):
    """Whoever had its port meanwhile could otherwise fetch an admin pairing code."""
    first = home.start("edge", "serve", "--embedded", "--json")
    first.first_json()
    first.stop(signal.SIGINT)
    key = read_enrolment(Settings(home=home.config), embedded=True).key
    body = b'{"admin": true}'
    kept = signature_headers(key, "POST", "/admin/pairings", body)

    url = home.start("edge", "serve", "--embedded", "--json").first_json()["origin"] + "/admin/pairings"
    assert send("POST", url, kept, body).refusal == (401, "replayed_request")
    assert send("POST", url, signature_headers(key, "POST", "/admin/pairings", body), body).status == 200


def test_a_device_hears_no_name_or_root_of_a_connector_that_may_not_use_it():
    with start_edge("server") as edge, linked(edge) as link:
        connector_id = edge.connect(roots=["/private"])[1]["connector_id"]
        edit = {"connector_id": connector_id, "devices": [edge.pair().device_id]}
        edge.admin("POST", "/admin/connectors/edit", edit).expect()
        told = json.loads(next_frame(link, "revoked").body)
    assert told == [{"id": connector_id, "name": "", "scopes": [], "roots": []}]
