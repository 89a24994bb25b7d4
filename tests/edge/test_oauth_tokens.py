"""Using, refreshing and revoking tokens, on both hosts."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.home import until


def test_a_bad_token_gets_invalid_token_and_a_token_is_read_only_from_the_header(edge):
    client, tokens = edge.connect()
    for wrong in ("nonsense", tokens["refresh_token"], tokens["access_token"][:-6] + "AAAAAA"):
        refused = client.rpc({"access_token": wrong})
        assert refused.refusal == (401, "invalid_token")
        assert 'error="invalid_token"' in refused.headers["www-authenticate"]
    assert edge.request("POST", f"/mcp?access_token={tokens['access_token']}").status == 401
    assert client.refresh({"refresh_token": tokens["access_token"]}).refusal == (400, "invalid_grant")
    assert client.works(tokens, headers={"authorization": f"bearer  {tokens['access_token']}"})


def test_each_endpoint_is_its_own_audience(edge):
    for own, other in (("/mcp", "/agents/mcp"), ("/agents/mcp", "/mcp")):
        client, tokens = edge.connect(path=own)
        assert client.works(tokens)
        assert client.rpc(tokens, path=other).refusal == (401, "invalid_token")
        assert client.refresh(tokens, resource=edge.origin + other).refusal == (400, "invalid_target")


def test_parallel_refreshes_all_get_a_pair_that_works_and_refreshes(edge):
    client, tokens = edge.connect()
    with ThreadPoolExecutor(8) as pool:
        pairs = list(pool.map(lambda _: client.refresh(tokens).expect(), range(8)))
    assert len({pair["refresh_token"] for pair in [tokens, *pairs]}) == 9
    assert client.works(tokens), "a call in flight keeps its access token"
    for pair in pairs:
        assert client.works(pair) and client.works(client.refresh(pair).expect())


def test_parallel_exchanges_of_one_code_give_one_pair(edge):
    client = edge.client()
    flow = client.authorize()
    edge.approve(flow.user_code)
    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(lambda _: client.redeem(flow).status, range(6))) == [200] + [400] * 5


def test_another_client_can_neither_refresh_nor_revoke(edge):
    client, tokens = edge.connect()
    other = edge.client()
    assert other.refresh(tokens).refusal == (400, "invalid_grant")
    assert other.post("/revoke", token=tokens["refresh_token"]).refusal == (400, "invalid_grant")
    assert client.works(tokens)


def test_revoking_an_access_token_ends_it_alone_and_a_refresh_token_ends_the_grant(edge):
    client, tokens = edge.connect()
    assert client.post("/revoke", token="unknown").status == 200
    assert client.works(tokens)
    assert client.post("/revoke", token=tokens["access_token"], token_type_hint="refresh_token").status == 200
    assert not client.works(tokens)
    later = client.refresh(tokens).expect()
    assert client.works(later)
    assert client.post("/revoke", token=tokens["refresh_token"]).status == 200
    assert not client.works(later) and client.refresh(later).refusal == (400, "invalid_grant")


def test_the_owners_revocation_holds_from_the_next_call_and_spares_other_connectors(edge):
    (client, tokens), (bystander, kept) = edge.connect(), edge.connect()
    assert client.works(tokens)
    which = {"connector_id": tokens["connector_id"]}
    edge.admin("POST", "/admin/connectors/revoke", which).expect()
    assert not client.works(tokens) and client.refresh(tokens).refusal == (400, "invalid_grant")
    listed = [each["connector_id"] for each in edge.admin("GET", "/admin/connectors").json["connectors"]]
    assert tokens["connector_id"] not in listed and kept["connector_id"] in listed and bystander.works(kept)
    assert edge.admin("POST", "/admin/connectors/revoke", which).refusal == (404, "connector_not_found")


def test_a_connector_revoked_before_it_redeems_its_code_gets_no_token(edge):
    client = edge.client()
    flow = client.authorize()
    which = {"connector_id": edge.approve(flow.user_code)["connector_id"]}
    edge.admin("POST", "/admin/connectors/revoke", which).expect()
    assert client.redeem(flow).refusal == (400, "invalid_grant")


def test_no_secret_is_stored_or_logged(edge):
    client = edge.client()
    flow = client.authorize()
    edge.approve(flow.user_code)
    code = client.poll(flow)["redirect_to"].split("code=")[1].split("&")[0]
    tokens, invitation = client.finish(flow), edge.invite()
    kept = "\n".join(edge.stored()) + edge.log
    assert flow.request_id in kept
    for secret in (tokens["access_token"], tokens["refresh_token"], code, flow.poll_url, invitation["path"]):
        assert secret[-20:] not in kept


def test_grants_requests_and_used_signatures_all_survive_the_edge_being_killed(edge, site):
    path = f"/{edge.kind}/kept.json"
    url = site.publish(path, {"client_name": "Kept", "redirect_uris": ["https://client.example/callback"]})
    by_document, _ = edge.connect(client_id=url)
    (client, tokens), (_, revoked) = edge.connect(), edge.connect()
    client.refresh(tokens).expect()  # its reply is lost
    waiting = client.authorize()
    revocation = edge.signed("POST", "/admin/connectors/revoke", {"connector_id": revoked["connector_id"]})
    edge.request(*revocation).expect()
    del site.pages[path]

    edge.kill()
    edge.start()

    assert client.works(tokens) and not client.works(revoked)
    assert client.works(client.refresh(tokens).expect())
    assert edge.request(*revocation).refusal == (401, "replayed_request")
    edge.approve(waiting.user_code)
    assert client.works(client.finish(waiting))
    assert by_document.ask().status == 200


def test_a_woken_worker_checks_tokens_without_writing_and_still_refuses_a_replay(shared_edge):
    edge = shared_edge("worker")
    client, tokens = edge.connect()
    signed = edge.signed("GET", "/admin/self")
    edge.request(*signed).expect()
    before = edge.workerd.counters()

    def woke():
        time.sleep(12)  # workerd evicts an object after ten idle seconds, and can't be made to sooner
        return client.works(tokens) and edge.workerd.counters()["wakes"] > before["wakes"]

    until(woke, "the object to hibernate and wake")
    assert edge.request(*signed).refusal == (401, "replayed_request")
    assert edge.workerd.counters()["rows_written"] == before["rows_written"]
