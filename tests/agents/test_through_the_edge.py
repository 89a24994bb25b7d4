"""Progress, webhooks and MCP Events through a real Link, on both edge hosts."""

import pytest

from tests.support.edges import KINDS, start_edge
from tests.support.link_peers import wait_for_link
from tests.support.runtime import McpClient, payload_of
from tests.support.scripted_world import KEY, Receiver, signed_by, subscription, world_of_agents

CALL_TIMEOUT_S = 6  # far below the watch window, as the default is


@pytest.fixture(scope="module")
def hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def world(hook):
    with world_of_agents(HERDR_MCP_OUTBOUND_ALLOW=hook.address) as created:
        yield created


@pytest.fixture(scope="module", params=KINDS)
def edge(request, world):
    with start_edge(request.param, call_timeout=CALL_TIMEOUT_S) as started:
        started.enrol(world.home)
        started.link = world.home.start("link", "run")
        wait_for_link(world.home)
        yield started
        started.link.stop()


@pytest.fixture
def private():
    """An address that the owner hasn't allowed."""
    with Receiver() as receiver:
        yield receiver
    assert receiver.posts == []


def test_progress_comes_at_once_then_still_working_and_the_result_by_webhook(world, edge, hook, private):
    pane_id, gate, progress = world.idle_agent(), world.gate(), []
    token = edge.token(path="/agents/mcp")
    hook.posts.clear()

    def voice(url):
        headers = {"X-Callback-Url": url, "X-Callback-Token": "open-sesame"}
        return McpClient.over_http(f"{edge.origin}/agents/mcp", token, headers)

    async def on_progress(_progress, _total, message):
        progress.append(message)

    with voice(private.url) as client:
        assert client.call("prompt_herdr_agent", agent=pane_id, text="go")["code"] == "invalid_callback"
    with voice(hook.url) as client:
        arguments = {"agent": pane_id, "text": f"hold {gate}; say Remote."}
        result = payload_of(client.result("prompt_herdr_agent", arguments, progress_callback=on_progress))
    world.release(gate)
    assert (progress, result.get("state")) == (["Passing that on."], "working"), result
    post = hook.received(1)
    assert (post.body["text"].endswith("Remote."), post.headers["authorization"]) == (
        True,
        "Bearer open-sesame",
    )
    assert "open-sesame" not in edge.log + edge.link.stderr + world.runtime.process.stderr


def test_events_come_signed_and_not_to_a_connector_revoked_while_the_link_was_down(
    world, edge, hook, private
):
    pane_id, connectors = world.idle_agent(), {name: edge.connect() for name in ("revoked", "kept")}
    for name, (client, tokens) in connectors.items():
        assert (
            client.rpc(tokens, "events/subscribe", subscription(private.url)).json["error"]["code"] == -32602
        )
        assert "result" in client.rpc(tokens, "events/subscribe", subscription(f"{hook.url}/{name}")).json
    hook.posts.clear()
    edge.link.stop()
    revoked = {"connector_id": connectors["revoked"][1]["connector_id"]}
    edge.admin("POST", "/admin/connectors/revoke", revoked).expect()
    world.reaches(world.submit(pane_id, "say While offline."))

    edge.link = world.home.start("link", "run")
    assert hook.received(1).body["data"]["last_message"] == "While offline."
    world.submit(pane_id, "say Back online.")
    assert signed_by(hook.received(2), KEY)
    client, tokens = connectors["kept"]
    assert "result" in client.rpc(tokens, "events/unsubscribe", subscription(f"{hook.url}/kept")).json
    assert [post.path for post in hook.posts] == ["/hook/kept"] * 2
