"""`link run` as a real process, between a scripted edge and a scripted runtime."""

import json
import signal
import sys

import psutil
import pytest

from herdr_mcp.link.status import read_link_status
from tests.support.home import free_port, until
from tests.support.link_peers import RUNTIME, ScriptedEdge, ScriptedRuntime, wait_for_link
from tests.support.proxies import Forwarder
from tests.support.tls import Authority, TlsFront


@pytest.fixture
def edge(home):
    with ScriptedEdge() as created:
        created.enrol(home)
        yield created


@pytest.fixture
def runtime(home):
    with ScriptedRuntime(home) as created:
        yield created


@pytest.fixture
def cable(home, edge):
    with Forwarder(edge.port) as created:
        edge.enrol(home, created.origin)
        yield created


def test_calls_pass_both_ways_and_the_link_stops_cleanly(home, edge, runtime):
    assert home.json("link", "status")["state"] == "stopped"
    link = home.start("link", "run")
    wait_for_link(home, runtime=RUNTIME)
    bodies = {str(number): f"é\n{number}😀" * number**3 for number in range(1, 64, 3)}
    for call_id, body in bodies.items():
        edge.send("call", body, id=call_id)
    results = [edge.next("result") for _ in bodies]
    assert {frame.header["id"]: frame.body for frame in results} == bodies

    assert "in use" in home.run("link", "status").stdout
    assert "already running" in home.run("link", "run", check=False).stderr
    assert link.stop(signal.SIGINT) == 0
    assert "Traceback" not in link.stderr
    assert f"online edge={edge.origin} route=direct" in link.stderr
    stopped = home.run("link", "status", check=False)
    assert (stopped.returncode, "is stopped" in stopped.stdout) == (1, True)


def test_the_link_process_loads_no_heavy_library(home, edge):
    link = home.start("link", "run", env={"PYTHONPROFILEIMPORTTIME": "1"})
    wait_for_link(home)
    imported = {line.rpartition("|")[2].strip() for line in link.stderr.splitlines()}
    assert "websockets" in imported
    assert not imported & {"aiohttp", "pydantic", "mcp"}


def test_each_cut_is_redialled_with_a_fresh_runtime_socket_and_nothing_leaks(home, edge, runtime, cable):
    process = psutil.Process(home.start("link", "run").pid)
    wait_for_link(home, runtime=RUNTIME)
    descriptors = process.num_fds()
    for count in range(2, 12):
        cable.cut()
        wait_for_link(home, connections=count, runtime=RUNTIME)
        edge.send("call", "{}", id=str(count))
        assert edge.next("result").header["id"] == str(count)
    assert runtime.attachments == 11
    until(lambda: process.num_fds() <= descriptors, "the old sockets to close")


def test_a_half_open_socket_and_an_edge_that_handles_no_frames_are_redialled(home, edge, cable):
    link = home.start("link", "run", env={"HERDR_LINK_HEARTBEAT": "0.2", "HERDR_LINK_PROBE_INTERVAL": "0.2"})
    edge.next("probe")
    cable.black_hole(new=False)
    link.wait_for("went silent")
    until(lambda: len(edge.hellos) > 1)
    edge.handles_frames = False
    link.wait_for("no longer handles frames")
    edge.handles_frames = True
    wait_for_link(home)


def test_a_route_that_keeps_freezing_is_left_for_another(home, edge, cable):
    edge.enrol(home, cable.origin, edge.origin)
    home.start("link", "run", env={"HERDR_LINK_HEARTBEAT": "0.2"})

    def moved():
        status = read_link_status(home.config)
        if status["state"] == "online":
            cable.black_hole(new=False)
        return status["state"] == "online" and status["origin"] == edge.origin

    until(moved, "the other route")


def test_a_route_that_gives_a_challenge_but_no_welcome_goes_last(home, edge):
    with ScriptedEdge() as impostor:
        impostor.key, impostor.secret = edge.key, "hmcp_something_else"
        edge.enrol(home, impostor.origin, edge.origin)
        home.start("link", "run")
        assert wait_for_link(home)["origin"] == edge.origin


@pytest.mark.parametrize("system_trusts_it", [True, False])
def test_the_systems_trust_and_the_ca_file_both_count(home, edge, system_trusts_it):
    authority, unrelated = Authority(home.base), Authority(home.base, "Unrelated")
    if system_trusts_it and sys.platform == "darwin":
        pytest.skip("the system's trust is in the Keychain")
    system, extra = (authority.file, unrelated.file) if system_trusts_it else ("/nowhere", authority.file)
    with TlsFront(authority, edge.port) as front:
        edge.enrol(home, front.origin)
        home.start("link", "run", env={"SSL_CERT_FILE": str(system), "HERDR_LINK_CA_FILE": str(extra)})
        assert wait_for_link(home)["origin"] == front.origin


