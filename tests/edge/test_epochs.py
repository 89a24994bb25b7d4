"""Runtimes of other contract epochs, on both hosts."""

import pytest
from websockets.sync.client import connect

from herdr_mcp.contract import frames, signing
from herdr_mcp.net.edge_client import signature_headers
from tests.support import workerd_link
from tests.support.home import PATIENCE
from tests.support.workerd_link import RUNTIME, ScriptedLink


@pytest.fixture
def key(edge):
    paired = edge.pair(name="announcer")
    yield paired
    edge.admin("POST", "/admin/devices/revoke", {"device": paired.device_id}).expect()


def answer_to(edge, key, epoch):
    url, signed = edge.origin.replace("http", "ws", 1) + "/link", signature_headers(key, "GET", "/link", b"")
    with connect(url, additional_headers=signed, proxy=None, open_timeout=PATIENCE) as socket:
        challenge = frames.decode(socket.recv(PATIENCE)).header["nonce"]
        signature = signing.b64url(key.sign(signing.hello_message(key.device_id, challenge)))
        fields = {"nonce": "n", "instance": "one", "runtime": RUNTIME | {"epoch": epoch}}
        socket.send(frames.encode("hello", device_id=key.device_id, signature=signature, **fields))
        answer = frames.decode(socket.recv(PATIENCE))
    return answer.header.get("code", answer.kind)


def test_epochs_5_4_and_2_are_admitted_and_no_other(edge, key):
    assert {answer_to(edge, key, epoch) for epoch in (5, 4, 2)} == {"welcome"}
    assert {answer_to(edge, key, epoch) for epoch in (6, 3, 1, "5", None)} == {"contract_rejected"}


@pytest.mark.parametrize("epoch", [4, 2])
def test_a_call_that_an_older_epoch_cannot_express_is_refused_not_trimmed(edge, key, epoch, monkeypatch):
    monkeypatch.setattr(workerd_link, "RUNTIME", RUNTIME | {"epoch": epoch})
    client, tokens = edge.connect(devices=[key.device_id])
    with ScriptedLink(edge.origin, key):
        assert client.call(tokens, "herdr_exec", command="true")["arguments"] == '{"command":"true"}'
        assert client.call(tokens, "herdr_fs_write", path="a", content="", idempotency_key="k")["ok"]
        for name, value in (("intent", "read_only"), ("idempotency_key", "k")):
            refusal = client.call(tokens, "herdr_exec", command="true", **{name: value})
            assert (refusal["code"], refusal["delivery_state"]) == ("contract_rejected", "not_delivered")
            assert name in refusal["message"]
