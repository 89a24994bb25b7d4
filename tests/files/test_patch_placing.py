"""A patch gives the file that it means, or is refused."""

import random
from collections import Counter

import pytest

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.files.document import Document
from herdr_mcp.workstation.files.hunks import apply_hunks
from herdr_mcp.workstation.files.patch_text import parse_patch
from tests.support.trees import envelope, fill, picture

GO = "class A:\n    def go():\n        pass\nclass B:\n    def go():\n        pass\n"


def abc(a=0, b=0, c=0):
    return f"def a():\n    return {a}\n\ndef b():\n    return {b}\n\ndef c():\n    return {c}\n"


def returns(value):
    return f"-    return 0\n+    return {value}"


def update(*lines):
    return envelope("*** Update File: f", *lines)


def unified(*lines):
    return "\n".join(["--- a/f", "+++ b/f", *lines, ""])


def applied(before, patch):
    """The new text, or the code of the refusal."""
    try:
        (file,) = parse_patch(patch)
        return apply_hunks(Document("f", before), file.hunks)
    except ToolError as error:
        return error.code


@pytest.mark.parametrize("form", [update, unified])
@pytest.mark.parametrize(
    ("before", "lines", "after"),
    [
        (abc(), ["@@ -5 +5 @@", returns(2), "@@ -2 +2 @@", returns(1)], abc(1, 2)),
        (abc(), ["@@ def b():", returns(2), "@@ def a():", returns(1)], abc(1, 2)),
        (abc(), ["@@", " def c():", returns(3), "@@", " def a():", returns(1)], abc(1, 0, 3)),
        (abc(), ["@@ def b():", "+    x"], abc().replace("b():\n", "b():\n    x\n")),
        (abc(), ["@@ def b(): @@", returns(2)], abc(0, 2)),
        (abc(), ["@@ -5 +5 @@ def a():", returns(2)], abc(0, 2)),
        (abc(), ["@@ -2 +2 @@ def c():", returns(3)], abc(0, 0, 3)),
        (abc(), ["@@ -x,y +x,y @@", " def b():", returns(2)], abc(0, 2)),
        (abc(), ["@@", "+end", "@@", " def a():", returns(1)], abc(1) + "end\n"),
        (abc(), ["@@ -11,2 +11,2 @@", " def a():", returns(1), "@@ -15 +15 @@", returns(2)], abc(1, 2)),
        (abc(), ["@@ def a():", returns(1), "@@ def a():", returns(2)], "no_match"),
        (abc(), ["@@ def d():", "+    x"], "no_match"),
        (abc(), ["@@ def ", returns(1)], "ambiguous_match"),
        (abc(), ["@@ -4 +4 @@", returns(1)], "ambiguous_match"),
        (abc(), ["@@", " def c():", returns(3), "@@", returns(1)], "ambiguous_match"),
        (abc(), ["@@", " def b():", "     return 0"], "invalid_patch"),
        (abc(), ["@@", " def b():", "@@", "+    x"], "invalid_patch"),
        (abc("0  "), ["@@ def a():", returns(1)], abc(1)),
        (GO, ["@@     def go():", "-        pass", "+        x"], "ambiguous_match"),
        (GO, ["@@     def go():", "+        x"], "ambiguous_match"),
        (GO, ["@@ class B:", "@@ def go():", "-        pass", "+        x"], GO[:-5] + "x\n"),
        ("def a():\n  x\n  y\n  x\n", ["@@ def a():", "-  x"], "ambiguous_match"),
        ("[a]\nx\n[b]\nx\n[c]\nx\n", ["@@ [b]", "-x"], "[a]\nx\n[b]\n[c]\nx\n"),
        ("x\n" * 1500 + "a:\n" + "x\n" * 1500, ["@@ a:", "-x"], "x\n" * 1500 + "a:\n" + "x\n" * 1499),
        ("x\n" * 1500, ["@@ -1400 +1400 @@", "-x", "+y"], "x\n" * 1399 + "y\n" + "x\n" * 100),
        ("x\n" * 1500, ["@@", "-x"], "ambiguous_match"),
        ("x\nmid\nx\n", ["@@ -2 +2 @@", "-x", "+y"], "ambiguous_match"),
        ("x\n" + "-\n" * 20 + "x\n", ["@@ -20 +20,0 @@", "-x"], "x\n" + "-\n" * 20),
        ("a\nb\n", ["@@ -80,0 +81 @@", "+c"], "no_match"),
        ("a\nb\n", ["@@ -2,0 +3 @@", "+c"], "a\nb\nc\n"),
        ("a\n", ["@@ -1 +1,3 @@", " a", "+{", "}"], "invalid_patch"),
        ("a\n", ["@@ -1 +1,4 @@", " a", "+{", "", "}"], "invalid_patch"),
        ("a\n", ["@@ -1 +1,3 @@", " a", "+```", "```"], "invalid_patch"),
        ("a\n", ["@@", " a", "+<p>", "</p>"], "invalid_patch"),
        ("a\n", ["@@", " a", "+{", "}"], "invalid_patch"),
        ("a\nb\nc\n", ["@@", "-a", "+A", " b", "@@", " b", "-c", "+C"], "A\nb\nC\n"),
        ("it’s – so\nx\n", ["@@", " it's - so", "-x", "+y"], "it’s – so\ny\n"),
        ("it’s – so\n", ["@@", "-it's - so", "+it's - not so"], "it’s – not so\n"),
        ("a – b\na - b\n", ["@@", "-a - b", "+c"], "a – b\nc\n"),
        ("a – b\na — b\n", ["@@", "-a - b", "+c"], "ambiguous_match"),
    ],
    ids=lambda _: "",
)
def test_a_hunk_lands_where_it_means_to_or_is_refused(form, before, lines, after):
    assert applied(before, form(*lines)) == after


