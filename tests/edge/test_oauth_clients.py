"""Each real client's way of naming itself. The shapes follow their published documents; none was run."""

import pytest

from tests.support.oauth_client import JSON, REDIRECT

LOOPBACK = ["http://localhost/callback", "http://127.0.0.1/callback"]
CURSOR = [
    "cursor://anysphere.cursor-mcp/oauth/callback",
    "https://www.cursor.com/agents/mcp/oauth/callback",
    "http://localhost:8787/callback",
]
CHATGPT = "https://chatgpt.com/connector_platform_oauth_redirect"
DOCUMENTS = {
    "ChatGPT": (
        {
            "redirect_uris": [CHATGPT],
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
            "jwks_uri": "https://chatgpt.com/oauth/jwks.json",
        },
        [CHATGPT],
    ),
    "Claude": (
        {
            "redirect_uris": ["https://claude.ai/api/mcp/auth_callback"],
            "grant_types": [
                "authorization_code",
                "refresh_token",
                "urn:ietf:params:oauth:grant-type:jwt-bearer",
            ],
            "token_endpoint_auth_method": "none",
        },
        ["https://claude.ai/api/mcp/auth_callback", "https://claude.com/api/mcp/auth_callback"],
    ),
    "Claude Code": (
        {"redirect_uris": LOOPBACK, "token_endpoint_auth_method": "none"},
        ["http://localhost:53682/callback", "http://127.0.0.1:1234/callback"],
    ),
    "Codex": (
        {"redirect_uris": ["http://127.0.0.1/callback/Zx9_a"], "application_type": "native"},
        ["http://127.0.0.1:40111/callback/Zx9_a"],
    ),
}
PLAIN = {"client_name": "Plain", "redirect_uris": [REDIRECT]}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_client_with_a_metadata_document_connects(edge, site, name):
    document, redirects = DOCUMENTS[name]
    path = f"/{edge.kind}/{name.replace(' ', '-')}/client.json"
    url = site.publish(path, {"client_name": name} | document)
    for redirect_uri in redirects:
        client, tokens = edge.connect(client_id=url, redirect_uri=redirect_uri)
        assert client.works(client.refresh(tokens).expect())
    assert site.visits.count(path) == 1


def test_cursor_registers_all_three_of_its_redirects(edge):
    metadata = {"client_name": "Cursor", "redirect_uris": CURSOR, "application_type": "native"}
    registered = edge.client().register(metadata).expect(201)
    assert registered["redirect_uris"] == CURSOR and len(registered["client_id"]) < 255
    for redirect_uri in CURSOR:
        client, tokens = edge.connect(client_id=registered["client_id"], redirect_uri=redirect_uri)
        assert client.works(tokens)


def test_a_client_that_asks_for_a_secret_is_told_that_it_is_public(edge):
    registered = edge.client().register(PLAIN | {"token_endpoint_auth_method": "client_secret_post"}).json
    assert registered["token_endpoint_auth_method"] == "none" and "client_secret" not in registered


def test_only_the_port_of_a_loopback_redirect_may_vary(edge):
    client = edge.client(redirect_uri="http://localhost:1/callback")
    for other in (
        "http://localhost:2/other",
        "http://127.0.0.1:1/callback",
        "http://localhost:2@a.example/callback",
    ):
        assert client.ask(redirect_uri=other).refusal == (400, "invalid_request"), other


def test_unsafe_redirects_are_not_registered(edge):
    client = edge.client()
    unsafe = [
        "javascript:alert(1)",
        "data:text/html,x",
        "file:///tmp/x",
        "http://client.example/callback",
        "http://localhost.client.example/callback",
        "https://chatgpt.com@client.example/",
        "https://client.example\\.chatgpt.com/",
        "https://client.example/#fragment",
        "https://clïent.example/",
        "https://client.example/\r\nset-cookie: a=b",
        "https://client.example:99999/",
        "cursor://other/callback",
        7,
    ]
    assert client.register({"redirect_uris": unsafe}).refusal == (400, "invalid_redirect_uri")
    mixed = client.register({"redirect_uris": [*unsafe, "com.example.app:/done"]}).expect(201)
    assert mixed["redirect_uris"] == ["com.example.app:/done"]
    assert client.ask(client_id=mixed["client_id"], redirect_uri=unsafe[0]).status == 400


