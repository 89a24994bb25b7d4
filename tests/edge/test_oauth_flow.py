"""From the first 401 to a token, on both hosts."""

import base64
import re

import pytest
from mcp import Client

from tests.support.home import CHECKOUT, free_port, missing
from tests.support.oauth_client import FORM, JSON, REDIRECT, browser_auth, query_of

ALL_SCOPES = "read write exec agents"


@pytest.mark.parametrize(
    ("mode", "path", "tool"),
    [("legacy", "/mcp", "herdr_devices"), ("auto", "/agents/mcp", "list_herdr_agents")],
)
async def test_the_official_client_is_approved_and_lists_tools(edge, mode, path, tool):
    async with Client(edge.origin + path, auth=browser_auth(edge.approve), mode=mode) as client:
        assert tool in [each.name for each in (await client.list_tools()).tools]


async def test_the_official_client_can_name_itself_by_a_metadata_document(edge, site):
    document = {"client_name": "By document", "redirect_uris": ["http://127.0.0.1/cimd/callback"]}
    url = site.publish(f"/sdk-{edge.kind}.json", document)
    approved = []
    auth = browser_auth(lambda code: approved.append(edge.approve(code)), client_metadata_url=url)
    async with Client(f"{edge.origin}/mcp", auth=auth) as client:
        assert (await client.list_tools()).tools
    assert [(each["client_id"], each["name"]) for each in approved] == [(url, "By document")]


@pytest.mark.parametrize(
    ("path", "scopes"), [("/mcp", ALL_SCOPES), ("/mcp/", ALL_SCOPES), ("/agents/mcp", "agents")]
)
def test_a_401_leads_to_metadata_for_the_very_url_that_was_typed(edge, path, scopes):
    refused = edge.request("POST", path, JSON, b"{}")
    assert refused.status == 401
    challenge = dict(re.findall(r'(\w+)="([^"]*)"', refused.headers["www-authenticate"]))
    assert challenge.keys() == {"resource_metadata", "scope"} and challenge["scope"] == scopes
    metadata = edge.send("GET", challenge["resource_metadata"]).expect()
    assert metadata["resource"] == edge.origin + path
    assert metadata["authorization_servers"] == [edge.origin]
    assert metadata["scopes_supported"] == scopes.replace("exec", "sandbox exec").split()
    client, tokens = edge.connect(path=path)
    assert tokens["scope"] == scopes and client.works(tokens)


def test_discovery_answers_wherever_clients_look(edge):
    assert (
        edge.request("GET", "/.well-known/oauth-protected-resource").json["resource"] == f"{edge.origin}/mcp"
    )
    for name in ("/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"):
        for target in (name, f"{name}/mcp", f"/mcp{name}"):
            metadata = edge.request("GET", target).expect()
            assert metadata["issuer"] == edge.origin
            assert metadata["token_endpoint"] == f"{edge.origin}/token"
            assert metadata["code_challenge_methods_supported"] == ["S256"]
            assert metadata["token_endpoint_auth_methods_supported"] == ["none"]
            assert metadata["client_id_metadata_document_supported"] is True
            assert metadata["authorization_response_iss_parameter_supported"] is True
            assert metadata["scopes_supported"] == [
                "read",
                "write",
                "sandbox",
                "exec",
                "agents",
                "offline_access",
            ]
    assert edge.send("GET", metadata["jwks_uri"]).json == {"keys": []}
    assert edge.request("GET", "/.well-known/oauth-protected-resource/other").status == 404


def test_health_names_the_service_and_its_host(edge):
    health = edge.request("GET", "/health").expect()
    assert (health["service"], health["host_kind"], health["issuer"]) == (
        "herdr-mcp-edge",
        edge.kind,
        edge.origin,
    )
    assert (health["public_epoch"], health["runtime_epochs"]) == (8, [5, 4, 2])


def test_nothing_is_granted_until_the_owner_types_the_code(edge):
    client = edge.client(redirect_uri=f"{REDIRECT}?keep=1")
    state = "a b&c=d/é+%"
    flow = client.authorize(state=state, scope="read openid offline_access")
    assert re.fullmatch(r"\d{6}", flow.user_code) and flow.poll_url.startswith(edge.origin)
    assert client.poll(flow) == {"status": "pending"}

    (listed,) = edge.admin("GET", "/admin/approvals").expect()["requests"]
    assert listed["request_id"] == flow.request_id and flow.user_code not in listed.values()
    by_id_alone = edge.admin("POST", "/admin/approvals/approve", {"request_id": flow.request_id})
    assert by_id_alone.refusal == (400, "invalid_request")

    edge.approve(flow.user_code)
    progress = client.poll(flow)
    assert progress["status"] == "approved" and client.poll(flow) == progress
    answer = query_of(progress["redirect_to"])
    assert (answer["keep"], answer["state"], answer["iss"]) == ("1", state, edge.origin)
    reply = client.redeem(flow)
    assert reply.headers["cache-control"] == "no-store"
    assert (reply.json["token_type"], reply.json["expires_in"]) == ("Bearer", 3600)
    assert reply.json["scope"] == f"{ALL_SCOPES} offline_access"
    assert client.works(reply.json)