def test_words_after_a_whole_diff_are_ignored():
    assert applied("a\n", unified("@@ -1 +1 @@", "-a", "+b", "That is all.")) == "b\n"
    assert applied("a\n", " " + unified("@@", "-a", "+b", "", "That is all.")) == "b\n"


@pytest.mark.parametrize(
    "text",
    [
        "*** Begin Patch ***\n*** Update File: f ***\n-a\n+b\n*** Add File: g ***\n+c\n*** End Patch ***\n",
        "*** Begin Patch\n *** Update File: f\n-a\n+b\n *** Add File: g\n+c\n *** End Patch\n",
        "*** Begin Patch\n*** Update File: f\n-a\n+b\n *** Add File: `g`\n+c\n*** End Patch",
        "  *** Begin Patch\n  *** Update File: f\n  -a\n  +b\n  *** Add File: g\n  +c\n  *** End Patch\n",
    ],
)
def test_markers_are_read_as_models_write_them(mcp, folder, text):
    mcp.ok("herdr_fs_patch", root=str(fill(folder, {"f": "a\n"})), patch=text)
    assert {name: data for name, (_, data) in picture(folder).items()} == {"f": b"b\n", "g": b"c\n"}


def test_a_marker_that_the_file_itself_holds_is_context(mcp, folder):
    fill(folder, {"f": "a\n*** Delete File: g\n", "g": "kept\n"})
    mcp.ok("herdr_fs_patch", root=str(folder), patch=update("-a", "+b", " *** Delete File: g"))
    assert [(folder / name).read_text() for name in "fg"] == ["b\n*** Delete File: g\n", "kept\n"]


def test_a_patch_that_puts_back_what_it_removes_says_so(mcp, folder):
    result = mcp.ok("herdr_fs_patch", root=str(fill(folder, {"f": "a\n"})), patch=update("-a", "+a"))
    assert result["affected_files"][0]["content_unchanged"]


