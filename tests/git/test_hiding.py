import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdr_mcp.workstation.git import revisions
from herdr_mcp.workstation.git.patch_filter import PatchFilter
from herdr_mcp.workstation.git.quoting import quote, unquote

SECRETS = [".env", "deep dir/.env.local", 'odd"\tname/key.pem', "secrets/db.txt", ".ssh/config"]


def everything(repo, call=None, **arguments):
    asks = [("status", {}), ("diff", {}), ("diff", {"staged": True}), ("diff", {"ref": "HEAD"})]
    asks += [("log", {}), ("show", {}), ("show", {"ref": "HEAD"}), ("show", {"ref": "HEAD:"})]
    results = [(call or repo.call)(action, **more, **arguments) for action, more in asks]
    assert all(result["ok"] for result in results), results
    return "".join(result["output"] for result in results)


def test_no_report_holds_a_secrets_name_or_content(checkout):
    repo = checkout(dict.fromkeys(SECRETS, "hush 1\n") | {"z.py": "shown 1\n", ".env.example": "sample\n"})
    repo.write(dict.fromkeys(SECRETS, "hush 2\n") | {"z.py": "shown 2\n"})
    repo.git("add", "-A")
    repo.write(dict.fromkeys([*SECRETS, "new/id_rsa"], "hush 3\n") | {"z.py": "shown 3\n"})
    shown = everything(repo)
    for word in ("hush", ".env\n", ".env.local", "key.pem", "db.txt", ".ssh", "id_rsa"):
        assert word not in shown
    for word in ("+shown 1", "+shown 2", "+shown 3", "+sample"):
        assert word in shown
    assert repo.call("diff")["secrets_hidden"] == len(SECRETS) + 1


def test_a_secret_cannot_be_reached_through_ref_or_path(checkout):
    repo = checkout({".env": "hush\n", "secrets/db.txt": "hush\n", ".ssh/config": "hush\n", "a": "a\n"})
    blob, tree = repo.git("rev-parse", "HEAD:.env", "HEAD:secrets").split()
    repo.git("tag", "blobtag", blob)
    for ref in (
        "HEAD:.env",
        "HEAD:./.env",
        "HEAD:a/../.env",
        ":.env",
        ":0:.env",
        "HEAD:.ssh",
        "@:secrets//db.txt",
    ):
        assert repo.call("show", ref=ref)["code"] == "secret_path_denied", ref
    nameless = [blob, blob[:8], "blobtag", tree, f"{tree}:db.txt", "HEAD^{tree}", f"HEAD:a..{blob}"]
    for ref in (*nameless, "HEAD:.env..HEAD:a", "HEAD:.env "):
        for action in ("show", "diff", "log"):
            result = repo.call(action, ref=ref)
            assert not result["ok"], (action, ref)
            assert "hush" not in json.dumps(result)
    assert repo.call("diff", ref="HEAD:secrets")["code"] == "unknown_ref"
    assert repo.output("show", ref="HEAD:secrets") == ""
    for action in ("status", "diff", "log", "show"):
        assert repo.call(action, path=".env")["code"] == "secret_path_denied"


@pytest.mark.parametrize(("old", "new"), [(".env", "notes b/x"), ("notes b/x", ".env")])
def test_a_rename_from_or_to_a_secret_is_hidden(checkout, old, new):
    body = "".join(f"line {number}\n" for number in range(20))
    repo = checkout({old: body + "hush 1\n", "notes b/keep": "", "plain": "moved text\n"})
    repo.git("mv", old, new)
    repo.git("mv", "plain", "renamed")
    repo.write({new: body + "hush 2\n"})
    repo.git("add", "-A")
    assert repo.output("status") == "## main\nR  plain -> renamed\n"
    staged = repo.output("diff", staged=True)
    assert (
        staged
        == "diff --git a/plain b/renamed\nsimilarity index 100%\nrename from plain\nrename to renamed\n"
    )
    repo.commit("Move")
    assert repo.output("show").endswith("Move\n\n" + staged)


def test_secrets_in_a_submodule_or_a_stash_are_hidden(checkout):
    repo = checkout()
    inner = repo.add_submodule(checkout({".env": "hush 1\n", "a": "1\n"}), "lib")
    repo.git("config", "diff.submodule", "diff")
    inner.commit("Inner", {".env": "hush 2\n"})
    inner.write({".env": "hush 3\n", "new.key": "hush 4\n", "a": "shown\n"})
    repo.write({".env": "hush 5\n", "loose": "stashed\n"})
    repo.git("stash", "-q", "-u")
    shown = everything(repo) + everything(repo, path="lib") + repo.output("show", ref="stash^3")
    assert "+shown" in shown
    assert "+stashed" in shown
    assert "hush" not in shown


def test_content_that_imitates_a_header_does_not_end_the_hiding(checkout):
    repo = checkout({".env": "x\n"})
    repo.write(
        {".env": "\rdiff --git a/a b/a\ndiff --git a/a b/a\n" + "x" * 200_000 + "diff --git a/a b/a\nhush\n"}
    )
    assert repo.output("diff") == ""


def test_a_symlink_shows_only_where_it_points(served, checkout):
    repo = checkout({"dir/file": "inside\n"})
    outside = served.home.path / "outside"
    outside.mkdir()
    (outside / "file").write_text("hush\n")
    (repo.root / "dir").rename(repo.root / "was")
    (repo.root / "dir").symlink_to(outside)
    (repo.root / "link").symlink_to(outside / "file")
    assert "hush" not in everything(repo)
    assert repo.call("diff", path="dir/file")["code"] == "symlink_escape"


