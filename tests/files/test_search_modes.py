"""`output: "files"`, `depth`, and the size of a page."""

from herdr_mcp.contract.budget import RESULT_BYTES, json_size
from tests.support.trees import fill


def pages(mcp, tool, **arguments):
    found = [mcp.call(tool, **arguments)]
    while "next_offset" in found[-1]:
        found.append(mcp.call(tool, **arguments, offset=found[-1]["next_offset"]))
    return found


def test_files_gives_a_count_for_each_file_and_totals_on_every_page(mcp, folder):
    fill(folder, {"a": "hit hit\nhit\n", "b": "miss\n", "c/d": "hit\n" * 70, "e": "hit", ".env": "hit"})
    found = pages(
        mcp, "herdr_fs_grep", root=str(folder), pattern="hit", output="files", max_matches=2, context=1
    )
    assert [page["files"] for page in found] == [
        [{"file": "a", "count": 2}, {"file": "c/d", "count": 70}],
        [{"file": "e", "count": 1}],
    ]
    assert {(page["total"], page["total_files"], "matches" in page) for page in found} == {(73, 3, False)}
    none = mcp.ok("herdr_fs_grep", root=str(folder / "b"), pattern="hit", output="files")
    assert (none["files"], none["total"]) == ([], 0)
    assert (
        mcp.call("herdr_fs_grep", root=str(folder), pattern="hit", output="names")["code"] == "invalid_params"
    )


def test_depth_lists_that_many_levels_and_respects_ignore_files(mcp, folder):
    fill(folder, {".gitignore": "*.log\n", "a/b/c/d": "", "a/e": "", "f.log": ""})

    def names(**more):
        return [entry["name"] for entry in mcp.ok("herdr_fs_list", path=str(folder), **more)["entries"]]

    assert names(depth=1) == [".gitignore", "a"]
    assert names(depth=2) == names(depth=2, recursive=True) == [".gitignore", "a", "a/b", "a/e"]
    assert names(depth=9) == names(recursive=True)
    assert "greater depth, a/b/c/d" in mcp.ok("herdr_fs_list", path=str(folder), depth=2, glob="d")["hint"]
    for bad in (-1, 1.5, "deep", 10**9):
        assert mcp.call("herdr_fs_list", path=str(folder), depth=bad)["code"] == "invalid_params"


def test_with_no_limit_given_each_page_fits_the_client(mcp, folder):
    names = [f"{n:03}" + '"' * 200 for n in range(150)]
    fill(
        folder,
        dict.fromkeys(names, "hit" + "\\" * 300)
        | {"wide": ("\x1b" * 400 + "\n") * 20 + "end\n" + ("世" * 400 + "\n") * 20},
    )
    listing = pages(mcp, "herdr_fs_list", path=str(folder))
    search = pages(mcp, "herdr_fs_grep", root=str(folder), pattern="hit")
    (context,) = pages(mcp, "herdr_fs_grep", root=str(folder), pattern="end", context=20)
    assert max(map(json_size, [*listing, *search, context])) <= RESULT_BYTES
    assert [entry["name"] for page in listing for entry in page["entries"]] == [*names, "wide"]
    assert [match["file"] for page in search for match in page["matches"]] == names
    assert context["matches"][0]["context_cut"]
    assert len(mcp.ok("herdr_fs_list", path=str(folder), max_entries=200)["entries"]) == 151


def test_a_symbol_is_read_from_the_one_file_in_a_folder_that_defines_it(mcp, folder):
    job = "class Job:\n    def run(self):\n        return parse()\n"
    fill(folder, {"a/job.py": job, "b.py": "\ndef parse():\n    pass\n", "c.js": "function run() {}\n"})
    fill(folder, {"notes.md": "# parse\n", ".gitignore": "out/\n", "out/b.py": "def parse(): 1\n"})
    fill(folder, {".secrets/k.py": "def key(): 1\n"})

    def read(symbol):
        return mcp.call("herdr_fs_read", path=str(folder), symbol=symbol)

    assert (read("parse")["path"], read("parse")["content"]) == (f"{folder}/b.py", "def parse():\n    pass\n")
    assert read("Job.run")["content"] == job.partition("\n")[2]
    assert read("run")["places"] == [
        {"path": f"{folder}/a/job.py", "line": 2},
        {"path": f"{folder}/c.js", "line": 1},
    ]
    assert [read(symbol)["code"] for symbol in ("pars", "key", "()")] == ["not_found"] * 2 + [
        "invalid_params"
    ]
