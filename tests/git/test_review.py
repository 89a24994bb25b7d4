"""Reviewing a branch in one call."""

import pytest


@pytest.fixture
def repo(checkout):
    """A branch of two commits, and a main that has moved on since."""
    repo = checkout({"app/a": "1\n", "app/.env": "k=1\n", "app/uv.lock": "old\n", "b": "1\n"})
    repo.git("branch", "feature")
    repo.commit("Later on main", {"app/later": "main's\n"})
    repo.git("checkout", "-q", "feature")
    repo.commit("Change a", {"app/a": "2\n", "app/.env": "k=2\n"})
    repo.commit("Lock", {"app/uv.lock": "locked\n" * 9000, "b": "2\n"})
    repo.write({"app/a": "uncommitted\n"})
    return repo


def test_it_gives_the_commits_the_counts_and_the_patch_since_the_branches_parted(repo):
    result = repo.call("review", ref="main")
    lock, change, rest = result["output"].split("\n", 2)
    assert lock.endswith(": Lock") and change.endswith(": Change a")
    assert rest == (
        "+1 -1 app/a\n+9000 -1 app/uv.lock\n+1 -1 b\n"
        + repo.git("diff", "main...HEAD", "app/a")
        + "* app/uv.lock is not shown; give it as path to see it\n"
        + repo.git("diff", "main...HEAD", "b")
    )
    assert result["secrets_hidden"] == 1 and "truncated" not in result
    assert result["output"].startswith(counts := repo.output("review", ref="main", stat=True))
    assert counts.endswith("+1 -1 b\n")
    assert repo.call("review", ref="main", max_count=1)["more_commits"]


def test_a_range_names_a_branch_that_is_not_checked_out(repo):
    expected = repo.output("review", ref="main").split("\n", 1)[1]
    repo.git("checkout", "-qf", "main")
    for ref in ("main..feature", "main...feature", "..feature"):
        assert repo.output("review", ref=ref).split("\n", 1)[1] == expected
    nothing = repo.call("review", ref="main")
    assert nothing["output"] == "" and "uncommitted" in nothing["hint"]
    assert "/mistyped." in repo.call("review", ref="main..feature", path="mistyped")["hint"]


def test_a_lock_file_is_shown_when_asked_for_or_renamed_to_something_else(repo):
    assert "-old\n+locked\n" in repo.output("review", ref="main", path="app/uv.lock")
    repo.git("mv", "app/uv.lock", "app/run.py")
    repo.commit("Rename", {"app/run.py": "locked\n" * 9000 + "import this\n"})
    assert "+import this\n" in repo.output("review", ref="HEAD~")


def test_a_subfolder_sees_nothing_of_the_rest(repo):
    repo.git("checkout", "-q", "app/a")
    repo.commit("Only elsewhere", {"b": "3\n"})
    output = repo.at(repo.root / "app").output("review", ref="main")
    assert "elsewhere" not in output and "a/b" not in output and "\n+1 -1 a\n+9000 -1 uv.lock\ndiff" in output


def test_pages_join_up(repo):
    pages = [repo.call("review", ref="main", max_bytes=90)]
    while "next_offset" in pages[-1]:
        pages.append(repo.call("review", ref="main", max_bytes=90, offset=pages[-1]["next_offset"]))
    assert len(pages) > 3 and "".join(page["output"] for page in pages) == repo.output("review", ref="main")


def test_a_bad_ref_is_named(repo):
    assert "needs ref" in repo.call("review")["message"]
    assert repo.call("review", ref="--output=x")["code"] == "invalid_params"
    for ref in ("absent", "main..absent", "main:app/.env"):
        assert repo.call("review", ref=ref)["code"] == "unknown_ref"
    repo.git("checkout", "-q", "--orphan", "unrelated")
    repo.commit("Unrelated")
    assert "no merge base" in repo.call("review", ref="main")["message"]
