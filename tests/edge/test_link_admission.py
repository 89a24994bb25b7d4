"""Who gets a Link's socket, and that the socket alone is worth nothing."""

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from herdr_mcp.contract import frames, signing
from herdr_mcp.net.edge_client import signature_headers
from herdr_mcp.net.identity import DeviceKey
from tests.support.home import PATIENCE
from tests.support.link_peers import wait_for_link


def signed(key, path=frames.LINK_PATH, **options):
    return signature_headers(key, "GET", path, b"", **options)


def dial(edge, headers):
    url = f"ws://127.0.0.1:{edge.port}{frames.LINK_PATH}"
    return connect(url, additional_headers=headers, proxy=None, open_timeout=PATIENCE, close_timeout=0)


def revoked_key(edge, home=None):
    key = edge.pair(home)
    edge.admin("POST", "/admin/devices/revoke", {"device": key.device_id}).expect()
    return key


def test_only_an_enrolled_device_gets_a_socket(edge):
    stranger = signed(DeviceKey.generate())
    for headers, code in (
        ({}, frames.BAD_HELLO),
        (stranger, frames.DEVICE_UNKNOWN),
        (stranger | {signing.DEVICE_HEADER: edge.key.device_id}, frames.BAD_HELLO),
        (signed(edge.key, "/admin/self"), frames.BAD_HELLO),
        (signed(revoked_key(edge)), frames.DEVICE_REVOKED),
    ):
        with pytest.raises(InvalidStatus) as refused, dial(edge, headers):
            pass
        response = refused.value.response
        assert (response.status_code, response.headers[frames.REJECTED_HEADER]) == (401, code)


def test_a_wrong_clock_gets_a_socket_and_a_replayed_hello_gets_no_further(edge):
    key, headers, hello, answers = edge.key, signed(edge.key, time_ms=1), None, []
    for _ in range(2):
        with dial(edge, headers) as link:
            challenge = frames.decode(link.recv(PATIENCE)).header["nonce"]
            signature = signing.b64url(key.sign(signing.hello_message(key.device_id, challenge)))
            fields = {"device_id": key.device_id, "signature": signature, "nonce": "n", "instance": "i"}
            link.send(hello := hello or frames.encode("hello", **fields))
            answer = frames.decode(link.recv(PATIENCE))
            answers.append((answer.kind, answer.header.get("code")))
    assert answers == [("welcome", None), ("rejected", frames.BAD_HELLO)]


def test_a_link_revoked_while_it_was_away_says_so_and_stops(edge, home):
    revoked_key(edge, home)
    assert "This device was revoked" in home.run("link", "run", check=False).stderr
    assert "revoked" in wait_for_link(home, "stopped")["last_error"]
