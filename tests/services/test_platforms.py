"""Where a real Mac or a real login session is reported to differ from a tidy one."""

import asyncio
import errno
import fcntl
import os
import shutil
import socket
import subprocess
from dataclasses import replace

import psutil
import pytest

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import write_private
from herdr_mcp.core.runtime_client import call_tool
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import Address
from herdr_mcp.net.dial import Dialler, Via
from herdr_mcp.net.failures import NetError
from herdr_mcp.net.proxies import parse_proxy
from herdr_mcp.ops.generations import in_use
from herdr_mcp.ops.generations.ledger import Ledger, running_copy
from herdr_mcp.ops.services import macos_privacy
from herdr_mcp.ops.services.control import Services
from herdr_mcp.ops.services.definitions import SERVER, WATCHDOG, ServiceJob
from herdr_mcp.ops.services.launchd import Launchd
from herdr_mcp.ops.services.record import Record, save_record
from herdr_mcp.ops.services.systemd import Systemd
from tests.support.home import CHECKOUT, until
from tests.support.releases import OFFLINE, Release
from tests.support.service_manager import StandInManager, put_on_path


@pytest.fixture
def as_owner(home, monkeypatch):
    """This process, with the throwaway home and its PATH."""
    for name in ("HOME", "PATH"):
        monkeypatch.setenv(name, home.env[name])


def test_a_pending_job_is_kickstarted_and_ssh_with_no_login_is_explained(home, as_owner):
    with StandInManager(home) as standin:
        launchd = Launchd(standin.folder)
        launchd.write(ServiceJob(WATCHDOG, (shutil.which("sleep"), "600"), {}, home.base / "log"))
        launchd.start(WATCHDOG)
        assert launchd.state(WATCHDOG).state == "running"

        standin.log_out()
        standin.system.has_session, standin.system.over_ssh = False, True
        assert launchd.state(WATCHDOG).state == "stopped"
        with pytest.raises(UserError, match="SSH is not enough"):
            launchd.start(WATCHDOG)
        launchd.remove(WATCHDOG)
        assert standin.definitions() == {}


def test_a_clone_in_documents_is_copied_to_where_a_service_can_read_it(home):
    release = Release(home, "0.9.0")
    (home.path / "Documents").mkdir()
    release.source = release.source.rename(home.path / "Documents/herdr-mcp")
    python = release.python()
    (site_packages,) = release.source.glob(".venv/lib/*/site-packages")
    (record := site_packages / "herdr_mcp-0.9.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: herdr-mcp\nVersion: 0.9.0\n")
    (record / "direct_url.json").write_text(f'{{"url": "{release.source.as_uri()}"}}')
    home.program = [python, "-P", "-m", "herdr_mcp"]
    offline = OFFLINE | {"PYTHONPATH": f"{site_packages}:{OFFLINE['PYTHONPATH']}"}
    with StandInManager(home):
        assert "~/Documents" in " ".join(home.json("install", env=offline)["notes"])
        assert "Documents" not in (home.config / "bin/herdr-mcp").read_text()
        assert call_tool(home.config, "herdr_inspect", {})["ok"]


def test_a_copy_with_no_source_or_settings_in_a_protected_folder_is_refused(home, as_owner):
    running = replace(running_copy(), python=str(home.path / "downloads/x/bin/python"), source=None)
    with pytest.raises(UserError, match=r"~/Downloads.*Move it"):
        macos_privacy.readable_copy(home.config, running, [])
    (home.path / "linked").symlink_to("Desktop")
    with pytest.raises(UserError, match="~/Desktop"):
        macos_privacy.refuse_protected_settings(home.path / "linked/settings")
    assert macos_privacy.protected_folder(home.path / "Documents-old/x") is None


@pytest.mark.parametrize("proxy", [None, "http://192.168.1.2:1", "socks://192.168.1.2:1"])
async def test_no_route_to_the_lan_on_a_mac_says_where_to_allow_it(monkeypatch, proxy):
    async def blocked(*_, **__):
        raise OSError(errno.EHOSTUNREACH, "No route to host")

    async def as_written(host):
        return [host]

    monkeypatch.setattr(asyncio.get_running_loop(), "sock_connect", blocked)  # so nothing is sent
    monkeypatch.setattr("herdr_mcp.net.addresses.sys", type("Mac", (), {"platform": "darwin"}))
    way = Via(proxy and parse_proxy(proxy, "HTTPS_PROXY"))
    with pytest.raises(NetError, match="Privacy & Security > Local Network"):
        await Dialler(None, as_written).stream(Address("192.168.1.3", 1, False), way)


