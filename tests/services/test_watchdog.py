"""The watchdog, and the Link's restarts, with a remote edge."""

import json
import os
import signal
from types import SimpleNamespace

import psutil
import pytest

from herdr_mcp.core.runtime_client import control
from herdr_mcp.ops.services.draining import runtime_info
from herdr_mcp.ops.services.watchdog import Strikes
from tests.support.home import Home, free_port, until
from tests.support.link_peers import ScriptedEdge, wait_for_link
from tests.support.service_manager import StandInManager

TIMERS = {"HERDR_MCP_WATCHDOG_INTERVAL": "0.3", "HERDR_LINK_OFFLINE_EXIT": "5", "HERDR_MCP_LOG_MAX_MB": "0.1"}


@pytest.fixture(scope="module")
def world():
    with Home(**TIMERS) as home, StandInManager(home) as manager, ScriptedEdge() as edge:
        edge.enrol(home)
        (dotfile := home.path / "dotfile.toml").touch()
        (home.config / "config.toml").symlink_to(dotfile)
        home.env["HERDR_MCP_TOKEN"] = "a-bearer-of-my-own"
        notes = home.json("install")["notes"]
        yield SimpleNamespace(home=home, manager=manager, edge=edge, dotfile=dotfile, notes=notes)


def evidence(home):
    return [json.loads(path.read_text()) for path in (home.config / "logs").glob("watchdog-*.json")]


def let_it_check(home, times=5):
    """Each round ends with rotating the logs, which is how we see that one has passed."""
    log = home.config / "logs/edge.launchd.err.log"
    for _ in range(times):
        log.write_text("x" * 200_000)
        until(lambda: log.stat().st_size == 0, "the watchdog's next round")


def test_with_a_remote_edge_there_is_no_embedded_one(world):
    assert set(world.manager.pids()) == {"server", "link", "watchdog"}


def test_install_says_that_no_root_is_served_and_keeps_secrets_out_of_linked_dotfiles(world):
    assert any("No root is saved" in note for note in world.notes)
    token, saved = world.home.env["HERDR_MCP_TOKEN"], world.dotfile.read_text()
    assert "watchdog_interval" in saved and token not in saved + str(world.manager.definitions())
    assert psutil.Process(world.manager.job("link").pid).environ()["HERDR_MCP_TOKEN"] == token


def test_logs_are_rotated_and_three_old_ones_kept(world):
    let_it_check(world.home)
    kept = sorted((world.home.config / "logs").glob("edge.launchd.err.log.*"))
    assert [(path.suffix, path.stat().st_size) for path in kept] == [(f".{n}", 200_000) for n in (1, 2, 3)]


def test_an_offline_link_is_restarted_and_is_no_reason_to_restart_the_runtime(world):
    home, link = world.home, world.manager.job("link")
    boot_id, runs = control(home.config, "info")["boot_id"], link.runs
    world.edge.enrol(home, f"http://127.0.0.1:{free_port()}")
    world.edge.send("rejected", code="bad_proof", message="Dial again.")
    until(lambda: link.runs > runs, "a fresh Link")
    assert link.last_exit == 1
    let_it_check(home)
    world.edge.enrol(home)
    wait_for_link(home)
    assert control(home.config, "info")["boot_id"] == boot_id and evidence(home) == []


def test_a_runtime_that_was_left_draining_takes_calls_again(world):
    before = control(world.home.config, "info")["boot_id"]
    control(world.home.config, "drain")
    until(lambda: not control(world.home.config, "info")["draining"], "the watchdog to end the drain")
    assert control(world.home.config, "info")["boot_id"] == before


def test_a_runtime_stopped_on_purpose_stays_stopped(world):
    world.home.run("service", "stop", "server")
    let_it_check(world.home)
    assert world.manager.job("server") is None and evidence(world.home) == []
    world.home.run("service", "start")


def test_a_frozen_runtime_is_replaced_after_its_evidence_is_saved(world):
    home, frozen = world.home, control(world.home.config, "info")["pid"]
    link, hellos = world.manager.job("link").pid, len(world.edge.hellos)
    os.kill(frozen, signal.SIGSTOP)
    until(lambda: not psutil.pid_exists(frozen), "the frozen runtime to be ended")
    until(lambda: runtime_info(home.config), "a new runtime")
    (saved,) = evidence(home)
    assert saved["runtime"]["problem"] == "runtime_frozen"
    assert (saved["runtime_process"]["pid"], saved["runtime_process"]["status"]) == (frozen, "stopped")
    assert (world.manager.job("link").pid, len(world.edge.hellos)) == (link, hellos)


def test_a_revoked_link_is_not_started_again(world):
    link = world.manager.job("link")
    world.edge.reject_with = "device_revoked"
    world.edge.send("rejected", code="device_revoked", message="Revoked.")
    until(lambda: not link.active, "the manager to let it rest")
    (problem,) = world.home.json("service", "status")["problems"]
    assert "revoked" in problem["message"] and link.last_exit == 0
    assert any("revoked" in note for note in world.home.json("install")["notes"])


def test_strikes_count_for_one_process_and_a_restart_that_does_not_help_doubles_them():
    strikes = Strikes()
    assert [strikes.failed(pid) for pid in (1, 1, 2, 2, 2)] == [False] * 4 + [True]
    strikes.restarted()
    assert [strikes.failed(3) for _ in range(6)] == [False] * 5 + [True]
    strikes.restarted()
    strikes.passed()
    assert [strikes.failed(4) for _ in range(3)] == [False, False, True]
