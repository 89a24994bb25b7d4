"""One installation's life, in order: updated, rolled back and updated again, while calls keep coming."""

import itertools
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace

import psutil
import pytest

from herdr_mcp import __version__
from herdr_mcp.core.runtime_client import control
from herdr_mcp.ops.generations.ledger import read_ledger
from herdr_mcp.ops.services.launcher import write_launcher
from tests.support.chain import HeldCommand
from tests.support.home import Home, free_port, until
from tests.support.link_peers import wait_for_link
from tests.support.oauth_client import OAuthClient
from tests.support.raw_mcp import RawMcp, finish, payload, tool_call
from tests.support.releases import OFFLINE, Release
from tests.support.service_manager import StandInManager


@pytest.fixture(scope="module")
def world():
    # The grace is long only because the machine may be busy.
    settings = {"HERDR_MCP_RECONNECT_GRACE": "40", "HERDR_MCP_EDGE_PORT": str(free_port())}
    with Home(**settings) as home, StandInManager(home) as manager:
        root = home.repository()
        url = home.json("install", "--root", root)["mcp_url"]
        home.program = [str(home.path / ".local/bin/herdr-mcp")]
        home.run("extension", "standalone", "install")
        home.run("native-host", "install", "--user-data-dir", home.path / "browser")
        client = OAuthClient(url.removesuffix("/mcp"))
        flow = client.authorize()
        home.run("connector", "approve", "--yes", input=flow.user_code)
        tokens = client.finish(flow)
        yield SimpleNamespace(home=home, manager=manager, root=root, mcp=RawMcp(url, tokens["access_token"]))


@contextmanager
def continuous_calls(world, name):
    """Three writers and a reader. Afterwards every call has succeeded, and each change ran once."""
    log, numbers, answers, enough = world.root / name, itertools.count(), [], threading.Event()

    def keep_calling(writes):
        while not enough.wait(0.2):
            number = next(numbers) if writes else None
            try:
                if writes:
                    answers.append((number, world.mcp.call("herdr_exec", command=f"echo {number} >> {name}")))
                else:
                    answers.append((number, world.mcp.call("herdr_inspect")))
            except Exception as error:
                answers.append((number, {"ok": False, "error": error}))

    def versions():
        return [answer["runtime"]["version"] for _, answer in answers if "runtime" in answer]

    threads = [threading.Thread(target=keep_calling, args=[writes]) for writes in (True, True, True, False)]
    for thread in threads:
        thread.start()
    seen = []
    try:
        until(versions, "a first answer")
        yield seen
        count = len(versions())
        until(lambda: len(versions()) > count + 1, "a last answer")
    finally:
        enough.set()
        for thread in threads:
            thread.join()
    assert [answer for _, answer in answers if not answer["ok"]] == []
    assert sorted(map(int, log.read_text().split())) == sorted(n for n, _ in answers if n is not None)
    seen += [version for version, _ in itertools.groupby(versions())]


def journal_schema(home):
    with closing(sqlite3.connect(home.config / "journal.sqlite3")) as journal:
        return journal.execute("SELECT version FROM schema_info").fetchone()[0]


def kept_generations(home):
    return sorted(path.name for path in (home.config / "generations").iterdir() if path.is_dir())


def test_with_no_previous_generation_rollback_says_so(world):
    refused = world.home.run("rollback", check=False)
    assert refused.returncode == 1 and "no previous generation" in refused.stderr


def test_an_update_across_a_migration_loses_no_call_and_everything_follows(world):
    home = world.home
    release = Release(home, "7.0.0").with_migration().append("extension/manifest.json", "")
    (release.source / "extension/added.js").write_text("// new\n")
    schema, broker = journal_schema(home), (home.config / "bin/herdr-mcp-broker").stat()
    watchdog, held = world.manager.job("watchdog").pid, HeldCommand(world.root, "held")
    with continuous_calls(world, "update.log") as versions:
        update = home.start("update", "--from", release.wheel(), "--json", env=OFFLINE)
        update.wait_for("Checking 7.0.0")
        running = world.mcp.begin(tool_call("herdr_exec", **held.arguments))
        held.wait_until_running()
        until(lambda: control(home.config, "info")["draining"], "the drain")
        held.release()
        assert update.wait() == 0, update.stderr
    assert versions == [__version__, "7.0.0"]
    assert "finished" in payload(finish(running)[1])["output"] and held.runs == 1
    assert journal_schema(home) == schema + 1

    outcome = update.first_json()
    assert (outcome["active"]["version"], outcome["previous"]["id"]) == ("7.0.0", "original")
    assert "7.0.0" in home.run("--version").stdout
    assert wait_for_link(home)["link_version"] == "7.0.0" and world.manager.job("watchdog").pid != watchdog
    assert outcome["active"]["path"] in (home.config / "native-host/herdr-extension-host").read_text()
    assert (home.config / "extensions/standalone/current/added.js").exists()
    assert any("service restart edge" in note for note in outcome["notes"])
    (behind,) = home.json("service", "status")["problems"]
    assert (behind["code"], behind["service"]) == ("service_behind", "edge")
    after = (home.config / "bin/herdr-mcp-broker").stat()
    assert (after.st_ino, after.st_mtime_ns) == (broker.st_ino, broker.st_mtime_ns)


