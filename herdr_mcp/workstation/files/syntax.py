"""The syntax errors that a change introduces. They are a warning, so nothing here refuses or fails."""

import json
import os
import re
import sys
import time
import tomllib
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from herdr_mcp.contract.results import Json
from herdr_mcp.policy.names import show_name
from herdr_mcp.workstation.files.encoding import detect_in, line_break, shown
from herdr_mcp.workstation.files.grammars import WITH_GRAMMAR, language_of, parse
from herdr_mcp.workstation.undo.steps import FileStep

_MAX_REPORTED = 5
_SECONDS = 2  # for all the files of one change
_MAX_BYTES = 512 * 1024  # Python's own parser can't be stopped, and holds up other calls
_JSON_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+")|//.*|/\*(?s:.*?)(?:\*/|\Z)')

warnings.filterwarnings(
    "ignore", module="<edited>"
)  # what the compiler thinks of users' code is not for our log


class _Error(NamedTuple):
    line: int
    message: str


def syntax_errors(steps: list[FileStep], base: str) -> list[Json]:
    """List the errors that the steps introduce. Each has its path from `base`, if that is a folder."""
    deadline = time.monotonic() + _SECONDS
    moved = {
        step.before.attributes.identity: step.before
        for step in steps
        if step.before and step.before.attributes
    }
    found: list[Json] = []
    for step in steps:
        language = language_of(step.path)
        if not step.after or step.after.is_symlink or not language or language == "markdown":
            continue
        before = step.before or (step.after.attributes and moved.get(step.after.attributes.identity))
        old, new = before.content if before else b"", step.after.content
        if len(found) >= _MAX_REPORTED or time.monotonic() > deadline:
            break
        where = {} if step.path == base else {"path": show_name(os.path.relpath(step.path, base))}
        with suppress(TimeoutError, RecursionError, MemoryError, ValueError):
            if max(len(old), len(new)) <= _MAX_BYTES:
                errors = _introduced(language, _text(old), _text(new), deadline)
                found += (where | error._asdict() for error in errors)
    return found[:_MAX_REPORTED]


def _introduced(language: str, old: str, new: str, deadline: float) -> list[_Error]:
    if language in ("python", "json", "toml"):  # these have exact parsers, which stop at the first error
        if (error := _first_error(language, new)) is None:
            return []
        if _first_error(language, old) is None:
            return [error]
    if language not in WITH_GRAMMAR or not (after := list(_all_errors(language, new, deadline))):
        return []
    before = list(_all_errors(language, old, deadline))
    old_lines, new_lines = old.split("\n"), new.split("\n")
    known = Counter(old_lines[error.line - 1].strip() for error in before)
    fresh = []
    for error in after:
        text = new_lines[error.line - 1].strip()
        known[text] -= 1
        if known[text] < 0 and not (error in before and len(after) <= len(before)):
            fresh.append(error)
    return fresh


def _text(data: bytes) -> str:
    encoding = detect_in(data)
    text = shown(encoding.decode(data)) if encoding else ""
    return text.replace(line_break(text), "\n")


def _first_error(language: str, text: str) -> _Error | None:
    try:
        if language == "python":
            compile(text, "<edited>", "exec", dont_inherit=True)
        elif language == "toml":
            tomllib.loads(text)
        elif text.strip():  # many programs allow comments in their .json files
            json.loads(_JSON_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text))
    except SyntaxError as error:
        return _Error(error.lineno or 1, f"{error.msg[:200]} (Python 3.{sys.version_info.minor})")
    except json.JSONDecodeError as error:
        return _Error(error.lineno, error.msg)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        return _Error(int(line[1]) if line else text.rstrip().count("\n") + 1, str(error)[:200])
    return None


def _all_errors(language: str, text: str, deadline: float) -> Iterator[_Error]:
    stack = [parse(language, text + "\n", deadline).root_node]  # some grammars need the last line ended
    last_line = text.count("\n") + 1
    while stack:
        node = stack.pop()
        line = min(node.start_point[0] + 1, last_line)
        if node.is_missing:
            yield _Error(line, f"missing {node.type}")
        elif inner := [child for child in reversed(node.children) if child.has_error]:
            stack += inner
        elif node.has_error:
            yield _Error(line, "can't be parsed from here")
