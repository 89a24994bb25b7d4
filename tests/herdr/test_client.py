import asyncio
import json
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.client import HerdrClient, HerdrError, parse_line
from herdr_mcp.herdr.events import differences
from herdr_mcp.herdr.locations import find_socket
from herdr_mcp.herdr.records import Pane, parse_snapshot


async def failure(socket_path, method, params=None, **options):
    with pytest.raises(HerdrError) as raised:
        await HerdrClient(str(socket_path)).call(method, params, **options)
    return raised.value.code, raised.value.may_have_run


async def test_a_call_returns_the_result_or_raises_herdrs_own_code(herdr):
    label = '日本語 " \\ ' + "x" * 100_000  # past asyncio's usual limit on a line
    created = await HerdrClient(herdr.socket_path).call("workspace.create", {"cwd": "/usr", "label": label})
    assert created["workspace"]["label"] == label
    assert await failure(herdr.socket_path, "pane.get", {"pane_id": "w9:p9"}) == ("pane_not_found", False)
    assert await failure(herdr.socket_path, "pane.get") == ("invalid_request", False)


@pytest.mark.parametrize("code", ["pane_send_failed", "agent_prompt_failed"])
def test_input_that_failed_may_have_been_partly_typed(code):
    with pytest.raises(HerdrError) as raised:
        parse_line(b'{"error": {"code": "%s"}}' % code.encode())
    assert raised.value.may_have_run


async def test_with_no_herdr_nothing_was_sent(home):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(home.base / "stale.sock"))
    for name in ("absent.sock", "stale.sock", "home", "x" * 200):
        assert await failure(home.base / name, "ping") == ("herdr_unavailable", False)


async def test_a_request_over_herdrs_limit_is_refused_before_sending(stand_in):
    params = {"label": "é" * 600_000}
    assert await failure(stand_in.socket_path, "workspace.create", params) == ("invalid_params", False)
    assert stand_in.requests("workspace.create") == []


async def test_a_request_with_no_answer_may_have_run_and_is_not_repeated(stand_in):
    outcomes = {
        "act_then_hang_up": ("herdr_disconnected", 90),
        "act_then_hang": ("herdr_timeout", 0.3),
        "garbage": ("herdr_bad_reply", 90),
        "error": ("internal_error", 90),
    }
    for how, (code, timeout) in outcomes.items():
        stand_in.fail("workspace.create", how)
        assert await failure(stand_in.socket_path, "workspace.create", timeout=timeout) == (code, True)
    assert len(stand_in.requests("workspace.create")) == len(outcomes)


async def test_cancelling_a_call_hangs_up(home):
    heard, hung_up = asyncio.Event(), asyncio.Event()

    async def silent(reader, writer):
        await reader.readline()
        heard.set()
        await reader.read()
        hung_up.set()
        writer.close()

    async with await asyncio.start_unix_server(silent, home.base / "h.sock"):
        call = asyncio.create_task(HerdrClient(str(home.base / "h.sock")).call("agent.wait", timeout=600))
        await heard.wait()
        call.cancel()
        await asyncio.wait_for(hung_up.wait(), 90)
    assert call.cancelled()


def test_the_socket_is_found_as_herdr_finds_it(tmp_path, monkeypatch):
    unset = Settings(home=tmp_path)
    monkeypatch.setenv("HOME", "/home/owner")
    assert find_socket(unset) == "/home/owner/.config/herdr/herdr.sock"
    monkeypatch.setenv("XDG_CONFIG_HOME", "/config")
    monkeypatch.setenv("HERDR_SESSION", "default")
    assert find_socket(unset) == "/config/herdr/herdr.sock"
    monkeypatch.setenv("HERDR_SESSION", "work")
    assert find_socket(unset) == "/config/herdr/sessions/work/herdr.sock"
    assert find_socket(Settings(home=tmp_path, socket_path="/named.sock")) == "/named.sock"


KEYS = st.sampled_from(
    [
        "error",
        "result",
        "code",
        "panes",
        "agents",
        "tabs",
        "workspaces",
        "pane_id",
        "tab_id",
        "workspace_id",
        "terminal_id",
        "cwd",
        "agent",
        "label",
        "agent_status",
        "agent_session",
        "value",
        "kind",
        "state_change_seq",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "a", "/a", "/\0", "1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=15,
)
RECORDS = st.lists(
    st.dictionaries(KEYS, VALUES, max_size=4).map(lambda extra: {"pane_id": "a"} | extra), max_size=3
)
SNAPSHOTS = st.dictionaries(st.sampled_from(["panes", "agents", "tabs", "workspaces"]), RECORDS | VALUES)


@settings(max_examples=100)
@given(st.binary() | VALUES.map(lambda value: json.dumps(value).encode()))
def test_any_line_gives_an_object_or_a_clean_error(line):
    try:
        assert isinstance(parse_line(line), dict)
    except HerdrError as error:
        assert error.payload()["code"]


@settings(max_examples=60)
@given(SNAPSHOTS, SNAPSHOTS)
def test_any_snapshot_gives_well_formed_records(first, second):
    old, new = parse_snapshot(first), parse_snapshot(second)
    for pane_id, pane in new.panes.items():
        assert isinstance(pane, Pane)
        assert pane.pane_id == pane_id
        assert pane.cwd in (None, "/a")
    assert list(differences(new, new)) == []
    assert all(event.type for event in differences(old, new))
