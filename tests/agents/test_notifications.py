"""Results that outlive the call: webhooks and MCP Events, locally and through a real edge and Link."""

import base64
import hashlib
import hmac
from contextlib import ExitStack

import jsonschema
import pytest

from tests.support.edges import start_edge
from tests.support.home import free_port, until
from tests.support.link_peers import wait_for_link
from tests.support.raw_mcp import RawMcp, hang_up, request, tool_call
from tests.support.runtime import McpClient
from tests.support.scripted import keys_sent
from tests.support.scripted_world import Receiver, world_of_agents

WINDOW_S = 1.5


def secret_of(key):
    return "whsec_" + base64.b64encode(key).decode()


KEY = b"k" * 32


@pytest.fixture(scope="module")
def allowed_hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def world(allowed_hook):
    settings = {"HERDR_MCP_WATCH_WINDOW": str(WINDOW_S), "HERDR_MCP_OUTBOUND_ALLOW": allowed_hook.address}
    with world_of_agents(**settings) as created:
        yield created


@pytest.fixture(scope="module")
def edge(world):
    with start_edge("server") as started:
        started.enrol(world.home)
        started.link = world.home.start("link", "run")
        wait_for_link(world.home)
        yield started


@pytest.fixture
def hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def pane_id(world):
    return world.idle_agent()


def with_webhook(world, url, token="open-sesame"):
    return world.runtime.client(
        path="/agents/mcp", headers={"X-Callback-Url": url, "X-Callback-Token": token}
    )


def subscription(url, key=KEY, **arguments):
    delivery = {"mode": "webhook", "url": url, "secret": secret_of(key)}
    return {"name": "agent.task.settled", "arguments": arguments, "delivery": delivery, "cursor": None}


def signed_by(post, key):
    content = f"{post.headers['webhook-id']}.{post.headers['webhook-timestamp']}.".encode() + post.raw
    expected = "v1," + base64.b64encode(hmac.digest(key, content, hashlib.sha256)).decode()
    return expected in post.headers["webhook-signature"].split()


def local_rpc(world, token=None):
    client = RawMcp(world.runtime.url, token or world.runtime.token)
    return lambda method, params=None: client.send(request(method, params))[1]


def test_with_no_headers_the_answer_is_still_working(world, pane_id):
    gate = world.gate()
    result = world.voice.ok("prompt_herdr_agent", agent=pane_id, text=f"hold {gate}")
    assert (result["state"], "still working" in result["text"]) == ("working", True)
    world.release(gate)
    world.reaches(result["task_id"], "completed")


def test_the_webhook_hears_of_each_settling_once_and_is_retried_with_the_same_id(world, pane_id, hook):
    hook.reply = lambda _: (200 if hook.posts else 500, {}, {})
    voice, gate = with_webhook(world, hook.url), world.gate()
    text = f"hold {gate}; permit make; say Made."
    assert voice.ok("prompt_herdr_agent", agent=pane_id, text=text)["state"] == "working"
    assert voice.ok("watch_herdr_agent", agent=pane_id)["state"] == "working"
    world.release(gate)
    retried = hook.received(2)
    assert (retried.raw, retried.headers["webhook-id"]) == (
        hook.posts[0].raw,
        hook.posts[0].headers["webhook-id"],
    )

    world.herdr.call("pane.send_keys", pane_id=pane_id, keys=["1"])
    assert hook.received(3).headers["webhook-id"] != retried.headers["webhook-id"]
    assert [post.body["state"] for post in hook.posts] == ["blocked", "blocked", "done"]
    assert "open-sesame" not in world.runtime.process.stderr


def test_a_result_that_the_call_gave_is_not_sent_again_but_a_closed_pane_is_told_of(world, hook):
    pane_id, voice = world.agent(), with_webhook(world, hook.url)
    world.reaches(world.submit(pane_id, "ask Colour? Red|Blue"))
    assert voice.ok("watch_herdr_agent", agent=pane_id)["state"] == "blocked"
    world.herdr.call("pane.send_keys", pane_id=pane_id, keys=["1"])
    until(lambda: not world.inbox()["summary"]["blocked"])
    voice.ok("prompt_herdr_agent", agent=pane_id, text="hold forever")
    world.herdr.call("pane.close", pane_id=pane_id)
    assert hook.received(1).body["state"] == "closed"


