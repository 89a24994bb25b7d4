"""Arbitrary input gives a result or a clean refusal."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.contract import frames, rpc
from herdr_mcp.contract.delivery import RequestId
from herdr_mcp.contract.results import ToolError, compact_json, decode_result, encode_result
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import DEFINITIONS, parse_setting
from herdr_mcp.runtime.arguments import validate
from herdr_mcp.runtime.tool import declared_tools

TEXT = st.text(st.characters(), max_size=12)  # lone surrogates too
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
JSON = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
VERSION = st.sampled_from(rpc.VERSIONS)
META = st.fixed_dictionaries(
    {},
    optional={
        "io.modelcontextprotocol/protocolVersion": VERSION | JSON,
        "io.modelcontextprotocol/clientCapabilities": JSON,
        "progressToken": JSON,
    },
)
MESSAGES = st.fixed_dictionaries(
    {"jsonrpc": st.just("2.0")},
    optional={
        "id": JSON,
        "method": st.sampled_from(["tools/call", "server/discover", "initialize"]) | JSON,
        "params": st.fixed_dictionaries({}, optional={"_meta": META | JSON, "name": JSON}) | JSON,
    },
)
HEADERS = st.none() | st.fixed_dictionaries(
    {}, optional={"mcp-protocol-version": VERSION | TEXT, "mcp-method": TEXT}
)


@given(st.binary(max_size=40) | (MESSAGES | JSON).map(lambda data: json.dumps(data).encode()), HEADERS)
def test_json_rpc(body, headers):
    try:
        response = rpc.parse(rpc.load(body), headers).response("{}")
    except rpc.RpcError as error:
        response = error.response()
    assert json.loads(response.encode())["jsonrpc"] == "2.0"


@given(
    st.lists(
        TEXT
        | st.builds(lambda key, last, body: frames.encode("part", body, key=key, last=last), JSON, JSON, TEXT)
    )
)
def test_link_frames(messages):
    parts = frames.Reassembler()
    for message in messages:
        with suppress(frames.FrameError):
            whole = parts.add(frames.decode(message))
            assert whole is None or whole.endswith(frames.decode(message).body)


def test_long_frames_survive_being_split_and_interleaved():
    texts = [frames.encode("result", letter * (frames.PART_CHARS * 2 + 5), id=letter) for letter in "a😀"]
    parts = frames.Reassembler()
    pairs = zip(*(frames.split(text, str(key)) for key, text in enumerate(texts)), strict=True)
    assert list(filter(None, [parts.add(frames.decode(piece)) for pair in pairs for piece in pair])) == texts


@given(st.dictionaries(TEXT, JSON, max_size=3))
def test_any_result_is_valid_utf8_and_reads_back(fields):
    payload = fields | {"ok": True}
    assert decode_result(encode_result(payload).encode().decode()) == json.loads(json.dumps(payload))
    compact_json(payload).encode()


@given(st.from_regex(r"req\.\w{0,3}\.\w{0,3}\.\d{0,3}\.[crx]\.\w{0,3}\n?", fullmatch=True) | JSON)
def test_a_request_id_has_one_spelling(text):
    parsed = RequestId.parse(text)
    assert parsed is None or str(parsed) == text


@given(st.sampled_from(sorted(DEFINITIONS)), JSON)
def test_settings(key, value):
    try:
        parse_setting(key, value, "a test")
    except UserError as error:
        assert key in str(error)


@pytest.mark.parametrize("part", range(4))
@given(data=st.data())
def test_tool_arguments(part, data):
    tool = data.draw(st.sampled_from(declared_tools()[part::4]))
    arguments = data.draw(
        st.dictionaries(st.sampled_from(sorted(tool.model_fields)) | TEXT, JSON, max_size=4)
    )
    try:
        assert isinstance(validate(tool, arguments), tool)
    except ToolError as error:
        assert error.code == "invalid_params"
