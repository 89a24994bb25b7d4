"""Outlines, reading one definition, and the syntax errors that a change introduces."""

import pytest

from herdr_mcp.contract.budget import RESULT_BYTES, json_size
from tests.support.trees import envelope, fill

SOURCES = {
    "a.py": """\
LIMIT = 3
TABLE = {
    "é": 1,
}

# Runs things.
@register
class Job:
    name: str

    @property
    def state(self): ...
    @state.setter
    def state(self, value): ...

    async def run(self):
        local = [
        ]

class Other:
    def run(self): ...
""",
    "a.js": """\
export default function main() { const x = {
} }
export const add = (a, b) => {
  return a + b
}
class Queue extends Base {
  #size = 0
  push(item) {}
  onDone = () => {}
}
exports.stop = function () {}
const api = {
  get() {}, put: () => 1, size: 2,
}
""",
    "a.tsx": """\
interface Props { size: number }
type Id = string
enum Mode { On }
export abstract class View<T> {
  @bound
  draw(): void {}
}
namespace Util { export function id() {} }
export const App = (p: Props) => <div />
""",
    "a.go": """\
package a

// Server serves.
type Server[T any] struct {
	port int
}
type Runner interface { Run() }

func (s *Server[T]) Run() { var x = 1 }
func New() {}
""",
    "a.rs": """\
/// A point.
#[derive(Debug)]
pub struct Point<T> { x: T }
impl<T> Shape for Point<T> {
    fn area(&self) -> f64 { 0.0 }
}
trait Shape { fn area(&self) -> f64; }
mod tests { fn check() {} }
macro_rules! twice { () => {} }
""",
    "A.java": """\
/** Docs. */
public class A {
    private int size = 0;
    A() {}
    @Override
    void put(int x) {}
    void put(String x) {}
    record Pair(int a) {}
}
""",
    "a.c": """\
#define MAX(a, b) a
struct point { int x; };
typedef struct {
    int y;
} size;
static char *name(struct point *p);
static char *name(struct point *p)
{
    struct point q;
}
""",
    "a.cpp": """\
namespace app {
template <typename T>
class Box {
  int size;
  T &get();
  ~Box() {}
};
int &Box::get() {}
bool operator==(A a, A b) {}
}
""",
    "a.md": """\
---
title: x
---
# Guide
```sh
# no heading
```
## Set-up v1.2
text

Usage
-----
# End
""",
}
OUTLINES = {
    "a.py": "variable TABLE 2-4, class Job 7-18, method state 11-12, method state 13-14, method run 16-18, "
    "class Other 20-21, method run 21-21",
    "a.js": "function main 1-2, function add 3-5, class Queue 6-10, method push 8-8, method onDone 9-9, "
    "function exports.stop 11-11, variable api 12-14, method get 13-13, function put 13-13",
    "a.tsx": "interface Props 1-1, type Id 2-2, enum Mode 3-3, class View 4-7, method draw 5-6, "
    "module Util 8-8, function id 8-8, function App 9-9",
    "a.go": "struct Server 4-6, interface Runner 7-7, method Run 7-7, method Run 9-9, function New 10-10",
    "a.rs": "struct Point 2-3, impl Point 4-6, method area 5-5, trait Shape 7-7, method area 7-7, "
    "module tests 8-8, function check 8-8, macro twice 9-9",
    "A.java": "class A 2-9, method A 4-4, method put 5-6, method put 7-7, class Pair 8-8",
    "a.c": "macro MAX 1-1, struct point 2-2, type size 3-5, prototype name 6-6, function name 7-10",
    "a.cpp": "module app 1-10, class Box 2-7, prototype get 5-5, method ~Box 6-6, function Box::get 8-8, "
    "function operator== 9-9",
    "a.md": "heading Guide 4-12, heading Set-up v1.2 8-10, heading Usage 11-12, heading End 13-13",
}


def read(mcp, folder, name, content=None, **more):
    return mcp.call("herdr_fs_read", path=str(fill(folder, {name: content or SOURCES[name]}) / name), **more)


@pytest.mark.parametrize("name", SOURCES)
def test_an_outline_lists_the_definitions_with_their_lines(mcp, folder, name):
    for content in (SOURCES[name], SOURCES[name].replace("\n", "\r\n").encode("utf-16")):
        outline = read(mcp, folder, name, content, outline=True)["outline"]
        assert (
            ", ".join("{kind} {name} {line}-{end_line}".format(**each) for each in outline) == OUTLINES[name]
        )


