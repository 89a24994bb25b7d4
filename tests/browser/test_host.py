"""The native host and the runtime's door, spoken to as Chrome would."""

import io
import itertools
import json
import stat
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.browser.host import CHROME_LIMIT_BYTES, FrameTooLong, for_chrome, frame, read_frame
from tests.support.chain import audited
from tests.support.home import until
from tests.support.scripted_world import world_of_agents


class Port:
    def __init__(self, process):
        self.process, self.events, self._ids = process, [], itertools.count(1)

    def write(self, data):
        self.process.stdin.write(frame(data, sys.byteorder))
        self.process.stdin.flush()

    def read(self):
        return json.loads(read_frame(self.process.stdout, sys.byteorder, CHROME_LIMIT_BYTES))

    def answer(self):
        while "answer" not in (message := self.read()):
            self.events.append(message)
        return message

    def ask(self, operation, **params):
        number = next(self._ids)
        self.write(json.dumps({"id": number, "operation": operation, "params": params}).encode())
        message = self.answer()
        assert message["id"] == number
        return message["answer"]


@contextmanager
def connected(home):
    status = home.json("native-host", "install")
    command = [status["launcher"], f"chrome-extension://{status['extension_id']}/"]
    # With none of the user's variables, as a browser started from the desktop has it.
    with subprocess.Popen(command, env={}, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Port(process)
        process.stdin.close()
        assert process.wait() == 0


@pytest.fixture(scope="module")
def world():
    with world_of_agents() as created:
        yield created


@pytest.fixture
def port(world):
    with connected(world.home) as opened:
        assert opened.read()["event"] == "snapshot"
        yield opened


def target_of(pane):
    return {name: pane.get(name) for name in ("pane_id", "terminal_id", "agent")}


def test_the_host_refuses_an_extension_that_it_is_not_registered_for(home):
    home.run("native-host", "install")
    refused = home.run("native-host", "run", f"chrome-extension://{'a' * 32}/", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "isn't registered" in refused.stderr


def test_with_no_runtime_the_host_says_where_it_looked_and_that_nothing_was_sent(home):
    with connected(home) as port:
        assert port.read() == {"event": "offline", "socket": str(home.config / "extension.sock")}
        assert port.ask("refresh")["code"] == "runtime_unavailable"


def test_the_socket_is_private_and_no_bearer_comes_through_it(world, port):
    world.mcp.ok("herdr_inspect")
    until(lambda: audited(world.home, tool="herdr_inspect"), "the read's entry, which follows its answer")
    said = [port.ask("refresh"), port.ask("activity"), port.events]
    assert stat.S_IMODE((world.home.config / "extension.sock").stat().st_mode) == 0o600
    assert "herdr_inspect" in json.dumps(said)
    assert "hmcp_" not in json.dumps(said)


@pytest.mark.parametrize(
    "data", [b"", b"\xff\xfe", b"[]", b"[" * 100_000, b'{"id": 1, "operation": []}'], ids=len
)
def test_a_malformed_message_is_refused_and_the_next_one_is_served(port, data):
    port.write(data)
    assert port.answer()["answer"]["code"] == "invalid_params"
    assert port.ask("refresh")["ok"]


def test_an_unknown_or_oversized_request_is_refused_by_name(port):
    assert port.ask("exec")["code"] == "unknown_operation"
    assert "Unknown argument extra" in port.ask("activity", extra=1)["message"]
    assert port.ask("refresh", padding="x" * 17_000_000)["code"] == "too_large"
    assert (
        port.ask("connector.decide", code="123456", request_id="r", approve=True, scopes=["root"])["ok"]
        is False
    )


def test_a_command_is_fenced_by_the_targets_identity_and_runs_once_for_its_key(world, port):
    folder = world.folder()
    pane, agent = world.herdr.open_pane(folder), world.herdr.open_agent(world.folder())

    def run(target, text="echo ran >> log", key="k1"):
        return port.ask("act", action="run", target=target, text=text, key=key).get("code")

    assert run(target_of(pane) | {"terminal_id": "term_other"}) == "stale_target"
    assert run(target_of(agent) | {"agent": None}) == "stale_target"
    assert run(target_of(agent)) == "agent_pane"
    assert run(target_of(pane), "true\nrm log") == "invalid_params"
    for key, text in [
        ("k1", "echo ran >> log"),
        ("k1", "echo ran >> log"),
        ("k2", "sh -c 'touch end; exec cat'"),
    ]:
        until(lambda key=key, text=text: run(target_of(pane), text, key) is None, "the shell to be free")
    until((folder / "end").exists)
    assert run(target_of(pane), key="k3") == "terminal_busy"
    assert ((folder / "log").read_text(), world.herdr.typed(agent["pane_id"])) == ("ran\n", "")
    entries = world.home.json("audit")["entries"]
    assert {entry["via"] for entry in entries if "send_input" in entry["tool"]} == {"browser"}


def test_a_task_takes_a_ref_only_when_exactly_one_bound_conversation_is_mid_turn(world, port):
    pane_id = world.agent()
    workspace = world.herdr.pane(pane_id)["workspace_id"]
    refs = []
    for turns in ({"a": [workspace], "b": ["other"]}, {"a": [workspace], "b": [workspace]}, {}):
        port.ask("turns", turns=[{"ref": ref, "workspace_ids": ids} for ref, ids in turns.items()])
        refs.append(world.reaches(world.submit(pane_id, "say ok"))["browser_session_ref"])
    assert refs == ["a", None, None]


def test_the_bridge_sets_the_key_and_the_ref_whatever_the_model_sends(world, port):
    grant, pane_id = {"ref": "bsr_1", "site": "z.ai", "scopes": ["agents"]}, world.agent()
    answers = [
        port.ask("bridge.call", grant=grant, tool="herdr_prompt", key="one", arguments=arguments)
        for key in ("x", "y")
        for arguments in [
            {"target": pane_id, "text": "hi", "idempotency_key": key, "browser_session_ref": "else"}
        ]
    ]
    assert answers[1] == answers[0] | {"idempotent_replay": True}
    assert world.task(answers[0]["task_id"])["browser_session_ref"] == "bsr_1"


def test_handoff_facts_cover_the_bound_workspaces_or_else_every_root(world, port):
    bound, other = (world.home.repository(name) for name in ("bound", "other"))
    (bound / "new.txt").touch()
    (bound / ".env").touch()
    workspace, _ = (world.herdr.open_pane(root)["workspace_id"] for root in (bound, other))
    port.ask("refresh")

    roots = port.ask("facts", workspace_ids=[workspace])["facts"]["roots"]
    assert roots == [{"root": str(bound), "branch": "main", "changed_files": ["?? new.txt"]}]
    assert port.ask("facts", workspace_ids=[])["facts"]["roots"] == []
    everything = port.ask("facts", workspace_ids=[], every_root=True)["facts"]["roots"]
    assert {str(bound), str(other)} <= {each["root"] for each in everything}


@given(st.binary(max_size=64))
def test_arbitrary_bytes_are_frames_a_refusal_or_the_end(data):
    stream, frames = io.BytesIO(data), []
    with suppress(FrameTooLong):
        while (found := read_frame(stream, "big", 16)) is not None:
            frames.append(found)
    assert data.startswith(b"".join(frame(found, "big") for found in frames))


@pytest.mark.parametrize("character", ["x", '"', "語", "🎉"])
def test_a_long_message_goes_in_pieces_that_chrome_takes(character):
    text = character * (CHROME_LIMIT_BYTES + 1)
    pieces = list(for_chrome(text.encode()))
    parts = [json.loads(piece) for piece in pieces]
    assert max(map(len, pieces)) <= CHROME_LIMIT_BYTES
    assert "".join(part["part"] for part in parts) == text
    assert [part["more"] for part in parts] == [True] * (len(parts) - 1) + [False]
