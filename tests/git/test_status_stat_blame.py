import subprocess
from contextlib import suppress

import pytest

from herdr_mcp.contract.budget import RESULT_BYTES, json_size


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
def test_status_names_the_operation_in_progress(checkout, operation):
    repo = checkout({"a": "base\n"})
    repo.git("checkout", "-q", "-b", "other")
    repo.commit("Theirs", {"a": "theirs\n"})
    repo.git("checkout", "-q", "main")
    repo.commit("Ours", {"a": "ours\n"})
    with suppress(subprocess.CalledProcessError):
        repo.git(operation, "other")
    status = repo.call("status")
    assert status["in_progress"] == operation and "UU a\n" in status["output"]
    repo.git(operation, "--abort")
    assert "in_progress" not in repo.call("status")


def test_a_crowd_of_untracked_files_hides_no_other_work(checkout):
    repo = checkout({"src/a.py": "a\n"})
    crowd = {f".cache/{n % 7}{n % 31}/{n}": "cached\n" for n in range(300)}
    repo.write(
        crowd
        | {f"src/out/{n}": "" for n in range(101)}
        | {"new.py": "new\n", "src/b.py": "", ".cache/.env": ""}
    )
    status = repo.call("status")
    assert (
        status["output"]
        == "## main\n?? .cache/ (300 files)\n?? new.py\n?? src/b.py\n?? src/out/ (101 files)\n"
    )
    assert status["secrets_hidden"] == 1 and "path" in status["hint"]
    assert {line[3:] for line in repo.output("status", path=".cache").splitlines()[1:]} == set(crowd)
    assert repo.output("diff").startswith("diff --git a/new.py")
    assert len(repo.output("diff", stat=True).splitlines()) == 403


def test_stat_counts_lines_for_each_file_and_hides_secrets(checkout):
    repo = checkout({"app/a": "1\n2\n", "app/old": "x\ny\nz\n", "app/.env": "k=1\n", "b": "1\n"})
    repo.git("mv", "app/old", "app/new")
    repo.commit("Second", {"app/a": "1\nb\nc\n", "app/.env": "k=2\n", "app/image": b"\0", "b": "2\n"})
    app, counts = repo.at(repo.root / "app"), "+2 -1 a\nbinary image\n+0 -0 old -> new\n"
    assert app.output("diff", ref="HEAD~..HEAD", stat=True) == counts
    assert app.output("show", stat=True).endswith(f"    Second\n\n{counts}")
    log = app.call("log", stat=True, max_count=1)
    assert (
        log["output"].endswith(f": Second\n{counts}") and log["more_commits"] and log["secrets_hidden"] == 1
    )
    repo.write({"app/a": "", "app/1\t2\tfresh": "p\nq", "app/empty": "", "app/.env": "k=3\n"})
    assert app.output("diff", stat=True) == '+0 -3 a\n+2 -0 "1\\t2\\tfresh"\n+0 -0 empty\n'
    assert app.output("diff", stat=True, staged=True) == ""
    assert app.call("diff", stat="perhaps")["code"] == "invalid_params"


def test_blame_gives_each_run_of_lines_its_commit(checkout):
    repo = checkout()
    repo.commit("Begin", {"a b": "one\ntwo\nthree\n"})
    repo.commit("Shout", {"a b": "one\nTWO\nthree\n"})
    shout, begin = repo.git("log", "-2", "--abbrev=8", "--format=%h %as %an").splitlines()
    repo.write({"a b": "one\nTWO\nthree\n\tfour\n"})
    committed = f"{begin}: Begin\n1\tone\n{shout}: Shout\n2\tTWO\n{begin}\n3\tthree\n"
    assert repo.output("blame", path="a b") == f"{committed}not committed\n4\t\tfour\n"
    assert repo.output("blame", path="a b", ref="HEAD") == committed
    assert repo.output("blame", path="a b", start_line=2, end_line=2) == f"{shout}: Shout\n2\tTWO\n"


def test_blame_refuses_what_it_cannot_or_may_not_show(checkout):
    repo = checkout({"a": "1\n", ".env": "k=1\n", "sub/b": "", "image": b"\0"})
    repo.write({"untracked": "1\n"})
    for code, arguments in (
        ("invalid_params", {}),
        ("invalid_params", {"path": "sub"}),
        ("invalid_params", {"path": "a", "start_line": 3, "end_line": 2}),
        ("invalid_params", {"path": "a", "ref": "--contents=.env"}),
        ("secret_path_denied", {"path": ".env"}),
        ("unknown_ref", {"path": "a", "ref": "nowhere"}),
        ("git_failed", {"path": "untracked"}),
        ("git_failed", {"path": "a", "start_line": 9}),
    ):
        assert repo.call("blame", **arguments)["code"] == code
    assert "binary" in repo.call("blame", path="image")["hint"]


def test_blame_runs_no_program_and_tells_nothing_from_outside_the_root(checkout, tmp_path):
    repo = checkout({".gitattributes": "* diff=x filter=x\n", ".env": "hunter2\n"})
    repo.commit("Private plan", {"private/a": "1\n2\n"})
    (repo.root / "app").mkdir()
    repo.git("mv", "private/a", "app/a")
    repo.commit("Move")
    for key in ("diff.x.textconv", "filter.x.clean"):
        repo.git("config", key, f"touch {tmp_path}/ran; cat")
    repo.git("config", "blame.ignoreRevsFile", ".env")
    assert "Private plan" in repo.output("blame", path="app/a")
    assert "Private plan" not in repo.at(repo.root / "app").output("blame", path="a")
    assert not (tmp_path / "ran").exists()


def test_with_no_limit_given_each_page_fits_the_client_and_they_add_up(checkout):
    text = '"\\\x01\t世界\n' * 6000
    repo = checkout({"a": text})
    pages = [repo.call("show", ref="HEAD:a")]
    while "next_offset" in pages[-1]:
        pages.append(repo.call("show", ref="HEAD:a", offset=pages[-1]["next_offset"]))
    assert max(map(json_size, pages)) <= RESULT_BYTES
    assert "".join(page["output"] for page in pages) == text
    assert repo.output("show", ref="HEAD:a", max_bytes=100_000) == text