def random_edit(rng):
    """A file full of repeated lines, and changes to it as (start, end, new lines), with lines between."""
    lines = []
    for number in range(rng.randint(2, 7)):
        lines.append(f"def {rng.choice(['go', f'f{number}', f'f{number}'])}():")
        lines += rng.choices(["    x = 1", "    return 0", "    }", ""], k=rng.randint(1, 5))
    changes, start = [], rng.randint(0, 5)
    while start < len(lines) and len(changes) < 4:
        end = min(start + rng.randint(0, 2), len(lines))
        changes.append((start, end, [f"new{start}", "}"][: rng.randint(end == start, 2)]))
        start = end + rng.randint(3, 8)
    return lines, changes


def damaged_patch(rng, lines, changes):
    """Write the changes with some damage. None if that made a sound patch for some other change."""
    style = rng.choice(["numbered", "shifted", "anchored", "bare"])
    form, shuffled = rng.choice([update, unified]), rng.random() < 0.5
    hunks = []
    for start, end, new in changes:
        first, last = max(start - rng.randint(0, 2), 0), min(end + rng.randint(0, 1), len(lines))
        old = lines[first:last]
        places = [at for at in range(len(lines) + 1) if lines[at : at + len(old)] == old]
        body = [f" {line}" for line in lines[first:start]] + [f"-{line}" for line in lines[start:end]]
        body += [f"+{line}" for line in new] + [f" {line}" for line in lines[end:last]]
        stated = max(first + (rng.randint(-3, 3) if style == "shifted" else 0), 0)
        header = f"@@ -{stated + bool(old)},{len(old)} +1,{len(old) + len(new) - end + start} @@"
        if style == "anchored" and old:
            header = "@@ " + next(line for line in reversed(lines[: first + 1]) if line.startswith("def"))
        elif style == "bare" and old:
            header = "@@"
        elif stated != first and (stated in places or (len(changes) > 1 and len(places) > 1)):
            return None  # the wrong number, or its neighbour's error, may name an identical place
        if rng.random() < 0.2:
            body = [line + " " if line[0] != "+" else line for line in body]
        hunks.append((header, body, len(places)))
    if shuffled:
        if style in ("anchored", "bare") and any(count > 1 for *_, count in hunks):
            reordered = rng.sample(hunks, len(hunks))
            if reordered != hunks and fits_in_order(lines, reordered):
                return None
            hunks = reordered
        else:
            rng.shuffle(hunks)
    if hunks[-1][1][-1] == "+}" and rng.random() < 0.5:
        hunks[-1][1][-1] = "}"
    return form(*(line for header, body, _ in hunks for line in (header, *body)))


def fits_in_order(lines, hunks):
    """Whether the hunks can be read top to bottom, under their anchors, as both formats ask."""
    start = 0
    for header, body, _ in hunks:
        old = [line[1:].rstrip() for line in body if line[0] != "+"]
        places = [at for at in range(start, len(lines)) if old and lines[at : at + len(old)] == old]
        if header.startswith("@@ def"):
            functions = {
                at: [line for line in lines[: at + 1] if line.startswith("def")][-1] for at in places
            }
            places = [at for at in places if functions[at] == header[3:]]
        if old and not places:
            return False
        start = places[0] if old else start
    return True


def test_a_damaged_or_shuffled_patch_gives_the_intended_file_or_a_refusal():
    rng, outcomes = random.Random(13), Counter()
    for _ in range(3000):
        lines, changes = random_edit(rng)
        if not changes or (patch := damaged_patch(rng, lines, changes)) is None:
            continue
        intended = list(lines)
        for start, end, new in reversed(changes):
            intended[start:end] = new
        before, after = ("".join(f"{line}\n" for line in text) for text in (lines, intended))
        result = applied(before, patch)
        assert result in (after, "no_match", "ambiguous_match", "invalid_patch"), f"{before}\n{patch}"
        outcomes[result == after] += 1
    assert outcomes[True] > 1000 and outcomes[False] > 300
