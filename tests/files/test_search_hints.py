"""A search or listing does what was meant, or says what would have matched."""

import pytest

from tests.support.runtime import ServedRuntime
from tests.support.trees import fill

FILES = {"app/conf/a.yml": "red\n", "docs/b.md": "blue\n", "docs/deep/c.md": "blue\n", "d.py": "f(x)\n"}


def listed(mcp, folder, **more):
    result = mcp.ok("herdr_fs_list", path=str(folder), **more)
    return [entry["name"] for entry in result["entries"]], result.get("hint")


def searched(mcp, folder, pattern, **more):
    result = mcp.ok("herdr_fs_grep", root=str(folder), pattern=pattern, **more)
    return [match["file"] for match in result["matches"]], result.get("hint")


def test_a_glob_that_is_a_full_path_or_reaches_down_is_followed(mcp, folder):
    fill(folder, FILES)
    (folder.parent / f"{folder.name}-link").symlink_to(folder)
    for glob in ("docs/*.md", f"{folder}/docs/*.md", f"{folder}-link/docs/*.md"):
        assert listed(mcp, folder, glob=glob) == (["docs/b.md"], None)
        assert searched(mcp, folder, "blue", glob=glob) == (["docs/b.md"], None)
    assert listed(mcp, folder, glob="**/*.md") == (["docs/b.md", "docs/deep/c.md"], None)
    assert listed(mcp, folder, glob=f"{folder}/*.py") == (["d.py"], None)
    assert searched(mcp, folder, "blue", glob=f"!{folder}/docs/deep") == (["docs/b.md"], None)


@pytest.mark.parametrize(
    ("glob", "advice"),
    [
        ("conf/*.yml", "With glob **/conf/*.yml, app/conf/a.yml would"),
        ("*.yml, *.toml", "With glob {*.yml,*.toml}, app/conf/a.yml would"),
        ("/elsewhere/*.yml", "With glob *.yml, app/conf/a.yml would"),
        ("*.rs", "relative to the folder"),
    ],
)
def test_a_glob_that_matches_nothing_names_one_that_would(mcp, folder, glob, advice):
    fill(folder, FILES)
    for names, hint in (
        listed(mcp, folder, glob=glob, recursive=True),
        searched(mcp, folder, "red", glob=glob),
    ):
        assert not names and advice in hint


def test_a_flat_listing_points_to_deeper_files_and_a_folder_name_to_its_files(mcp, folder):
    fill(folder, FILES)
    assert "With recursive: true, docs/b.md would" in listed(mcp, folder, glob="*.md")[1]
    assert "With glob docs/, docs/b.md would" in searched(mcp, folder, "blue", glob="docs")[1]


def test_a_regex_sent_as_literal_text_says_where_it_would_match(mcp, folder):
    fill(folder, FILES)
    names, hint = searched(mcp, folder, "red|blue")
    assert not names and "regex: true" in hint and "app/conf/a.yml:1" in hint
    assert "| means or" in searched(mcp, folder, r"red\|blue", regex=True)[1]
    for absent in ("green|pink", "green", "g(|"):
        assert searched(mcp, folder, absent) == ([], None)


def test_an_ignored_folder_can_be_named_whichever_rule_hides_it(mcp, folder):
    fill(
        folder,
        {".gitignore": "out/**\n", "out/js/a.js": "hit", "venv/.gitignore": "*\n", "venv/lib/b": "hit"},
    )
    assert searched(mcp, folder / "out/js", "hit") == (["a.js"], None)
    assert searched(mcp, folder / "venv/lib", "hit") == (["b"], None)
    assert "Every file here is ignored" in searched(mcp, folder / "venv", "hit")[1]


def test_a_home_folder_that_ignores_everything_hides_nothing_of_a_root_in_it(home):
    root = fill(home.path / "notes", {"a": "hit", "sub/b": "hit", "c.log": "hit", ".gitignore": "*.log\n"})
    home.git(home.path, "init", "-q")
    with ServedRuntime(home, root) as runtime:
        for name, rules in (
            (".gitignore", "*\n"),
            (".gitignore", "*\n!*/\n!.bashrc\n"),
            (".git/info/exclude", "*"),
        ):
            fill(home.path, {name: rules})
            assert searched(runtime.mcp, root, "hit") == (["a", "sub/b"], None)
            assert searched(runtime.mcp, root / "sub", "hit") == (["b"], None)
            assert listed(runtime.mcp, root, recursive=True)[0] == [".gitignore", "a", "sub", "sub/b"]
