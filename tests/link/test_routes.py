"""Every route, over TLS, from a real runtime's Link to the real edge."""

import json
import os
from contextlib import ExitStack

import pytest

from herdr_mcp.core.settings import Settings
from herdr_mcp.link.status import read_link_status
from herdr_mcp.net.identity import Enrolment, save_enrolment
from tests.support.edges import start_edge
from tests.support.home import Home, free_port, until
from tests.support.link_peers import wait_for_link
from tests.support.proxies import PROXY_ONLY_NAME, Forwarder, HttpProxy, SocksProxy, install_scutil
from tests.support.tls import Authority, TlsFront


class Network:
    """A workstation and the edge's TLS front. What a test adds with `using` ends with that test."""

    def __init__(self, home, edge, authority, front):
        self.home, self.edge, self.authority, self.front = home, edge, authority, front
        self.stack = ExitStack()
        self.using = self.stack.enter_context
        self.stack.callback(front.restore)
        tools = install_scutil(home.base / "tools")
        self.env = {"HERDR_LINK_CA_FILE": str(authority.file), "PATH": f"{tools}:{os.environ['PATH']}"}

    def start_link(self, origin, *others, **env):
        key, secret = self.edge.key, self.edge.edge_secret
        enrolment = Enrolment(origin=origin, other_origins=others, key=key, name="test", edge_secret=secret)
        save_enrolment(Settings(home=self.home.config), enrolment)
        self.env |= env
        return self.start("link", "run")

    def start(self, *args):
        process = self.home.start(*args, env=self.env)
        self.stack.callback(process.stop)
        return process

    def start_relay(self, allowed):
        relay = self.start("relay", "serve", "--allow", allowed, "--port", 0, "--json")
        return int(relay.first_json()["url"].rpartition(":")[2])

    def working_status(self, **expected):
        """The Link's status, once a call and an admin request have both made the trip."""
        status = wait_for_link(self.home, **expected)
        assert self.edge.admin("POST", "/admin/probe", {}).expect()["ok"]
        assert self.edge.key.device_id in self.home.run("device", "list", "--json", env=self.env).stdout
        return status


@pytest.fixture(scope="module")
def chain():
    with Home() as home:
        authority = Authority(home.base)
        home.start("serve", "--json", "--root", home.repository()).first_json()
        with TlsFront(authority) as front, start_edge("server", public_url=front.proxy_only_origin) as edge:
            front.target_port = edge.port
            yield home, edge, authority, front


@pytest.fixture
def network(chain):
    created = Network(*chain)
    with created.stack:
        yield created


def outcomes(status):
    return [
        (route["route"], "in use" if route["in_use"] else route["failure"] and route["failure"]["kind"])
        for route in status["routes"]
    ]


def test_direct(network):
    network.start_link(network.front.origin)
    assert network.working_status(route="direct")["proxy_source"] is None


@pytest.mark.parametrize(
    ("variable", "scheme"),
    [
        ("HERDR_LINK_PROXY", "socks5"),
        ("HTTPS_PROXY", "http"),
        ("http_proxy", "https"),
        ("ALL_PROXY", "socks5h"),
    ],
)
def test_a_name_that_only_the_proxy_can_resolve(network, variable, scheme):
    tls = network.authority.server_context() if scheme == "https" else None
    proxy = network.using(SocksProxy() if "socks" in scheme else HttpProxy(tls=tls))
    network.start_link(network.front.proxy_only_origin, **{variable: f"{scheme}://127.0.0.1:{proxy.port}"})
    status = network.working_status(route="proxy", proxy_source=variable)
    assert set(proxy.carried) == {(PROXY_ONLY_NAME, network.front.port)}
    if variable != "HERDR_LINK_PROXY":
        assert outcomes(status) == [("direct", "dns"), ("proxy", "in use")]


def test_the_system_proxy_is_read_again_when_the_network_changes(network):
    proxy = network.using(SocksProxy())
    install_scutil(network.home.base / "tools", ProxyAutoConfigEnable=1)
    network.start_link(network.front.proxy_only_origin)
    assert wait_for_link(network.home, "offline")["last_failure"]["kind"] == "proxy_pac"
    install_scutil(network.home.base / "tools", SOCKSEnable=1, SOCKSProxy="127.0.0.1", SOCKSPort=proxy.port)
    network.working_status(route="proxy", proxy_source="system")


