"""Results that outlive the call: webhooks and MCP Events, for a local client."""

import jsonschema
import pytest

from tests.support.home import free_port, until
from tests.support.raw_mcp import RawMcp, request
from tests.support.scripted import keys_sent
from tests.support.scripted_world import KEY, Receiver, signed_by, subscription, world_of_agents


@pytest.fixture(scope="module")
def world():
    with world_of_agents(HERDR_MCP_WATCH_WINDOW="0.2") as created:
        yield created


@pytest.fixture
def hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def other_hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def pane_id(world):
    return world.idle_agent()


def with_webhook(world, url, token="open-sesame"):
    return world.runtime.client(
        path="/agents/mcp", headers={"X-Callback-Url": url, "X-Callback-Token": token}
    )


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
    gate = world.gate()
    assert voice.ok("prompt_herdr_agent", agent=pane_id, text=f"hold {gate}; say Next.")["state"] == "working"
    world.release(gate)
    assert hook.received(3).body["text"].endswith("Next.")
    assert [post.body["state"] for post in hook.posts] == ["blocked", "done", "done"]


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/x", "hook", "http://user:password@127.0.0.1/"])
def test_a_webhook_that_cannot_work_is_refused_before_anything_is_typed(world, pane_id, url):
    result = with_webhook(world, url).call("prompt_herdr_agent", agent=pane_id, text="never typed")
    assert result["code"] == "invalid_callback" and "password" not in result["text"]
    assert "never typed" not in keys_sent(world.home, pane_id)


def test_a_subscription_gets_signed_events_after_a_restart_unless_revoked_meanwhile(
    world, pane_id, hook, other_hook
):
    (event,) = local_rpc(world)("events/list")["result"]["events"]
    params = subscription(hook.url, pane_id=pane_id, state="completed")
    granted = local_rpc(world)("events/subscribe", params)["result"]
    assert hook.posts[0].body["type"] == "verification" and signed_by(hook.posts[0], KEY)
    doomed = world.home.json("token", "create", "--scope=agents")
    assert "result" in local_rpc(world, doomed["token"])("events/subscribe", subscription(other_hook.url))
    other_hook.reply = lambda _: (500, {}, {})  # so that a retry is due as the next runtime starts
    world.reaches(world.submit(pane_id, "fail Owed"))
    other_hook.received(2)
    world.runtime.kill()
    world.home.run("token", "revoke", doomed["token_id"])
    heard = len(other_hook.posts)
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
    assert len(other_hook.posts) == heard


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


def test_a_pause_holds_back_a_tokens_events_and_not_the_owners(world, pane_id, hook, other_hook):
    token = world.home.json("token", "create", "--scope=agents")["token"]
    assert "result" in local_rpc(world, token)("events/subscribe", subscription(hook.url, pane_id=pane_id))
    assert "result" in local_rpc(world)("events/subscribe", subscription(other_hook.url, pane_id=pane_id))
    world.home.run("pause")
    try:
        for number, text in enumerate(("First.", "Second."), start=2):
            world.submit(pane_id, f"say {text}")
            other_hook.received(number)
            if text == "First.":
                world.runtime.stop()
                world.runtime.start()
        assert len(hook.posts) == 1
    finally:
        world.home.run("resume")
    hook.received(3)
    assert {post.body["data"]["last_message"] for post in hook.posts[1:]} == {"First.", "Second."}
