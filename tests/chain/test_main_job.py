"""An OAuth client works on a real repository through a real edge, Link and runtime."""

import sys
from contextlib import ExitStack

import mcp.client.session
import pytest

from tests.support.chain import (
    FAILING_PROJECT,
    Workstation,
    connect,
    fix_the_failing_test,
    wait_for_connection,
)
from tests.support.edges import KINDS, start_edge
from tests.support.home import Home
from tests.support.oauth_client import browser_auth
from tests.support.proxies import HttpProxy, SocksProxy
from tests.support.runtime import McpClient
from tests.support.tls import Authority, TlsFront


@pytest.fixture(scope="module", params=KINDS)
def edge(request):
    with start_edge(request.param) as started:
        yield started


@pytest.fixture(scope="module")
def workstation(edge):
    with Home() as home:
        started = Workstation(home, home.repository(files=FAILING_PROJECT))
        started.start_runtime()
        yield started


@pytest.fixture(scope="module", params=["direct", "http", "socks5"])
def route(request, edge, workstation):
    """TLS to the edge."""
    authority = Authority(workstation.home.base)
    with ExitStack() as stack:
        front = stack.enter_context(TlsFront(authority, edge.port))
        env, proxy = {"HERDR_LINK_CA_FILE": str(authority.file)}, None
        if request.param != "direct":
            proxy = stack.enter_context({"http": HttpProxy, "socks5": SocksProxy}[request.param]())
            env["HERDR_LINK_PROXY"] = f"{request.param}://127.0.0.1:{proxy.port}"
        edge.enrol(workstation.home, origin=front.origin)
        workstation.start_link(env)
        assert not proxy or front.accepted == proxy.carried.count(("localhost", front.port)) > 0
        yield env
        workstation.link.stop()


@pytest.mark.parametrize("revision", ["2025-03-26", "2026-07-28"])
def test_the_sdk_client_is_approved_fixes_a_test_and_reads_the_diff(
    edge, workstation, route, revision, monkeypatch
):
    home, root = workstation.home, workstation.root
    home.git(root, "reset", "-q", "--hard")
    home.git(root, "clean", "-qfd")
    monkeypatch.setattr(mcp.client.session, "LATEST_HANDSHAKE_VERSION", revision)
    auth = browser_auth(lambda code: home.run("connector", "approve", "--yes", input=code, env=route))
    mode = "auto" if revision == "2026-07-28" else "legacy"
    with McpClient(f"{edge.origin}/mcp", auth=auth, mode=mode) as client:
        assert client.sdk.protocol_version == revision
        assert len(client.tools()) == 19
        fix_the_failing_test(client, root, sys.executable)


@pytest.mark.parametrize("route", ["socks5"], indirect=True)
def test_the_runtime_holds_a_connector_to_its_scopes_and_roots(edge, workstation, route):
    root = workstation.root
    (root / "public").mkdir(exist_ok=True)
    (root / "public/a.txt").write_text("open\n")
    client = connect(edge, scopes=["read"], roots=[root / "public"])
    wait_for_connection(client, "online")

    assert client.call("herdr_fs_read", path="a.txt")["content"] == "open\n"
    assert client.call("herdr_fs_read", path=str(root / "shop.py"))["code"] == "outside_managed_roots"
    assert client.call("herdr_fs_write", path="b.txt", content="")["code"] == "insufficient_scope"
    assert (
        client.call("herdr_exec", command="touch b.txt", intent="read_only")["code"] == "insufficient_scope"
    )
    assert not (root / "public/b.txt").exists()