def test_a_relay_behind_a_proxy_carries_calls_that_it_cannot_read(network):
    """The proxy lets out only the relay's name, and only the relay's own proxy finds the edge."""
    relays_proxy, filtering = network.using(SocksProxy()), network.using(HttpProxy())
    filtering.blocked = {PROXY_ONLY_NAME}
    network.env["ALL_PROXY"] = relays_proxy.url
    relay_port = network.start_relay(f"{PROXY_ONLY_NAME}:{network.front.port}")
    relay_front = network.using(TlsFront(network.authority, relay_port, "relay.invalid"))
    relays_proxy.record, network.front.record = bytearray(), bytearray()
    relays = f"wss://relay.invalid:{relay_front.port}"
    network.start_link(network.front.proxy_only_origin, ALL_PROXY=filtering.url, HERDR_LINK_RELAYS=relays)
    status = network.working_status(route="relay")
    assert outcomes(status) == [("direct", "dns"), ("proxy", "proxy"), ("relay", "dns"), ("relay", "in use")]
    assert b'"t":"challenge"' in network.front.record
    assert b"challenge" not in relays_proxy.record
    assert len(relays_proxy.record) > 1000


def test_a_relay_cannot_pose_as_the_edge(network):
    forged = network.using(TlsFront(Authority(network.home.base, "Forger"), network.edge.port))
    network.env["ALL_PROXY"] = network.using(SocksProxy()).url
    relay_port = network.start_relay(f"{PROXY_ONLY_NAME}:{forged.port}")
    network.start_link(
        forged.proxy_only_origin, ALL_PROXY="", HERDR_LINK_RELAYS=f"ws://127.0.0.1:{relay_port}"
    )
    assert wait_for_link(network.home, "offline")["last_failure"]["issuer"] == "CN=Forger"


def test_a_black_holed_route_is_overtaken_and_the_last_good_one_goes_first_next_time(network):
    black_hole = network.using(Forwarder())
    black_hole.black_hole()
    link = network.start_link(network.front.origin, HERDR_LINK_PROXY=black_hole.origin)
    assert outcomes(network.working_status()) == [("proxy", "timeout"), ("direct", "in use")]
    until(lambda: black_hole.open_connections == 0, "the attempt that lost to be closed")
    link.stop()
    black_hole.refuse()  # tried first, it would now fail before the other had started
    network.start("link", "run")
    assert outcomes(wait_for_link(network.home)) == [("proxy", None), ("direct", "in use")]


def test_the_edges_other_name_takes_over_and_hands_back(network):
    other = network.using(TlsFront(network.authority, network.edge.port))
    network.start_link(network.front.origin, other.origin)
    wait_for_link(network.home)
    for broken, working in ((network.front, other), (other, network.front)):
        working.restore()
        broken.refuse()
        network.working_status(origin=working.origin)


def test_status_says_why_each_route_failed_and_never_shows_a_login(network):
    untrusted = network.using(TlsFront(Authority(network.home.base, "Office Firewall"), network.edge.port))
    block_page = network.using(TlsFront(network.authority, network.using(HttpProxy()).port))
    origins = [f"https://localhost:{free_port()}", untrusted.origin, block_page.origin]
    link = network.start_link(
        *origins,
        network.front.proxy_only_origin,
        HTTPS_PROXY="http://alice:sesame@127.0.0.1:1",
        HERDR_LINK_RELAYS=f"ws://127.0.0.1:{network.start_relay('other.invalid:443')}",
    )
    kinds = [kind for _, kind in outcomes(wait_for_link(network.home, "offline"))]
    assert kinds == ["refused", "tls", "http_status", "dns", "proxy_login", *["relay"] * 4]
    shown = network.home.run("link", "status", check=False).stdout
    assert 'signed by "CN=Office Firewall"' in shown
    assert "doesn't allow" in shown
    assert "sesame" not in shown + link.stderr + json.dumps(read_link_status(network.home.config))


def test_two_links_with_one_identity_settle_and_the_second_takes_over_when_the_first_stops(network, home):
    network.start_link(network.front.origin)
    wait_for_link(network.home)
    network.edge.enrol(home)
    newer = home.start("link", "run")
    wait_for_link(home)
    assert wait_for_link(network.home, "offline")["last_failure"]["code"] == "duplicate_link"
    assert wait_for_link(home)["connections"] == 1
    newer.stop()
    network.working_status(connections=2)


def test_a_device_that_is_revoked_while_online_stops(network, home):
    key = network.edge.pair(home)
    link = home.start("link", "run")
    wait_for_link(home)
    network.edge.enrol(network.home)
    network.home.run("device", "revoke", key.device_id)
    assert link.wait() == 1
    assert "was revoked" in home.run("link", "status", check=False).stdout
