import json
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from herdr_mcp.contract import signing
from herdr_mcp.core.errors import UserError
from herdr_mcp.net.edge_client import EdgeClient
from herdr_mcp.net.failures import NetError
from herdr_mcp.net.identity import DeviceKey, Enrolment, forget_enrolment, load_enrolment, save_enrolment
from tests.support.proxies import Forwarder, SocksProxy

RELEASED_FILE = {
    "version": 1,
    "origin": "https://custom.invalid",
    "other_origins": ["https://workers.invalid"],
    "name": "laptop",
    "private_key": "A" * 43,
    "edge_secret": None,
}
REMOTE = Enrolment(
    origin="https://custom.invalid",
    other_origins=("https://workers.invalid",),
    name="laptop",
    key=DeviceKey(bytes(32)),
)


def test_a_version_1_file_opens(settings, tmp_path):
    (tmp_path / "enrolment.json").write_text(json.dumps(RELEASED_FILE))
    assert load_enrolment(settings()) == REMOTE


def test_a_remote_enrolment_wins_and_keeps_the_embedded_one_beside_it(settings, tmp_path):
    assert load_enrolment(settings()) is None
    embedded = Enrolment(
        origin="http://127.0.0.1:8771",
        key=DeviceKey.generate(),
        name="a",
        edge_secret="sesame",
        embedded=True,
    )
    save_enrolment(settings(), embedded)
    save_enrolment(settings(), REMOTE)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("enrolment*")} == {0o600}
    assert load_enrolment(settings()) == REMOTE
    forget_enrolment(settings())
    assert load_enrolment(settings()) == embedded
    assert "sesame" not in repr(embedded)


def test_the_edge_url_setting_overrides_the_origin(settings):
    save_enrolment(settings(), REMOTE)
    assert load_enrolment(settings(edge_url="https://workers.invalid")).origins == REMOTE.origins[::-1]
    assert load_enrolment(settings(edge_url="https://new.invalid")).origins == ("https://new.invalid",)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (json.dumps(RELEASED_FILE | {"version": 2}), "newer herdr-mcp"),
        (json.dumps(RELEASED_FILE | {"private_key": "short"}), "damaged"),
        (json.dumps(RELEASED_FILE | {"origin": 7}), "damaged"),
        ("[]", "damaged"),
        ("", "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(settings, tmp_path, content, words):
    (tmp_path / "enrolment.json").write_text(content)
    with pytest.raises(UserError, match=f"enrolment.json .*{words}"):
        load_enrolment(settings())
    assert (tmp_path / "enrolment.json").read_text() == content


async def test_a_request_is_signed_over_its_method_target_and_body(settings, site):
    client = EdgeClient.enrolled(settings(), replace(REMOTE, origin=site.origin, other_origins=()))
    seen = await client.call("POST", "/admin/x?y=1", {"name": "é"})
    headers = seen["headers"]
    signed = signing.request_message(
        "POST",
        "/admin/x?y=1",
        '{"name":"é"}'.encode(),
        int(headers["x-herdr-time"]),
        headers["x-herdr-nonce"],
    )
    signature = signing.from_b64url(headers["x-herdr-signature"])
    Ed25519PublicKey.from_public_bytes(REMOTE.key.public_key).verify(signature, signed)
    assert (headers["x-herdr-device"], len(site.requests)) == (REMOTE.device_id, 1)


async def test_a_request_is_sent_once_by_the_route_on_which_the_edge_answered(
    settings, site, front, monkeypatch
):
    with Forwarder() as black_hole, SocksProxy() as proxy:
        black_hole.black_hole()
        monkeypatch.setenv("ALL_PROXY", proxy.url)
        client = EdgeClient(settings(link_proxy=black_hole.origin), [front.proxy_only_origin], REMOTE.key)
        await client.call("POST", "/admin/x", {})
    assert [request["target"] for request in site.requests] == ["/health", "/admin/x"]
    assert client.route.way.proxy.source == "ALL_PROXY"
    assert [(route.kind, error.kind) for route, error in client.failures.items()] == [("direct", "dns")]


@pytest.mark.parametrize(
    ("status", "body", "kind", "message"),
    [
        (401, '{"code":"device_revoked","message":"Gone.\\u001b[2J"}', "rejected", "Gone.\\x1b[2J"),
        (401, '{"code":"clock_skew","message":"Set the clock."}', "clock_skew", "Set the clock."),
        (403, '{"code":"admin_required","message":"No.","hint":"Ask."}', "http_status", "No. Ask."),
        (502, "<html>", "http_status", "The edge answered HTTP 502."),
        (200, "<html>", "protocol", "The answer was not JSON, so it didn't come from a herdr-mcp edge."),
    ],
)
async def test_the_edges_refusals_are_told_apart(settings, site, status, body, kind, message):
    site.answers["/admin/x"] = f"HTTP/1.0 {status} X\r\n\r\n{body}".encode()
    with pytest.raises(NetError) as caught:
        await EdgeClient(settings(), [site.origin], REMOTE.key).call("GET", "/admin/x")
    assert (caught.value.kind, caught.value.message) == (kind, message)


async def test_another_programs_health_page_is_not_the_edges(settings, site):
    site.answers["/health"] = b'HTTP/1.0 200 OK\r\n\r\n{"ok":true}'
    with pytest.raises(NetError, match="not a herdr-mcp edge"):
        await EdgeClient(settings(), [site.origin]).health()
