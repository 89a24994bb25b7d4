from tests.support.herdr import StandInHerdr
from tests.support.home import until
from tests.support.runtime import ServedRuntime


def roots(mcp):
    return {row["root"]: row["kind"] for row in mcp.ok("herdr_inspect", view="full")["roots"]}


def read(mcp, path):
    answer = mcp.call("herdr_fs_read", path=str(path))
    return answer.get("code") or answer["content"]


def test_a_root_comes_moves_and_goes_with_its_pane(site):
    first = site.home.repository("first", {"top.txt": "one\n", "src/a.py": ""})
    second = site.home.repository("second", {"top.txt": "two\n"})
    assert read(site.mcp, first / "top.txt") == "outside_managed_roots"
    pane_id = site.herdr.open_pane(first / "src")["pane_id"]
    until(lambda: read(site.mcp, first / "top.txt") == "one\n")
    assert roots(site.mcp)[str(first)] == "git"
    site.herdr.run(pane_id, f"cd {second}")
    until(lambda: read(site.mcp, second / "top.txt") == "two\n")
    assert read(site.mcp, first / "top.txt") == "outside_managed_roots"
    site.herdr.call("pane.close", pane_id=pane_id)
    until(lambda: read(site.mcp, second / "top.txt") == "outside_managed_roots")


def test_a_plain_folder_is_a_root_but_home_and_what_is_above_it_never_are(site):
    notes = site.home.path / "notes/today"
    notes.mkdir(parents=True)
    (notes.parent / "older.txt").write_text("older\n")
    before = roots(site.mcp)
    for folder in (notes, site.home.path, site.home.base, "/"):
        site.open_pane(folder)
    assert roots(site.mcp) == before | {str(notes): "folder"}
    assert read(site.mcp, notes.parent / "older.txt") == "outside_managed_roots"


def test_a_working_agent_holds_changes_in_its_root_until_it_stops_or_the_caller_insists(site):
    busy = site.home.repository("busy", {"a.txt": "0\n", "src/b.txt": ""})
    quiet = site.home.repository("quiet", {"a.txt": "0\n"})
    site.open_pane(quiet)
    pane_id = site.open_pane(busy / "src")["pane_id"]

    def edit(root, old, new, **gates):
        answer = site.mcp.call(
            "herdr_fs_edit", path=str(root / "a.txt"), old_string=old, new_string=new, **gates
        )
        return answer.get("code"), answer.get("agents"), (root / "a.txt").read_text()

    def becomes(state):
        site.herdr.report(pane_id, state)
        until(lambda: [a["agent_status"] for a in site.mcp.ok("herdr_inspect")["agents"]] == [state])

    becomes("working")
    assert edit(busy, "0", "1") == ("agent_working", [{"pane_id": pane_id, "agent": "claude"}], "0\n")
    assert site.mcp.call("herdr_exec", project_root=str(busy), command="touch ran")["code"] == "agent_working"
    assert not (busy / "ran").exists()
    assert read(site.mcp, busy / "a.txt") == "0\n"
    assert edit(quiet, "0", "1") == (None, None, "1\n")
    assert edit(busy, "0", "1", confirm_busy=True) == (None, None, "1\n")
    becomes("blocked")
    assert edit(busy, "1", "2") == (None, None, "2\n")


def test_files_git_and_commands_keep_working_while_herdr_cannot_be_read(home):
    named, paned = home.repository("named"), home.repository("paned")
    with StandInHerdr(home) as herdr:
        herdr.open_pane(paned, shell=False)
        with ServedRuntime(home, named) as runtime:
            mcp = runtime.mcp
            until(lambda: str(paned) in roots(mcp))
            for failing in ("session.snapshot", "pane.list"):
                herdr.fail(failing)
                warned = "as last seen" if failing == "pane.list" else "list methods"
                until(lambda warned=warned: warned in str(mcp.ok("herdr_inspect", view="full")["warnings"]))
                assert read(mcp, paned / "README.md") == "# Project\n"
                assert "First commit" in mcp.ok("herdr_git", root=str(paned), action="log")["output"]
                assert mcp.ok("herdr_exec", project_root=str(paned), command="pwd")["output"] == f"{paned}\n"
            herdr.stop(crash=True)
            until(lambda: roots(mcp) == {str(named): "named"})
            assert read(mcp, named / "README.md") == "# Project\n"
