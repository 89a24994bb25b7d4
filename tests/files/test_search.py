import os
import shutil
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.commands.helpers import children_with
from tests.support.home import missing, until
from tests.support.runtime import ServedRuntime
from tests.support.trees import fill, fresh

SLOW = {"pattern": "(a+)+(?=$)", "regex": True}  # rg refuses the look-ahead


def grep(mcp, root, pattern, **more):
    return mcp.ok("herdr_fs_grep", root=str(root), pattern=pattern, **more)


def places(result):
    return [(match["file"], match["line"]) for match in result["matches"]]


def names(mcp, path, kind="file", **more):
    entries = mcp.ok("herdr_fs_list", path=str(path), **more)["entries"]
    return [entry["name"] for entry in entries if entry["type"] == kind]


def test_a_listing_gives_names_types_and_sizes_in_order(mcp, folder):
    fill(folder, {"b.txt": "12345", "a/inner": "", ".gitignore": "b.txt\n"})
    (folder / "link").symlink_to("a")
    assert mcp.ok("herdr_fs_list", path=str(folder))["entries"] == [
        {"name": ".gitignore", "type": "file", "size": 6},
        {"name": "a", "type": "dir", "size": None},
        {"name": "b.txt", "type": "file", "size": 5},
        {"name": "link", "type": "symlink", "size": None},
    ]
    deep = mcp.ok("herdr_fs_list", path=str(folder), recursive=True)
    assert [entry["name"] for entry in deep["entries"]] == [".gitignore", "a", "a/inner", "link"]
    assert deep["skipped"] == {"ignored": 1}
    for recursive in (False, True):
        for name, code in (("b.txt", "not_a_directory"), ("none", "not_found")):
            assert mcp.call("herdr_fs_list", path=str(folder / name), recursive=recursive)["code"] == code


@pytest.mark.parametrize("recursive", [False, True])
def test_pages_of_a_listing_add_up(mcp, folder, recursive):
    expected = [f"{n:04}-{'x' * 40}" for n in range(1200)]
    fill(folder, dict.fromkeys(expected, ""))
    found, offset = [], 0
    while offset is not None:
        page = mcp.ok("herdr_fs_list", path=str(folder), recursive=recursive, max_entries=400, offset=offset)
        found += [entry["name"] for entry in page["entries"]]
        offset = page.get("next_offset")
        assert page["truncated"] == (len(found) < 1200)
    assert found == expected


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("*.py", ["a.py", "src/b.py", "src/deep/c.py"]),
        ("**/*.py", ["a.py", "src/b.py", "src/deep/c.py"]),
        ("src/*.py", ["src/b.py"]),
        ("./*.py", ["a.py"]),
        ("*.{ts,md}", ["src/d.ts", "z.md"]),
        ("deep/", ["src/deep/c.py"]),
        ("!src", ["a.py", "z.md"]),
        ("!*.py", ["src/d.ts", "z.md"]),
    ],
)
def test_a_glob_picks_the_same_files_for_listing_and_search(mcp, folder, glob, expected):
    fill(folder, dict.fromkeys(["a.py", "src/b.py", "src/deep/c.py", "src/d.ts", "z.md"], "hit"))
    assert names(mcp, folder, recursive=True, glob=glob) == expected
    assert places(grep(mcp, folder, "hit", glob=glob)) == [(name, 1) for name in expected]


RULE = st.tuples(
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/", "**/"]),
    st.lists(
        st.sampled_from(["a", "b", "*", "**", "*.o", "?", "[ab]", "[!a]*", "x[[:digit:]].o", r"\#"]),
        min_size=1,
        max_size=2,
    ).map("/".join),
    st.sampled_from(["", "", "/", " ", "\r"]),
).map("".join)
RULES = st.lists(RULE, max_size=4).map(lambda rules: "".join(f"{rule}\n" for rule in rules))


@pytest.fixture(scope="module")
def checkout(served):
    folders = ("", "a/", "b/", "a/a/", "a/b/", "b/a/")
    root = fresh(served.root, {f"{parent}{name}": "" for parent in folders for name in ("c", "x1.o", "#")})
    served.home.git(root, "init", "-q")
    return root


