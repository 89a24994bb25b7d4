"""`native-host` and `extension` on the command line, and what `doctor` is told."""

import hashlib
import json
import subprocess
import zipfile

from herdr_mcp import __version__
from herdr_mcp.browser.browsers import host_folder
from herdr_mcp.browser.findings import browser_findings
from tests.support.home import CHECKOUT

STORE_ID = "abcdefghijklmnop" * 2
MANIFEST = "NativeMessagingHosts/dev.herdr.mcp.json"


def origins(home):
    manifests = home.json("native-host", "status")["manifests"]
    return {origin for path in manifests for origin in read(path)["allowed_origins"]}


def read(path):
    with open(path) as file:
        return json.load(file)


def problems(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home.path))
    return [problem["code"] for problem in browser_findings(home.config)["problems"]]


def test_with_no_browser_to_be_found_it_registers_for_all_four(home, monkeypatch):
    assert home.run("native-host", "status", check=False).returncode == 1
    manifests = home.json("native-host", "install")["manifests"]

    monkeypatch.setenv("HOME", str(home.path))
    assert set(manifests) == {
        str(host_folder(name) / MANIFEST) for name in ("chrome", "chromium", "edge", "brave")
    }
    assert host_folder("edge", "linux") == home.path / ".config/microsoft-edge"
    assert host_folder("brave", "darwin") == home.path / "Library/Application Support/Google/Chrome"
    assert home.json("native-host", "uninstall")["removed"] == manifests
    assert not list(home.path.rglob("dev.herdr.mcp.json"))


def test_one_channel_is_served_at_a_time_and_the_store_has_no_made_up_id(home):
    standalone = home.json("native-host", "install", "--user-data-dir", "~/my profile")["extension_id"]
    assert (home.path / "my profile" / MANIFEST).is_file()
    assert "needs --extension-id" in home.run("native-host", "use", "store", check=False).stderr
    assert (
        "not an extension id"
        in home.run("native-host", "use", "store", "--extension-id=*", check=False).stderr
    )
    assert origins(home) == {f"chrome-extension://{standalone}/"}

    home.run("native-host", "use", "store", "--extension-id", STORE_ID)
    dev = home.json("native-host", "use", "dev")["extension_id"]
    assert origins(home) == {f"chrome-extension://{dev}/"}
    assert dev not in (standalone, STORE_ID)
    home.run("native-host", "use", "store")
    home.run("native-host", "install", "--browser", "chromium")
    assert origins(home) == {f"chrome-extension://{STORE_ID}/"}


def test_another_programs_host_is_neither_replaced_nor_removed_without_force(home):
    theirs = home.path / "profile" / MANIFEST
    theirs.parent.mkdir(parents=True)
    theirs.write_text('{"path": "/bin/sh"}')
    install = ("native-host", "install", "--user-data-dir", home.path / "profile")

    assert "--force" in home.run(*install, check=False).stderr
    assert read(theirs) == {"path": "/bin/sh"}
    home.run(*install, "--force")
    theirs.write_text('{"path": "/bin/sh"}')
    assert home.json("native-host", "uninstall")["removed"] == []


def test_a_record_from_a_later_release_is_left_alone(home):
    home.run("native-host", "install")
    record = home.config / "native-host/registration.json"
    record.write_text('{"version": 99}')
    assert "later release" in home.run("native-host", "install", check=False).stderr
    assert read(record) == {"version": 99}


def test_the_standalone_copy_is_replaced_whole_when_it_differs(home):
    assert home.run("extension", "standalone", "status", check=False).returncode == 1
    assert "Load unpacked" in home.run("extension", "standalone", "install").stdout
    copy = home.config / "extensions/standalone/current"
    (copy / "left-over.js").touch()
    assert home.json("extension", "standalone", "status")["current"] is False

    assert home.json("extension", "standalone", "install")["updated"] is True
    assert [path.name for path in copy.parent.iterdir()] == ["current"]
    assert not (copy / "left-over.js").exists()
    home.run("extension", "standalone", "status")


def test_findings_name_a_missing_host_an_origin_mismatch_and_drift(home, monkeypatch):
    assert problems(home, monkeypatch) == []
    copy = home.json("extension", "standalone", "install")
    assert problems(home, monkeypatch) == ["native_host_missing"]
    profile = home.path / "profile"
    home.run("native-host", "install", "--user-data-dir", profile)
    assert problems(home, monkeypatch) == []

    (profile / MANIFEST).write_text(json.dumps(read(profile / MANIFEST) | {"allowed_origins": []}))
    assert problems(home, monkeypatch) == ["native_host_origin_mismatch"]
    home.run("native-host", "install")
    for name, path in {"Default": copy["path"], "Profile 1": "/somewhere/else"}.items():
        entries = {copy["extension_id"]: {"path": path}, STORE_ID: {"path": "/none/of/our/business"}}
        (profile / name).mkdir()
        (profile / name / "Preferences").write_text("{ damaged")
        (profile / name / "Secure Preferences").write_text(json.dumps({"extensions": {"settings": entries}}))

    assert problems(home, monkeypatch) == ["standalone_path_drift"]
    findings = browser_findings(home.config)
    found = findings["standalone_extension"]
    assert (found["expected_path"], found["drift_count"]) == (copy["path"], 1)
    assert (found["profiles"][1]["profile"], found["profiles"][1]["path"]) == ("Profile 1", "/somewhere/else")
    assert "business" not in json.dumps(findings)
    home.run("native-host", "use", "dev")
    assert "native_host_origin_mismatch" in problems(home, monkeypatch)


def test_the_zip_has_the_manifest_at_its_root_and_a_checksum_that_holds(home):
    script = [CHECKOUT / "bin/package-extension", "--out", home.path]
    subprocess.run(script, env=home.env, check=True, capture_output=True)
    path = home.path / f"herdr-mcp-extension-{__version__}.zip"
    digest = hashlib.sha256(path.read_bytes()).hexdigest()

    assert (home.path / f"{path.name}.sha256").read_text() == f"{digest}  {path.name}\n"
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        assert "key" not in manifest
        assert {manifest["background"]["service_worker"], *manifest["icons"].values()} <= set(
            archive.namelist()
        )
    assert home.json("extension", "package", "--out", home.path / "again")["sha256"] == digest
