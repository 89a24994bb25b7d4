"""What a project's own files say: its instructions for assistants, and how to test, lint and build it."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from glob import iglob

from herdr_mcp.contract.budget import fitting_text, json_size
from herdr_mcp.contract.results import Json
from herdr_mcp.policy.names import show_name

# Given a name relative to the project: the text, or None if there is none that the caller may read.
ReadText = Callable[[str], str | None]

_INSTRUCTION_FILES = (
    *("AGENTS.override.md", "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md", "CONVENTIONS.md"),
    *(
        ".github/copilot-instructions.md",
        ".cursorrules",
        ".cursor/rules/*.mdc",
        ".windsurfrules",
        ".clinerules",
    ),
)
_MAX_INSTRUCTION_FILES = 10
_KINDS = {
    "test": re.compile(r"(tests?|check|e2e)\b"),
    "lint": re.compile(r"(lint|fmt|format|type-?check|tsc|clippy|vet)\b"),
    "build": re.compile(r"(build|compile|all|dist)\b"),
    "run": re.compile(r"(dev|start|serve|run)\Z"),
}
_COMMANDS_OF_A_KIND = 4
_PLAIN_NAME = re.compile(r"[\w:.-]{1,40}", re.A)  # it goes into a command line
_TARGET = re.compile(r"^@?([\w.-]+)[^:=\n]*:(?!=)", re.M)
_RUNNERS = {"make": ("GNUmakefile", "Makefile", "makefile"), "just": ("justfile", "Justfile", ".justfile")}
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_PYTHON_LOCKS = {"uv.lock": "uv run ", "poetry.lock": "poetry run ", "pdm.lock": "pdm run "}
_PYTHON_TOOLS = {"pytest": ("test", "pytest"), "ruff": ("lint", "ruff check"), "mypy": ("lint", "mypy")}
_PYTHON_SETTINGS = {"pytest.ini": "pytest", "conftest.py": "pytest", "ruff.toml": "ruff", "mypy.ini": "mypy"}
_BY_FILE = {
    "tox.ini": {"test": "tox"},
    "noxfile.py": {"test": "nox"},
    "Cargo.toml": {"test": "cargo test", "lint": "cargo clippy", "build": "cargo build"},
    "go.mod": {"test": "go test ./...", "lint": "go vet ./...", "build": "go build ./..."},
    "pom.xml": {"test": "mvn test", "build": "mvn package"},
    "gradlew": {"test": "./gradlew test", "build": "./gradlew build"},
    "Package.swift": {"test": "swift test", "build": "swift build"},
    "mix.exs": {"test": "mix test", "build": "mix compile"},
    "CMakeLists.txt": {"build": "cmake -B build && cmake --build build"},
}


def instructions(folder: str, root: str, read: ReadText, room: int) -> list[Json]:
    """Return the instruction files from `folder` up to `root`, nearest first, sharing `room` bytes."""
    levels = folder.rstrip("/").count("/") - root.rstrip("/").count("/")
    patterns = ("../" * level + name for level in range(levels + 1) for name in _INSTRUCTION_FILES)
    names_by_text: dict[str, str] = {}  # CLAUDE.md is often a link to AGENTS.md, or a copy
    for name in (name for pattern in patterns for name in sorted(iglob(pattern, root_dir=folder))):
        if len(names_by_text) < _MAX_INSTRUCTION_FILES and (text := read(name)) and text.strip():
            names_by_text.setdefault(text, name)
    shown = {}
    for left, text in zip(range(len(names_by_text), 0, -1), sorted(names_by_text, key=len), strict=True):
        start = fitting_text(text, room // left)  # what a short file leaves goes to the longer ones
        shown[text] = start if start == text else start[: start.rfind("\n") + 1] or start
        room -= json_size(shown[text])
    return [
        {"file": show_name(name), "text": shown[text]}
        | ({} if shown[text] == text else {"truncated": True, "next_start_line": shown[text].count("\n") + 1})
        for text, name in names_by_text.items()
    ]


def commands(folder: str, read: ReadText) -> dict[str, list[str]]:
    """Return the commands that the project's files declare, by kind. Its own scripts come first."""
    names = set(os.listdir(folder))
    found: dict[str, list[str]] = {}
    usual = (entry for name, entries in _BY_FILE.items() if name in names for entry in entries.items())
    for name, command in (*_scripts(folder, names, read), *_python_tools(names, read), *usual):
        for kind, pattern in _KINDS.items():
            if pattern.match(name) and _PLAIN_NAME.fullmatch(name) and command not in found.get(kind, ()):
                found.setdefault(kind, []).append(command)
    return {kind: found[kind][:_COMMANDS_OF_A_KIND] for kind in _KINDS if kind in found}


def _scripts(folder: str, names: set[str], read: ReadText) -> Iterator[tuple[str, str]]:
    """Yield the name and command of each script and target."""
    for pattern in ("bin/*", "script/*", "scripts/*"):
        for path in sorted(iglob(pattern, root_dir=folder)):
            full = os.path.join(folder, path)
            if os.path.realpath(full) == full and os.path.isfile(full) and os.access(full, os.X_OK):
                yield os.path.basename(path), path
    for program, files in _RUNNERS.items():
        text = next((read(name) for name in files if name in names), None)
        yield from ((target, f"{program} {target}") for target in _TARGET.findall(text or ""))
    manager = next((program for lock, program in _NODE_LOCKS.items() if lock in names), "npm")
    for file, program in (("package.json", manager), ("composer.json", "composer")):
        with suppress(ValueError, AttributeError, RecursionError):  # a damaged file declares nothing
            for name, _ in json.loads(read(file) or "{}").get("scripts", {}).items():
                yield name, f"{program} run {name}"


def _python_tools(names: set[str], read: ReadText) -> Iterator[tuple[str, str]]:
    configured = {tool for name, tool in _PYTHON_SETTINGS.items() if name in names}
    with suppress(ValueError, AttributeError, RecursionError):
        configured |= tomllib.loads(read("pyproject.toml") or "").get("tool", {}).keys()
    if "[tool:pytest]" in (read("setup.cfg") or ""):
        configured.add("pytest")
    prefix = next((prefix for lock, prefix in _PYTHON_LOCKS.items() if lock in names), "")
    return ((kind, prefix + command) for tool, (kind, command) in _PYTHON_TOOLS.items() if tool in configured)