def test_two_prompts_that_share_a_turn_give_one_question_and_one_result(world, pane_id, hook):
    voice, gate = with_webhook(world, hook.url), world.gate()
    for text in (f"listen {gate}; permit make", "in blue"):
        assert voice.ok("prompt_herdr_agent", agent=pane_id, text=text)["state"] == "working"
    world.release(gate)
    hook.received(1)
    world.herdr.call("pane.send_keys", pane_id=pane_id, keys=["1"])
    hook.received(2)
    assert voice.ok("prompt_herdr_agent", agent=pane_id, text="work 2; say Next.")["state"] == "working"
    assert hook.received(3).body["text"].endswith("Next.")
    assert [post.body["state"] for post in hook.posts] == ["blocked", "done", "done"]


def test_a_caller_that_hung_up_gets_the_result_by_webhook(world, pane_id, hook):
    client, gate = RawMcp(world.runtime.url.replace("/mcp", "/agents/mcp"), world.runtime.token), world.gate()
    message = tool_call("prompt_herdr_agent", agent=pane_id, text=f"hold {gate}; say Late.")
    connection = client.begin(message, {"X-Callback-Url": hook.url})
    until(lambda: gate in keys_sent(world.home, pane_id))
    hang_up(connection)
    world.release(gate)
    assert hook.received(1).body["text"].endswith("Late.")
    assert "authorization" not in hook.posts[0].headers


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/x", "hook", "http://user:password@127.0.0.1/"])
def test_a_webhook_that_cannot_work_is_refused_before_anything_is_typed(world, pane_id, url):
    result = with_webhook(world, url).call("prompt_herdr_agent", agent=pane_id, text="never typed")
    assert result["code"] == "invalid_callback" and "password" not in result["text"]
    assert "never typed" not in keys_sent(world.home, pane_id)


def test_a_subscription_is_verified_survives_a_restart_and_gets_signed_events(world, pane_id, hook):
    (event,) = local_rpc(world)("events/list")["result"]["events"]
    params = subscription(hook.url, pane_id=pane_id, state="completed")
    granted = local_rpc(world)("events/subscribe", params)["result"]
    assert hook.posts[0].body["type"] == "verification" and signed_by(hook.posts[0], KEY)
    world.runtime.kill()
    world.runtime.start()
    rpc = local_rpc(world)
    shortened = rpc("events/subscribe", params | {"ttlMs": 120_000})["result"]
    assert (shortened["id"], len(hook.posts)) == (granted["id"], 1)
    assert shortened["refreshBefore"] < granted["refreshBefore"]

    rpc("events/subscribe", subscription(hook.url, b"n" * 24, pane_id=pane_id, state="completed"))
    world.reaches(world.submit(pane_id, "fail Filtered out"))
    task_id = world.submit(pane_id, "say Shipped.")
    post = hook.received(3)
    assert signed_by(post, KEY) and signed_by(post, b"n" * 24) and not signed_by(post, b"x" * 24)
    assert (post.headers["x-mcp-subscription-id"], post.headers["webhook-id"]) == (
        granted["id"],
        post.body["eventId"],
    )
    assert (post.body["data"]["task_id"], post.body["data"]["last_message"]) == (task_id, "Shipped.")
    jsonschema.validate(post.body["data"], event["payloadSchema"])

    assert "result" in rpc("events/unsubscribe", params | {"delivery": {"url": hook.url}})
    assert_silent(world, pane_id, hook)


