"""What `worker bootstrap` says and leaves behind when it can't go on. No Worker is booted here."""

import json
import re
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from herdr_mcp.cli.main import cli
from herdr_mcp.core.settings import load_settings
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.identity import DeviceKey, Enrolment, save_enrolment
from herdr_mcp.ops.cloudflare import api, deploy
from tests.support.cloudflare import ACCOUNT, ZONE, Cloudflare, Script
from tests.support.cloudflare_upload import Refused
from tests.support.home import free_port
from tests.support.oauth_client import query_of
from tests.support.service_manager import put_on_path

CHANGES = {"put_subdomain", "upload", "enable", "attach", "detach", "create_bucket", "delete_script"}
RATE_LIMITED = Refused(429, 971, "Please wait and consider throttling", {"Retry-After": "0"})


@pytest.fixture
def cloud(home, monkeypatch):
    with Cloudflare(home.base, boots=False) as started:
        for name, value in (started.env | {"HERDR_MCP_CONFIG_DIR": str(home.config)}).items():
            monkeypatch.setenv(name, value)
        yield started


def worker(*args, **options):
    return CliRunner().invoke(cli, ["worker", *args], catch_exceptions=False, **options)


def failure(*args, **options):
    """With nothing serving, a run that gets through the API ends as a `health` failure."""
    wait = ["--wait", "0"] if args[0] != "destroy" else []
    done = worker(*args, *wait, "--json", **options)
    answer = json.loads(done.stdout)
    assert (done.exit_code, answer["ok"]) == (1, False)
    assert answer["message"] in done.stderr
    return answer["failure"], answer["message"]


@pytest.mark.parametrize("token_owner", ["/user", f"/accounts/{ACCOUNT}"])
@pytest.mark.parametrize(
    ("lacking", "doing", "permission"),
    [
        ("scripts", "upload the Worker", "Workers Scripts Edit"),
        ("r2", "set up the R2 bucket", "Workers R2 Storage Edit"),
        ("routes", "attach the domain", "Workers Routes Edit"),
    ],
)
def test_a_refused_call_names_the_permission_to_add(cloud, token_owner, lacking, doing, permission):
    cloud.token_owner = token_owner
    cloud.permissions = cloud.permissions - {lacking} | {"scripts:read"}
    kind, message = failure("bootstrap", "--artifacts", "--domain", f"mcp.{ZONE}")
    assert kind == "permission"
    assert doing in message
    assert permission in message


def test_a_refusal_to_read_the_subdomain_names_both_permissions(cloud):
    cloud.permissions = {"settings"}
    kind, message = failure("bootstrap")
    assert kind == "permission" and "workers.dev subdomain" in message
    assert "Workers Scripts Edit" in message and "Account Settings Read" in message


@pytest.mark.parametrize(("flags", "more"), [([], []), (["--artifacts"], ["workers_r2"])])
def test_with_no_token_a_filled_in_form_is_offered(cloud, home, flags, more):
    put_on_path(home, "wrangler", "echo 'Not logged in.' >&2; exit 1")
    env = {"CLOUDFLARE_API_TOKEN": None, "PATH": home.env["PATH"]}
    done = worker("bootstrap", *flags, input="", env=env)
    form = query_of(re.search(r"https://dash\S+\?\S+", done.stderr)[0])
    keys = [group["key"] for group in json.loads(form.pop("permissionGroupKeys"))]
    assert keys == ["workers_scripts", "account_settings", *more]
    assert form == {"accountId": "*", "zoneId": "all", "name": "herdr-mcp"}
    assert done.exit_code == 1 and not cloud.calls


def test_wranglers_login_is_taken_unless_a_token_is_given(cloud, home):
    printed = json.dumps({"type": "oauth", "token": cloud.token})
    put_on_path(home, "wrangler", f"[ \"$*\" = 'auth token --json' ] && echo '{printed}'")
    env = {"CLOUDFLARE_API_TOKEN": None, "PATH": home.env["PATH"]}
    assert failure("bootstrap", input="another-token\n", env=env)[0] == "credential"
    assert failure("bootstrap", input="", env=env)[0] == "health"
    cloud.permissions.remove("r2")
    kind, message = failure("bootstrap", "--artifacts", input="", env=env)
    assert kind == "permission" and "wrangler login" in message and cloud.token not in message


