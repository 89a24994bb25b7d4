"""Opening a project with `herdr_inspect`, and the note for the next chat."""

import json

import pytest

from herdr_mcp.contract.budget import RESULT_BYTES, json_size
from tests.support.home import until
from tests.support.runtime import ServedRuntime
from tests.support.trees import fill


def opened(mcp, folder):
    result = mcp.ok("herdr_inspect", project=str(folder))
    assert not [warning for warning in result["warnings"] if "left out" in warning]
    return result["project"]


def write_note(mcp, **params):
    return mcp.call("herdr_call", method="herdr_mcp.note.write", params=json.dumps(params))


def test_one_call_gives_what_is_needed_to_start(served, mcp):
    files = {
        "AGENTS.md": "Use tabs.\n",
        "Makefile": "test:\n\ttrue\n",
        "src/a.py": "1\n",
        "src/old.py": "0\n",
    }
    root = served.home.repository("shop", files)
    fill(root, {".env": "k=1\n", "new.py": "", "CLAUDE.md": files["AGENTS.md"]})
    (root / "src/old.py").unlink()
    mcp.ok("herdr_fs_edit", path=str(root / "src/a.py"), old_string="1", new_string="2")
    mcp.ok("herdr_exec", command="exit 3", project_root=str(root))
    project = until(lambda: (found := opened(mcp, root)) and "exit 3)" in str(found["recent"]) and found)
    assert project["branch"] == "main"
    assert [(row["path"], row["change"]) for row in project["changed_files"]] == [
        ("src/a.py", "modified"),
        ("src/old.py", "deleted"),
        ("CLAUDE.md", "added"),
        ("new.py", "added"),
    ]
    assert project["instructions"] == [{"file": "AGENTS.md", "text": "Use tabs.\n"}]
    assert "data" in project["notice"] and project["note"] is None
    assert project["tree"] == ["AGENTS.md", "CLAUDE.md", "Makefile", "new.py", "src/", "src/a.py"]
    assert project["commands"] == {"test": ["make test"]}
    assert project["recent"]["commits"][0].startswith(
        served.home.git(root, "rev-parse", "--short", "HEAD").strip()
    )
    ran, edited = project["recent"]["activity"]
    assert ran.endswith("ran exit 3 (exit 3)") and edited.endswith("edited src/a.py")
    inner = opened(mcp, root / "src")
    assert [row["file"] for row in inner["instructions"]] == ["../AGENTS.md"]
    assert [row["path"] for row in inner["changed_files"]] == ["a.py", "old.py"]
    limited = served.limited_client(["read"], [root / "src"])
    assert opened(limited, root / "src")["instructions"] == []
    assert limited.call("herdr_inspect", project=str(root))["code"] == "outside_managed_roots"
    reader = served.limited_client(["read"])
    assert opened(reader, root)["recent"]["activity"][0].endswith("ran a command (exit 3)")


def test_uncommitted_work_comes_as_a_diff_only_if_all_of_it_fits(served, mcp):
    root = served.home.repository("begun", {"a": "1\n", "sub/b": "1\n", ".env": "k=1\n"})
    assert "diff" not in opened(mcp, root)
    fill(root, {"a": "staged\n", "sub/b": "unstaged\n", "new": "untracked\n", ".env": "k=secret\n"})
    served.home.git(root, "add", "a")
    diff = opened(mcp, root)["diff"]
    assert [line for line in diff.splitlines() if line[0] == "+" != line[1]] == [
        "+staged",
        "+unstaged",
        "+untracked",
    ]
    assert "+staged" not in opened(mcp, root / "sub")["diff"]
    fill(root, {"new": "line\n" * 600})
    assert "diff" not in opened(mcp, root)
    fill(root, {"new": "", ".git/info/exclude": "AGENTS.md\n", "AGENTS.md": "A rule.\n" * 2000})
    assert "diff" not in opened(mcp, root)


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        (
            {
                "package.json": '{"scripts": {"test:unit": "", "lint": "", "dev": "", "test;rm": ""}}',
                "yarn.lock": "",
            },
            {"test": ["yarn run test:unit"], "lint": ["yarn run lint"], "run": ["yarn run dev"]},
        ),
        (
            {"pyproject.toml": "[tool.pytest.ini_options]\n[tool.ruff]\n", "uv.lock": ""},
            {"test": ["uv run pytest"], "lint": ["uv run ruff check"]},
        ),
        (
            {"justfile": "build := 1\nfmt arg:\n  true\n", "go.mod": ""},
            {"test": ["go test ./..."], "lint": ["just fmt", "go vet ./..."], "build": ["go build ./..."]},
        ),
        ({"package.json": '{"scripts": ["test"]}', "pyproject.toml": "tool = 1", "Makefile": b"\0\1"}, {}),
        (
            {
                "package.json": "[" * 5000,
                "pyproject.toml": "[tool",
                "composer.json": "null",
                "AGENTS.md/x": "",
            },
            {},
        ),
    ],
)
def test_commands_are_those_that_the_files_declare(mcp, folder, files, commands):
    project = opened(mcp, fill(folder, files))
    assert (project["commands"], project["branch"], project["instructions"]) == (commands, None, [])


