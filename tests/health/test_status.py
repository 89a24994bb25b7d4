import signal

from tests.support.home import until

LAYERS = ["herdr", "runtime", "link", "edge", "oauth", "catalog", "browser"]


def by_name(verdict, field="state"):
    return {layer["name"]: layer[field] for layer in verdict["layers"]}


def test_with_nothing_running_the_runtime_is_named_and_nothing_is_green_or_written(home):
    verdict = home.json("status")
    assert [layer["name"] for layer in verdict["layers"]] == LAYERS
    assert verdict["first_failure"] == "runtime"
    assert by_name(verdict, "ok") == dict.fromkeys(LAYERS) | {"runtime": False}
    assert {by_name(verdict)[name] for name in ("link", "edge", "oauth", "catalog")} == {"not_judged"}
    done = home.run("status", check=False)
    assert done.returncode == 1 and "herdr-mcp up" in done.stdout and "runtime_down" in done.stdout
    assert not home.config.exists()


def test_up_is_green_only_where_checked_and_a_later_serve_is_local_only(home):
    root = home.repository()
    up = home.start("up", "--json", "--root", root)
    up.first_json()
    verdict = until(lambda: (seen := home.json("status"))["ok"] and seen)
    checked = dict.fromkeys(("runtime", "link", "edge", "catalog"), True)
    assert by_name(verdict, "ok") == dict.fromkeys(LAYERS) | checked and verdict["first_failure"] is None
    assert by_name(verdict, "code")["herdr"] == "herdr_missing"
    home.run("status")

    up.stop()
    home.start("serve", "--json", "--root", root).first_json()
    verdict = home.json("status")
    assert verdict["first_failure"] is None and by_name(verdict, "code")["link"] == "local_only"
    assert by_name(verdict, "ok") == dict.fromkeys(LAYERS) | {"runtime": True}


def test_a_frozen_runtime_is_not_healthy_although_its_socket_accepts(home):
    runtime = home.start("serve", "--json")
    runtime.first_json()
    assert by_name(home.json("status"), "code")["runtime"] == "no_roots"
    runtime.popen.send_signal(signal.SIGSTOP)
    try:
        assert by_name(home.json("status", "--timeout", "0.3"), "code")["runtime"] == "runtime_frozen"
    finally:
        runtime.popen.send_signal(signal.SIGCONT)
    runtime.kill()
    assert by_name(home.json("status"), "code")["runtime"] == "runtime_down"