def assert_silent(world, pane_id, hook):
    """A witness that subscribed later hears of a task, and `hook` has not."""
    before, rpc = len(hook.posts), local_rpc(world)
    with Receiver() as witness:
        rpc("events/subscribe", subscription(witness.url))
        for count in (2, 3):
            world.submit(pane_id, "say Again.")
            witness.received(count)
        rpc("events/unsubscribe", subscription(witness.url))
    assert len(hook.posts) == before


def test_a_subscription_that_cannot_work_gets_the_drafts_error(world, hook):
    def error(params):
        found = local_rpc(world)("events/subscribe", params)["error"]
        return found["code"], found["data"].get("reason")

    good = subscription(hook.url)
    assert error(good | {"name": "nonesuch"}) == (-32011, None)
    assert error(good | {"delivery": {"mode": "poll"}}) == (-32014, None)
    for bad in (
        subscription(hook.url, b"short"),
        subscription("nowhere"),
        subscription(hook.url, colour="red"),
    ):
        assert error(bad) == (-32602, None)
    assert hook.posts == []
    assert error(subscription(f"http://127.0.0.1:{free_port()}/")) == (-32015, "connection_refused")
    hook.reply = lambda _: (200, {"challenge": "guess"}, {})
    assert error(good) == (-32015, "challenge_failed")
    hook.reply = lambda post: (302, post.body, {"location": "/elsewhere"})
    assert error(good) == (-32015, "challenge_failed")


def test_a_subscriber_hears_only_of_its_roots_and_nothing_once_its_token_is_revoked(world, pane_id, hook):
    elsewhere = world.home.json("token", "create", "--scope=agents", f"--root={world.folder()}")
    revoked = world.home.json("token", "create", "--scope=agents")
    for created in (elsewhere, revoked):
        assert "result" in local_rpc(world, created["token"])("events/subscribe", subscription(hook.url))
    world.home.run("token", "revoke", revoked["token_id"])
    assert_silent(world, pane_id, hook)


def test_through_the_edge_progress_comes_at_once_and_the_webhook_must_be_allowed(
    world, pane_id, edge, hook, allowed_hook
):
    token, gate, progress = edge.token(path="/agents/mcp"), world.gate(), []

    async def on_progress(_progress, _total, message):
        progress.append(message)

    with ExitStack() as stack:
        private, allowed = (
            stack.enter_context(
                McpClient.over_http(f"{edge.origin}/agents/mcp", token, {"X-Callback-Url": url})
            )
            for url in (hook.url, allowed_hook.url)
        )
        assert private.call("prompt_herdr_agent", agent=pane_id, text="go")["code"] == "invalid_callback"
        arguments = {"agent": pane_id, "text": f"hold {gate}; say Remote."}
        allowed.result("prompt_herdr_agent", arguments, progress_callback=on_progress)
    assert progress == ["Passing that on."]
    count = len(allowed_hook.posts)
    world.release(gate)
    assert allowed_hook.received(count + 1).body["text"].endswith("Remote.")
    assert hook.posts == []


def test_a_connector_revoked_while_the_link_was_down_gets_nothing_more(
    world, pane_id, edge, hook, allowed_hook
):
    connectors = {name: edge.connect() for name in ("revoked", "kept")}
    for name, (client, tokens) in connectors.items():
        refused = client.rpc(tokens, "events/subscribe", subscription(hook.url)).json
        assert refused["error"]["code"] == -32602
        assert (
            "result"
            in client.rpc(tokens, "events/subscribe", subscription(f"{allowed_hook.url}/{name}")).json
        )
    count = len(allowed_hook.posts)
    edge.link.stop()
    edge.admin(
        "POST", "/admin/connectors/revoke", {"connector_id": connectors["revoked"][1]["connector_id"]}
    ).expect()
    world.reaches(world.submit(pane_id, "say While offline."))

    edge.link = world.home.start("link", "run")
    allowed_hook.received(count + 1)
    world.submit(pane_id, "say Back online.")
    allowed_hook.received(count + 2)
    assert [post.path for post in allowed_hook.posts[count:]] == ["/hook/kept"] * 2
    assert hook.posts == []