def test_the_owner_approves_only_the_request_that_was_shown(edge):
    client = edge.client()
    shown, other = client.authorize(), client.authorize()
    mixed = {"user_code": other.user_code, "request_id": shown.request_id}
    assert edge.admin("POST", "/admin/approvals/approve", mixed).refusal == (404, "code_not_found")
    assert client.poll(shown) == client.poll(other) == {"status": "pending"}
    edge.approve(shown.user_code)
    assert edge.try_approve(shown.user_code).refusal == (409, "already_decided")


def test_a_denied_request_goes_back_with_access_denied_and_iss(edge):
    client = edge.client()
    flow = client.authorize()
    edge.admin("POST", "/admin/approvals/deny", {"request_id": flow.request_id}).expect()
    progress = client.poll(flow)
    answer = query_of(progress["redirect_to"])
    assert (progress["status"], answer["error"], answer["iss"]) == ("denied", "access_denied", edge.origin)
    assert "code" not in answer
    assert edge.try_approve(flow.user_code).refusal == (409, "already_decided")


def test_polling_needs_the_secret_in_the_poll_url(edge):
    flow = edge.client().authorize()
    edge.approve(flow.user_code)
    guessed = edge.send("GET", flow.poll_url[:-8] + "A" * 8)
    assert (guessed.status, guessed.json) == (404, {"status": "expired"})


def test_the_owners_limits_decide_whatever_the_client_asked_for(edge):
    client = edge.client()
    flow = client.authorize(scope=ALL_SCOPES)
    for bad in (
        {"scopes": ["admin"]},
        {"scopes": []},
        {"roots": []},
        {"roots": ["code"]},
        {"devices": ["no"]},
    ):
        assert edge.try_approve(flow.user_code, **bad).status in (400, 404), bad
    connector = edge.approve(
        flow.user_code, scopes=["write", "read"], roots=["/a b/é"], devices=["WorkStation"]
    )
    assert connector["roots"] == ["/a b/é"]
    assert connector["devices"] == [connector["approved_by"]] == [edge.key.device_id]
    tokens = client.finish(flow)
    assert tokens["scope"] == client.refresh(tokens, scope=ALL_SCOPES).expect()["scope"] == "read write"


def test_a_bad_authorization_request_goes_back_with_its_error_and_stores_nothing(edge):
    client = edge.client()
    before = edge.stored()
    for changes, error in [
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"response_type": None}, "invalid_request"),
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge": "short"}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
        ({"resource": f"{edge.origin}/other"}, "invalid_target"),
    ]:
        reply = client.ask(accept="text/html", **changes)
        answer = query_of(reply.headers["location"])
        assert reply.status == 303 and reply.headers["location"].startswith(f"{REDIRECT}?")
        assert (answer["error"], answer["state"], answer["iss"]) == (error, "the state", edge.origin)
    assert client.ask(code_challenge=None).refusal == (400, "invalid_request")
    assert edge.stored() == before


def test_an_unknown_client_or_redirect_is_never_redirected_to(edge):
    client = edge.client()
    for changes, error in [
        ({"redirect_uri": "https://other.example/callback"}, "invalid_request"),
        ({"redirect_uri": f"{REDIRECT}/more"}, "invalid_request"),
        ({"redirect_uri": "https://client.example:8443/callback"}, "invalid_request"),
        ({"redirect_uri": None}, "invalid_request"),
        ({"client_id": "made-up"}, "invalid_client"),
        ({"client_id": client.client_id.replace("VGVzd", "VGVze")}, "invalid_client"),  # its name, edited
    ]:
        page = client.ask(accept="text/html", **changes)
        assert page.status == 400 and "location" not in page.headers and error in page.text
    twice = edge.send(
        "GET", f"{client.authorize_url()}&redirect_uri=https://other.example/", {"accept": "application/json"}
    )
    assert twice.refusal == (400, "invalid_request") and "twice" in twice.text


def test_a_failed_exchange_leaves_the_code_usable_and_a_used_code_changes_nothing(edge):
    client, other = edge.client(), edge.client()
    flow = client.authorize()
    edge.approve(flow.user_code)
    before = edge.stored()
    for changes, error in [
        ({"code_verifier": "w" * 43}, "invalid_grant"),
        ({"code_verifier": None}, "invalid_request"),
        ({"code": "hmcp_code_made.up"}, "invalid_grant"),
        ({"code": f"hmcp_code_{flow.request_id}.{'A' * 43}"}, "invalid_grant"),
        ({"redirect_uri": f"{REDIRECT}2"}, "invalid_grant"),
        ({"client_id": other.client_id}, "invalid_grant"),
        ({"client_id": "made-up"}, "invalid_client"),
        ({"client_id": None}, "invalid_request"),
        ({"client_assertion": "a.b.c", "code_verifier": None}, "invalid_request"),
        ({"client_assertion": "a.b.c", "code_verifier": "w" * 43}, "invalid_grant"),
        ({"resource": f"{edge.origin}/agents/mcp"}, "invalid_target"),
        ({"grant_type": "client_credentials"}, "unsupported_grant_type"),
    ]:
        assert client.redeem(flow, **changes).refusal == (400, error), changes
    assert edge.stored() == before
    tokens = client.finish(flow)
    assert client.redeem(flow).refusal == (400, "invalid_grant")
    assert client.works(tokens)