def test_a_new_name_is_not_looked_up_at_once_and_gets_five_minutes(cloud, monkeypatch):
    steps = []

    async def pause(seconds):
        steps.append(("pause", seconds))

    async def look_up(_settings, _origin, _build, seconds):
        steps.append(("look up", seconds))
        return NetError(Kind.DNS, "No such name.")

    monkeypatch.setattr(deploy, "asyncio", SimpleNamespace(sleep=pause))
    monkeypatch.setattr(deploy, "wait_for_build", look_up)
    assert worker("bootstrap").exit_code == 1
    assert steps == [("pause", 10), ("look up", 300)]


def test_client_documents_is_copied_to_the_worker(cloud):
    failure("bootstrap", env={"HERDR_MCP_CLIENT_DOCUMENTS": "false"})
    variables = {each["name"]: each.get("text") for each in cloud.scripts["herdr-mcp"].bindings}
    assert variables["HERDR_MCP_CLIENT_DOCUMENTS"] == "false"


def test_the_optional_permissions_are_optional(cloud):
    cloud.permissions = {"settings", "scripts"}
    kind, message = failure("bootstrap")
    assert (kind, cloud.scripts["herdr-mcp"].enabled) == ("health", True)
    assert "is uploaded" in message


@pytest.mark.parametrize("account", [[], ["--account", ACCOUNT]])
@pytest.mark.parametrize("token", ["wrong-token-value", "two words", "tökén-value"])
def test_a_bad_token_is_not_taken_for_a_missing_permission(cloud, account, token):
    kind, message = failure("bootstrap", *account, env={"CLOUDFLARE_API_TOKEN": token})
    assert kind == "credential"
    assert token not in message


def test_the_token_can_be_piped_in_and_is_neither_kept_nor_shown(cloud, home):
    cloud.faults["enable"] = [Refused(400, 1, f"echoed {cloud.token} \x1b[2J")]
    done = worker("bootstrap", input=f" {cloud.token}\r\n", env={"CLOUDFLARE_API_TOKEN": None})
    assert "Workers Scripts > Edit" in done.stderr
    assert "echoed [redacted] \\x1b[2J" in done.stderr
    kept = [path for path in home.path.rglob("*") if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in kept} == {0o600}
    assert cloud.token not in done.output + "".join(path.read_text() for path in kept)


def test_the_account_is_chosen_by_name_or_id_and_remembered(cloud):
    cloud.accounts = {f"{number:032x}": f"Client {number}" for number in range(60)} | cloud.accounts
    kind, message = failure("bootstrap")
    assert kind == "account"
    assert f"{ACCOUNT} (Acme)" in message
    assert failure("bootstrap", "--account", "Nobody")[0] == "account"
    assert not cloud.scripts
    assert failure("bootstrap", "--account", "acme", "--name", "Mine")[0] == "health"
    assert failure("bootstrap")[0] == "health"
    assert list(cloud.scripts) == ["mine"]


def test_a_subdomain_is_registered_only_for_an_account_without_one(cloud):
    cloud.subdomain = None
    kind, message = failure("bootstrap", "--subdomain", "taken")
    assert (kind, "--subdomain" in message) == ("subdomain", True)
    assert failure("bootstrap")[0] == "health"
    registered = cloud.subdomain
    assert registered.startswith("herdr-")
    assert failure("bootstrap", "--subdomain", "other")[0] == "health"
    assert cloud.subdomain == registered


def test_rate_limits_and_broken_connections_are_retried_but_not_for_ever(cloud, monkeypatch):
    monkeypatch.setattr(api, "_BACKOFF_S", (0,) * 5)
    cloud.faults["upload"] = [RATE_LIMITED, Refused(503, 10013, "Unknown error"), RATE_LIMITED]
    cloud.lost_replies = {"upload", "create_bucket"}
    assert failure("bootstrap", "--artifacts")[0] == "health"
    assert cloud.calls.count("upload") == 5
    cloud.faults["upload"] = [RATE_LIMITED] * 6
    assert failure("bootstrap")[0] == "rate_limit"
    cloud.faults["upload"] = [Refused(500, 10013, "Unknown error")] * 6
    assert failure("bootstrap")[0] == "network"


def test_an_unreachable_api_is_a_network_failure(cloud):
    env = {"CLOUDFLARE_API_BASE_URL": f"http://127.0.0.1:{free_port()}/"}
    assert failure("bootstrap", env=env)[0] == "network"


def test_upload_bucket_and_domain_failures_are_told_apart(cloud):
    cloud.r2_enabled = False
    kind, message = failure("bootstrap", "--artifacts")
    assert (kind, "Turn on R2" in message) == ("bucket", True)
    cloud.faults["upload"] = [Refused(400, 10021, "Uncaught NameError")]
    kind, message = failure("bootstrap")
    assert (kind, "NameError" in message) == ("upload", True)
    kind, message = failure("bootstrap", "--domain", f"www.{ZONE}")
    assert (kind, "Delete that name's DNS record" in message) == ("domain", True)
    assert failure("bootstrap", "--domain", "mcp.elsewhere.invalid")[0] == "domain"


