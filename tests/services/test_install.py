import os
import shutil
import socket
import subprocess
import sys

import pytest

from herdr_mcp.core.runtime_client import call_tool
from herdr_mcp.ops.cloudflare.saved import Deployment, save_deployment
from herdr_mcp.ops.services.command_link import is_linked, link_path, make_link
from herdr_mcp.ops.services.definitions import SERVICES, ServiceJob
from herdr_mcp.ops.services.launcher import write_launcher
from herdr_mcp.ops.services.systemd import Systemd
from tests.support.home import missing
from tests.support.link_peers import ScriptedEdge
from tests.support.service_manager import StandInManager


@pytest.fixture
def manager(home):
    with StandInManager(home) as created:
        yield created


def refusal(home, *args, **options):
    done = home.run(*args, check=False, **options)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
def test_systemd_accepts_the_units_and_reads_awkward_text_back_unchanged(home):
    analyze = shutil.which("systemd-analyze") or missing("systemd")
    systemd, awkward = Systemd(home.path / "units"), '/it\'s "50%h" ${HOME} & <é> \\n;'
    for service in SERVICES.values():
        command = (f"{awkward}/herdr-mcp", *service.arguments)
        systemd.write(ServiceJob(service, command, {"PATH": awkward}, service.log(home.path / awkward[1:])))
    verify = [analyze, "--user", "verify", *map(systemd.path, SERVICES.values())]
    env = {"HOME": str(home.path), "XDG_RUNTIME_DIR": str(home.path), "PATH": os.defpath}
    done = subprocess.run(verify, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "herdr-mcp" not in done.stderr, done.stderr

    parsed = subprocess.run(verify, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True)
    assert f"Environment: PATH={awkward}\n" in parsed.stdout
    assert f"ToAppend: {home.path}{awkward}/logs/server.launchd.err.log\n" in parsed.stdout


def test_installing_again_adds_a_root_and_drops_the_embedded_edge_after_enrolment(home, manager):
    first, second = home.repository("first"), home.repository("second, too")
    manager.system.disabled.add("dev.herdr-mcp.server")
    (link := home.path / ".local/bin/herdr-mcp").parent.mkdir(parents=True)
    link.write_text(pipx := "#!/usr/bin/python3\nfrom herdr_mcp.cli.main import main\n")
    home.run("install", "--root", "code/first")
    assert "edge" in manager.pids() and link.is_symlink()
    with ScriptedEdge() as edge:
        edge.enrol(home)
        assert [each["code"] for each in home.json("service", "status")["problems"]] == ["services_outdated"]
        assert home.json("install", "--root", second)["mcp_url"] == f"{edge.origin}/mcp"
    assert "edge" not in manager.pids() and "dev.herdr-mcp.edge.plist" not in manager.definitions()
    served = call_tool(home.config, "herdr_inspect", {})["roots"]
    assert {each["root"] for each in served} == {str(first), str(second)}

    # Neither damaged files nor the loss of the record stands in the way of leaving.
    save_deployment(home.config, Deployment("account", "my-worker"))
    (home.config / "config.toml").write_text("not = = toml")
    (home.config / "services.json").write_text("{")
    left = home.run("uninstall").stdout
    assert "my-worker" in left and "worker destroy" in left
    assert manager.pids() == {} and link.read_text() == pipx
    assert "dashboard" in home.run("uninstall", "--purge").stdout and not home.config.exists()


def test_a_runtime_that_cannot_start_is_reported_with_its_log(home, manager):
    (link := home.path / ".local/bin/herdr-mcp").parent.mkdir(parents=True)
    link.write_text("someone else's")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = refusal(home, "install", env={"HERDR_MCP_PORT": str(taken.getsockname()[1])})
    assert "The runtime did not start" in said and "is taken by another program" in said
    assert link.read_text() == "someone else's"


def test_a_runtime_started_by_hand_is_neither_fought_nor_purged(home, manager):
    runtime = home.start("serve", "--json")
    runtime.first_json()
    assert f"outside the services (process {runtime.pid})" in refusal(home, "install")
    assert "The data was kept" in refusal(home, "uninstall", "--purge")
    assert manager.definitions() == {} and call_tool(home.config, "herdr_inspect", {})["ok"]


@pytest.mark.parametrize(("kind", "cause"), [("launchctl", "no login session"), ("systemctl", "No medium")])
def test_without_a_session_install_says_why_and_writes_nothing(home, kind, cause):
    with StandInManager(home, kind) as manager:
        manager.system.has_session = False
        said = refusal(home, "install", "--root", home.path)
    assert cause in said and "herdr-mcp up" in said
    assert manager.definitions() == {} and not (home.config / "config.toml").exists()


def test_bad_input_is_refused_before_anything_is_written(home, manager):
    assert "is not a folder" in refusal(home, "install", "--root", "nowhere")
    assert "not UTF-8" in refusal(home, "install", env={"HERDR_MCP_ROOTS": os.fsdecode(b"/caf\xe9")})
    said = refusal(home, "install", env={"HERDR_LINK_PROXY": "http://me:hunter2@127.0.0.1:9"})
    assert "has a login" in said and "hunter2" not in said
    assert "herdr-mcp install" in refusal(home, "service", "start")
    assert manager.definitions() == {} and not (home.config / "config.toml").exists()


@pytest.mark.parametrize(
    "files",
    [
        {"thesis.tex": ""},
        {"thesis.tex": "", "journal.sqlite3": ""},
        {"config.toml": "[build]"},
        {"config.toml": "", "bin/cargo": ""},
    ],
)
def test_purge_deletes_no_folder_that_is_more_than_ours(home, manager, files):
    for name, text in files.items():
        (path := home.path / "shared" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    env = {"HERDR_MCP_CONFIG_DIR": str(home.path / "shared")}
    assert "won't delete" in refusal(home, "uninstall", "--purge", env=env)
    assert all((home.path / "shared" / name).exists() for name in files)


def test_purge_never_deletes_the_home_folder(home, manager):
    (home.path / "config.toml").touch()
    assert "won't delete" in refusal(
        home, "uninstall", "--purge", env={"HERDR_MCP_CONFIG_DIR": str(home.path)}
    )


def test_neither_the_owners_wrapper_nor_another_folders_link_is_replaced(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home.path))
    write_launcher(other := home.path / "other", sys.executable)
    assert make_link(other) is None
    assert "left alone" in make_link(home.config) and is_linked(other)
    link_path().unlink()
    link_path().write_text(wrapper := '#!/bin/sh\nexec nice python -m herdr_mcp "$@"\n')
    assert "left alone" in make_link(home.config) and link_path().read_text() == wrapper
