"""What the edge refuses before it has a large body in memory."""

import pytest

from herdr_mcp.contract import rpc, signing
from herdr_mcp.contract.limits import MAX_BODY_BYTES
from tests.support.oauth_client import JSON


@pytest.mark.parametrize(
    ("method", "path", "headers"),
    [
        ("POST", "/mcp", {}),
        ("PUT", "/mcp", {}),
        ("POST", "/artifacts", {}),
        ("PUT", "/artifacts", {"authorization": "Bearer guess"}),
        ("POST", "/artifacts", {signing.DEVICE_HEADER: "dev_guess"}),
    ],
)
def test_a_stranger_is_refused_without_the_body_being_read(edge, method, path, headers):
    """A host that read it would find it too long, and answer 413."""
    chunks = iter([b" " * 2**20] * (MAX_BODY_BYTES // 2**20 + 1))
    assert edge.request(method, path, headers, chunks).status == 401


def test_a_body_of_millions_of_values_is_refused_unparsed(edge):
    client, tokens = edge.connect(scopes=["read"])
    body = b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":[' + b"{}," * 2_000_000 + b"{}]}}"
    reply = edge.request("POST", "/mcp", JSON | {"authorization": f"Bearer {tokens['access_token']}"}, body)
    assert reply.expect(400)["error"]["code"] == rpc.PARSE_ERROR and "values" in reply.text
    assert client.works(tokens)
