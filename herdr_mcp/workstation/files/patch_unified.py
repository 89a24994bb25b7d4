"""Reading a unified diff, as Git and diff print it and as models write it, with wrong counts or none."""

import codecs
import os
import re

from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.patch_model import FilePatch, Hunk, invalid_patch

_GIT_FIELD = re.compile(
    r"(old mode|new mode|new file mode|deleted file mode|(?:rename|copy) (?:from|to)|index"
    r"|(?:dis)?similarity index) (.*)"
)
_QUOTED = r'"(?:[^"\\]|\\[0-3][0-7]{2}|\\[abtnvfr"\\])*"'
_MODE_FIELDS = ("new mode", "new file mode", "index")
_NO_FILE = "/dev/null"
_AFTER_A_HUNK = re.compile(r"```|~~~|diff |Index: |Only in |\*\*\* End |(EOF|PATCH|</patch>|</diff>)$")
_EPOCH = re.compile(r"\t(1970-01-01|1969-12-31) ")  # how `diff -N` marks a file that isn't there


def parse_unified(lines: list[str], index: int) -> list[FilePatch]:
    files = []
    while index < len(lines):
        line = lines[index]
        if line.startswith("diff --git ") or _starts_file(lines, index):
            file, index = _parse_file(lines, index)
            files.append(file)
        elif line.startswith(("Binary files ", "GIT binary patch")):
            raise invalid_patch(index, "a binary change can't be applied.")
        elif line.startswith("@@") or (line.startswith(("+", "-")) and line.strip("- ")):
            raise invalid_patch(
                index, "this is outside any hunk. In one, each line starts with a space, + or -."
            )
        else:
            index += 1
    return files


def _starts_file(lines: list[str], index: int) -> bool:
    return [line[:4] for line in lines[index : index + 2]] == ["--- ", "+++ "]


def _parse_file(lines: list[str], index: int) -> tuple[FilePatch, int]:
    start = index
    fields: dict[str, str] = {}
    old = new = ""
    if lines[index].startswith("diff --git "):
        old, new = _git_names(lines[index].removeprefix("diff --git "))
        index += 1
        while index < len(lines) and (found := _GIT_FIELD.match(lines[index])):
            fields[found[1]] = found[2]
            index += 1
    if _starts_file(lines, index):
        old, new = (_NO_FILE if _EPOCH.search(line) else _name(line[4:]) for line in lines[index : index + 2])
        index += 2
    if any(fields.get(key, "").rpartition(" ")[2] in ("120000", "160000") for key in _MODE_FIELDS):
        raise invalid_patch(start, "a patch can't create or change a symlink or a submodule.")
    file = _file_patch(*_without_prefixes(old, new), fields)
    while index < len(lines) and lines[index].startswith("@@"):
        hunk, index = _parse_hunk(lines, index)
        file.hunks.append(hunk)
    changes = file.hunks or file.destination or file.executable is not None or file.action != "update"
    is_binary = index < len(lines) and lines[index].startswith(("Binary files ", "GIT binary patch"))
    if is_binary and file.action == "delete" and lines[index].startswith("Binary"):
        index += 1
    elif not is_binary and (not changes or file.path in ("", _NO_FILE)):
        raise invalid_patch(
            start, "expected `--- a/PATH`, `+++ b/PATH` and then a hunk that starts with `@@`."
        )
    return file, index


def _file_patch(old: str, new: str, fields: dict[str, str]) -> FilePatch:
    mode = fields.get("new mode") or fields.get("new file mode")
    executable = None if mode is None else mode.endswith("755")
    for kind, action in (("rename", "update"), ("copy", "copy")):
        if f"{kind} from" in fields and f"{kind} to" in fields:
            source, destination = _name(fields[f"{kind} from"]), _name(fields[f"{kind} to"])
            return FilePatch(action, source, destination, executable=executable)
    if old == _NO_FILE or "new file mode" in fields:
        return FilePatch("add", new, executable=executable)
    if new == _NO_FILE or "deleted file mode" in fields:
        return FilePatch("delete", old)
    # Two names are a backup and its file, as in `diff -u a.py.orig a.py`. Only Git's header renames.
    return FilePatch("update", old if new == f"{old}.new" else new, executable=executable)


def _without_prefixes(old: str, new: str) -> tuple[str, str]:
    for first, second in (("a/", "b/"), ("i/", "w/"), ("c/", "w/"), ("c/", "i/")):
        if old.startswith(first) and new.startswith(second):
            return old[2:], new[2:]
    if _NO_FILE in (old, new):
        return old.removeprefix("a/"), new.removeprefix("b/")
    return old, new


def _git_names(both: str) -> tuple[str, str]:
    """Split Git's header in the middle, since the two names are the same unless other lines give them."""
    middle = len(both) // 2
    return _name(both[:middle]), _name(both[middle + 1 :])


def _name(text: str) -> str:
    if quoted := re.match(_QUOTED, text):
        raw = codecs.decode(quoted[0][1:-1].encode(), "unicode_escape").encode("latin-1")
        return show_name(os.fsdecode(raw))
    return text.split("\t")[0] if "\t" in text else text.rstrip()


def _parse_hunk(lines: list[str], index: int) -> tuple[Hunk, int]:
    hunk = Hunk()
    counts = hunk.read_header(lines[index])
    while hunk.anchors and lines[index + 1 : index + 2] and lines[index + 1].startswith("@@"):
        index += 1
        counts = hunk.read_header(lines[index])
    start = index
    old_left, new_left = counts or (0, 0)
    blanks = 0  # an empty line is context that lost its space, unless the hunk ends there
    for index in range(start + 1, len(lines) + 1):
        line = lines[index] if index < len(lines) else "@@"
        counted = old_left > 0 and new_left > 0
        if _starts_file(lines, index) and (not counted or _has_own_hunk(lines, index, old_left, new_left)):
            break
        if line == "-- " and counts and old_left == 0:  # the signature of `git format-patch`
            break
        if not line:
            blanks += 1
        elif line[0] == "\\" and hunk.lines:
            hunk.final_newline = hunk.lines[-1][0] == "-" and hunk.final_newline is not False
            hunk.at_end = True
        elif line[0] in " +-":
            hunk.lines += [*[(" ", "")] * blanks, (line[0], line[1:])]
            old_left -= blanks + (line[0] != "+")
            new_left -= blanks + (line[0] != "-")
            blanks = 0
        elif _ends_hunk(line, (old_left, new_left) if counts else None, blanks):
            break
        else:
            raise invalid_patch(index, "this seems part of the hunk, but starts with no space, + or -.")
    if not hunk.lines:
        raise invalid_patch(start, "this hunk is empty.")
    return hunk, index


def _ends_hunk(line: str, left: tuple[int, int] | None, blanks: int) -> bool:
    """Tell what follows a hunk from one of its lines that lacks its sign, by the counts that are `left`."""
    if line.startswith(("@@", "diff --git ", "Binary files ")) or left == (0, 0):
        return True
    if left == (0, blanks + 1):  # the header counts just this line as added
        return False
    return bool(_AFTER_A_HUNK.match(line)) or (blanks > 0 and max(left or (0,)) <= 0)


def _has_own_hunk(lines: list[str], index: int, old_left: int, new_left: int) -> bool:
    """Tell a file's `--- x` and `+++ y` from the removal of `-- x` and the addition of `++ y`."""
    following = lines[index + 2] if index + 2 < len(lines) else ""
    names_a_file = lines[index].startswith(("--- a/", f"--- {_NO_FILE}")) or (old_left, new_left) != (1, 1)
    return following.startswith("@@") and names_a_file