@settings(max_examples=120)
@given(RULES, RULES, RULES)
def test_a_recursive_listing_ignores_exactly_what_git_does(served, checkout, top, nested, exclude):
    fill(checkout, {".gitignore": top, "a/.gitignore": nested, ".git/info/exclude": exclude})
    expected = served.home.git(checkout, "ls-files", "--others", "--exclude-standard").splitlines()
    assert sorted(names(served.mcp, checkout, recursive=True)) == sorted(expected)


def test_rules_from_above_hold_in_a_subfolder_but_not_in_a_nested_checkout(served, folder):
    fill(served.home.path, {".config/git/ignore": "*.mine\n"})
    fill(folder, {".gitignore": "/src/gen\n*.log\nvendor/\n", "src/.ignore": "big\n"})
    fill(folder / "src", dict.fromkeys(["gen/a", "a.log", "big", "a.mine", "kept", "inner/a.log"], "hit"))
    fill(folder, {"vendor/lib.js": "hit"})
    for repository in (folder, folder / "src/inner"):
        served.home.git(repository, "init", "-q")
    assert places(grep(served.mcp, folder / "src", "hit")) == [("inner/a.log", 1), ("kept", 1)]
    assert places(grep(served.mcp, folder / "vendor", "hit")) == [("lib.js", 1)]
    assert places(grep(served.mcp, folder / "src/a.log", "hit")) == [("a.log", 1)]


def test_a_pattern_is_literal_unless_regex_is_set(mcp, folder):
    fill(folder, {"a": "a.c\r\nabc\r\n--Flag\r\n"})
    assert grep(mcp, folder, "a.c")["matches"] == [{"file": "a", "line": 1, "content": "a.c"}]
    assert places(grep(mcp, folder, "^a[[:alpha:].]c$", regex=True)) == [("a", 1), ("a", 2)]
    assert places(grep(mcp, folder, "--flag")) == []
    assert places(grep(mcp, folder, "--flag", case_insensitive=True)) == [("a", 3)]
    for bad in ({"pattern": "(", "regex": True}, {"pattern": "a\nb"}, {"pattern": "a", "glob": "{a,b}" * 12}):
        assert mcp.call("herdr_fs_grep", root=str(folder), **bad)["code"] == "invalid_params"


@pytest.mark.parametrize("word", ["Zürich", "é", "한글"])
def test_literal_text_is_found_however_its_accents_are_stored(mcp, folder, word):
    forms = {form: unicodedata.normalize(form, word) for form in ("NFC", "NFD")}
    fill(folder, {"plain": "Zurich e\n"} | {form: f"\nin {text}\n" for form, text in forms.items()})
    for text in forms.values():
        assert places(grep(mcp, folder, text)) == [("NFC", 2), ("NFD", 2)]
        assert places(grep(mcp, folder, text.upper(), case_insensitive=True)) == [("NFC", 2), ("NFD", 2)]


def test_context_and_line_numbers_hold_throughout_a_large_file(mcp, folder):
    lines = [f"{n:06} {'hit' if n % 3 == 0 else 'other'} {'.' * 380}" for n in range(1, 1501)]
    fill(folder, {"a": "\n".join(lines)})
    for regex in (False, True):
        matches, offset = [], 0
        while offset is not None:
            page = grep(
                mcp, folder, "hit", regex=regex, context=2, max_matches=300, max_bytes=500_000, offset=offset
            )
            matches += page["matches"]
            offset = page.get("next_offset")
        assert [(match["before"], match["content"], match["after"]) for match in matches] == [
            (lines[n - 2 : n], lines[n], lines[n + 1 : n + 3]) for n in range(2, 1500, 3)
        ]
        assert [match["line"] for match in matches] == list(range(3, 1501, 3))


def test_a_match_in_an_enormous_line_shows_its_surroundings(mcp, folder):
    fill(folder, {"min.js": "x" * 1_000_000 + "needle" + "y" * 10_000_000 + "\nneedle\n"})
    result = grep(mcp, folder, "needle")
    first, second = result["matches"]
    assert "xneedley" in first["content"] and len(first["content"]) <= 400
    assert (second["line"], result["skipped"]) == (2, {"ends_of_long_lines": 1})
    read = mcp.ok(
        "herdr_fs_read", path=str(folder / "min.js"), line_offset=first["line_offset"], max_bytes=400
    )
    assert read["content"] == first["content"]


