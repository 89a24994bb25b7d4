"""What ChatGPT, Codex and Claude Code send and need, at the local door and through an edge."""

import pytest

from tests.support.chain import Workstation, audited, connect, wait_for_connection
from tests.support.edges import start_edge
from tests.support.herdr import herdr_for
from tests.support.home import Home, until
from tests.support.raw_mcp import ENVELOPE, MODERN, RawMcp, payload, request, tool_call


@pytest.fixture(scope="module")
def edge():
    with start_edge("server") as started:
        yield started


@pytest.fixture(scope="module")
def workstation(edge):
    with Home() as home, herdr_for(home) as herdr:
        edge.enrol(home)
        started = Workstation(home, home.repository()).start()
        started.herdr, started.pane_id = herdr, herdr.open_pane(started.root)["pane_id"]
        yield started


@pytest.fixture(scope="module", params=["local", "edge"])
def mcp(request, edge, workstation):
    if request.param == "local":
        url = workstation.runtime.first_json()["local_mcp_url"]
        return RawMcp(url, workstation.home.run("token").stdout.strip())
    wait_for_connection(client := connect(edge), "online")
    return client


@pytest.mark.parametrize(
    ("meta", "logged"),
    [
        ({"openai/session": "v1/chat"}, "v1/chat"),
        ({"threadId": "01a2"}, "01a2"),
        ({"threadId": "x" * 5000}, "x" * 200),
        ({"openai/session": {"id": 1}, "threadId": "second"}, "second"),
        ({"threadId": "\udce9\x1b[2J"}, None),
        ({}, None),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_the_clients_id_for_the_chat_reaches_the_audit_log(mcp, workstation, meta, logged):
    def entries():
        return [entry for entry in audited(workstation.home) if entry["tool"] == "herdr_since"]

    before = len(entries())
    assert payload(mcp.send(request("tools/call", {"name": "herdr_since", "_meta": meta}))[1])["ok"]
    assert until(lambda: entries()[before:], "the audit entry")[0].get("chat_id") == logged


def test_inspect_answers_a_method_that_changes_nothing_as_call_does(mcp, workstation):
    asked = {"herdr_mcp.agent.task.inbox": "", "pane.get": f'{{"pane_id": "{workstation.pane_id}"}}'}
    for method, params in asked.items():
        answer = mcp.call("herdr_inspect", method=method, params=params, workspace="", view="compact")
        assert (
            answer["ok"]
            and answer["result"] == mcp.call("herdr_call", method=method, params=params)["result"]
        )
    assert mcp.call("herdr_inspect", method="", params="")["roots"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ({"method": "pane.close"}, "invalid_params", "pane.close is not one"),
        ({"method": "herdr_mcp.change.undo"}, "invalid_params", "change.undo is not one"),
        ({"method": "never.heard_of"}, "invalid_params", "is not one"),
        ({"method": "herdr_mcp.nothing"}, "unknown_method", "herdr_mcp.nothing"),
        ({"method": "pane.list", "workspace": "w1"}, "invalid_params", "workspace can't go with method"),
        ({}, "invalid_params", "params needs a method"),
    ],
)
def test_inspect_refuses_any_other_method(mcp, workstation, arguments, code, words):
    refusal = mcp.call("herdr_inspect", params={"pane_id": workstation.pane_id}, **arguments)
    assert refusal["code"] == code and words in refusal["message"]
    assert workstation.herdr.pane(workstation.pane_id)


@pytest.mark.parametrize("method", ["herdr_mcp.agent.task.inbox", "pane.read"])
def test_a_method_needs_its_own_scope_and_the_refusal_offers_to_link_again(edge, workstation, method):
    reader = connect(edge, scopes=["read"])
    wait_for_connection(reader, "online")
    call = tool_call("herdr_inspect", method=method)
    modern = call | {"params": call["params"] | {"_meta": ENVELOPE}}
    headers = {"mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": "herdr_inspect"}
    for response in (reader.send(call)[1], reader.send(modern, headers)[1]):
        assert (payload(response)["code"], response["result"]["isError"]) == ("insufficient_scope", True)
        assert response["result"]["_meta"]["mcp/www_authenticate"] == [
            f'Bearer resource_metadata="{edge.origin}/.well-known/oauth-protected-resource/mcp", '
            'error="insufficient_scope", error_description="This call needs the agents scope", '
            'scope="read agents"'
        ]
    assert "io.modelcontextprotocol/serverInfo" in response["result"]["_meta"]
    assert "_meta" not in reader.send(tool_call("herdr_fs_read", path="missing"))[1]["result"]
