"""One installation under each manager, in a settings folder whose path is as awkward as can be."""

import os
import signal
import stat
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from herdr_mcp.core.runtime_client import call_tool, control
from tests.support.home import Home, until
from tests.support.link_peers import wait_for_link
from tests.support.service_manager import StandInManager

AWKWARD = 'it\'s "50%h" $HOME & <é> \\n'
PASSWORD, TOKEN = "pr0xy-pa$$'word", "a-bearer-of-my-own"


@pytest.fixture(scope="module", params=["launchctl", "systemctl"])
def world(request):
    with Home() as home, StandInManager(home, request.param) as manager:
        home.config = home.path / AWKWARD
        home.env |= {"HERDR_MCP_CONFIG_DIR": str(home.config), "PATH": f"{home.env['PATH']}:/{AWKWARD}"}
        root = home.repository()
        shell = {
            "HTTPS_PROXY": "http://127.0.0.1:9",
            "ALL_PROXY": f"socks5://me:{PASSWORD}@127.0.0.1:9",
            "NO_PROXY": "127.0.0.1",
            "HERDR_MCP_TOKEN": TOKEN,
        }
        report = home.json("install", "--root", root, env=shell)
        yield SimpleNamespace(home=home, manager=manager, root=root, shell=shell, report=report)


def boot_id(home):
    return control(home.config, "info")["boot_id"]


def test_install_leaves_the_whole_chain_working(world):
    assert {each["label"]: each["state"] for each in world.report["services"]} == {
        f"dev.herdr-mcp.{name}": "running" for name in ("edge", "server", "link-prod", "health-watchdog")
    }
    assert world.report["link"] == "online" and world.report["mcp_url"].endswith("/mcp")
    assert call_tool(world.home.config, "herdr_fs_read", {"path": "README.md"})["content"] == "# Project\n"
    assert "online" in (world.home.config / "logs/link-prod.launchd.err.log").read_text()
    assert world.home.json("service", "status")["problems"] == []


def test_the_services_get_the_shells_path_and_proxies_and_no_secret_is_in_their_files(world):
    for pid in (wait_for_link(world.home)["pid"], control(world.home.config, "info")["pid"]):
        environment = psutil.Process(pid).environ()
        assert environment["PATH"] == world.home.env["PATH"]
        assert all(
            environment[name] == world.shell[name] for name in ("HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
        )
    definitions = world.manager.definitions()
    assert len(definitions) == 4
    for text in (*definitions.values(), str(world.report)):
        assert "pr0xy" not in text and TOKEN not in text
    assert world.home.run("token").stdout.strip() == TOKEN
    for name in ("config.toml", "service-secrets.sh", "logs/server.launchd.err.log"):
        assert stat.S_IMODE((world.home.config / name).stat().st_mode) == 0o600


def test_the_linked_command_works_from_a_bare_shell_and_ignores_the_current_folder(world):
    (decoy := world.home.path / "elsewhere/herdr_mcp").mkdir(parents=True)
    (decoy / "__init__.py").write_text("raise SystemExit('the decoy ran')")
    command = [world.home.path / ".local/bin/herdr-mcp", "config", "get", "roots"]
    bare = {"HOME": str(world.home.path)}
    assert str(world.root) in subprocess.check_output(command, env=bare, cwd=decoy.parent, text=True)
    assert any('export PATH="$HOME/.local/bin:$PATH"' in note for note in world.report["notes"])


def test_installing_or_starting_again_restarts_nothing(world):
    before = world.manager.pids(), world.manager.definitions()
    assert world.home.json("install", "--root", world.root, env=world.shell)["changed"] == []
    world.home.run("service", "start")
    assert (world.manager.pids(), world.manager.definitions()) == before


def test_a_killed_link_comes_back_and_the_runtime_is_undisturbed(world):
    before, killed = boot_id(world.home), world.manager.job("link").pid
    os.kill(killed, signal.SIGKILL)
    until(lambda: world.manager.job("link").pid not in (None, killed), "a new Link")
    wait_for_link(world.home, pid=world.manager.job("link").pid)
    assert boot_id(world.home) == before


def test_a_background_command_outlives_a_restart(world):
    config, gate = world.home.config, world.root / "go"
    command = f"while [ -d '{world.root}' ] && [ ! -e go ]; do sleep 0.1; done; echo survived"
    session = call_tool(config, "herdr_exec_start", {"root": str(world.root), "command": command})[
        "session_id"
    ]
    before = boot_id(world.home)
    world.home.run("service", "restart", "server")
    assert boot_id(world.home) != before
    assert call_tool(config, "herdr_exec_read", {"session_id": session})["running"]
    gate.touch()
    until(lambda: "survived" in call_tool(config, "herdr_exec_read", {"session_id": session})["text"])


def test_stop_can_be_repeated_and_lasts_until_start(world):
    home, manager = world.home, world.manager
    for _ in range(2):
        assert home.json("service", "stop", "server")["services"][1]["state"] == "stopped"
    assert set(manager.pids()) == {"edge", "link", "watchdog"}
    status = home.run("service", "status", check=False)
    assert status.returncode == 1 and "herdr-mcp service start" in status.stdout
    home.run("service", "start")
    assert call_tool(home.config, "herdr_inspect", {})["ok"]


def test_a_bad_config_file_takes_no_service_down(world):
    path, before = world.home.config / "config.toml", world.manager.pids()
    good = path.read_text()
    path.write_text("port = 'many'")
    try:
        refused = world.home.run("service", "restart", check=False)
    finally:
        path.write_text(good)
    assert refused.returncode == 1 and "config.toml: port must be" in refused.stderr
    assert world.manager.pids() == before


def test_they_start_again_at_the_next_login(world):
    world.manager.log_out()
    world.manager.system.log_in()
    until(lambda: world.home.run("status", check=False).returncode == 0, "every layer to work")
    assert len(world.manager.pids()) == 4


def test_another_settings_folder_can_neither_take_nor_remove_them(world):
    other, before = {"HERDR_MCP_CONFIG_DIR": str(world.home.path / "other")}, world.manager.pids()
    refused = world.home.run("install", env=other, check=False)
    assert refused.returncode == 1 and "one set of services" in refused.stderr
    assert world.home.json("uninstall", env=other)["removed"] == []
    assert world.manager.pids() == before


def test_uninstall_ends_every_process_and_keeps_the_data(world):
    home = world.home
    pids = [*world.manager.pids().values(), control(home.config, "info")["pid"]]
    report = home.json("uninstall")
    assert not any(map(psutil.pid_exists, pids))
    assert world.manager.definitions() == {} and not (home.path / ".local/bin/herdr-mcp").is_symlink()
    assert (home.config / "journal.sqlite3").exists() and not (home.config / "service-secrets.sh").exists()
    assert str(home.config) in [each["name"] for each in report["remains"]]
    assert home.json("uninstall")["removed"] == []
    world.manager.system.log_in()
    assert world.manager.pids() == {}
    assert home.json("uninstall", "--purge")["removed"] == [str(home.config)]
    assert not home.config.exists() and world.root.exists()