def test_instructions_never_come_from_a_secret_or_from_outside(served, mcp, folder):
    fill(served.home.path, {"private.md": "hunter2"})
    fill(folder, {".env": "hunter2"})
    (folder / "AGENTS.md").symlink_to(".env")
    (folder / "CLAUDE.md").symlink_to(served.home.path / "private.md")
    assert opened(mcp, folder)["instructions"] == []


def test_a_large_project_still_opens_in_about_8_kb_and_says_what_was_cut(served, mcp):
    rules = "".join(f'Rule "{n}" 世界\n' for n in range(3000))
    files = {f"pkg{n % 9}/module_{n}.py": "" for n in range(300)} | {
        "AGENTS.md": rules,
        "GEMINI.md": "Short.\n",
    }
    root = served.home.repository("large", files)
    fill(root, {name: "changed" for name in files if name.endswith(".py")})
    project = opened(mcp, root)
    assert json_size(project) < 8200
    assert len(project["changed_files"]) + project["more_changed_files"] == 300
    assert "pkg8/ (33 entries)" in project["tree"]
    long, short = project["instructions"]
    assert short == {"file": "GEMINI.md", "text": "Short.\n"}
    rest = mcp.ok("herdr_fs_read", path=str(root / long["file"]), start_line=long["next_start_line"])
    assert rules.startswith(long["text"] + rest["content"])


def test_a_project_must_be_a_served_folder(served, mcp, folder):
    fill(folder, {"file": "", ".ssh/key": ""})
    for name, code in (("file", "not_a_directory"), ("none", "not_found"), (".ssh", "secret_path_denied")):
        assert mcp.call("herdr_inspect", project=str(folder / name))["code"] == code
    assert mcp.call("herdr_inspect", project="/")["code"] == "outside_managed_roots"
    assert opened(mcp, "code")["root"] == opened(mcp, ".")["root"] == str(served.root)


def test_a_note_outlives_the_runtime_and_obeys_the_owners_limits(home):
    root = fill(home.path / "plain", {"sub/a": ""})
    with ServedRuntime(home, root) as runtime:
        assert write_note(runtime.mcp, root=str(root), text="First")["ok"]
        assert write_note(runtime.mcp, text="Next: 世界\n")["ok"]
        assert write_note(runtime.mcp, text="x" * 9000)["code"] == "invalid_params"
        assert write_note(runtime.mcp, root="/", text="x")["code"] == "outside_managed_roots"
        reader = runtime.limited_client(["read"])
        assert write_note(reader, text="x")["code"] == "insufficient_scope"
        limited = runtime.limited_client(["read", "write"], [root / "sub"])
        assert opened(limited, root / "sub")["note"] is None
        assert write_note(limited, text="Inner")["ok"]
        assert opened(limited, root / "sub")["note"]["text"] == "Inner"
        assert write_note(limited, text="")["ok"]
    assert [path.name for path in root.rglob("*")] == ["sub", "a"]
    with ServedRuntime(home, root, env={"HERDR_MCP_READONLY": "1"}) as runtime:
        assert write_note(runtime.mcp, text="x")["code"] == "readonly_mode"
        assert opened(runtime.mcp, root)["note"]["text"] == "Next: 世界\n"
        assert opened(runtime.mcp, root / "sub")["note"]["root"] == str(root)
        (stored,) = (home.config / "notes").iterdir()
        stored.write_text("{")
        assert "damaged" in str(runtime.mcp.ok("herdr_inspect", project=str(root))["warnings"])


def test_long_lists_of_roots_and_methods_are_cut_to_fit_and_say_so(home):
    roots = [fill(home.path / (f"{n:03}" + '"' * 200), {"a": ""}) for n in range(80)]
    with ServedRuntime(home, *roots) as runtime:
        overview = runtime.mcp.call("herdr_inspect", project=str(roots[0]))
        assert json_size(overview) <= RESULT_BYTES and overview["truncated"]
        assert len(overview["roots"]) + overview["omitted"]["roots"] == 80
        assert len(runtime.mcp.ok("herdr_inspect", max_bytes=100_000)["roots"]) == 80
        whole = runtime.mcp.ok("herdr_methods", query="herdr_mcp")["methods"]
        brief = runtime.mcp.ok("herdr_methods", query="herdr_mcp", max_bytes=json_size(whole) - 1)
        assert brief["truncated"] and [row["method"] for row in brief["methods"]] == [
            row["method"] for row in whole
        ]