@pytest.mark.parametrize(
    ("name", "symbol", "first", "last"),
    [
        *(("a.py", "Job", 6, 18), ("a.py", "Other.run", 21, 21), ("a.py", "state", 11, 14)),
        *(("a.py", "LIMIT", 1, 1), ("a.js", "stop", 11, 11), ("a.js", "Queue#push", 8, 8)),
        *(("a.go", "Server", 3, 6), ("a.go", "Server.Run", 9, 9), ("a.rs", "Point", 1, 3)),
        *(("a.rs", "Point::area", 5, 5), ("A.java", "A", 1, 9), ("A.java", "put()", 5, 7)),
        *(("a.c", "name", 7, 10), ("a.cpp", "Box::get", 8, 8), ("a.md", "## set-up v1.2", 8, 10)),
    ],
)
def test_a_symbol_reads_as_its_definition_with_the_comment_above(mcp, folder, name, symbol, first, last):
    page = read(mcp, folder, name, symbol=symbol)
    assert page["content"] == "".join(SOURCES[name].splitlines(keepends=True)[first - 1 : last])
    assert (page["lines"]["start"], page["truncated"], page["next_start_line"]) == (first, False, None)
    assert page["sha256"] == read(mcp, folder, name)["sha256"]


def test_a_symbol_that_is_unclear_or_absent_says_what_there_is(mcp, folder):
    twice = read(mcp, folder, "a.py", symbol="run")
    assert (twice["code"], [each["name"] for each in twice["outline"]]) == (
        "ambiguous_match",
        ["Job.run", "Other.run"],
    )
    absent = read(mcp, folder, "a.py", symbol="Jobs")
    assert (absent["code"], absent["similar"]) == ("not_found", ["Job"])
    assert read(mcp, folder, "a.py", symbol="Job", outline=True)["code"] == "invalid_params"
    assert read(mcp, folder, "a.txt", "text", outline=True)["code"] == "invalid_params"
    assert read(mcp, folder, "b.c", b"\0\1\2", outline=True)["code"] == "binary_file"
    assert read(mcp, folder, "b.js", "[" * 20_000, outline=True)["outline"] == []


def test_a_long_outline_or_definition_comes_in_pages(mcp, folder):
    text = "class A:\n" + "".join(f"    def method_{n}(self): ...\n" for n in range(900))
    for more, field, whole in [({"outline": True}, "outline", 901), ({"symbol": "A"}, "content", len(text))]:
        start, sizes = 1, []
        while start:
            page = read(mcp, folder, "a.py", text, start_line=start, **more)
            assert json_size(page) <= RESULT_BYTES
            start, sizes = page.get("next_start_line"), [*sizes, len(page[field])]
        assert (len(sizes) > 1, sum(sizes)) == (True, whole)


@pytest.mark.parametrize(
    ("name", "old", "new", "line"),
    [
        ("a.py", "class Other:", "class Other", 20),
        ("a.py", "        local", "   local", 17),
        ("a.js", "a + b", "a + (b", 4),
        ("a.tsx", "<div />", "<div", 9),
        ("a.go", "New() {}", "New( {}", 10),
        ("a.rs", "0.0 }", "0.0 + }", 5),
        ("A.java", "size = 0;", "size = 0", 3),
        ("a.c", "point q;", "point q", 9),
        ("a.cpp", "int size;", "int size(;", 4),
        ("a.json", "1,", "1", 3),
        ("a.toml", "= 2", "= two", 2),
    ],
)
def test_an_edit_warns_of_the_syntax_error_it_introduces(mcp, folder, name, old, new, line):
    others = {"a.json": '{ // note\n"a": 1,\n"b": "//"}\n', "a.toml": "a = 1\nb = 2\n"}
    path = str(folder / name)
    assert "syntax_errors" not in mcp.ok("herdr_fs_write", path=path, content=(SOURCES | others)[name])
    broken = mcp.ok("herdr_fs_edit", path=path, old_string=old, new_string=new)
    assert broken["syntax_errors"][0]["line"] == line
    assert new in (folder / name).read_text()
    shifted = "\n\n" + (folder / name).read_text()
    assert "syntax_errors" not in mcp.ok("herdr_fs_write", path=path, content=shifted, overwrite=True)


def test_a_patch_names_the_files_it_breaks_and_not_those_that_were_broken(mcp, folder):
    fill(folder, {"old.py": "def f(:\n    pass\n", "both.py": "x = = 1\n\ndef g():\n    pass\n"})
    patch = envelope(
        *("*** Update File: old.py", "*** Move to: moved.py", "*** Add File: sub/new.py", "+ok = 1", "+if"),
        *("*** Update File: both.py", "-def g():", "+def g(:"),
    )
    errors = mcp.ok("herdr_fs_patch", root=str(folder), patch=patch)["syntax_errors"]
    assert sorted((error["path"], error["line"]) for error in errors) == [("both.py", 3), ("sub/new.py", 2)]