@pytest.mark.parametrize(
    "args", [["bootstrap"], ["bootstrap", "--take-over"], ["update"], ["destroy", "--yes"]]
)
def test_a_worker_with_another_job_is_never_touched(cloud, args):
    cloud.scripts["herdr-mcp"] = Script([{"type": "plain_text", "name": "SHOP", "text": "open"}])
    kind, message = failure(*args)
    assert (kind, "not a herdr-mcp edge" in message) == ("conflict", True)
    assert not CHANGES & {*cloud.calls}


@pytest.mark.parametrize("args", [["bootstrap"], ["update"], ["destroy", "--yes"]])
def test_the_edge_of_another_computer_is_never_touched(cloud, home, args):
    failure("bootstrap", env={"HERDR_MCP_CONFIG_DIR": str(home.base / "colleague")})
    cloud.calls.clear()
    kind, message = failure(*args)
    assert (kind, "worker pair" in message) == ("conflict", True)
    assert not CHANGES & {*cloud.calls}


def test_the_domain_of_another_worker_is_never_taken(cloud):
    cloud.domains[f"mcp.{ZONE}"] = "shop"
    kind, message = failure("bootstrap", "--domain", f"https://MCP.{ZONE}/mcp")
    assert (kind, "shop" in message) == ("domain", True)
    assert not CHANGES & {*cloud.calls}


def test_an_enrolment_with_another_edge_is_given_up_only_on_request(cloud, home):
    save_enrolment(
        load_settings(), Enrolment(origin="https://old.invalid", key=DeviceKey.generate(), name="a")
    )
    before = (home.config / "enrolment.json").read_bytes()
    kind, message = failure("bootstrap")
    assert (kind, "--replace" in message, cloud.scripts) == ("conflict", True, {})
    assert failure("bootstrap", "--replace")[0] == "health"
    assert (home.config / "enrolment.json").read_bytes() == before


def test_a_deletion_that_is_refused_with_status_200_is_no_success(cloud):
    failure("bootstrap")
    cloud.faults["delete_script"] = [Refused(200, 1, "Not now")]
    assert failure("destroy", "--yes")[0] == "delete"


@pytest.mark.parametrize("args", [["update"], ["destroy", "--yes"]])
def test_only_bootstrap_creates_a_worker(cloud, args):
    assert failure(*args)[0] == "not_deployed"
    assert not cloud.scripts


def test_a_bucket_keeps_its_other_rules_and_one_in_use_outlives_destroy(cloud):
    failure("bootstrap", "--artifacts")
    failure("update", "--no-artifacts")
    assert "ARTIFACTS" not in [binding["name"] for binding in cloud.scripts["herdr-mcp"].bindings]
    failure("update", "--artifacts")
    bucket = cloud.buckets["herdr-mcp-artifacts"]
    assert [rule["id"] for rule in bucket["rules"]] == ["Default Multipart Abort Rule", "herdr-mcp-artifacts"]
    bucket["empty"] = False
    done = worker("destroy", "--yes")
    assert (done.exit_code, cloud.scripts) == (0, {})
    assert "herdr-mcp-artifacts remains" in done.stdout


@pytest.mark.parametrize(
    "args",
    [
        ["--name", "../x"],
        ["--name", "a" * 54],
        ["--domain", "a b.c"],
        ["--domain", "x.y:1"],
        ["--domain", "[::"],
    ],
)
def test_a_bad_name_is_refused_before_any_call(cloud, args):
    done = worker("bootstrap", *args)
    assert (done.exit_code, cloud.calls) == (1, [])
    assert "won't do" in done.stderr or "--domain takes" in done.stderr


@pytest.mark.parametrize("file", ["cloudflare.json", "owner-key.json"])
@pytest.mark.parametrize(
    ("content", "said"), [('{"version": 2}', "newer"), ("[]", "damaged"), ("", "damaged")]
)
def test_a_saved_file_that_cannot_be_read_is_left_alone(cloud, home, file, content, said):
    home.config.mkdir(parents=True)
    (home.config / file).write_text(content)
    done = worker("bootstrap")
    assert (done.exit_code, cloud.scripts) == (1, {})
    assert f"{file} " in done.stderr
    assert said in done.stderr
    assert (home.config / file).read_text() == content
