"""What someone whom the owner never approves can and can't make the edge do."""

import asyncio
import json
from itertools import combinations
from urllib.parse import urlencode

from hypothesis import given, settings
from hypothesis import strategies as st

from herdr_mcp.edge.ports import Request
from tests.support.memory_edge import MINUTE, MemoryEdge
from tests.support.oauth_client import REDIRECT, query_of

METADATA = {"client_name": "Stranger", "redirect_uris": [REDIRECT]}


def test_registering_writes_no_row_and_is_rate_limited(memory):
    client = memory.client()
    written = memory.rows_written
    replies = [client.register(METADATA) for _ in range(130)]
    assert [reply.status for reply in replies] == [201] * 119 + [429] * 11
    assert replies[-1].headers["retry-after"] == "1" and memory.rows_written == written
    memory.wait(1000)
    assert client.register(METADATA).status == 201


def test_one_network_holds_twenty_requests_even_across_hibernation(memory):
    client = memory.client()
    for number in range(20):
        memory.address = f"2001:db8:0:{number:x}00::1"
        client.authorize()
    memory.wake()
    written = memory.rows_written
    assert client.ask().refusal == (429, "temporarily_unavailable") and memory.rows_written == written
    memory.address = "2001:db8:1::1"
    assert client.ask().status == 200


def test_a_crowd_displaces_nothing_and_its_rows_are_bounded(memory):
    client, tokens = memory.connect()
    owners = client.authorize()
    codes = [owners.user_code]
    for number in range(400):
        memory.address = f"2001:db8:{number:x}::1"
        codes += [reply.json["user_code"] for reply in (client.ask(), client.ask()) if reply.status == 200]
    assert len(codes) == 250 and memory.count("approvals") == 251
    assert min(sum(a != b for a, b in zip(*two, strict=True)) for two in combinations(codes, 2)) >= 3

    memory.approve(owners.user_code)
    assert client.works(client.finish(owners)) and client.works(client.refresh(tokens).expect())
    assert memory.admin("POST", "/admin/approvals/clear").expect()["cleared"] == 249
    assert client.ask().status == 200
    memory.wait(15 * MINUTE)
    client.authorize()
    assert memory.count("approvals") == 1


def test_a_flood_from_the_owners_own_address_stops_neither_approval_nor_refresh(memory):
    client, tokens = memory.connect()
    owners = client.authorize()
    assert [client.ask().status for _ in range(200)][-1] == 429
    assert {client.refresh({"refresh_token": "guess"}).status for _ in range(300)} == {400}
    memory.approve(owners.user_code)
    assert client.works(client.finish(owners)) and client.works(client.refresh(tokens).expect())


def test_strangers_documents_are_not_stored_and_their_fetches_are_rate_limited(memory):
    for number in range(200):
        url = f"https://client.example/{number}.json"
        memory.host.documents[url] = METADATA | {"client_id": url}
        memory.client(client_id=url).ask()
    assert len(memory.host.fetched) == 120 and memory.count("client_documents") == 0


def test_approved_requests_do_not_count_against_their_address(memory):
    assert len({memory.connect()[1]["connector_id"] for _ in range(130) if not memory.wait(1)}) == 130


def test_a_client_that_refreshes_in_a_loop_is_slowed_and_its_rows_are_bounded(memory):
    client, tokens = memory.connect()
    replies = [client.refresh(tokens) for _ in range(201) if not memory.wait(1)]
    assert replies[-1].refusal == (429, "temporarily_unavailable")
    assert client.works(replies[-2].json) and memory.count("tokens") == 128


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters(exclude_categories=()), max_size=12),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
ODD_TEXT = st.text(max_size=20) | st.builds(
    str.__add__,
    st.sampled_from(["https://", "http://[", "https://[::", "http://localhost:", "a.b://[", "hmcp_refresh_"]),
    st.text("a1:/[]@.%#\\\0é", max_size=8),
)


def test_arbitrary_oauth_input_gets_a_result_or_a_clean_refusal():
    with MemoryEdge() as memory:
        client, tokens = memory.connect()
        valid = query_of(client.authorize_url()) | {"token": "x", "code": "x", "code_verifier": "x"}
        valid |= {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}

        @settings(max_examples=150)
        @given(st.dictionaries(st.sampled_from(sorted(valid)), ODD_TEXT, max_size=2), st.binary(max_size=30))
        def forms(changes, noise):
            memory.wait(MINUTE)
            for path in ("/authorize", "/token", "/revoke"):
                for body in (urlencode(valid | changes).encode(), noise):
                    assert memory.request("POST", path, {}, body).status < 500
            header = {"authorization": f"Basic {noise.decode('latin-1')}"}
            assert memory.request("POST", "/token", header, b"").status == 400

        @settings(max_examples=150)
        @given(
            st.dictionaries(st.sampled_from([*METADATA, "grant_types", "application_type"]), JSON_VALUES),
            ODD_TEXT,
        )
        def registrations(changes, uri):
            memory.wait(MINUTE)
            metadata = {"redirect_uris": [uri]} | changes
            reply = memory.request("POST", "/register", {}, json.dumps(metadata).encode())
            assert reply.status in (201, 400)
            if reply.status == 201:
                asked = client.ask(
                    client_id=reply.json["client_id"], redirect_uri=reply.json["redirect_uris"][0]
                )
                assert asked.status == 200

        fields = [
            "user_code",
            "request_id",
            "connector_id",
            "device",
            "name",
            "origins",
            "code",
            "public_key",
        ]
        routes = ["approvals/approve", "approvals/deny", "connectors/revoke", "devices/rename", "pairings"]

        @settings(max_examples=60)
        @given(st.dictionaries(st.sampled_from(fields), JSON_VALUES))
        def signed_bodies(data):
            memory.wait(MINUTE)
            for target in ["/pair/x", *(f"/admin/{route}" for route in routes)]:
                assert memory.admin("POST", target, data).status < 500

        forms()
        registrations()
        signed_bodies()


def test_slow_documents_tie_up_only_a_few_fetches(memory):
    async def never_answer(url, **_):
        memory.host.fetched.append(url)
        await asyncio.Event().wait()

    async def crowd():
        query = memory.client(client_id="https://slow.example/client.json").authorize_url().partition("?")[2]
        request = Request("GET", memory.origin, "/authorize", query, {}, b"", memory.address)
        asking = [asyncio.ensure_future(memory.edge.handle(request)) for _ in range(9)]
        assert (await asking[-1]).status == 429

    memory.host.fetch_public = never_answer
    for _ in range(2):  # the first crowd's leaving frees its places
        asyncio.run(crowd())
    assert len(memory.host.fetched) == 16
