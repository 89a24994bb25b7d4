"""Clients that sign in with no registration and no fetch. No test here lets a request leave the machine."""

import pytest

from tests.support.edges import KINDS, start_edge
from tests.support.oauth_client import REDIRECT

CODEX = "https://chatgpt.com/oauth/codex/client.json"
LOOPBACK = ["http://127.0.0.1:40111/callback", "http://localhost:53682/callback"]
WELL_KNOWN = {
    "https://chatgpt.com/oauth/client.json": ["https://chatgpt.com/connector_platform_oauth_redirect"],
    CODEX: LOOPBACK,
    "https://claude.ai/oauth/claude-code-client-metadata": LOOPBACK,
    "https://claude.ai/oauth/mcp-oauth-client-metadata": ["https://claude.ai/api/mcp/auth_callback"],
}
FORWARDER = "https://my.home-assistant.io/redirect/oauth"


@pytest.mark.parametrize("url", WELL_KNOWN)
def test_a_well_known_client_signs_in_with_its_document_unreachable(memory, url):
    for redirect_uri in WELL_KNOWN[url]:
        client, tokens = memory.connect(client_id=url, redirect_uri=redirect_uri)
        assert client.works(client.refresh(tokens).expect())
    assert memory.host.fetched == []


@pytest.mark.parametrize("url", WELL_KNOWN)
def test_a_well_known_client_signs_in_to_no_other_address(memory, url):
    everyones = {uri for uris in WELL_KNOWN.values() for uri in uris}
    lookalikes = {REDIRECT, "http://localhost:1/other", "https://chatgpt.com/x", f"{WELL_KNOWN[url][0]}/x"}
    for other in (everyones | lookalikes) - set(WELL_KNOWN[url]):
        refused = memory.client(client_id=url, redirect_uri=other).ask()
        assert refused.refusal == (400, "invalid_request") and "redirect_to" not in refused.json, other
    assert memory.count("approvals") == 0


def test_an_address_that_a_well_known_document_gains_works_once_it_is_fetched(memory):
    added = "http://127.0.0.1/new"
    memory.host.documents[CODEX] = {"client_id": CODEX, "client_name": "Codex", "redirect_uris": [added]}
    client, tokens = memory.connect(client_id=CODEX, redirect_uri=added)
    assert client.works(tokens)


def test_any_other_unreachable_document_gets_a_page_that_says_what_to_do(edge, site):
    site.pages["/forbidden.json"] = (403, {}, b"")
    page = edge.client(client_id=f"https://{site.authority}/forbidden.json").ask(accept="text/html")
    assert page.status == 400 and "HTTP 403" in page.text
    assert "herdr-mcp config set client_documents false" in page.text
    assert ("worker update" if edge.kind == "worker" else "restart the edge") in page.text


@pytest.mark.parametrize("names_itself", [True, False])
def test_an_assertion_beside_pkce_is_passed_over(memory, names_itself):
    client = memory.client()
    flow = client.authorize()
    memory.approve(flow.user_code)
    kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
    fields = {"client_assertion": "a.b.c", "client_assertion_type": kind}
    fields["client_id"] = client.client_id if names_itself else None
    assert client.works(client.refresh(client.finish(flow, **fields), **fields).expect())


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("vscode://publisher.extension/auth/callback", "vscode://publisher.extension"),
        (
            "vscode-insiders://saoudrizwan.claude-dev/mcp?windowId=2",
            "vscode-insiders://saoudrizwan.claude-dev",
        ),
        ("windsurf://codeium.windsurf/callback", "windsurf://codeium.windsurf"),
        ("zed://oauth/callback", "zed://oauth"),
    ],
)
def test_an_editor_signs_in_through_its_own_scheme(memory, uri, shown):
    client, tokens = memory.connect(redirect_uri=uri)
    assert client.works(tokens)
    assert memory.admin("GET", "/admin/connectors").json["connectors"][0]["redirect_host"] == shown


def test_a_scheme_that_would_act_on_the_computer_is_not_registered(memory):
    acting = [
        "vscode://file/etc/passwd",
        "zed://file/x",
        "smb://a.example/x",
        "ms-msdt://a.b/",
        "vscode://a.b/#c",
    ]
    assert memory.client().register({"redirect_uris": acting}).refusal == (400, "invalid_redirect_uri")


@pytest.mark.parametrize(
    "callback",
    [
        FORWARDER,
        "http://homeassistant.local:8123/auth/external/callback",
        "http://192.168.1.20:8123/auth/external/callback",
    ],
)
def test_home_assistant_signs_in_with_a_typed_id_and_any_secret(memory, callback):
    client = memory.client(client_id="home-assistant", redirect_uri=callback, path="/agents/mcp")
    flow = client.authorize(access_type="offline", prompt="consent", scope="agents")
    assert client.poll(flow) == {"status": "pending"}
    assert memory.approve(flow.user_code)["name"] == "Home Assistant"
    tokens = client.refresh(client.finish(flow, client_secret="none"), client_secret="none").expect()
    assert tokens["scope"] == "agents" and client.works(tokens) and not client.works(tokens, path="/mcp")


def test_home_assistants_id_leads_nowhere_else(memory):
    for other in (
        REDIRECT,
        f"{FORWARDER}/x",
        "http://client.example/auth/external/callback",
        "http://8.8.8.8/auth/external/callback",
        "http://homeassistant.local@client.example/auth/external/callback",
        "http://homeassistant.local:8123/other",
    ):
        assert memory.client(client_id="home-assistant", redirect_uri=other).ask().status == 400, other


@pytest.mark.parametrize("kind", KINDS)
def test_with_client_documents_off_clients_are_told_to_register(kind):
    with start_edge(kind, client_documents=False) as edge:
        metadata = edge.request("GET", "/.well-known/oauth-authorization-server").expect()
        assert metadata["client_id_metadata_document_supported"] is False
        assert metadata["registration_endpoint"] == f"{edge.origin}/register"
        client, tokens = edge.connect(client_id=CODEX, redirect_uri=LOOPBACK[0])  # it cached the metadata
        assert client.works(tokens)
