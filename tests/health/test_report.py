import json

from herdr_mcp.core.runtime_client import call_tool, control
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.identity import load_enrolment
from tests.health.verdicts import status
from tests.support.home import until


def stored(home):
    return {path: path.read_bytes() for path in home.path.rglob("*") if path.is_file()}


def test_a_report_has_what_a_bug_needs_and_nothing_planted(home):
    root = home.repository("planted-project", {"planted.txt": "planted content\n", ".env": "KEY=planted\n"})
    home.env |= {
        "HERDR_MCP_TOKEN": "planted-bearer",
        "HERDR_MCP_ADVISORY_KEY": "planted-key",
        "HERDR_MCP_ROOTS": f"{root},{root}-gone",
        "HERDR_MCP_PUBLIC_URL": "https://planted.invalid",
        "HTTPS_PROXY": "http://planted:planted@127.0.0.1:1",
    }
    up = home.start("up", "--json")
    up.first_json()
    until(lambda: status(home).data["ok"])
    for tool, arguments in [
        ("herdr_fs_read", {"path": str(root / ".env")}),
        ("herdr_fs_read", {"planted": "planted"}),
        (
            "herdr_fs_edit",
            {"path": str(root / "planted.txt"), "old_string": "planted!", "new_string": "planted"},
        ),
        ("herdr_call", {"method": "herdr_mcp.planted"}),
        ("planted_tool", {}),
    ]:
        assert not call_tool(home.config, tool, arguments)["ok"]
    enrolment = load_enrolment(Settings(home=home.config))
    private_key = json.loads((home.config / "enrolment-embedded.json").read_text())["private_key"]

    printed = home.run("doctor", "--report", check=False).stdout
    for private in ("planted", str(home.base), private_key, enrolment.edge_secret):
        assert private not in printed
    report = json.loads(printed)
    assert report["runtime"]["boot_id"] == control(home.config, "info")["boot_id"]
    assert report["workstation_id"] == enrolment.device_id
    assert (report["runtime"]["epoch"], report["edge"]["public_epoch"]) == (5, 8)
    assert report["edge"]["version"] == report["runtime"]["version"] == report["version"]
    assert report["first_failure"] == "oauth" and "root_missing" in report["layers"][1]["codes"]
    failures = report["recent_failures"]
    assert [row["phase"] for row in failures] == ["gates", "validate", "run", "validate", "validate"]
    assert (failures[0]["code"], failures[0]["delivery_state"]) == ("secret_path_denied", "delivered")

    up.stop()
    before = stored(home)
    assert json.loads(home.run("doctor", "--report", check=False).stdout)["recent_failures"] == failures
    assert stored(home) == before


def test_a_report_is_still_made_when_everything_stored_is_damaged(home):
    home.config.mkdir(parents=True)
    for name in ("config.toml", "audit.sqlite3", "link-status.json", "link-evidence.json", "runtime.lock"):
        (home.config / name).write_text("planted [")
    done = home.run("doctor", "--report", check=False)
    assert json.loads(done.stdout)["layers"][1]["codes"] == ["bad_config"]
    assert "planted" not in done.stdout and done.returncode == 1
