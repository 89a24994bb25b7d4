import json
import signal

import pytest

from tests.health.verdicts import LAYERS, altered, doctor, status
from tests.support.home import until

HEAVY = {"asyncio", "pydantic", "structlog", "aiohttp", "rich", "mcp", "websockets", "psutil", "sqlite3"}


def oks(verdict):
    return {name: layer["ok"] for name, layer in verdict.layers.items() if layer["ok"] is not None}


def test_with_nothing_running_the_runtime_is_named_and_nothing_is_green_or_written(home):
    for verdict in (status(home), doctor(home)):
        assert list(verdict.layers) == LAYERS
        assert "serve --stdio" in verdict.blames("runtime", "runtime_down")
        assert oks(verdict) == {"runtime": False}
        assert verdict.having("not_judged") == ["link", "edge", "oauth", "catalog"]
    done = home.run("status", check=False)
    assert done.returncode == 1 and "Next: Run `herdr-mcp up`" in done.stdout
    assert list(home.path.iterdir()) == []


def test_up_is_green_only_where_checked_and_a_later_serve_is_local_only(home):
    root = home.repository()
    up = home.start("up", "--json", "--root", root)
    mcp_url = up.first_json()["mcp_url"]
    until(lambda: status(home).data["ok"])
    assert oks(status(home)) == dict.fromkeys(("runtime", "link", "edge", "catalog"), True)
    verdict = doctor(home)
    assert verdict.having("ok") == ["runtime", "link", "edge", "oauth", "catalog"]
    assert verdict.data["chain_verified"] and mcp_url in verdict.mentions("no_connectors")
    assert {"herdr_missing", "extension_absent", "not_public"} <= set(verdict.findings)
    assert "The whole chain works." in home.run("doctor", "--verbose").stdout

    up.stop()
    door = home.start("serve", "--json", "--root", root).first_json()["local_mcp_url"]
    for verdict in (status(home), doctor(home)):
        assert "worker bootstrap" in verdict.mentions("local_only")
        assert oks(verdict) == {"runtime": True}
    assert "The whole chain works." not in home.run("doctor", "--url", door).stdout
    assert doctor(home, "--url", mcp_url).blames("oauth", "mcp_url_wrong").endswith(door)


def test_a_runtime_on_stdio_alone_is_healthy(home):
    home.start("serve", "--stdio", "--root", home.repository())
    until(lambda: status(home).data["ok"])
    verdict = doctor(home)
    assert verdict.mentions("local_only") and "stdio only" in verdict.layers["runtime"]["detail"]


def test_status_loads_nothing_heavy(home):
    home.start("up", "--json").first_json()
    home.program = altered(
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    )
    done = home.run("status", "--json", check=False)
    assert json.loads(done.stdout)["layers"][2]["ok"] and "click" in done.stderr.split()
    assert HEAVY.isdisjoint(done.stderr.split())


def test_a_frozen_runtime_is_not_healthy_although_its_socket_accepts(home):
    runtime = home.start("serve", "--json")
    runtime.first_json()
    assert "root add" in status(home).mentions("no_roots")
    runtime.popen.send_signal(signal.SIGSTOP)
    try:
        assert "restart" in status(home, "--timeout", 1).blames("runtime", "runtime_frozen")
    finally:
        runtime.popen.send_signal(signal.SIGCONT)
    runtime.kill()
    status(home).blames("runtime", "runtime_down")


@pytest.mark.parametrize(
    ("config", "env", "named"),
    [
        ('port = "eighty"', {}, ("config.toml", "port must be", "eighty")),
        ("prot = 1", {}, ("config.toml", "Did you mean port?")),
        ("roots = [", {}, ("config.toml", "not valid TOML")),
        ("", {"HERDR_MCP_READONLY": "perhaps"}, ("HERDR_MCP_READONLY", "perhaps")),
    ],
)
def test_a_bad_setting_is_a_finding_and_nothing_is_judged_by_defaults(home, config, env, named):
    home.config.mkdir(parents=True)
    (home.config / "config.toml").write_text(config)
    for verdict in (status(home, **env), doctor(home, **env)):
        words = verdict.blames("runtime", "bad_config")
        assert all(part in words for part in named), words
        assert len(verdict.having("not_judged")) == len(LAYERS) - 1


def test_a_damaged_enrolment_is_a_finding(home):
    home.config.mkdir(parents=True)
    (home.config / "enrolment.json").write_text("{")
    for verdict in (status(home), doctor(home)):
        assert "enrolment.json is damaged" in verdict.words("bad_enrolment")
