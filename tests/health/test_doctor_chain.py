"""Things broken between this computer and a real edge."""

import signal
from dataclasses import replace

import pytest

from herdr_mcp.core.settings import Settings
from herdr_mcp.link.status import read_link_status
from herdr_mcp.net.identity import DeviceKey, load_enrolment, save_enrolment
from tests.health.verdicts import altered, doctor, status
from tests.support.chain import Workstation
from tests.support.edges import start_edge
from tests.support.home import Home, until
from tests.support.link_peers import wait_for_link
from tests.support.proxies import Forwarder, HttpProxy, SocksProxy, install_scutil
from tests.support.tls import Authority, TlsFront


@pytest.fixture(scope="module")
def edge():
    with start_edge("server") as started:
        yield started


@pytest.fixture(scope="module")
def serving():
    with Home() as home:
        home.start("serve", "--json", "--root", home.repository()).first_json()
        yield home


@pytest.fixture
def desk(serving, edge):
    """A running runtime, freshly enrolled, with no Link yet."""
    edge.pair(serving, name=DeviceKey.generate().device_id[-12:])
    yield serving
    while len(serving.processes) > 1:
        serving.processes.pop().stop()
    install_scutil(serving.base / "bin")


def enrol(home, **changes):
    settings = Settings(home=home.config)
    save_enrolment(settings, replace(load_enrolment(settings), **changes))


def link(home, state="online", **env):
    process = home.start("link", "run", env=env)
    wait_for_link(home, state)
    return process


def test_a_healthy_edge_and_an_offline_workstation_are_told_apart(desk):
    verdict = doctor(desk)
    assert "Don't redeploy" in verdict.blames("link", "workstation_offline")
    assert verdict.layers["edge"]["ok"] and not verdict.data["chain_verified"]
    assert status(desk).blames("link", "link_stopped") and "edge" in status(desk).having("not_judged")
    process = link(desk)
    assert doctor(desk).data["chain_verified"]
    process.popen.send_signal(signal.SIGSTOP)
    try:
        assert "link_frozen" in doctor(desk, "--timeout", 2).failures
    finally:
        process.popen.send_signal(signal.SIGCONT)


def test_a_link_that_seems_online_is_caught_by_the_probe(desk, edge):
    with Forwarder(edge.port) as path:
        link(desk, HERDR_EDGE_URL=path.origin, HERDR_LINK_HEARTBEAT="30")
        until(lambda: status(desk).data["ok"])
        path.black_hole()
        verdict = doctor(desk, "--timeout", 2)
    assert verdict.blames("edge", "probe_failed") and not verdict.data["chain_verified"]


def test_an_edge_that_is_down_hides_the_offline_link(desk, edge):
    with Forwarder(edge.port) as path:
        enrol(desk, origin=path.origin)
    link(desk, "offline")
    status(desk).blames("link", "link_offline")
    verdict = doctor(desk)
    assert path.origin in verdict.blames("edge", "edge_unreachable")
    assert verdict.having("not_judged") == ["link", "oauth", "catalog"]


def test_another_server_at_the_edges_address_is_named(desk):
    local_door = status(desk).layers["runtime"]["detail"].split()[-1]
    link(desk, "offline", HERDR_EDGE_URL=local_door)
    doctor(desk, HERDR_EDGE_URL=local_door).blames("edge", "edge_not_ours")


@pytest.mark.parametrize("how", ["http", "socks", "in the address"])
def test_a_proxy_that_needs_a_login_is_named_with_what_to_set(desk, edge, how):
    enrol(desk, origin=f"https://edge.invalid:{edge.port}")
    with SocksProxy(needs_login=True) if how == "socks" else HttpProxy(status=407) as proxy:
        url = proxy.url.replace("://", "://ann:hunter22@") if how == "in the address" else proxy.url
        link(desk, "offline", HTTPS_PROXY=url)
        for verdict in (status(desk), doctor(desk, HTTPS_PROXY=url)):
            assert "Set HERDR_LINK_PROXY" in verdict.blames("link", "proxy_needs_login")
            assert "edge" in verdict.having("not_judged") and "hunter22" not in str(verdict)


def test_a_system_proxy_that_is_only_a_pac_file_is_named_with_what_to_set(desk, edge):
    enrol(desk, origin=f"https://edge.invalid:{edge.port}")
    pac = {"ProxyAutoConfigEnable": 1, "ProxyAutoConfigURLString": "http://pac.invalid/proxy.pac"}
    install_scutil(desk.base / "bin", **pac)
    assert "Set HERDR_LINK_PROXY to the proxy" in doctor(desk).blames("link", "proxy_pac_only")


def test_an_untrusted_issuer_is_named_and_the_advice_mends_it(desk, edge):
    authority = Authority(desk.base, "Office Inspection")
    with TlsFront(authority, edge.port) as front:
        enrol(desk, origin=front.origin)
        words = doctor(desk).blames("link", "tls_untrusted_issuer")
        assert "Office Inspection" in words and "HERDR_LINK_CA_FILE" in words
        assert doctor(desk, HERDR_LINK_CA_FILE=str(authority.file)).layers["edge"]["ok"]
    missing = str(desk.base / "none.pem")
    assert missing in doctor(desk, HERDR_LINK_CA_FILE=missing).blames("link", "bad_link_setting")


def test_a_revoked_device_is_named_until_it_is_enrolled_again(desk, edge):
    process = link(desk)
    edge.admin(
        "POST", "/admin/devices/revoke", {"device": read_link_status(desk.config)["device_id"]}
    ).expect()
    process.wait()
    for verdict in (status(desk), doctor(desk)):
        assert "worker connect" in verdict.blames("link", "device_revoked")
    edge.pair(desk, name="again")
    status(desk).blames("link", "link_stopped")


def test_a_copy_of_this_devices_key_in_use_elsewhere_is_named(desk, home):
    link(desk)
    save_enrolment(Settings(home=home.config), load_enrolment(Settings(home=desk.config)))
    link(home)
    wait_for_link(desk, "offline")
    doctor(desk).blames("link", "duplicate_link")


def test_a_device_that_the_edge_never_knew_is_named(desk):
    enrol(desk, key=DeviceKey.generate())
    doctor(desk).blames("link", "device_unknown")


def test_a_wrong_clock_is_named_with_its_size_and_direction(desk, monkeypatch):
    monkeypatch.setattr(
        desk, "program", altered("import time; now = time.time; time.time = lambda: now() + 1200")
    )
    link(desk)
    until(lambda: read_link_status(desk.config)["runtime"])
    for verdict in (status(desk), doctor(desk)):
        assert "20 min ahead of the edge" in verdict.blames("link", "clock_skew")


def test_a_runtime_of_another_contract_is_the_cause_and_the_refused_link_a_symptom(home, edge):
    edge.pair(home, name="future")
    future = altered("from herdr_mcp.contract import catalog; catalog.CONTRACT_EPOCH = 99")
    home.spawn([*future, "serve", "--json"]).first_json()
    link(home, "offline")
    for verdict in (status(home), doctor(home)):
        assert "99" in verdict.blames("catalog", "contract_mismatch")
        assert "link" in verdict.having("not_judged")


def test_other_tool_definitions_in_one_epoch_are_a_warning(home, edge):
    edge.pair(home, name="newer")
    home.program = altered("from herdr_mcp.contract import catalog; catalog.CATALOG_SHA256 = 'ab' * 32")
    Workstation(home, home.repository()).start()
    until(lambda: status(home).data["ok"])
    assert "new chat" in doctor(home).mentions("catalog_differs")
