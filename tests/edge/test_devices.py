"""Pairing and the signed admin API, on both hosts."""

import time
from concurrent.futures import ThreadPoolExecutor

from herdr_mcp.contract import signing
from herdr_mcp.net.identity import DeviceKey


def wrong(code):
    return f"{(int(code) + 1) % 1_000_000:06d}"


def test_only_an_untouched_request_from_an_enrolled_key_is_accepted_and_only_once(edge):
    flow = edge.client().authorize()
    method, target, headers, body = edge.signed(
        "POST", "/admin/approvals/lookup", {"user_code": flow.user_code}
    )
    stranger = edge.signed(method, target, {"user_code": flow.user_code}, key=DeviceKey.generate())[2]
    bearer = {"authorization": f"Bearer {edge.token()}"}
    before = edge.stored()
    for request, code in [
        ((method, target, {}, body), "bad_signature"),
        ((method, target, bearer, body), "bad_signature"),
        ((method, target, stranger, body), "device_unknown"),
        ((method, target, stranger | {signing.DEVICE_HEADER: edge.key.device_id}, body), "bad_signature"),
        ((method, target, headers, body + b" "), "bad_signature"),
        ((method, f"{target}?a", headers, body), "bad_signature"),
        ((method, "/admin/approvals/clear", headers, body), "bad_signature"),
        (("PUT", target, headers, body), "bad_signature"),
        ((method, target, headers | {signing.NONCE_HEADER: "n" * 24}, body), "bad_signature"),
        ((method, target, headers | {signing.SIGNATURE_HEADER: "AAAA"}, body), "bad_signature"),
        ((method, target, headers | {signing.TIME_HEADER: "soon"}, body), "bad_signature"),
    ]:
        assert edge.request(*request).refusal == (401, code), request
    assert edge.stored() == before
    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(lambda _: edge.request(method, target, headers, body), range(4)))
    assert sorted(copy.json.get("code", "ok") for copy in copies) == ["ok"] + ["replayed_request"] * 3


def test_a_wrong_clock_is_named(edge):
    for offset, word in ((-400, "behind"), (400, "ahead of")):
        refused = edge.admin("GET", "/admin/self", time_ms=int((time.time() + offset) * 1000))
        assert refused.refusal == (401, "clock_skew") and word in refused.json["message"]


def test_a_pairing_code_works_once_even_when_two_computers_race(edge):
    invitation = edge.invite()
    assert "worker connect" in edge.request("GET", invitation["path"]).text
    with ThreadPoolExecutor(4) as pool:
        tries = list(pool.map(lambda _: edge.join(invitation["path"], invitation["code"]), range(4)))
    assert sorted(each.status for each in tries) == [200, 404, 404, 404]


def test_the_fifth_try_may_succeed_and_the_sixth_may_not(edge):
    for mistakes, status in ((4, 200), (5, 404)):
        invitation = edge.invite()
        for made in range(1, mistakes + 1):
            refused = edge.join(invitation["path"], wrong(invitation["code"]))
            assert refused.refusal == (403, "wrong_code") and refused.json["tries_left"] == 5 - made
        assert edge.join(invitation["path"], invitation["code"]).status == status


def test_someone_without_the_address_or_the_key_uses_up_no_tries(edge):
    invitation = edge.invite()
    before = edge.stored()
    assert edge.join("/pair/hmcp_guess", invitation["code"]).refusal == (404, "pairing_not_found")
    claim = {
        "code": invitation["code"],
        "name": "x",
        "public_key": signing.b64url(DeviceKey.generate().public_key),
    }
    assert edge.admin("POST", invitation["path"], claim).refusal == (401, "bad_signature")
    assert edge.admin("POST", invitation["path"], claim | {"public_key": "AAAA"}).refusal == (
        400,
        "invalid_key",
    )
    assert edge.stored() == before


def test_a_device_paired_without_admin_can_only_look_and_manage_itself(edge):
    key = edge.pair(name="plain")
    flow = edge.client().authorize()
    about = edge.admin("GET", "/admin/self", key=key).expect()
    assert (about["device_id"], about["admin"], about["connection"]) == (key.device_id, False, "offline")
    for method, target, data in [
        ("POST", "/admin/approvals/lookup", {"user_code": flow.user_code}),
        ("POST", "/admin/approvals/approve", {"user_code": flow.user_code, "request_id": flow.request_id}),
        ("POST", "/admin/approvals/deny", {"request_id": flow.request_id}),
        ("POST", "/admin/approvals/clear", None),
        ("GET", "/admin/approvals", None),
        ("GET", "/admin/connectors", None),
        ("POST", "/admin/connectors/revoke", {"connector_id": "con_1"}),
        ("POST", "/admin/pairings", {}),
        ("POST", "/admin/devices/rename", {"device": "workstation", "name": "mine"}),
        ("POST", "/admin/devices/revoke", {"device": "workstation"}),
    ]:
        assert edge.admin(method, target, data, key=key).refusal == (403, "admin_required"), target
    assert edge.admin("POST", "/admin/probe", key=key).expect()["code"] == "workstation_offline"
    edge.admin("POST", "/admin/devices/revoke", {"device": "plain"}, key=key).expect()


def test_a_revoked_admin_loses_its_key_and_its_open_codes_and_its_grants_name_it(edge):
    key = edge.pair(name="stolen", admin=True)
    client, tokens = edge.connect(key=key)
    invitation = edge.invite(admin=True, key=key)
    revoked = edge.admin("POST", "/admin/devices/revoke", {"device": key.device_id}).expect()
    assert revoked["kept_connectors"] == [tokens["connector_id"]] and client.works(tokens)
    assert edge.admin("GET", "/admin/self", key=key).refusal == (401, "device_revoked")
    assert edge.join(invitation["path"], invitation["code"]).refusal == (404, "pairing_not_found")
    newest = edge.admin("GET", "/admin/connectors").json["connectors"][-1]
    assert (newest["approved_by"], newest["approved_by_name"]) == (key.device_id, "stolen (revoked)")

    fresh = edge.invite()
    assert edge.join(fresh["path"], fresh["code"], key=key).refusal == (409, "key_in_use")
    assert edge.join(fresh["path"], fresh["code"]).status == 200


def test_a_device_can_be_revoked_together_with_what_it_approved(edge):
    key = edge.pair(admin=True)
    (client, theirs), (_, ours) = edge.connect(key=key), edge.connect()
    edge.admin("POST", "/admin/devices/revoke", {"device": key.device_id, "with_connectors": True}).expect()
    assert not client.works(theirs) and client.works(ours)


def test_a_name_always_means_one_device(edge):
    first, second, posing = (edge.pair(name=name) for name in ("Twin", "twin", edge.key.device_id))
    names = {each["device_id"]: each["name"] for each in edge.admin("GET", "/admin/devices").json["devices"]}
    assert (names[first.device_id], names[second.device_id]) == ("Twin", "twin-2")
    assert names[posing.device_id] != edge.key.device_id

    def rename(device, name):
        return edge.admin("POST", "/admin/devices/rename", {"device": device, "name": name})

    assert rename("twin-2", "TWIN").refusal == (409, "name_taken")
    for bad in ("dev_1", " ", "a\nb", "x" * 65):
        assert rename("twin-2", bad).status == 400
    assert "twin-2" in rename("nobody", "x").json["message"]
    assert rename("twin-2", "bureau à Lyon").expect()["device_id"] == second.device_id
    assert edge.admin("GET", "/admin/self", key=second).json["name"] == "bureau à Lyon"