@pytest.mark.parametrize("spell", [lambda origin: None, str, lambda origin: f"{origin.upper()}/mcp/"])
def test_a_missing_bare_or_upper_case_resource_means_the_workstation_tools(edge, spell):
    client = edge.client()
    flow = client.authorize(resource=spell(edge.origin))
    edge.approve(flow.user_code)
    assert client.works(client.finish(flow, resource=spell(edge.origin)))


def test_authorize_takes_a_form_and_token_takes_the_client_id_as_http_basic(edge):
    client = edge.client()
    form = client.authorize_url().partition("?")[2].encode()
    started = edge.request("POST", "/authorize", FORM | {"accept": "application/json"}, form).expect()
    edge.approve(started["user_code"])
    code = query_of(edge.send("GET", started["poll_url"]).json["redirect_to"])["code"]
    basic = {"authorization": "Basic " + base64.b64encode(f"{client.client_id}:".encode()).decode()}
    fields = {"grant_type": "authorization_code", "code": code, "code_verifier": "v" * 43, "client_id": None}
    assert client.works(client.post("/token", basic, **fields).expect())


def test_wrong_methods_encodings_and_sizes_are_named(edge):
    assert edge.request("GET", "/token").headers["allow"] == "POST"
    assert "not JSON" in edge.request("POST", "/token", JSON, b'{"grant_type":"refresh_token"}').text
    assert edge.request("POST", "/token", FORM, b"grant_type=%ff").refusal == (400, "invalid_request")
    assert edge.request("POST", "/register", JSON, b" " * 70_000).refusal == (413, "request_too_large")
    bearer = {"authorization": f"Bearer {edge.token()}"}
    assert edge.request("POST", "/mcp", JSON | bearer, b" " * (16 * 2**20 + 1)).status == 413
    assert edge.request("POST", "/mcp", JSON, b" " * 200_000).status == 401
    assert edge.request("GET", "/health").status == 200


def test_only_known_pages_may_call_the_mcp_endpoint_but_any_may_read_discovery(edge):
    client, tokens = edge.connect()
    for origin in ("https://other.example", "null", "https://chatgpt.com.other.example"):
        refused = client.rpc(tokens, headers={"origin": origin})
        assert refused.status == 403 and "access-control-allow-origin" not in refused.headers
    for origin in ("https://chatgpt.com", "http://localhost:6274"):
        assert client.rpc(tokens, headers={"origin": origin}).headers["access-control-allow-origin"] == origin
    asking = {"origin": "http://localhost:6274", "access-control-request-headers": "authorization, mcp-name"}
    for path in ("/mcp", "/token", "/.well-known/oauth-authorization-server"):
        allowed = edge.request("OPTIONS", path, asking)
        assert (allowed.status, allowed.headers["access-control-allow-headers"]) == (
            204,
            "authorization, mcp-name",
        )
    assert "www-authenticate" in edge.request("POST", "/mcp", asking).headers["access-control-expose-headers"]


def test_a_flood_of_requests_is_turned_away_before_a_row_is_written(edge):
    client = edge.client()
    owners = client.authorize()
    assert {client.ask().status for _ in range(19)} == {200}
    before = edge.stored()
    refused = client.ask()
    assert refused.refusal == (429, "temporarily_unavailable") and int(refused.headers["retry-after"]) > 0
    assert edge.stored() == before
    edge.approve(owners.user_code)
    assert client.works(client.finish(owners))


def test_the_official_authorization_conformance_scenarios_pass(edge, home):
    program = CHECKOUT / "node_modules/.bin/conformance"
    if not program.exists():
        missing("the conformance suite")
    port = free_port()
    client = edge.client(redirect_uri=f"http://127.0.0.1:{port}/callback")
    target = ["--url", edge.origin, "--resource", f"{edge.origin}/mcp", "--client-id", client.client_id]
    suite = home.spawn([program, "authorization", *target, "-p", str(port)])
    suite.wait_for("Callback server started")
    url = re.search(r"http\S+/authorize\?\S+", suite.stdout)[0]
    started = edge.send("GET", url, {"accept": "application/json"}).expect()
    edge.approve(started["user_code"])
    edge.send("GET", edge.send("GET", started["poll_url"]).json["redirect_to"])
    assert suite.wait() == 0 and "3 passed, 0 failed" in suite.stdout
