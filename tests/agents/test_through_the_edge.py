"""Progress, webhooks and MCP Events through a real Link, on both edge hosts."""

from contextlib import closing

import pytest

from herdr_mcp.core.database import open_read_only
from tests.support.edges import KINDS, start_edge
from tests.support.home import until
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


@pytest.mark.parametrize("link_is_up", [True, False])
def test_an_edited_connector_hears_only_of_the_agents_that_it_may_still_see(world, edge, hook, link_is_up):
    inside, outside = world.folder(), world.folder()
    panes = {"Inside.": world.agent(inside.name), "Outside.": world.agent(outside.name)}
    edits = {
        "narrowed": {"roots": [str(inside)]},
        "scope_taken": {"scopes": ["read"]},
        "device_taken": {},
        "widened": {"roots": None},
    }
    connectors = {}
    for name in edits:
        client, tokens = edge.connect(roots=[str(inside)] if name == "widened" else None)
        assert "result" in client.rpc(tokens, "events/subscribe", subscription(f"{hook.url}/{name}")).json
        connectors[name] = client, tokens
    hook.posts.clear()

    def edit():
        other = edge.pair(name=f"other-{link_is_up}").device_id
        edits["device_taken"] = {"devices": [other]}
        for name, limits in edits.items():
            which = {"connector_id": connectors[name][1]["connector_id"]}
            edge.admin("POST", "/admin/connectors/edit", which | limits).expect()
        edge.admin("POST", "/admin/devices/revoke", {"device": other}).expect()  # calls name no device

    def say(words):
        world.reaches(world.submit(panes[words], f"say {words}"), "completed")

    def heard():
        return sorted((post.path.split("/")[-1], post.body["data"]["last_message"]) for post in hook.posts)

    expected = [("narrowed", "Inside."), ("widened", "Inside.")]
    if link_is_up:
        edit()
        assert client.call(tokens, "herdr_inspect")["ok"]  # it follows the edits down the Link
        say("Outside.")
        expected.append(("widened", "Outside."))
    else:
        edge.link.stop()
        say("Outside.")  # queued under the old limits
        edit()
        edge.link = world.home.start("link", "run")
        wait_for_link(world.home)
    say("Inside.")
    until(lambda: set(heard()) >= set(expected), "the events")
    assert heard() == expected
    for name in ("narrowed", "widened"):
        client, tokens = connectors[name]
        assert "result" in client.rpc(tokens, "events/unsubscribe", subscription(f"{hook.url}/{name}")).json


def test_a_webhook_is_dropped_if_an_edit_takes_its_agents_folder(world, edge, hook):
    inside, gate = world.folder(), world.gate()
    client, tokens = edge.connect(path="/agents/mcp")
    hook.posts.clear()

    def owed(table):
        query = f"SELECT * FROM {table} WHERE caller_id = ?"
        with closing(open_read_only(world.home.config / "agents.db")) as database:
            return database.execute(query, (tokens["connector_id"],)).fetchall()

    for name, pane_id in {"lost": world.agent(), "kept": world.agent(inside.name)}.items():
        arguments = {"agent": pane_id, "text": f"hold {gate}-{name}; say Over."}
        params = {"name": "prompt_herdr_agent", "arguments": arguments}
        client.rpc(tokens, "tools/call", params, headers={"X-Callback-Url": f"{hook.url}/{name}"}).expect()
    until(lambda: len(owed("callbacks")) == 2, "both webhooks")
    edit = {"connector_id": tokens["connector_id"], "roots": [str(inside)]}
    edge.admin("POST", "/admin/connectors/edit", edit).expect()
    until(lambda: client.call(tokens, "list_herdr_agents")["ok"], "a call to follow the edit down the Link")
    for name in ("lost", "kept"):
        world.release(f"{gate}-{name}")
    until(lambda: not owed("callbacks") and not owed("outbox"), "both to be dealt with")
    assert [post.path for post in hook.posts] == ["/hook/kept"]
