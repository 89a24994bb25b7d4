"""Installing a generation in a virtual environment of its own, and deleting those that are past use."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import psutil

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import private_dir
from herdr_mcp.core.redaction import printable, redact
from herdr_mcp.ops.generations.ledger import Ledger, generations_folder

_INSTALL_TIMEOUT_S = 1800
_SCP_LIKE = re.compile(r"([\w.-]+@[\w.-]+):(?!//)/?(.+)")  # git@host:owner/name


def read_source(typed: str) -> str:
    """An absolute path, or a URL as pip wants it. A bare name is never looked up in a package index."""
    typed = typed.strip()
    if typed.startswith("file://"):
        typed = unquote(typed.removeprefix("file://"))
    if not typed.isprintable():
        raise UserError("That source has a control character in it.")
    path = Path(os.path.abspath(os.path.expanduser(typed)))
    if typed and os.path.exists(path):
        if (path / "pyproject.toml").is_file() or (
            path.is_file() and path.name.endswith((".whl", ".tar.gz"))
        ):
            return str(path)
        raise UserError(f"{path} is neither a wheel nor a folder with a pyproject.toml.")
    if found := _SCP_LIKE.fullmatch(typed):
        return f"git+ssh://{found[1]}/{found[2]}"
    if re.match(r"(git\+)?http://|(git\+)?git://", typed):
        raise UserError("That address isn't encrypted, so the code could be altered on the way. Use https.")
    if re.match(r"git\+(https|ssh|file)://|https://[^?#]+\.(whl|tar\.gz)($|[?#])", typed):
        return typed
    if typed.startswith(("https://", "ssh://")):
        return f"git+{typed}"
    raise UserError(f"{redact(printable(typed))!r} is not a wheel, a folder or a Git URL.")


def new_folder(home: Path) -> Path:
    parent = private_dir(generations_folder(home))
    while (folder := parent / time.strftime("%Y%m%d-%H%M%S", time.gmtime())).exists():
        time.sleep(0.2)
    return folder


def build(folder: Path, source: str) -> str:
    """Returns its interpreter. The installer's own settings, such as an index or a proxy, apply."""
    python = str(folder / "bin/python")
    try:
        _run("Making a virtual environment", sys.executable, "-P", "-m", "venv", str(folder))
        installer = [python, "-P", "-m", "pip", "install", "--disable-pip-version-check", "--no-input"]
    except UserError:
        if not shutil.which("uv"):  # which needs no python3-venv
            raise
        shutil.rmtree(folder, ignore_errors=True)
        _run("Making a virtual environment", "uv", "venv", "--python", sys.executable, str(folder))
        installer = ["uv", "pip", "install", "--compile-bytecode", "--python", python]
    if os.path.isfile(pinned := os.path.join(source, "constraints.txt")):
        installer += ["--constraint", Path(pinned).as_uri()]
    _run(f"Installing {redact(source)}", *installer, "--quiet", source)
    return python


def _run(doing: str, *command: str) -> None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            timeout=_INSTALL_TIMEOUT_S,
        )
    except OSError as error:
        raise UserError(f"{doing} failed: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"{doing} did not end in {_INSTALL_TIMEOUT_S // 60} minutes.") from None
    if done.returncode:
        raise UserError(f"{doing} failed:{ending(done.stdout)}")


def ending(output: bytes) -> str:
    """The last of what a program printed, indented, to follow a colon."""
    lines = [line for line in output.decode(errors="replace").splitlines() if line.strip()][-12:]
    return "".join(f"\n  {redact(printable(line))}" for line in lines) or " it printed nothing."


def _paths_in_use() -> Iterator[str]:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            yield from (words := process.cmdline())
            if "herdr_mcp" in words:  # a framework Python on macOS replaces the path that it was run by
                yield process.environ().get("__PYVENV_LAUNCHER__", "")


def prune(home: Path, ledger: Ledger) -> None:
    """Keeps the active and previous generations, and any that a process still runs from."""
    in_use = [sys.executable, *_paths_in_use()]
    kept = {generation.id for generation in (ledger.active, ledger.previous) if generation}
    for folder in generations_folder(home).glob("*/"):
        is_running = any(word.startswith(f"{folder}/") for word in in_use)
        if folder.is_dir() and folder.name not in kept and not is_running:
            shutil.rmtree(folder, ignore_errors=True)