def test_a_caller_limited_to_a_subfolder_sees_nothing_of_the_rest(served, checkout):
    repo = checkout({"app/a": "1\n", "app2/hush": "hush\n", "hush-moved": "text that moves\n"})
    inner = repo.add_submodule(checkout({"hush": "hush\n"}), "hush-lib")
    inner.write({"hush": "hush again\n"})
    repo.commit("Change the app", {"app/a": "2\n", "app2/hush": "hush 2\n"})
    repo.commit("Only hush", {"app2/hush": "hush 3\n"})
    repo.git("mv", "hush-moved", "app/arrived")
    repo.write({"app/a": "3\n", "app/new": "new\n", "app2/hush": "hush 4\n", "hush-new": "hush\n"})
    client = served.runtime.limited_client(["read"], [repo.root / "app"])

    def call(action, **arguments):
        return client.call("herdr_git", root=str(repo.root / "app"), action=action, **arguments)

    assert call("status")["output"] == "## main\n M a\nA  arrived\n?? new\n"
    shown = everything(repo, call)
    assert "hush" not in shown
    assert "Change the app" in shown
    assert "diff --git a/a b/a\n" in shown
    assert call("show", ref="HEAD:a")["output"] == call("show", ref="HEAD:app/a")["output"] == "2\n"
    for ref in ("HEAD:app2/hush", "HEAD:../app2/hush", "HEAD:app/../app2/hush", "HEAD:..", "HEAD:/app2/hush"):
        assert call("show", ref=ref)["code"] in ("not_found", "outside_managed_roots")
    for ref in ("HEAD^{/Only h}", "HEAD^{/no such words}", ":/Only h|x"):
        assert call("log", ref=ref)["code"] == "invalid_params"
    assert call("diff", path="../app2")["code"] == "outside_managed_roots"


def test_a_repository_whose_work_tree_is_elsewhere_is_refused(served, checkout):
    repo = checkout()
    elsewhere = served.home.path / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "hush").write_text("hush\n")
    repo.git("config", "core.worktree", elsewhere)
    for action in ("status", "diff", "log", "show"):
        assert repo.call(action)["code"] == "git_work_tree_elsewhere"


def test_a_folder_dressed_as_a_repository_is_just_a_folder(served, checkout):
    repo = checkout()
    dressed = repo.at(repo.root / "dressed")
    repo.git("init", "-q", "--bare", "dressed")
    (served.home.path / "hush").write_text("hush\n")
    dressed.write(
        {"config": f"[core]\nrepositoryformatversion = 0\nbare = false\nworktree = {served.home.path}\n"}
    )
    assert dressed.output("status").startswith("## main\n?? HEAD\n")
    assert "hush" not in dressed.output("status") + dressed.output("diff")


def test_gitmodules_cannot_point_outside(served, checkout):
    other = checkout()
    other.write({"hush": "hush\n"})
    repo = checkout()
    (repo.root / "link").symlink_to(other.root)
    paths = [f"../{other.root.name}", other.root, "link", "."]
    repo.write({".gitmodules": "".join(f'[submodule "{n}"]\npath = {p}\n' for n, p in enumerate(paths))})
    assert "hush" not in repo.output("status") + repo.output("diff")


names = st.binary(min_size=1, max_size=12)


@given(names)
def test_a_quoted_name_reads_back(name):
    assert unquote(quote(name)) == name


@given(st.lists(st.tuples(names, st.binary(max_size=30)), max_size=5), st.integers(1, 50))
def test_the_filter_keeps_exactly_the_sections_that_are_not_hidden(files, step):
    def hides(name):
        return len(name) % 2 == 0

    def section(name, content):
        body = b"".join(b"+" + line + b"\n" for line in content.split(b"\n"))
        return b"diff --git %s %s\n@@ -0,0 +1 @@\n%s" % (quote(b"a/" + name), quote(b"b/" + name), body)

    patch = b"".join(section(*file) for file in files)
    secrets = PatchFilter(hides)
    shown = b"".join(secrets.feed(patch[at : at + step]) for at in range(0, len(patch), step))
    assert shown + secrets.finish() == b"".join(section(*file) for file in files if not hides(file[0]))


@settings(max_examples=60)
@given(st.lists(st.sampled_from([b"diff --git ", b"rename to ", b"\n", b'"', b"\\", b"a/", b"@@"]) | names))
def test_the_filter_shows_nothing_of_arbitrary_input_when_everything_is_hidden(pieces):
    secrets = PatchFilter(lambda _: True)
    assert b"".join(map(secrets.feed, pieces)) + secrets.finish() == b""


@given(st.text("a:{}@0/.", max_size=12))
def test_splitting_a_ref_loses_nothing(ref):
    halves = revisions.split_file(ref)
    assert halves is None or ":".join(halves) == ref


def test_a_path_in_a_ref_is_only_ever_a_path(checkout):
    """To Git, `x-g1234` can be an object's id, and `0:name` a stage of the index."""
    repo = checkout({"id_rsa": "hush\n", "secrets/db.txt": "hush\n", "a": "a\n"})
    blob, tree = repo.git("rev-parse", "HEAD:id_rsa", "HEAD:secrets").split()
    results = {
        ref: repo.call("show", ref=ref)
        for ref in (
            f"HEAD:x-g{blob[:7]}",
            f":x-g{blob}",
            f"HEAD:x-g{tree}",
            ":./0:id_rsa",
            ":./0:secrets/db.txt",
        )
    }
    assert {ref: result.get("output") for ref, result in results.items() if result["ok"]} == {}
    odd = {f"x-g{blob[:7]}": "one\n", "0:a": "two\n", "b@{0}": "three\n"}
    repo.commit("Odd names", odd)
    for name, content in odd.items():
        assert repo.output("show", ref=f"HEAD:{name}") == repo.output("show", ref=f":./{name}") == content
