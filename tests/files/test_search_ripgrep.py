"""`rg` makes a search quick, and never changes what it finds."""

import os
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.workstation.search import matching
from herdr_mcp.workstation.search.matching import Search, search
from herdr_mcp.workstation.search.tree import Tree
from tests.support.home import missing
from tests.support.trees import fill

PIECES = ["abc", "ABC", "bcd_1", "a", " ", ".", "(", "<", "&", "{2, 3}", "\t", "é"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
SYNTAX = [
    *("abc", "bcd", " ", "é", ".", "^", "$", r"\A", r"\Z", r"\b", r"\w+", r"\s", r"\S", r"\<", r"\(", r"\ "),
    *("(abc|bcd_)", "(abc)?", "(?!bcd)", "[^a]", "[a&&b]", "[[a]", "a{2, 3}", "a{,2}", "(?x:a [ ])", "a++"),
]
REGEX = st.lists(st.sampled_from(SYNTAX), min_size=1, max_size=3).map("".join)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    shutil.which("rg") or missing("rg")
    return tmp_path_factory.mktemp("search").resolve()


@pytest.fixture
def files_read(scratch, monkeypatch):
    """The files that Python itself had to read."""
    read, matches_in = [], matching.matches_in
    monkeypatch.setattr(
        matching, "matches_in", lambda path, *rest: read.append(path) or matches_in(path, *rest)
    )
    return read


def run(folder, pattern, **more):
    return search(Search(str(folder), str(folder), pattern, **more), Tree(Secrets("/nowhere")))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@settings(max_examples=120)
@given(st.lists(TEXT, min_size=8, max_size=8), REGEX, st.booleans(), st.sampled_from(["\n", "\r\n"]))
def test_a_regex_finds_the_lines_that_python_would(scratch, lines, regex, any_case, ending):
    fill(scratch, {str(number): f"{line}{ending}" for number, line in enumerate(lines)})
    found = run(scratch, regex, regex=True, case_insensitive=any_case)["matches"]
    matches = re.compile(regex, re.IGNORECASE * any_case).search
    assert [(match["file"], match["content"]) for match in found] == [
        (str(number), line) for number, line in enumerate(lines) if matches(line)
    ]


@pytest.mark.parametrize(
    "more",
    [
        {"pattern": "needle 42"},
        {"pattern": "NEEDLE", "case_insensitive": True},
        {"pattern": r"^\w{6} \d\d$", "regex": True},
        {"pattern": "needle", "glob": "*.{txt,md}"},
    ],
)
def test_python_reads_only_the_files_that_match(tmp_path, files_read, more):
    names = ["a/b.txt", "a-b.txt", "a.txt", "a/b/c.txt", "new\nline.txt", "é.txt", "\udce9.txt", "z/.txt"]
    fill(tmp_path, dict.fromkeys(names, "hay\n") | {"m.txt": "needle 42\n", ".env": "needle 42\n"})
    assert run(tmp_path, **more)["files_searched"] == len(names) + 1
    assert [path for path in files_read if "\udce9" not in path] == [f"{tmp_path}/m.txt"]


def test_a_pattern_that_only_python_knows_is_searched_for_in_every_file(tmp_path, files_read):
    fill(tmp_path, {"a": "price: 10\n", "b": "count: 10\n"})
    assert [match["file"] for match in run(tmp_path, r"(?<=price: )\d+", regex=True)["matches"]] == ["a"]
    assert len(files_read) == 2


@pytest.mark.parametrize(
    "data", [b"caf\xe9\n", b"\xb0\xa1\n", b"a\xe4\xba b", b"\xc2\xb0\xb0\xa1", b"\xf0\xa1\xa1"]
)
def test_a_file_that_is_not_utf8_is_left_to_python_when_the_pattern_is_not_ascii(tmp_path, files_read, data):
    fill(tmp_path, {"legacy": data, "modern": "é 世界 🙂\n"})
    run(tmp_path, "ñ")
    assert files_read == [f"{tmp_path}/legacy"]


def test_lines_that_end_with_a_bare_carriage_return_have_a_start_and_an_end(tmp_path, scratch):
    fill(tmp_path, {"a": "one\rtwo\rthree\r"})
    assert [match["line"] for match in run(tmp_path, "^two$", regex=True)["matches"]] == [2]


@pytest.mark.parametrize("piece", [1, 7, 40])
def test_what_rg_says_may_arrive_in_pieces_of_any_size(tmp_path, files_read, monkeypatch, piece):
    quiet = ["a/b.txt", "a/b/c.txt", "a-b.txt", "a.txt", "new\nline.txt", "z/y.txt", "é.txt"]
    to_read = {"a/a.bin": b"\0\1", "a/m.txt": "needle\n", "b.bin": b"\0\1", "ü.bin": b"\0\1"}
    fill(tmp_path, dict.fromkeys(quiet, "hay\n") | to_read)
    read = os.read
    monkeypatch.setattr(os, "read", lambda descriptor, size: read(descriptor, min(size, piece)))
    result = run(tmp_path, "needle")
    assert (result["files_searched"], result["skipped"]) == (len(quiet) + 1, {"binary": 3})
    assert files_read == [f"{tmp_path}/{name}" for name in to_read]
