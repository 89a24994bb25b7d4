"""Every lifetime and retention rule, on a clock that the test turns."""

import pytest

from herdr_mcp.contract.migrations import SchemaTooNew
from herdr_mcp.net.identity import DeviceKey
from tests.support.memory_edge import DAY, HOUR, MINUTE
from tests.support.oauth_client import REDIRECT

URL = "https://client.example/client.json"
DOCUMENT = {"client_id": URL, "client_name": "Documented", "redirect_uris": [REDIRECT]}


def test_a_request_waits_ten_minutes(memory):
    client = memory.client()
    early, late = client.authorize(), client.authorize()
    memory.wait(10 * MINUTE - 1)
    memory.approve(early.user_code)
    memory.wait(1)
    assert memory.try_approve(late.user_code).refusal == (410, "code_expired")
    assert client.poll(late) == {"status": "expired"}
    assert client.works(client.finish(early))


def test_an_authorization_code_lasts_five_minutes_and_takes_its_connector_with_it(memory):
    client = memory.client()
    flow = client.authorize()
    memory.approve(flow.user_code)
    code = client.poll(flow)["redirect_to"].split("code=")[1].split("&")[0]
    memory.wait(5 * MINUTE)
    assert client.redeem(flow, code=code).refusal == (400, "invalid_grant")
    assert memory.admin("GET", "/admin/connectors").json["connectors"] == []


def test_an_access_token_lasts_an_hour_even_when_cached(memory):
    client, tokens = memory.connect()
    memory.wait(HOUR - 1)
    assert client.works(tokens)
    memory.wait(1)
    assert client.rpc(tokens).refusal == (401, "invalid_token")
    assert client.works(client.refresh(tokens).expect())


def test_a_refresh_whose_reply_was_lost_can_be_repeated_days_later(memory):
    client, tokens = memory.connect()
    client.refresh(tokens).expect()
    memory.wait(3 * DAY)
    memory.wake()
    assert client.works(client.refresh(tokens).expect())


def test_a_refresh_token_ends_an_hour_after_its_successor_is_used_without_harming_the_grant(memory):
    client, first = memory.connect()
    second = client.refresh(first).expect()
    memory.wait(HOUR)
    third = client.refresh(second).expect()
    memory.wait(HOUR - 1)
    client.refresh(first).expect()  # a process that was holding it
    memory.wait(1)
    assert client.refresh(first).refusal == (400, "invalid_grant")
    assert client.works(client.refresh(third).expect())


def test_a_connector_in_use_never_ends_and_keeps_few_rows(memory):
    client, tokens = memory.connect()
    for _ in range(20):
        memory.wait(60 * DAY)
        tokens = client.refresh(tokens).expect()
    assert client.works(tokens) and memory.count("tokens") <= 3


def test_an_idle_connector_ends_after_90_days_and_is_forgotten_30_later(memory):
    memory.host.documents[URL] = DOCUMENT
    client, tokens = memory.connect(client_id=URL)
    memory.wait(90 * DAY)
    assert client.refresh(tokens).refusal == (400, "invalid_grant")
    assert memory.edge.revoked_connectors() == [tokens["connector_id"]]
    memory.wait(30 * DAY)
    memory.connect()
    assert memory.edge.revoked_connectors() == []
    assert [memory.count(table) for table in ("connectors", "tokens", "approvals", "client_documents")] == [
        1,
        1,
        1,
        0,
    ]


def test_a_registration_never_expires(memory):
    client = memory.client()
    memory.wait(3650 * DAY)
    memory.wake()
    assert client.ask().status == 200


def test_a_document_is_fetched_again_after_five_minutes(memory):
    memory.host.documents[URL] = DOCUMENT
    client = memory.client(client_id=URL)
    for _ in range(3):
        client.authorize()
        memory.wait(3 * MINUTE)
    assert memory.host.fetched == [URL, URL]


def test_a_pairing_code_lasts_ten_minutes(memory):
    early, late = memory.invite(), memory.invite()
    memory.wait(10 * MINUTE - 1)
    assert memory.join(early["path"], early["code"]).status == 200
    memory.wait(1)
    assert memory.join(late["path"], late["code"]).refusal == (404, "pairing_not_found")


def test_a_signed_request_is_never_accepted_twice_however_many_follow_or_the_clock_moves(memory):
    first = memory.signed("GET", "/admin/self")
    memory.request(*first).expect()
    for _ in range(300):
        memory.wait(1)
        memory.admin("GET", "/admin/self").expect()
    memory.wake()
    assert memory.request(*first).refusal == (401, "replayed_request")

    last = memory.signed("GET", "/admin/self")
    memory.request(*last).expect()
    memory.wait(HOUR)
    assert memory.request(*last).refusal == (401, "clock_skew")
    memory.admin("GET", "/admin/self").expect()
    memory.wait(-HOUR)
    assert memory.request(*last).refusal == (401, "replayed_request")


def test_the_owner_key_is_enrolled_once_and_stays_revoked(memory):
    memory.admin("POST", "/admin/devices/rename", {"device": "workstation", "name": "desk"}).expect()
    memory.wake()
    assert memory.admin("POST", "/admin/devices/revoke", {"device": "desk"}).expect()["admins_left"] == 0
    memory.wait(800 * DAY)
    replacement = DeviceKey.generate()
    memory.wake(owner=replacement)
    assert memory.admin("GET", "/admin/self", key=replacement).expect()["admin"] is True
    memory.wake()
    assert memory.admin("GET", "/admin/self").refusal == (401, "device_revoked")


def test_waking_and_answering_mcp_requests_write_no_row(memory):
    client, tokens = memory.connect()
    written = memory.rows_written
    memory.wake()
    assert client.works(tokens) and client.call(tokens, "herdr_devices")["ok"]
    assert memory.rows_written == written


def test_storage_that_is_too_new_is_refused_untouched(memory):
    memory.host.sql.execute(
        "UPDATE schema_info SET version = 99, oldest_version = 99, oldest_release = '9.0'"
    )
    written = memory.rows_written
    with pytest.raises(SchemaTooNew, match=r"9\.0"):
        memory.wake()
    assert memory.rows_written == written
