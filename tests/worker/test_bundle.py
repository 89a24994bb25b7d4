"""What we upload, held against what wrangler would."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.cloudflare import Cloudflare
from tests.support.cloudflare_upload import parse_upload
from tests.support.home import CHECKOUT, PATIENCE, missing

OFFLINE = {
    "WRANGLER_HIDE_BANNER": "true",
    "WRANGLER_SEND_METRICS": "false",
    "WRANGLER_SEND_ERROR_REPORTS": "false",
    "WRANGLER_NO_SKILLS_UPDATE_PROMPTS": "true",
    "CLOUDFLARE_CF_FETCH_ENABLED": "false",
}


def wrangler_upload(home, variables):
    """A dry run on a copy of edge-worker/, whose build step runs this herdr-mcp."""
    if not shutil.which("wrangler"):
        missing("wrangler")
    folder = home.base / "edge-worker"
    shutil.copytree(CHECKOUT / "edge-worker", folder, ignore=shutil.ignore_patterns("python_modules"))
    launcher = home.base / "bin/herdr-mcp"
    launcher.parent.mkdir(exist_ok=True)
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m herdr_mcp "$@"\n')
    launcher.chmod(0o755)
    command = ["wrangler", "deploy", "--dry-run", "--outfile", "upload"]
    command += [f"--var={name}:{value}" for name, value in variables.items()]
    done = subprocess.run(
        command, cwd=folder, env=home.env | OFFLINE, capture_output=True, text=True, timeout=2 * PATIENCE
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "WARNING" not in done.stderr
    body = (folder / "upload").read_bytes()
    return parse_upload(body, body.split(b"\r\n", 1)[0][2:].decode())


@pytest.fixture
def cloud(home):
    with Cloudflare(home.base) as started:
        home.env |= started.env
        yield started


def our_upload(home, cloud, *flags):
    cloud.boots = False
    assert home.json("worker", "bootstrap", "--wait", 0, *flags)["failure"] == "health"
    return cloud.scripts.pop("herdr-mcp").upload


def test_bundle_writes_exactly_what_bootstrap_uploads(home, cloud):
    home.env["HERDR_MCP_RECONNECT_GRACE"] = "2.5"
    out = home.base / "out"
    home.run("worker", "bundle", "--out", out, "--artifacts")
    written = {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("*") if path.is_file()}
    upload = our_upload(home, cloud, "--artifacts")

    assert json.loads(written.pop("metadata.json")) == upload.metadata
    assert written == {name: data for name, (_, data) in upload.parts.items()}
    assert {"type": "plain_text", "name": "HERDR_MCP_RECONNECT_GRACE", "text": "2.5"} in upload.metadata[
        "bindings"
    ]
    assert "not empty" in home.run("worker", "bundle", "--out", out, check=False).stderr


def test_wrangler_uploads_the_same_worker_and_its_owner_can_claim_it(home, cloud):
    ours = our_upload(home, cloud)
    variables = {each["name"]: each["text"] for each in ours.metadata["bindings"] if "text" in each}
    assert variables["HERDR_OWNER_KEY"] == home.run("worker", "key").stdout.strip()
    theirs = wrangler_upload(home, variables)

    def comparable(metadata):
        kept = {key: value for key, value in metadata.items() if key != "code_update_strategy"}
        return kept | {"bindings": sorted(metadata["bindings"], key=lambda each: each["name"])}

    assert theirs.parts == ours.parts
    assert comparable(theirs.metadata) == comparable(ours.metadata)

    cloud.boots = True
    cloud.deploy("herdr-mcp", theirs)
    origin = cloud.scripts["herdr-mcp"].workerd.origin
    assert home.json("worker", "claim", f"{origin}/mcp")["mcp_url"] == f"{origin}/mcp"
    assert home.json("worker", "claim", origin)["ok"]
    assert not (home.config / "owner-key.json").exists()
