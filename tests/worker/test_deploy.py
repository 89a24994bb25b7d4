"""A Worker's whole life, against a stand-in for Cloudflare that runs what was uploaded.

Booting is slow, so the tests share one deployment and run in order.
"""

import http.client
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from herdr_mcp.core.settings import Settings
from herdr_mcp.net.identity import DeviceKey, Enrolment, load_enrolment, save_enrolment
from herdr_mcp.ops.cloudflare.serving import outdated_worker
from tests.health.verdicts import altered
from tests.support.cloudflare import ORIGIN, ZONE, Cloudflare
from tests.support.cloudflare_upload import Refused
from tests.support.home import PATIENCE, Home, until
from tests.support.oauth_client import OAuthClient, Reply

DOMAIN = f"mcp.{ZONE}"
EARLIER_RELEASE = """from herdr_mcp.ops.cloudflare import bundle
files = bundle._vendored_files
bundle._vendored_files = lambda: [*files(), ("since_removed.py", b"")]"""


class Owner:
    def __init__(self, home, cloud):
        home.env |= cloud.env
        self.home, self.cloud = home, cloud
        self.settings = Settings(
            home=home.config, link_proxy=cloud.network.url, link_ca_file=str(cloud.authority.file)
        )

    def send(self, method, url, headers=None, body=None):
        """As a client on the internet: by name, over TLS."""
        address, trust = urlsplit(url), self.cloud.authority.client_context()
        connection = http.client.HTTPSConnection(
            "127.0.0.1", self.cloud.network.port, timeout=PATIENCE, context=trust
        )
        connection.set_tunnel(address.hostname, 443)
        connection.request(method, f"{address.path}?{address.query}", body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, dict(response.headers), response.read())

    def reads_through_the_edge(self):
        return self.client.call(self.tokens, "herdr_fs_read", path="README.md")["content"] == "# Project\n"


@pytest.fixture(scope="module")
def owner():
    """Runs an earlier release, until the test of `worker update`."""
    with Home() as home, Cloudflare(home.base) as cloud:
        home.program = altered(EARLIER_RELEASE)
        yield Owner(home, cloud)


def test_bootstrap_can_be_rerun_after_failing_at_any_step(owner):
    home, cloud = owner.home, owner.cloud
    cloud.subdomain = None
    flags = ["worker", "bootstrap", "--subdomain", "acme", "--artifacts"]
    steps = {
        "put_subdomain": "subdomain",
        "put_lifecycle": "bucket",
        "upload": "upload",
        "enable": "subdomain",
    }
    for step, failure in steps.items():
        cloud.faults[step] = [Refused(400, 1, "Not now")]
        assert home.json(*flags)["failure"] == failure
    cloud.unreachable.add(urlsplit(ORIGIN).hostname)
    assert home.json(*flags, "--wait", 0)["failure"] == "health"
    assert load_enrolment(owner.settings) is None

    cloud.unreachable.clear()
    done = home.run(*flags)
    assert f"Your MCP URL is {ORIGIN}/mcp" in done.stdout
    assert "ChatGPT" in done.stdout
    assert "Uploading the Worker" in done.stderr
    assert len(home.json("device", "list")["devices"]) == 1
    assert not (home.config / "owner-key.json").exists()


def test_an_oauth_client_works_through_the_deployed_worker(owner):
    owner.home.start("serve", "--root", owner.home.repository(), "--json").first_json()
    owner.home.start("link", "run")
    owner.client = OAuthClient(ORIGIN, send=owner.send)
    flow = owner.client.authorize()
    owner.home.run("connector", "approve", "--yes", input=f"{flow.user_code}\n")
    owner.tokens = owner.client.finish(flow)
    until(lambda: owner.client.call(owner.tokens, "herdr_inspect")["ok"], "the Link")
    assert owner.reads_through_the_edge()


def test_a_domain_that_is_not_ready_is_no_fault_of_the_worker(owner):
    owner.cloud.unreachable.add(DOMAIN)
    failed = owner.home.json("worker", "update", "--domain", DOMAIN, "--wait", 0)
    assert (failed["failure"], f"healthy at {ORIGIN}" in failed["message"]) == ("domain", True)
    assert load_enrolment(owner.settings).origins == (ORIGIN,)

    owner.cloud.unreachable.clear()
    assert owner.home.json("worker", "update", "--domain", DOMAIN)["mcp_url"] == f"https://{DOMAIN}/mcp"
    assert load_enrolment(owner.settings).origins == (f"https://{DOMAIN}", ORIGIN)
    assert owner.send("GET", f"https://{DOMAIN}/health").json["issuer"] == f"https://{DOMAIN}"
    assert owner.reads_through_the_edge()


async def test_an_outdated_worker_is_reported_and_update_keeps_grants_devices_and_settings(owner):
    assert "worker update" in await outdated_worker(owner.settings)
    script, secret = (
        owner.cloud.scripts["herdr-mcp"],
        {"type": "secret_text", "name": "HERDR_MCP_CALL_TIMEOUT"},
    )
    script.bindings = sorted([*script.bindings, secret | {"text": "40"}], key=lambda each: each["name"])

    owner.home.program = [sys.executable, "-m", "herdr_mcp"]
    bindings, enrolment = script.bindings, load_enrolment(owner.settings)
    assert "now runs" in owner.home.run("worker", "update").stdout
    assert await outdated_worker(owner.settings) is None
    assert (script.bindings, load_enrolment(owner.settings)) == (bindings, enrolment)
    until(lambda: owner.client.call(owner.tokens, "herdr_inspect")["ok"], "the Link to return")


def test_a_lost_key_is_replaced_only_on_request_and_any_device_can_update(owner, home):
    newcomer = Owner(home, owner.cloud)
    assert home.json("worker", "bootstrap")["failure"] == "conflict"
    earlier = Enrolment(origin="https://old.invalid", key=DeviceKey.generate(), name="a")
    save_enrolment(newcomer.settings, earlier)
    saved = (home.config / "enrolment.json").read_bytes()
    replaced = home.json("worker", "bootstrap", "--take-over", "--replace", "--wait", 30)["replaced"]
    assert Path(replaced["kept_in"]).read_bytes() == saved
    assert [device["admin"] for device in home.json("device", "list")["devices"]] == [True, True]
    assert load_enrolment(newcomer.settings).key != load_enrolment(owner.settings).key
    assert owner.client.works(owner.tokens)
    assert owner.home.json("worker", "update")["ok"]


def test_destroy_asks_first_and_then_leaves_nothing(owner):
    home, cloud = owner.home, owner.cloud
    for answer in ("n\n", ""):
        declined = home.run("worker", "destroy", input=answer, check=False)
        assert (declined.returncode, DOMAIN in declined.stderr) == (1, True)
    assert owner.client.works(owner.tokens)

    cloud.faults["delete_script"] = [Refused(400, 1, "Not now")]
    assert home.json("worker", "destroy", "--yes")["failure"] == "delete"
    home.run("worker", "destroy", input="y\n")
    assert (cloud.scripts, cloud.domains, cloud.buckets) == ({}, {}, {})
    assert load_enrolment(owner.settings) is None
    assert not (home.config / "cloudflare.json").exists()
