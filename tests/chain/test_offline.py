"""When the workstation stays away, and when there are several."""

import pytest

from tests.support.chain import HeldCommand, Workstation, connect, wait_for_connection
from tests.support.edges import KINDS, start_edge
from tests.support.home import Home
from tests.support.proxies import Forwarder
from tests.support.raw_mcp import finish, payload, request, tool_call

OFFLINE = {
    "ok": False,
    "code": "workstation_offline",
    "retryable": True,
    "delivery_state": "not_delivered",
    "retry_after_ms": 5000,
    "recovery": {
        "action": "retry_read_only_probe",
        "probe_tool": "herdr_inspect",
        "backoff_ms": [5000, 10000, 20000],
    },
}


@pytest.fixture(params=KINDS)
def edge(request):
    with start_edge(request.param, reconnect_grace=0.5) as started:
        yield started


def test_each_failure_says_truly_whether_the_call_ran_and_status_settles_the_rest(edge, home):
    client, root = connect(edge), home.repository()
    assert len(client.send(request("tools/list"))[1]["result"]["tools"]) == 19
    assert OFFLINE.items() <= client.call("herdr_inspect").items()

    with Forwarder(edge.port) as line:
        edge.enrol(home, origin=f"http://127.0.0.1:{line.port}")
        workstation = Workstation(home, root).start()
        wait_for_connection(client, "online")
        held = HeldCommand(root, "taken")
        taken = client.begin(tool_call("herdr_exec", **held.arguments))
        held.wait_until_running()
        line.black_hole()
        swallowed = client.begin(tool_call("herdr_exec", command="touch swallowed"))
        client.call("herdr_devices")
        workstation.link.kill()
        line.refuse()
        taken, swallowed = payload(finish(taken)[1]), payload(finish(swallowed)[1])
        assert OFFLINE.items() <= client.call("herdr_exec", command="touch offline").items()
        assert (taken["delivery_state"], taken["retryable"]) == ("delivery_unknown", False)

        line.restore()
        workstation.start_link()
        wait_for_connection(client, "online")
        assert client.status(request_id=taken["request_id"])["state"] == "running"
        held.release()
        while (status := client.status(request_id=taken["request_id"]))["state"] == "running":
            pass
        assert (status["state"], status["result"]["output"]) == ("finished", "finished\n")
        assert connect(edge).status(request_id=taken["request_id"])["state"] == "unknown"
        if swallowed["delivery_state"] != "not_delivered":  # unless the cut overtook it
            assert client.status(request_id=swallowed["request_id"])["state"] == "never_ran"
        assert not (root / "swallowed").exists() and not (root / "offline").exists()

        workstation.runtime.stop()
        wait_for_connection(client, "no_runtime")
        refused = client.call("herdr_inspect")
        assert (refused["code"], refused["delivery_state"]) == ("runtime_unavailable", "not_delivered")


def test_a_change_goes_only_to_the_workstation_that_was_named(edge, home):
    with Home() as other:
        edge.enrol(home)
        desk_id = edge.pair(other, name="Desk").device_id
        desk = Workstation(other, other.repository(files={"who": "desk\n"})).start()
        client = connect(edge)
        wait_for_connection(client, "online", "offline")

        assert client.call("herdr_fs_read", path="who")["content"] == "desk\n"
        refused = client.call("herdr_exec", command="touch meant")
        assert (refused["code"], refused["delivery_state"]) == ("device_required", "not_delivered")
        assert {each["name"]: each["online"] for each in refused["devices"]} == {
            "workstation": False,
            "Desk": True,
        }
        assert client.status(idempotency_key="k")["code"] == "device_required"

        laptop = Workstation(home, home.repository(files={"who": "laptop\n"})).start()
        wait_for_connection(client, "online", "online")
        assert client.call("herdr_fs_read", path="who")["code"] == "device_required"
        assert client.call("herdr_fs_read", path="who", device="workstation")["content"] == "laptop\n"
        assert client.call("herdr_exec", command="touch meant", device="nobody")["code"] == "device_not_found"
        assert client.call("herdr_exec", command="touch meant", device="desk", idempotency_key="k")["ok"]
        assert (desk.root / "meant").exists() and not (laptop.root / "meant").exists()
        request_id = client.call(
            "herdr_call", method="herdr_mcp.request.status", params={"idempotency_key": "k"}, device=desk_id
        )["result"]["request_id"]
        assert client.status(request_id=request_id)["state"] == "finished"

        limited = connect(edge, devices=["Desk"])
        assert [each["name"] for each in limited.call("herdr_devices")["devices"]] == ["Desk"]
        assert limited.call("herdr_exec", command="cat who")["output"] == "desk\n"
        assert limited.call("herdr_fs_read", path="who", device="workstation")["code"] == "device_not_found"
