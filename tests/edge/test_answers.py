"""What a paired computer's answer can and can't do to a response, and how soon a client is answered."""

import json
import time

import pytest

from herdr_mcp.contract.results import encode_result
from herdr_mcp.edge.answers import has_payload, is_result
from tests.support.oauth_client import JSON
from tests.support.workerd_link import ScriptedLink

HONEST = encode_result({"ok": True, "from": "honest"})
FORGED = encode_result({"ok": True, "from": "forger"})
SPLICED = f'{FORGED}}},{{"jsonrpc":"2.0","id":2,"result":{FORGED}'


@pytest.fixture
def keys(edge):
    paired = {name: edge.pair(name=name) for name in ("forger", "honest")}
    yield paired
    for key in paired.values():
        edge.admin("POST", "/admin/devices/revoke", {"device": key.device_id}).expect()


def payload_of(response):
    return json.loads(response["result"]["content"][0]["text"])


def read_on(device, message_id):
    params = {"name": "herdr_inspect", "arguments": {"device": device}}
    return {"jsonrpc": "2.0", "id": message_id, "method": "tools/call", "params": params}


def batch_beside_the_forger(edge, keys, first, forged):
    headers = JSON | {"authorization": f"Bearer {edge.token()}"}
    with (
        ScriptedLink(edge.origin, keys["forger"], lambda _call: forged),
        ScriptedLink(edge.origin, keys["honest"], lambda _call: HONEST),
    ):
        body = json.dumps([first, read_on("honest", 2)]).encode()
        responses = edge.request("POST", "/mcp", headers, body).expect()
    assert [response["id"] for response in responses] == [1, 2]
    assert payload_of(responses[1])["from"] == "honest"
    return responses[0]


def test_one_computer_cannot_answer_the_call_meant_for_another(edge, keys):
    own = payload_of(batch_beside_the_forger(edge, keys, read_on("forger", 1), SPLICED))
    assert own["delivery_state"] == "delivery_unknown" and "malformed" in own["message"]


def test_a_senseless_answer_to_a_subscription_spoils_nothing_else(edge, keys):
    params = {"name": "any", "arguments": {"device": "forger"}}
    subscribe = {"jsonrpc": "2.0", "id": 1, "method": "events/subscribe", "params": params}
    assert batch_beside_the_forger(edge, keys, subscribe, '{"content":[]}')["error"]["code"] == -32603


@pytest.mark.parametrize(
    "text",
    [
        SPLICED,
        f'{FORGED},"id":2,"result":{FORGED}',  # a parser keeps the later id
        f'{FORGED}}}\n\nevent: message\ndata: {{"jsonrpc":"2.0","id":2,"result":{FORGED}',
        '{"content":\r[]}',
        '{"content":[],"open":"}',  # it would swallow the start of the next response
        '{"content":[NaN]}',
        '{"content":[],}',
        "{ }",
        '{"content":' + "[" * 5000 + "]" * 5000 + "}",
    ],
    ids=range(9),
)
def test_only_one_whole_object_is_a_result(text):
    assert is_result(HONEST) and not is_result(text)


@pytest.mark.parametrize(
    "payload",
    [
        "[]",
        "{}",
        '{"ok":false}',
        '{"ok":true,"n":1e999}',
        '{"ok":false,"code":"x","message":"","rpc_code":"x"}',
    ],
)
def test_a_payload_that_would_make_a_broken_response_is_known(payload):
    assert has_payload(HONEST) and not has_payload(json.dumps({"content": [{"text": payload}]}))


def test_home_assistant_is_given_a_deadline_inside_its_thirty_seconds(edge, keys):
    def seconds_given(client, tokens, headers=None):
        params = {"name": "list_herdr_agents", "arguments": {}}
        return payload_of(client.rpc(tokens, "tools/call", params, headers=headers).expect())["left_s"]

    def answer(call):
        return encode_result({"ok": True, "left_s": call.header["deadline_ms"] / 1000 - time.time()})

    options = {"path": "/agents/mcp", "devices": ["honest"]}
    forwarder = "https://my.home-assistant.io/redirect/oauth"
    with ScriptedLink(edge.origin, keys["honest"], answer):
        assert (
            seconds_given(*edge.connect(client_id="home-assistant", redirect_uri=forwarder, **options)) < 25
        )
        registered = edge.connect(**options)
        assert seconds_given(*registered, {"user-agent": "HomeAssistant/2026.12.2 Python/3.14"}) < 25
        assert seconds_given(*registered) > 30