def test_install_warns_of_a_proxy_on_the_lan(home, as_owner):
    def notes(proxy):
        settings = Settings(home=home.config, link_proxy=proxy)
        return macos_privacy.local_network_notes(settings, ("https://edge.example",))

    assert "192.168.1.2" in notes("192.168.1.2:7890")[0]
    assert notes("127.0.0.1:7890") == []


def test_a_private_file_is_flushed_through_the_drives_cache(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _descriptor, command: commands.append(command))
    write_private(tmp_path / "key", "secret")
    assert commands == [51]


@pytest.mark.parametrize("method", ["__init__", "cmdline"])
def test_a_process_that_ends_in_mid_call_is_passed_over(home, monkeypatch, method):
    def ended(*_):
        raise SystemError("returned a result with an exception set")

    (old := home.config / "generations/old").mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.setattr(psutil.Process, method, ended)
        assert in_use.runs_generation(os.getpid(), running_copy()) is None
        in_use.prune(home.config, Ledger(running_copy()))
    assert not old.exists()


def test_systemd_gets_its_units_where_it_looks_and_commands_find_the_ssh_agent(home):
    def agent_of_a_command():
        return call_tool(home.config, "herdr_exec", {"command": "echo $SSH_AUTH_SOCK"})["output"].strip()

    elsewhere = Systemd(home.path / "xdg/systemd/user")  # where the release put them, and then failed
    elsewhere.write(ServiceJob(SERVER, ("x",), {"HERDR_MCP_CONFIG_DIR": str(home.config)}, home.base / "log"))
    save_record(home.config, Record("systemd", elsewhere.folder, [SERVER], ""))
    first, later = str(home.base / "first"), str(home.base / "later")
    shell = {"XDG_CONFIG_HOME": str(home.path / "xdg"), "SSH_AUTH_SOCK": first}
    with StandInManager(home, "systemctl") as standin, socket.create_server(later, family=socket.AF_UNIX):
        with socket.create_server(first, family=socket.AF_UNIX):
            home.run("install", "--root", home.repository(), env=shell)
            assert agent_of_a_command() == first
        assert Services.find(home.config).manager.folder == standin.folder
        assert not elsewhere.definition(SERVER)
        standin.system.environment["SSH_AUTH_SOCK"] = later  # as after the next login
        until(lambda: agent_of_a_command() == later)


@pytest.mark.parametrize("has_uv", [True, False])
def test_setup_with_only_an_old_python_asks_uv_for_one_or_says_how(home, has_uv):
    (checkout := home.path / "clone/bin").mkdir(parents=True)
    shutil.copy(CHECKOUT / "bin/setup", checkout)
    for name in ("pyproject.toml", "constraints.txt"):
        (checkout.parent / name).touch()
    for tool in ("dirname", "cat", "cksum", "mkdir"):
        (home.base / "bin" / tool).symlink_to(shutil.which(tool))
    put_on_path(home, "python3", '[ "$1" = --version ] && echo Python 3.9.6')
    if has_uv:
        put_on_path(home, "uv", 'echo "uv $*"; mkdir -p .venv')
    done = subprocess.run(
        [checkout / "setup"], env={"PATH": home.base / "bin"}, capture_output=True, text=True
    )
    if has_uv:
        assert done.returncode == 0 and "uv venv --quiet --clear --python 3.13" in done.stderr
    else:
        assert done.returncode == 1 and "3.9.6" in done.stderr and "brew install uv" in done.stderr


@pytest.mark.parametrize("machine", ["x86_64", "arm64"])
def test_an_intel_mac_is_given_a_cryptography_that_has_a_wheel_for_it(machine):
    from packaging.requirements import Requirement

    lines = (CHECKOUT / "constraints.txt").read_text().splitlines()
    mac = {"sys_platform": "darwin", "platform_machine": machine}
    pins = [Requirement(line) for line in lines if line.startswith("cryptography")]
    (pin,) = (each for each in pins if each.marker.evaluate(mac))
    assert pin.specifier.contains("48.0.1") == (machine == "x86_64")
