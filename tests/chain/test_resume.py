"""What a waiting client gets when a part of the chain goes away, on both edge hosts."""

import pytest

from herdr_mcp.core.runtime_client import control
from tests.files.test_read import PNG
from tests.support.chain import HeldCommand, Workstation, audited, connect, wait_for_connection
from tests.support.edges import KINDS, start_edge
from tests.support.home import Home, until
from tests.support.proxies import Forwarder
from tests.support.raw_mcp import finish, hang_up, payload, tool_call


@pytest.fixture(scope="module", params=KINDS)
def edge(request):
    with start_edge(request.param, reconnect_grace=40) as started:  # a busy machine starts Python slowly
        yield started


@pytest.fixture(scope="module")
def line(edge):
    with Forwarder(edge.port) as forwarder:
        yield forwarder


@pytest.fixture(scope="module")
def workstation(edge, line):
    with Home() as home:
        edge.enrol(home, origin=f"http://127.0.0.1:{line.port}")
        yield Workstation(home, home.repository()).start()


@pytest.fixture
def client(edge, workstation):
    connected = connect(edge)
    wait_for_connection(connected, "online")
    return connected


def answer(connection):
    return payload(finish(connection)[1])


def test_a_call_made_while_the_link_restarts_succeeds(workstation, client):
    workstation.link.stop()
    wait_for_connection(client, "offline")
    waiting = client.begin(tool_call("herdr_fs_read", path="README.md"))
    workstation.start_link()
    assert answer(waiting)["content"] == "# Project\n"


@pytest.mark.parametrize("fault", ["cut", "killed"])
def test_a_change_in_flight_gives_its_real_result_and_runs_once(workstation, client, line, fault):
    held = HeldCommand(workstation.root, fault)
    waiting = client.begin(tool_call("herdr_exec", **held.arguments))
    held.wait_until_running()
    if fault == "cut":
        assert line.cut()
        held.release()
    else:
        workstation.link.kill()
        held.release()
        workstation.start_link()
    result = answer(waiting)
    assert (result["output"], held.runs) == ("finished\n", 1)
    assert "idempotent_replay" not in result


def test_a_call_waits_for_a_restarting_runtime(workstation, client):
    workstation.runtime.stop()
    wait_for_connection(client, "no_runtime")
    waiting = client.begin(tool_call("herdr_exec", command="echo back"))
    workstation.start_runtime()
    assert answer(waiting)["output"] == "back\n"


def test_a_draining_runtime_is_sent_nothing_until_it_resumes(workstation, client):
    assert control(workstation.home.config, "drain")["drained"]
    waiting = client.begin(tool_call("herdr_exec", command="echo held > held.txt"))
    client.call("herdr_devices")
    assert not (workstation.root / "held.txt").exists()
    control(workstation.home.config, "resume")
    assert answer(waiting)["exit_code"] == 0


def test_a_crash_between_acting_and_recording_is_unknown_and_never_a_second_run(workstation, client):
    held = HeldCommand(workstation.root, "crash")
    waiting = client.begin(tool_call("herdr_exec", **held.arguments, idempotency_key="k"))
    held.wait_until_running()
    workstation.runtime.kill()
    held.release()
    workstation.start_runtime()

    result = answer(waiting)
    assert (result["delivery_state"], result["retryable"]) == ("delivery_unknown", False)
    assert client.status(request_id=result["request_id"])["state"] == "unknown"
    assert client.call("herdr_exec", **held.arguments, idempotency_key="k")["code"] == "outcome_unknown"
    assert held.runs == 1
    assert "unknown" in [entry["outcome"] for entry in audited(workstation.home, tool="herdr_exec")]


def test_leaving_cancels_a_read_but_not_a_change_whose_keyless_repeat_gets_the_first_result(
    workstation, client
):
    held, other = HeldCommand(workstation.root, "left"), HeldCommand(workstation.root, "watched")
    session = client.call("herdr_exec_start", root=str(workstation.root), command=other.arguments["command"])
    read = client.begin(tool_call("herdr_exec_read", session_id=session["session_id"], wait_ms=40_000))
    change = client.begin(tool_call("herdr_exec", **held.arguments))
    held.wait_until_running()
    hang_up(change)
    client.call("herdr_inspect")
    hang_up(read)
    until(lambda: [e for e in audited(workstation.home, tool="exec_read") if e["outcome"] == "cancelled"])
    held.release()
    other.release()

    repeat = client.call("herdr_exec", **held.arguments)
    assert (repeat["output"], repeat["idempotent_replay"], held.runs) == ("finished\n", True, 1)
    assert "idempotent_replay" not in client.call("herdr_exec", **held.arguments)
    assert held.runs == 2


def test_large_calls_and_results_arrive_whole(workstation, client):
    text = "naïve 😀 line\n" * 200_000
    assert client.call("herdr_fs_write", path="large.txt", content=text)["created"]
    assert (workstation.root / "large.txt").read_text() == text
    (workstation.root / "large.png").write_bytes(PNG.ljust(7_900_008, b"\0"))
    image = client.send(tool_call("herdr_fs_image", path="large.png", max_bytes=8_000_000))[1]
    assert len(image["result"]["content"][1]["data"]) == (7_900_008 + 2) // 3 * 4
