import gzip
import json
import socket
import stat

import pytest

from tests.support.chain import audited
from tests.support.home import Home, until
from tests.support.raw_mcp import RawMcp, request
from tests.support.runtime import ServedRuntime


@pytest.fixture(scope="module")
def runtime():
    env = {"HERDR_MCP_ALLOWED_HOSTS": "desk.lan, other.lan:8772"}
    with Home() as home, ServedRuntime(home, home.repository(), env=env) as started:
        yield started


@pytest.mark.parametrize("path", ["/", "/mcp", "/agents/mcp"])
@pytest.mark.parametrize("bearer", [None, "wrong", "é"])
def test_without_the_bearer_nothing_answers(runtime, path, bearer):
    assert RawMcp(runtime.url, bearer).send(request("ping"), path=path)[0] == 401
    assert RawMcp(runtime.url, runtime.token).send(request("ping"), path=path)[0] == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example"}, 421),
        ({"host": "localhost.example:8772"}, 421),
        ({"host": "[::1"}, 421),
        ({"origin": "https://site.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "DESK.lan:8772"}, 200),
        ({"host": "other.lan"}, 200),
        ({"host": "[::1]:1", "origin": "http://localhost:6274"}, 200),
    ],
)
def test_host_and_origin_are_checked(runtime, headers, status):
    assert RawMcp(runtime.url, runtime.token).send(request("ping"), headers)[0] == status


def test_a_chunked_body_is_held_to_the_same_limit(runtime):
    body = b"%x\r\n%b\r\n0\r\n\r\n" % (17 << 20, b" " * (17 << 20))
    assert RawMcp(runtime.url, runtime.token).send(body, {"transfer-encoding": "chunked"})[0] == 413


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"path": "README.md", "start": 2}, "start"),
        ({"path": 5}, "path"),
        ({"reads": [{"file": "a"}]}, "reads.0.file"),
    ],
)
def test_a_bad_argument_is_named(runtime, arguments, named):
    refusal = runtime.mcp.call("herdr_fs_read", **arguments)
    assert refusal["code"] == "invalid_params" and named in refusal["message"]


def test_a_compressed_body_is_refused_uninflated(runtime):
    for body in (gzip.compress(json.dumps(request("ping")).encode()), b"not gzip"):
        assert RawMcp(runtime.url, runtime.token).send(body, {"content-encoding": "gzip"})[0] == 415


def test_a_broken_header_is_not_logged(runtime):
    client = RawMcp(runtime.url, runtime.token)
    with socket.create_connection((client.url.hostname, client.url.port)) as connection:
        connection.sendall(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nX-Callback-Token: hush\x01\r\n\r\n")
        assert b" 400 " in connection.recv(100)
    assert "hush" not in runtime.process.stderr


def test_an_id_that_is_not_unicode_comes_back_as_it_was_sent(runtime):
    client = RawMcp(runtime.url, runtime.token)
    about = {"name": "caf\udce9", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about}
    reply = client.send(request("initialize", hello, id="\udce9"))[1]
    assert (reply["id"], reply["result"]["protocolVersion"]) == ("\udce9", "2025-06-18")


def test_null_counts_as_not_given(runtime):
    assert runtime.mcp.ok("herdr_fs_read", path="README.md", end_line=None, max_bytes=None)["content"]


def test_a_narrow_token_has_only_its_scopes_and_ends_when_revoked(runtime):
    home = runtime.home
    created = home.json("token", "create", "--scope", "read", "--name", "reader")
    client = RawMcp(runtime.url, created["token"])
    assert client.call("herdr_fs_read", path="README.md")["ok"]
    assert client.call("herdr_exec", command="true")["code"] == "insufficient_scope"
    assert client.call("herdr_call", method="pane.close")["code"] == "insufficient_scope"
    until(lambda: len(audited(home, connector="reader")) == 3, "the audit entries")
    assert [entry["outcome"] for entry in audited(home, connector="reader")][:2] == [
        "ok",
        "insufficient_scope",
    ]

    listing = home.run("token", "list").stdout
    assert created["token_id"] in listing and created["token"] not in listing
    home.run("token", "revoke", created["token_id"])
    assert client.send(request("ping"))[0] == 401
    assert home.run("token", "revoke", created["token_id"], check=False).returncode == 1
    assert not any(created["token"].encode() in path.read_bytes() for path in home.config.glob("*.sqlite3*"))


def test_what_is_stored_is_private_and_one_runtime_holds_it(runtime):
    home = runtime.home
    assert home.run("token").stdout == f"{runtime.token}\n"
    assert stat.S_IMODE(home.config.stat().st_mode) == 0o700
    assert [path.name for path in home.config.iterdir() if path.stat().st_mode & 0o077] == []
    second = home.run("serve", check=False)
    assert second.returncode == 1 and "already running" in second.stderr
    assert runtime.token not in runtime.process.stderr + runtime.process.stdout


def test_the_first_client_waits_for_no_import(home):
    server = home.start("serve", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    client = RawMcp(server.first_json()["local_mcp_url"], home.run("token").stdout.strip())
    before = len(server.stderr)
    assert client.send(request("initialize", {"protocolVersion": "2025-06-18"}))[0] == 200
    assert len(client.send(request("tools/list"))[1]["result"]["tools"]) == 18
    assert "import time" in server.stderr[:before] and "import time" not in server.stderr[before:]
