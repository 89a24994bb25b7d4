"""What makes a search quick never changes what it finds."""

import os
import re
import shutil
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.workstation.search.matching import Search, search
from herdr_mcp.workstation.search.pattern import Clues
from herdr_mcp.workstation.search.sieve import Sieve
from herdr_mcp.workstation.search.tree import Tree
from herdr_mcp.workstation.search.vocabulary import could_hold, traces_of, vocabulary_of
from tests.support.home import missing, until
from tests.support.runtime import ServedRuntime
from tests.support.trees import fill

PIECES = ["abc", "ABCD", "bcd_1", "a", " ", "  ", ".", "(", "\t", "\f", "é"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
REGEX = st.lists(
    st.sampled_from(
        ["abc", "bcd", "ABC", " ", r"\w+", "^", "$", r"\b", "(abc|bcd_)", "(abc)?", "(?!bcd)", "é"]
    ),
    min_size=1,
    max_size=4,
).map("".join)


@settings(max_examples=300)
@given(st.binary(max_size=8), TEXT.filter(lambda text: text and text.isascii()), TEXT, st.booleans())
def test_a_vocabulary_never_rules_out_a_file_that_has_the_clue(before, clue, after, any_case):
    word = (clue.lower() if any_case else clue).encode()
    vocabulary = vocabulary_of(before + clue.encode() + after.encode())
    assert could_hold(vocabulary, traces_of(Clues((b"absent", word), any_case)))
    if not (before.isascii() and after.isascii()):
        assert could_hold(vocabulary, traces_of(Clues((), any_case)))


def test_a_vocabulary_rules_out_a_phrase_whose_words_are_only_apart():
    vocabulary = vocabulary_of(b"def open(self):\n    self.file.close()\n")
    assert not could_hold(vocabulary, traces_of(Clues((b"def close(",), False)))
    assert could_hold(vocabulary, traces_of(Clues((b"  self.file",), False)))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("search").resolve()


@settings(max_examples=300)
@given(st.lists(TEXT, min_size=1, max_size=6), REGEX, st.booleans())
def test_a_regex_finds_the_lines_that_trying_each_line_would(scratch, lines, regex, any_case):
    root = str(fill(scratch, {"a": "".join(f"{line}\n" for line in lines)}))
    request = Search(root, root, regex, True, any_case, None, 0, 50, 65536, 0)
    found = search(request, Tree(Secrets(f"{root}/settings")), Sieve())["matches"]
    matches = re.compile(regex, re.IGNORECASE * any_case).search
    assert [(match["line"], match["content"]) for match in found] == [
        (number, line) for number, line in enumerate(lines, 1) if matches(line)
    ]


def test_a_tree_that_has_been_learnt_gives_the_same_results_unread_and_shows_every_change(home):
    rg = shutil.which("rg") or missing("rg")
    root = fill(home.path / "plain", {f"many/{n}.txt": f"nothing{n} here\n" for n in range(400)})
    codecs = ("cp1252", "utf-16", "utf-8")
    fill(root, {f"{codec}.txt": "def Größe(self): needle\n".encode(codec) for codec in codecs})
    fill(root, {"blob": b"\0\1needle", "quiet.txt": "thread\n"})
    programs, runs = home.base / "bin", home.path / "runs"
    (fill(programs, {"rg": f'#!/bin/sh\necho >> {runs}; exec {rg} "$@"\n'}) / "rg").chmod(0o755)
    until(lambda: time.time() > (root / "quiet.txt").stat().st_ctime + 2.1)
    with ServedRuntime(home, root) as runtime:

        def grep(pattern, **more):
            return runtime.mcp.ok("herdr_fs_grep", root=str(root), pattern=pattern, **more)

        def all_kinds():
            patterns = ("needle", "ö", "e(self): n", "nothing39", "(")
            return [*map(grep, patterns), grep(r"(absent|NEEDLE)$", regex=True, case_insensitive=True)]

        def needs_no_rg():
            runs.write_text("")
            grep("needle")
            time.sleep(0.05)  # it learns only between searches
            return not runs.read_text()

        unlearnt = grep("needle")
        assert runs.exists()
        until(needs_no_rg, "the tree to be learnt")
        learnt = all_kinds()
        assert learnt[0] == unlearnt
        assert [len(result["matches"]) for result in learnt] == [3, 3, 3, 11, 3, 3]

        old = (root / "quiet.txt").stat()
        (root / "quiet.txt").write_text("needle\n")
        os.utime(root / "quiet.txt", ns=(old.st_atime_ns, old.st_mtime_ns))
        (root / "utf-8.txt").replace(root / "many/399.txt")
        files = [match["file"] for match in grep("needle")["matches"]]
        assert files == ["cp1252.txt", "many/399.txt", "quiet.txt", "utf-16.txt"]
