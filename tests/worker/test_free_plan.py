"""What the edge costs on Cloudflare, counted on real workerd."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from herdr_mcp.contract import frames
from tests.support.edges import start_edge
from tests.support.home import PATIENCE, until
from tests.support.workerd import reset_on_close
from tests.support.workerd_link import ScriptedLink


@pytest.fixture(scope="module")
def edge():
    with start_edge("worker") as started:
        client, tokens = started.connect()
        started.bearer = {"authorization": f"Bearer {tokens['access_token']}"}
        started.read = lambda path="a": client.call(tokens, "herdr_fs_read", path=path)
        started.write = lambda: client.call(tokens, "herdr_fs_write", path="a", content="b")
        yield started
        assert "Traceback" not in started.log


def test_a_hello_and_a_close_write_one_row_each_and_calls_write_none(edge):
    def calls():
        for _ in range(10):
            assert edge.read()["ok"]
            assert edge.write()["ok"]

    written = edge.workerd.settled()["rows_written"]
    with ScriptedLink(edge.origin, edge.key):
        assert edge.workerd.settled()["rows_written"] == written + 1
        spent = edge.workerd.cost(calls)
    assert (spent["rows_written"], spent["alarms_set"], spent["timers"]) == (0, 0, 0)
    assert (spent["worker_requests"], spent["object_requests"], spent["websocket_messages"]) == (20, 20, 20)
    assert spent["rows_read"] <= 20 * 10  # the Free plan has 50 for each request
    until(lambda: edge.workerd.settled()["rows_written"] == written + 2, "the close to be recorded")


def test_calls_at_once_and_long_ones_get_their_own_answers(edge):
    paths = [f"{number}é😀" * (100_000 if number % 16 == 0 else 1) for number in range(48)]
    with ScriptedLink(edge.origin, edge.key), ThreadPoolExecutor(24) as pool:
        answers = list(pool.map(edge.read, paths))
    assert [json.loads(answer["arguments"])["path"] for answer in answers] == paths


def test_the_link_hears_that_a_client_left(edge):
    call = {"name": "herdr_fs_read", "arguments": {"path": "a"}}
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    with ScriptedLink(edge.origin, edge.key, answer=lambda _: None) as link:
        client = http.client.HTTPConnection("127.0.0.1", edge.port, timeout=PATIENCE)
        client.request("POST", "/mcp", message, edge.bearer | {"content-type": "application/json"})
        waiting = link.expect("call")
        assert edge.workerd.counters()["timers"] > 0
        reset_on_close(client.sock)
        client.close()
        assert link.expect("cancel").header["id"] == waiting.header["id"]
        assert edge.workerd.settled()["timers"] == 0


def test_the_object_hibernates_after_calls_and_wakes_for_a_call_or_a_close(edge):
    with ScriptedLink(edge.origin, edge.key) as link:

        def ping_then_call():
            wakes = edge.workerd.settled()["wakes"]
            link.send(frames.PING)
            link.expect(frames.PONG)
            assert edge.workerd.settled()["wakes"] == wakes
            assert edge.write()["ok"]

        assert edge.read()["ok"]
        spent = edge.workerd.after_hibernation(ping_then_call)
        assert (spent["rows_written"], spent["alarms_set"]) == (0, 0)
        assert spent["rows_read"] < 100

        assert edge.workerd.after_hibernation(link.socket.close)["rows_written"] == 1
    assert edge.admin("GET", "/admin/self").expect()["connection"] == "offline"


def test_a_bad_variable_is_named_and_loses_nothing(edge):
    edge.workerd.restart({"HERDR_MCP_CALL_TIMEOUT": "soon"})
    refusal = edge.request("GET", "/health")
    assert refusal.refusal == (503, "edge_misconfigured")
    assert "HERDR_MCP_CALL_TIMEOUT" in refusal.text
    edge.workerd.restart({"HERDR_MCP_CALL_TIMEOUT": "30"})
    with ScriptedLink(edge.origin, edge.key):
        assert edge.read()["ok"]