def test_bad_metadata_is_refused_by_name(edge):
    client = edge.client()
    for metadata in ([], PLAIN | {"client_name": 5}, PLAIN | {"grant_types": ["client_credentials"]}):
        assert client.register(metadata).refusal == (400, "invalid_client_metadata")
    assert client.register({}).refusal == (400, "invalid_redirect_uri")
    assert edge.request("POST", "/register", JSON, b"[" * 50_000).refusal == (400, "invalid_client_metadata")


def test_a_clients_name_stays_one_line_of_text(edge):
    client = edge.client(name='<script>alert("x")</script>\x1b[2J\nApproved\u202e\ud800' + "x" * 500)
    page = client.ask(accept="text/html")
    assert "&lt;script&gt;alert(&quot;x&quot;)" in page.text and "<script>alert" not in page.text
    (waiting,) = edge.admin("GET", "/admin/approvals").json["requests"]
    assert waiting["client_name"].isprintable() and len(waiting["client_name"]) == 80


def test_an_unusable_document_is_refused_with_the_reason(edge, site):
    good = site.publish("/good.json", PLAIN)
    site.pages["/moved.json"] = (302, {"location": good}, b"")
    site.pages["/page.html"] = (200, {}, b"<html>")
    base = f"https://{site.authority}"
    for url, reason in [
        (site.publish("/other-id.json", PLAIN | {"client_id": good}), "not its own address"),
        (site.publish("/nameless.json", {"redirect_uris": [REDIRECT]}), "no client_name"),
        (site.publish("/nowhere.json", {"client_name": "x"}), "redirect_uris"),
        (
            site.publish("/jwt.json", PLAIN | {"token_endpoint_auth_methods_supported": ["private_key_jwt"]}),
            "none",
        ),
        (site.publish("/huge.json", PLAIN | {"padding": "x" * 40_000}), "32 KiB"),
        (f"{base}/moved.json", "no redirect"),
        (f"{base}/page.html", "JSON object"),
        (f"{base}/absent.json", "HTTP 404"),
        (base, "needs a path"),
        (f"{base}/a/%2e%2e/good.json", "dot segments"),
        (f"{good}#part", "fragment"),
    ]:
        refused = edge.client(client_id=url).ask()
        assert refused.refusal == (400, "invalid_client") and reason in refused.text, url
    assert "/good.json" not in site.visits


def test_a_document_at_a_private_address_is_not_fetched(edge, unlisted_site):
    url = unlisted_site.publish("/client.json", PLAIN)
    for spelling in (url, url.replace("127.0.0.1", "localhost"), url.replace("127.0.0.1", "0x7f.1")):
        refused = edge.client(client_id=spelling).ask()
        assert refused.refusal == (400, "invalid_client") and "public address" in refused.text
    assert unlisted_site.visits == []


def test_a_changed_document_takes_effect_and_a_vanished_one_breaks_nothing(edge, site):
    path, uncached = f"/{edge.kind}/changing.json", {"cache-control": "no-store"}
    client, tokens = edge.connect(client_id=site.publish(path, PLAIN, uncached))
    site.publish(path, PLAIN | {"redirect_uris": [f"{REDIRECT}2"]}, uncached)
    assert client.ask().status == 400
    del site.pages[path]
    visits = site.visits.count(path)
    assert client.works(client.refresh(tokens).expect()) and site.visits.count(path) == visits
    assert client.ask(redirect_uri=f"{REDIRECT}2").status == 200