def test_a_further_search_sees_every_change_since_the_last(mcp, folder):
    fill(folder, {f"sub/{n}": "old" for n in range(5)} | {"sub/blob": b"\0\1\2", ".gitignore": "none\n"})
    assert places(grep(mcp, folder, "new")) == []
    fill(folder, {"sub/1": "new", "sub/2": "new".encode("utf-16"), "sub/3": "new", "sub/blob": "new"})
    fill(folder, {".gitignore": "3\n"})
    assert [name for name, _ in places(grep(mcp, folder, "new"))] == ["sub/1", "sub/2", "sub/blob"]
    fill(folder, {"sub/added": "new"})
    assert ("sub/added", 1) in places(grep(mcp, folder, "new"))


def test_results_are_the_same_with_rg_without_it_and_with_a_broken_one(home):
    rg = shutil.which("rg") or missing("rg")
    root = fill(home.path / "plain", {f"+first/{n}.txt": f"nothing {n}\n" for n in range(400)})
    text = "first\r\nGröße needle\r\n"
    encodings = ("cp1252", "utf-16", "utf-16-be", "utf-32", "utf-8", "utf-8-sig")
    fill(root, {f"{codec}.txt": text.encode(codec) for codec in encodings})
    fill(root, {".env": "needle", ".gitignore": "*.log\n", "a.log": "needle", "blob": b"\0\1needle"})
    fill(root, {"-z": "." * (256 * 1024 - 3) + "NEEDLE"})
    (root / "link").symlink_to("utf-8.txt")
    os.mkfifo(root / "fifo")
    programs = home.path / "bin"
    programs.mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    searches = [
        {"pattern": "needle"},
        {"pattern": "Größe"},
        {"pattern": "ö"},
        {"pattern": "GRÖ", "case_insensitive": True},
        {"pattern": r"(absent|\bneedle)$", "regex": True},
        {"pattern": r"^\w{5} \w{6}$", "regex": True},
        {"pattern": "neEdle", "case_insensitive": True},
    ]
    with ServedRuntime(home, root, env={"PATH": str(programs)}) as runtime:
        rounds = [[grep(runtime.mcp, root, **search) for search in searches]]
        for script in (f'echo ran >> {home.path}/ran; exec {rg} "$@"', "exit 2"):
            (fill(programs, {"rg": f"#!/bin/sh\n{script}\n"}) / "rg").chmod(0o755)
            rounds.append([grep(runtime.mcp, root, **search) for search in searches])
    assert (home.path / "ran").exists()
    assert rounds[0] == rounds[1] == rounds[2]
    everywhere = [{"file": f"{codec}.txt", "line": 2, "content": "Größe needle"} for codec in encodings]
    everywhere.sort(key=lambda match: match["file"])
    assert [result["matches"] for result in rounds[0][:-1]] == [everywhere] * 6
    assert places(rounds[0][-1])[0] == ("-z", 1)
    assert rounds[0][0]["skipped"] == {"binary": 1, "ignored": 1, "secret": 1, "special": 1, "symlink": 1}


def searching(runtime):
    return children_with("herdr_mcp.workstation.search.worker", runtime.process.pid)


def test_a_pattern_that_never_ends_stalls_nothing_else(home):
    root = fill(home.path / "plain", {"2": "a" * 60 + "!"})
    with ServedRuntime(home, root) as runtime:
        slow = runtime.mcp.later("herdr_fs_grep", root=str(root), **SLOW)
        (worker,) = until(lambda: searching(runtime))
        assert runtime.mcp.ok("herdr_fs_read", path="2")["lines"]["total"] == 1
        assert places(grep(runtime.mcp, root, "!")) == [("2", 1)]
        assert not slow.done()
        worker.kill()
        assert slow.result()["code"] == "search_failed"
        (worker,) = searching(runtime)
    assert not worker.is_running()


def test_a_search_that_runs_out_of_time_says_so_and_keeps_what_it_found(home):
    root = fill(home.path / "plain", {"1": "aaa\n", "2": "a" * 60 + "!"})
    with ServedRuntime(home, root, env={"HERDR_MCP_CALL_TIMEOUT": "8"}) as runtime:
        result = grep(runtime.mcp, root, **SLOW)
    assert (places(result), result["timed_out"], result["truncated"]) == ([("1", 1)], True, True)
