"""Wrong issuers and MCP URLs, and a Worker with two names."""

from dataclasses import replace

import pytest

from herdr_mcp.core.settings import Settings
from herdr_mcp.net.identity import load_enrolment, save_enrolment
from tests.health.verdicts import altered, doctor, status
from tests.support.chain import Workstation
from tests.support.edges import start_edge
from tests.support.home import Home, until
from tests.support.proxies import Forwarder

OTHER_BUILD = """import types
from herdr_mcp.ops.cloudflare import serving
serving.load_bundle = lambda: types.SimpleNamespace(build="other")"""


@pytest.fixture(scope="module")
def tunnelled():
    """`up` behind a tunnel."""
    with Home() as home, Forwarder() as tunnel:
        home.start("up", "--json", "--root", home.repository(), "--public-url", tunnel.origin).first_json()
        tunnel.target_port = int(load_enrolment(Settings(home=home.config)).origin.rpartition(":")[2])
        until(lambda: status(home).data["ok"])
        yield home, tunnel


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("{}", "must end in /mcp"),
        ("{}/mcp/mcp", "must end in /mcp"),
        ("https://other.invalid/mcp", "another origin"),
        ("http://[/mcp", "starts with https://"),
    ],
)
def test_a_wrong_mcp_url_is_named_with_the_right_one(tunnelled, typed, why):
    home, tunnel = tunnelled
    words = doctor(home, "--url", typed.format(tunnel.origin)).blames("oauth", "mcp_url_wrong")
    assert why in words and words.endswith(f"{tunnel.origin}/mcp")


@pytest.mark.parametrize("path", ["/mcp", "/agents/mcp/"])
def test_a_right_mcp_url_passes(tunnelled, path):
    home, tunnel = tunnelled
    assert doctor(home, "--url", tunnel.origin + path).layers["oauth"]["ok"]


def test_an_edge_started_with_another_public_url_is_named(tunnelled):
    home, tunnel = tunnelled
    words = doctor(home, HERDR_MCP_PUBLIC_URL="https://new.invalid").blames("oauth", "issuer_mismatch")
    assert tunnel.origin in words and "https://new.invalid" in words


def test_a_tunnel_that_is_down_or_leads_to_another_edge_is_named(tunnelled, monkeypatch):
    home, tunnel = tunnelled
    with start_edge("server") as other:
        monkeypatch.setattr(tunnel, "target_port", other.port)
        assert "another edge" in doctor(home).blames("oauth", "issuer_mismatch")
    verdict = doctor(home)
    assert "tunnel" in verdict.blames("oauth", "public_url_unreachable") and verdict.data["chain_verified"]


@pytest.mark.parametrize(
    ("fault", "code", "said"),
    [
        ("resources.issuer_of = lambda request, _: request.origin + '/mcp'", "issuer_mismatch", "no /mcp"),
        ("discovery.document_at = lambda *_: None", "discovery_broken", "HTTP 404"),
    ],
)
def test_an_edge_that_misleads_clients_is_named(home, fault, code, said):
    imports = "from herdr_mcp.edge.oauth import discovery, resources"
    home.spawn([*altered(f"{imports}\n{fault}"), "up", "--json"]).first_json()
    until(lambda: status(home).data["ok"])
    assert said in doctor(home).blames("oauth", code)


def test_one_name_of_a_worker_failing_is_a_path_problem_and_no_reason_to_redeploy(home):
    with start_edge("worker") as edge:
        edge.enrol(home)
        settings, blocked = Settings(home=home.config), "https://herdr-mcp.workers.invalid"
        both = replace(load_enrolment(settings), origin=blocked, other_origins=(edge.origin,))
        save_enrolment(settings, both)
        Workstation(home, home.repository()).start()
        until(lambda: status(home).data["ok"])
        verdict = doctor(home, "--url", f"http://localhost:{edge.port}/mcp")
        home.program = altered("import herdr_mcp; herdr_mcp.__version__ = '99.0'\n" + OTHER_BUILD)
        assert "worker update" in doctor(home).mentions("worker_outdated")
    assert "worker_outdated" not in verdict.findings
    words = verdict.mentions("hostname_unreachable")
    assert words.startswith(f"{blocked} fails") and edge.origin in words and "don't redeploy" in words
    assert (
        verdict.data["chain_verified"] and verdict.layers["oauth"]["ok"] and verdict.layers["catalog"]["ok"]
    )


def test_a_worker_whose_public_url_has_the_mcp_suffix_is_named(home):
    with start_edge("worker", public_url="https://edge.invalid/mcp") as edge:
        edge.enrol(home)
        assert "with no /mcp" in doctor(home).words("public_url_wrong")
