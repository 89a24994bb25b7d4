"""`connector`, `device`, `worker pair`, `worker connect` and `edge serve`, as the owner types them."""

import json
import re

import pytest

from herdr_mcp.contract.signing import b64url
from herdr_mcp.core.errors import UserError
from herdr_mcp.net.approvals import read_code
from herdr_mcp.net.edge_client import signature_headers
from herdr_mcp.net.identity import DeviceKey
from tests.support.edges import start_edge
from tests.support.home import Home, until
from tests.support.oauth_client import send


@pytest.fixture(scope="module")
def edge():
    with start_edge("server") as running:
        yield running


@pytest.fixture
def owner(edge, home):
    edge.enrol(home)
    return home


def test_approve_shows_the_request_as_text_and_grants_what_the_flags_say(edge, owner):
    client = edge.client(name="Chat\x1b[2J\nIdentity: verified")
    flow = client.authorize()
    (owner.path / "app").mkdir()
    flags = ("--scope", "read,write", "--root", "app", "--device", "workstation")
    shown = owner.run("connector", "approve", *flags, input=f"{flow.user_code}\ny\n").stdout
    assert "\x1b" not in shown and len(re.findall("^Identity:", shown, re.M)) == 1
    assert "client.example" in shown and " s ago" in shown and "edit files" in shown
    assert "run any command" not in shown
    tokens = client.finish(flow)
    assert tokens["scope"] == "read write"

    waiting = client.authorize()
    table = owner.run("connector", "list").stdout
    assert str(owner.path / "app") in table and "by workstation" in table
    assert "Waiting" in table and waiting.user_code not in table
    connector_id = re.search(r"con_\w+", shown)[0]
    assert owner.json("connector", "revoke", connector_id)["roots"] == [str(owner.path / "app")]
    assert not client.works(tokens)
    assert owner.json("connector", "deny", "--all")["denied"] == 1


def test_yes_skips_the_question_but_not_the_description(edge, owner):
    flow = edge.client(name="Quiet").authorize()
    done = owner.run("connector", "approve", "--yes", "--json", input=flow.user_code)
    assert "Quiet" in done.stderr and "run any command" in done.stderr
    assert json.loads(done.stdout)["scopes"] == ["read", "write", "exec", "agents"]


def test_only_a_yes_to_the_right_code_approves(edge, owner):
    client = edge.client()
    flow = client.authorize()
    slip = flow.user_code[:5] + str((int(flow.user_code[5]) + 1) % 10)
    for flags, typed, status, said in [
        (["--yes"], slip, 1, "No request has that code"),
        (["--yes"], "", 1, "No code was given"),
        ([], flow.user_code, 1, "--yes"),
        (["--yes", "--scope", "all"], flow.user_code, 2, "no scope all"),
        (["--yes", "--root", ""], flow.user_code, 2, "need a value"),
        (["--yes", "--root", "absent"], flow.user_code, 2, "not a folder"),
    ]:
        refused = owner.run("connector", "approve", *flags, input=typed, check=False)
        assert refused.returncode == status and said in refused.stderr, refused.stderr
    assert client.poll(flow) == {"status": "pending"}
    assert owner.run("connector", "approve", input=f"{flow.user_code}\nn\n", check=False).returncode == 1
    assert client.poll(flow)["status"] == "denied"


def test_a_code_is_read_however_it_was_pasted():
    for typed in ("012345", " 012 345\r\n", "012-345", "０１２３４５", "\ufeff012\u00a0345"):
        assert read_code(typed) == "012345"
    for typed in ("12345", "0123456", "01234a"):
        with pytest.raises(UserError, match="six digits"):
            read_code(typed)


def test_a_new_edge_enrols_its_first_device_which_pairs_renames_and_revokes_another(home):
    with Home() as host, Home() as second:
        serving = host.start("edge", "serve", "--json")
        first = serving.first_json()
        assert "not a pairing address" in home.run("worker", "connect", first["origin"], check=False).stderr
        assert home.json("worker", "connect", first["address"], "--name", "laptop", input=first["code"])[
            "admin"
        ]

        address, code = re.search(
            r"connect (\S+)\s.*code (\d{6})", home.run("worker", "pair").stdout
        ).groups()
        wrong = second.run("worker", "connect", address, input=f"{(int(code) + 1) % 10**6:06d}", check=False)
        assert "4 tries are left" in wrong.stderr and not (second.config / "enrolment.json").exists()
        second.run("worker", "connect", address, "--name", "desk", input=code)
        assert "--admin" in second.run("worker", "pair", check=False).stderr

        home.run("device", "rename", "desk", "study")
        assert re.search(
            r"laptop \(this one\) +yes .*\n.* study +no +offline", home.run("device", "list").stdout
        )
        home.run("device", "revoke", "study")
        assert "revoked" in second.run("device", "list", check=False).stderr

        old_key = (second.config / "enrolment.json").read_bytes()
        again = home.json("worker", "pair", "--admin")
        rejoined = second.json("worker", "connect", again["address"], input=again["code"])
        assert rejoined["admin"] and (second.config / rejoined["replaced"]["kept_in"]).read_bytes() == old_key

        serving.stop()
        restarted = host.start("edge", "serve", "--json")
        assert "code" not in restarted.first_json()
        restarted.stop()
        host.start("edge", "serve", "--pair").wait_for("and type the code")


def test_a_first_device_code_that_runs_out_of_tries_is_replaced(home):
    serving = home.start("edge", "serve", "--json")
    first, key = serving.first_json(), DeviceKey.generate()
    body = json.dumps({"code": "wrong", "name": "x", "public_key": b64url(key.public_key)}).encode()
    path = first["address"].removeprefix(first["origin"])
    for _ in range(5):
        assert send("POST", first["address"], signature_headers(key, "POST", path, body), body).status == 403
    until(lambda: serving.stdout.count("\n") == 2, "a second code")
    assert json.loads(serving.stdout.splitlines()[1])["address"] != first["address"]
