"""Installing a generation in a virtual environment of its own."""

import os
import re
import shutil
import subprocess
import sys
import time
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import private_dir
from herdr_mcp.core.redaction import HIDDEN, printable, redact, remember_secret
from herdr_mcp.ops.generations.ledger import generations_folder

_INSTALL_TIMEOUT_S = 1800
_SCP_LIKE = re.compile(r"([\w.-]+@[\w.-]+):(?!//)/?(.+)")  # git@host:owner/name
# A login ends at the last @ before the first slash; or, if its password has a slash, at the last of all.
_LOGIN = re.compile(r"^([\w+]+://|(?![\w+]+://))(?!git@)(?:[^/]*|[^/:]*:(?!\d+/).*)@")
_QUERY = re.compile(r"(?<=\?)[^#]+")


def read_source(typed: str) -> str:
    """Turn what was typed into an absolute path or a URL for pip. A bare name is never looked up."""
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
    raise UserError(f"{shown_source(typed)!r} is not a wheel, a folder or a Git URL.")


def shown_source(source: str) -> str:
    """Hide a source's login, even if it is no proper URL, and its query, which may be a signature."""
    if os.path.isabs(source):
        return source
    return redact(_QUERY.sub(HIDDEN, _LOGIN.sub(rf"\1{HIDDEN}@", source)))


def new_folder(home: Path) -> Path:
    """Choose an unused path for a new generation, named after the time. It isn't created."""
    parent = private_dir(generations_folder(home))
    while (folder := parent / time.strftime("%Y%m%d-%H%M%S", time.gmtime())).exists():
        time.sleep(0.2)
    return folder


def build(folder: Path, source: str) -> str:
    """Install `source` in `folder` and return its interpreter. The installer's own index and proxy apply."""
    python = str(folder / "bin/python")
    installer = _make_environment(folder, python)
    if os.path.isfile(pinned := os.path.join(source, "constraints.txt")):
        installer += ["--constraint", Path(pinned).as_uri()]
    if os.path.isabs(source):
        requirement = Path(source).as_uri()  # in a bare path, pip reads ; and [ as its own syntax
    else:
        requirement = source
        if query := _QUERY.search(source):
            remember_secret(query[0])  # pip quotes it
    if all(map(find_spec, ("pypdf", "docx", "openpyxl"))):  # keep the extra that the owner added
        # After a name, pip 23 wants a Git URL to have a host.
        url = re.sub(r"^git\+file:///", "git+file://localhost/", requirement)
        requirement = f"herdr-mcp[documents] @ {url}"
    _run(f"Installing {shown_source(source)}", *installer, "--quiet", requirement)
    return python


def _make_environment(folder: Path, python: str) -> list[str]:
    """Make a virtual environment and return its install command. A pip of its own would take seconds."""
    making, venv = "Making a virtual environment", (sys.executable, "-P", "-m", "venv")
    install = ("install", "--disable-pip-version-check", "--no-input")
    if _has_pip_for_others():
        _run(making, *venv, "--without-pip", str(folder))
        return [sys.executable, "-P", "-m", "pip", "--python", python, *install]
    try:
        _run(making, *venv, str(folder))
        return [python, "-P", "-m", "pip", *install]
    except UserError:
        if not shutil.which("uv"):  # which needs no python3-venv
            raise
    shutil.rmtree(folder, ignore_errors=True)
    _run(making, "uv", "venv", "--python", sys.executable, str(folder))
    return ["uv", "pip", "install", "--compile-bytecode", "--python", python]


def _has_pip_for_others() -> bool:
    """Say whether our pip can install into another environment, which is reliable from 23 on."""
    try:
        return int(metadata.version("pip").partition(".")[0]) >= 23
    except metadata.PackageNotFoundError:
        return False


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
    """Return the last of what a program printed, indented, to follow a colon."""
    lines = [line for line in output.decode(errors="replace").splitlines() if line.strip()][-12:]
    return "".join(f"\n  {redact(printable(line))}" for line in lines) or " it printed nothing."