def test_a_runtime_that_comes_and_goes_is_announced_and_told_what_it_missed(home, edge):
    home.start("link", "run")
    wait_for_link(home)
    edge.send("revoked", connectors=["gone"])
    for _ in range(2):
        with ScriptedRuntime(home) as runtime:
            assert edge.next("runtime").header["runtime"] == RUNTIME
            assert "offset_ms" in runtime.next("clock").header
            assert runtime.next("revoked").header["connectors"] == ["gone"]
        assert edge.next("runtime").header["runtime"] is None


def test_a_small_call_overtakes_a_large_result_that_is_already_leaving(home, edge, runtime, cable):
    home.start("link", "run")
    wait_for_link(home, runtime=RUNTIME)
    cable.bytes_per_second = 200_000
    edge.send("call", "12345678", id="image", times=1_000_000)
    edge.next("part")
    edge.send("call", "{}", id="small")
    assert edge.next("result").header["id"] == "small"
    cable.bytes_per_second = None
    assert edge.next("result").body == "12345678" * 1_000_000
    assert len(edge.hellos) == 1


def test_an_impostor_on_the_edges_port_never_gets_a_link(home, edge, runtime):
    edge.secret = "hmcp_something_else"
    home.start("link", "run")
    assert wait_for_link(home, "offline")["last_failure"]["code"] == "bad_proof"
    assert read_link_status(home.config)["connections"] == 0


def test_it_exits_with_evidence_after_too_long_offline(home, edge):
    edge.enrol(home, f"http://127.0.0.1:{free_port()}")
    done = home.run("link", "run", "--service", env={"HERDR_LINK_OFFLINE_EXIT": "2"}, check=False)
    assert done.returncode == 1
    assert str(home.config / "link-evidence.json") in done.stderr
    evidence = json.loads((home.config / "link-evidence.json").read_text())
    assert evidence["routes"][0]["failure"]["kind"] == "refused"
    assert "failed" in [event["event"] for event in evidence["events"]]
    assert read_link_status(home.config)["stop_reason"] == "offline"


@pytest.mark.parametrize(("flags", "exit_code"), [((), 1), (("--service",), 0)])
def test_a_revoked_device_says_so_and_stops(home, edge, flags, exit_code):
    edge.reject_with = "device_revoked"
    done = home.run("link", "run", *flags, check=False)
    assert (done.returncode, len(edge.hellos)) == (exit_code, 1)
    assert "was revoked" in done.stderr
    status = read_link_status(home.config)
    assert (status["state"], status["stop_reason"]) == ("stopped", "revoked")


def test_a_service_waits_to_be_enrolled_and_follows_a_new_enrolment(home):
    assert "not enrolled" in home.run("link", "run", check=False).stderr
    home.start("link", "run", "--service")
    assert wait_for_link(home, "offline")["last_failure"]["kind"] == "not_enrolled"
    with ScriptedEdge() as first, ScriptedEdge() as second:
        first.enrol(home)
        wait_for_link(home, origin=first.origin)
        second.enrol(home)
        first.send("rejected", code="device_revoked", message="The old key is no longer needed.")
        wait_for_link(home, origin=second.origin, device_id=second.key.device_id)
        first.enrol(home)  # while the second edge has nothing against it
        wait_for_link(home, origin=first.origin)


def test_a_frozen_or_killed_link_does_not_look_online(home, edge):
    link = home.start("link", "run")
    wait_for_link(home)
    link.popen.send_signal(signal.SIGSTOP)
    until(lambda: psutil.Process(link.pid).status() == psutil.STATUS_STOPPED)
    assert read_link_status(home.config, timeout=0.2)["last_failure"]["kind"] == "frozen"
    link.kill()
    assert read_link_status(home.config)["state"] == "stopped"
    home.start("link", "run")
    wait_for_link(home)


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("HERDR_LINK_PROXY", "http://alice:sesame@127.0.0.1:1", "has a login"),
        ("HERDR_LINK_RELAYS", "ws://relay.invalid/sesame", "loopback only"),
        ("HERDR_LINK_CA_FILE", "/nowhere/ca.pem", "can't be read"),
    ],
)
def test_a_mistake_in_the_links_own_settings_is_refused(home, edge, variable, value, words):
    done = home.run("link", "run", env={variable: value}, check=False)
    assert (done.returncode, edge.hellos) == (1, [])
    assert variable in done.stderr
    assert words in done.stderr
    assert "sesame" not in done.stderr + done.stdout