def test_a_rollback_loses_no_call_and_keeps_what_the_newer_one_stored(world):
    home, schema = world.home, journal_schema(world.home)
    keyed = {"path": "kept.txt", "content": "from 7.0.0\n", "idempotency_key": "before-rollback"}
    change_id = world.mcp.call("herdr_fs_write", **keyed)["change_id"]
    with continuous_calls(world, "rollback.log") as versions:
        outcome = home.json("rollback")
    assert versions == ["7.0.0", __version__]
    assert (outcome["active"]["id"], outcome["previous"]["version"]) == ("original", "7.0.0")
    assert journal_schema(home) == schema and not any("edge" in note for note in outcome["notes"])
    assert world.mcp.call("herdr_fs_write", **keyed)["idempotent_replay"]
    home.run("undo", change_id)
    assert not (world.root / "kept.txt").exists()
    assert wait_for_link(home)["link_version"] == __version__
    assert not (home.config / "extensions/standalone/current/added.js").exists()


def test_a_generation_that_passes_its_check_but_fails_for_real_is_taken_back(world):
    home, before = world.home, kept_generations(world.home)
    release = Release(home, "7.1.0").with_migration()
    release.append("herdr_mcp/cli/serve.py", "raise SystemExit('serve is broken')")
    with continuous_calls(world, "revert.log") as versions:
        failed = home.run("update", "--from", release.source, env=OFFLINE, check=False)
    assert failed.returncode == 1 and "serve is broken" in failed.stderr and "stays active" in failed.stderr
    assert versions == [__version__] and kept_generations(home) == before
    status = home.json("generation", "status")
    assert (status["active"]["id"], status["previous"]["version"]) == ("original", "7.0.0")


def test_losing_the_terminal_half_way_puts_the_old_generation_back(world):
    home, runtime = world.home, control(world.home.config, "info")
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([*home.program, "rollback"], env=home.env, **pipes) as forward:
        assert any(b"Waiting for running calls" in line for line in forward.stderr)
        forward.stderr.close()
        until(lambda: not psutil.pid_exists(runtime["pid"]), "the runtime to be replaced")
        forward.send_signal(signal.SIGHUP)
    assert forward.returncode != 0 and control(home.config, "info")["version"] == __version__
    assert home.json("service", "status")["problems"] == []
    assert home.json("generation", "status")["active"]["id"] == "original"


def test_an_update_from_git_leaves_stopped_services_stopped_and_prunes_the_oldest(world):
    home, (oldest,) = world.home, kept_generations(world.home)
    home.run("service", "stop")
    url = Release(home, "7.2.0").with_migration().commit()
    outcome = home.json("update", "--from", url, env=OFFLINE)
    assert world.manager.pids() == {}
    assert kept_generations(home) == [outcome["active"]["id"]] != [oldest]

    again = home.json("update", env=OFFLINE)
    assert (again["changed"], again["last_source"], again["active"]) == (False, url, outcome["active"])


def test_an_update_that_was_killed_before_it_moved_the_services_is_finished_by_the_next(world):
    home, ledger = world.home, read_ledger(world.home.config)
    write_launcher(home.config, ledger.previous.python)
    home.run("service", "start", "server")
    write_launcher(home.config, ledger.active.python)
    assert control(home.config, "info")["version"] == __version__

    outcome = home.json("update", env=OFFLINE)
    assert outcome["changed"] and outcome["active"]["id"] == ledger.active.id
    runtime = control(home.config, "info")
    assert runtime["version"] == "7.2.0"
    assert psutil.Process(runtime["pid"]).parent().name().startswith("herdr-mcp-broke")


def test_a_generation_can_purge_the_folder_that_it_runs_from(world):
    said = world.home.run("uninstall", "--purge").stdout
    assert f"Removed {world.home.config}\n" in said and f"program: {sys.prefix}\n" in said
    assert not world.home.config.exists() and world.manager.pids() == {}
    assert not list((world.home.path / "browser").rglob("*.json"))
