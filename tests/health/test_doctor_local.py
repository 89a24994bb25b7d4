"""Things broken on this computer."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from herdr_mcp.browser.channels import STANDALONE_ID
from herdr_mcp.browser.registration import launcher_path
from herdr_mcp.core.runtime_client import control, runtime_socket
from tests.health.verdicts import altered, doctor, status
from tests.support.herdr import herdr_for
from tests.support.home import free_port, until
from tests.support.service_manager import StandInManager


def serve(home, *args, **env):
    process = home.start("serve", "--json", *args, env=env)
    process.first_json()
    return process


def test_another_program_on_the_port_is_named_instead_of_the_runtime_being_down(home):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        port = str(squatter.getsockname()[1])
        words = doctor(home, HERDR_MCP_PORT=port).blames("runtime", "port_taken")
    assert port in words and f"process {os.getpid()}" in words and "config set port" in words
    doctor(home, HERDR_MCP_PORT=port).blames("runtime", "runtime_down")


def test_a_runtime_that_lost_its_socket_is_not_taken_for_another_program(home):
    home.env["HERDR_MCP_PORT"] = str(free_port())
    serve(home)
    runtime_socket(home.config).unlink()
    doctor(home).blames("runtime", "runtime_starting")
    os.utime(home.config / "runtime.lock", (0, 0))
    assert "socket is gone" in doctor(home).blames("runtime", "runtime_frozen")


def test_a_runtime_that_answers_but_cannot_run_a_tool_is_broken(home):
    sabotage = "from herdr_mcp.runtime.features import herdr_inspect\nherdr_inspect._workspace_rows = None"
    home.spawn([*altered(sabotage), "serve", "--json"]).first_json()
    assert "internal_error" in doctor(home).blames("runtime", "runtime_call_failed")
    verified = home.run("permissions", "verify", check=False)
    assert verified.returncode == 1 and "can't name its roots" in verified.stderr


def test_a_local_door_that_is_another_servers_or_is_shut_is_named(home):
    """The private socket works throughout, so only the door's own check can tell."""
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as other:
        threading.Thread(target=other.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{other.server_port}/mcp"
        misdirected = (
            "from herdr_mcp.runtime import server\nadd = server.Controls\n"
            f"server.Controls = lambda *given: add(*given[:-1], {url!r})"
        )
        home.spawn([*altered(misdirected), "serve", "--json"]).first_json()
        words = doctor(home).blames("runtime", "local_door_broken")
        other.shutdown()
    assert url in words and "HTTP 501" in words
    assert "refused" in doctor(home).blames("runtime", "local_door_broken")


def test_a_draining_runtime_and_one_of_another_release_are_named(home):
    home.spawn(
        [*altered("import herdr_mcp; herdr_mcp.__version__ = '0.0.1'"), "serve", "--json"]
    ).first_json()
    assert "0.0.1" in doctor(home).mentions("runtime_differs")
    control(home.config, "drain")
    status(home).blames("runtime", "runtime_draining")


def test_herdr_missing_stopped_working_frozen_and_crashed_are_told_apart(home):
    serve(home, "--root", home.repository())
    assert "herdr.dev" in doctor(home).mentions("herdr_missing")
    herdr = herdr_for(home)
    assert "run `herdr`" in doctor(home).mentions("herdr_not_running")
    with herdr:
        until(lambda: status(home).layers["herdr"]["ok"])
        os.kill(herdr.pid, signal.SIGSTOP)
        try:
            assert "no answer" in status(home, "--timeout", 2).words("herdr_socket_dead")
        finally:
            os.kill(herdr.pid, signal.SIGCONT)
        herdr.stop(crash=True)
        until(lambda: not status(home).layers["herdr"]["ok"])
        verdict = doctor(home)
    assert herdr.socket_path in verdict.blames("herdr", "herdr_socket_dead")
    assert verdict.layers["runtime"]["ok"]


def test_a_runtime_that_looks_for_herdr_elsewhere_is_named(home):
    serve(home, HERDR_SOCKET_PATH=str(home.base / "elsewhere.sock"))
    with herdr_for(home) as herdr:
        assert f"config set socket_path {herdr.socket_path}" in doctor(home).blames("herdr", "herdr_not_seen")


def test_a_root_that_the_runtime_may_not_read_and_one_that_is_gone_are_named(home):
    closed, gone = home.repository("closed"), home.path / "gone"
    home.env["HERDR_MCP_ROOTS"] = f"{closed},{gone}"
    # The superuser reads anything, until it gives up that capability.
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    home.spawn([*unprivileged, *home.program, "serve", "--json"]).first_json()
    assert str(gone) in doctor(home).mentions("root_missing")
    later = home.path / "named after the start"
    later.mkdir()
    assert str(later) in doctor(home, HERDR_MCP_ROOTS=str(later)).mentions("root_not_served")
    home.program = [*unprivileged, *home.program]
    for folder in (closed, closed.parent):
        folder.chmod(0)
        try:
            assert str(closed) in doctor(home).blames("runtime", "file_access_blocked")
        finally:
            folder.chmod(0o700)


def test_a_broken_native_host_fails_the_browser_layer_alone(home):
    serve(home)
    profile = home.path / "browser"
    profile.mkdir()
    home.run("extension", "standalone", "install")
    home.run("native-host", "install", "--user-data-dir", profile)
    verdict = doctor(home)
    assert verdict.mentions("extension_not_connected") and verdict.layers["browser"]["ok"] is None
    assert verdict.data["standalone_extension"]["drift_count"] == 0
    host = home.spawn([launcher_path(home.config), f"chrome-extension://{STANDALONE_ID}/"])
    until(lambda: status(home).layers["browser"]["ok"])
    host.stop()

    (preferences := profile / "Default/Preferences").parent.mkdir()
    preferences.write_text(json.dumps({"extensions": {"settings": {STANDALONE_ID: {"path": "/old/copy"}}}}))
    verdict = doctor(home)
    words, about = verdict.blames("browser", "standalone_path_drift"), verdict.data["standalone_extension"]
    assert "/old/copy" in words and about["expected_path"] in words and about["drift_count"] == 1
    preferences.unlink()

    shutil.rmtree(profile / "NativeMessagingHosts")
    for verdict in (status(home), doctor(home)):
        assert "native-host install" in verdict.blames("browser", "native_host_missing")


def test_an_installed_command_off_the_path_is_named_with_a_line_that_mends_it(home):
    home.env["PATH"] = f"{home.base / 'bin'}:/usr/bin:/bin"
    with StandInManager(home):
        home.run("install", "--root", home.repository())
        until(lambda: status(home).data["ok"])
        words = doctor(home, SHELL="/bin/zsh").mentions("installed_but_not_on_shell_path")
        assert "~/.zshrc" in words
        line = words.rpartition(": ")[2]
        mended = subprocess.check_output(["sh", "-c", f"{line}; herdr-mcp doctor"], env=home.env, text=True)
        assert "The whole chain works." in mended and "PATH" not in mended

        home.run("service", "stop", "edge")
        home.run("service", "stop", "link")
        verdict = doctor(home)
        assert verdict.first_failure == "link" and "service start" in verdict.words("service_stopped")
