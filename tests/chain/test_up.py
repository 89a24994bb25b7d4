import os
import pty
import signal
import socket
import subprocess
import sys

import psutil

from tests.commands.helpers import alive
from tests.support.chain import FAILING_PROJECT, fix_the_failing_test
from tests.support.edges import start_edge
from tests.support.home import CHECKOUT, free_port, until
from tests.support.oauth_client import OAuthClient, browser_auth
from tests.support.runtime import McpClient


def test_up_serves_its_checkout_takes_the_code_in_its_terminal_and_stops_on_ctrl_c(home):
    root = home.repository(files=FAILING_PROJECT | {"src/empty.txt": ""})
    up = home.start("up", "--json", cwd=root / "src")
    urls = up.first_json()
    assert set(urls) == {"mcp_url", "local_mcp_url"}
    up.type("not a code")
    with McpClient(urls["mcp_url"], auth=browser_auth(up.type, name="Evil\x1b[2J client")) as client:
        fix_the_failing_test(client, root, sys.executable)

    assert "needs a public address" in up.stderr and "\x1b" not in up.stderr
    children = psutil.Process(up.pid).children(recursive=True)
    assert up.stop(signal.SIGINT) == 0
    until(lambda: not any(map(alive, children)))
    assert "Traceback" not in up.stderr and "hmcp_" not in up.stderr
    assert home.json("link", "status")["state"] == "stopped"


def test_on_a_terminal_the_owner_confirms_and_may_narrow_the_scopes_and_grants_outlast_a_restart(home):
    root, (terminal, its_end) = home.repository(), pty.openpty()
    output, command = home.base / "up.out", ["up", "--edge-port", str(free_port())]
    with output.open("w") as out:
        up = subprocess.Popen([*home.program, *command], env=home.env, cwd=root, stdin=its_end, stdout=out)
    try:
        url = until(
            lambda: next((word for word in output.read_text().split() if word.endswith("/mcp")), None)
        )
        client = OAuthClient(url.removesuffix("/mcp"))
        refused, flow = client.authorize(), client.authorize()
        os.write(terminal, f"{refused.user_code}\nn\n{flow.user_code}\nread write\n".encode())
        until(lambda: "Approved" in output.read_text())
        assert client.poll(refused)["status"] == "denied"
        tokens = client.finish(flow)
        assert client.call(tokens, "herdr_exec", command="true")["code"] == "insufficient_scope"
    finally:
        up.terminate()
        up.wait()
        os.close(terminal)
        os.close(its_end)

    again = home.start(*command, "--json", cwd=root)
    assert again.first_json()["mcp_url"] == url
    assert client.call(tokens, "herdr_fs_read", path="README.md")["content"] == "# Project\n"


def test_a_public_url_is_announced_and_a_home_folder_is_not_served_by_accident(home):
    home.git(home.path, "init", "-q")
    up = home.start("up", "--public-url", "https://mcp.example.com/")
    up.wait_for("Ctrl-C")
    assert "https://mcp.example.com/mcp" in up.stdout and "needs a public address" not in up.stdout
    assert "none yet" in up.stdout


def test_enrolled_with_another_edge_it_embeds_none(home):
    with start_edge("server") as edge:
        edge.enrol(home)
        assert edge.origin in refusal(home.run("up", "--public-url", "https://mcp.example.com", check=False))
        assert (
            home.start("up", "--json", cwd=home.repository()).first_json()["mcp_url"] == f"{edge.origin}/mcp"
        )
        client, tokens = edge.connect()
        assert client.call(tokens, "herdr_fs_read", path="README.md")["ok"]
    assert not list(home.config.glob("edge.sqlite*"))


def refusal(done):
    assert done.returncode == 1 and done.stdout == ""
    (sentence,) = done.stderr.splitlines()
    return sentence


def test_what_stops_it_from_starting_gets_one_sentence(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for flag in ("--port", "--edge-port"):
            sentence = refusal(home.run("up", flag, port, check=False))
            assert f"Port {port} is taken" in sentence and f"with {flag}." in sentence
    assert "needs Git" in refusal(home.run("up", env={"PATH": str(home.path)}, check=False))
    assert "is not a folder" in refusal(home.run("up", "--root", "~/nowhere", check=False))


def test_too_old_a_python_gets_one_sentence(home):
    checkout, tools = home.path / "checkout", home.path / "tools"
    subprocess.run(["mkdir", checkout, tools], check=True)
    subprocess.run(
        ["cp", "-R", "bin", "pyproject.toml", "constraints.txt", checkout], cwd=CHECKOUT, check=True
    )
    for name in ("dirname", "cat", "cksum"):
        (tools / name).symlink_to(subprocess.check_output(["which", name], text=True).strip())
    (tools / "python3").write_text('#!/bin/sh\n[ "$1" = --version ] && echo Python 3.9.6\n')
    (tools / "python3").chmod(0o755)
    home.program = [str(checkout / "bin/herdr-mcp")]
    sentence = refusal(home.run("up", env={"PATH": str(tools)}, check=False))
    assert "needs Python 3.11" in sentence and "3.9.6" in sentence
