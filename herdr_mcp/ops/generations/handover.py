"""What one generation asks another, through `generation describe` and `generation follow`.

Every later release must keep these two commands and the keys of their answers.
"""

import asyncio
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import herdr_mcp
from herdr_mcp.browser.copies import install_standalone, standalone_status
from herdr_mcp.browser.registration import follow_program
from herdr_mcp.contract.catalog import CONTRACT_EPOCH
from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.ops.generations.building import ending

_TIMEOUT_S = 120


def ask(python: str, question: str) -> Json:
    """Run `generation QUESTION` with another generation's interpreter, and return its answer."""
    command = [python, "-P", "-m", "herdr_mcp", "generation", question]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S)
    except OSError as error:
        raise UserError(f"Can't run {python}: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"That copy did not answer in {_TIMEOUT_S} s.") from None
    try:
        return dict(json.loads(done.stdout))
    except (ValueError, TypeError):
        raise UserError(f"That is not a working herdr-mcp:{ending(done.stderr)}") from None


def describe() -> Json:
    """Describe this generation. The digest covers its files and the releases of its dependencies."""
    package, digest = Path(herdr_mcp.__file__).parent, hashlib.sha256()
    for path in sorted(package.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(bytes(path.relative_to(package)) + hashlib.sha256(path.read_bytes()).digest())
    for installed in sorted(package.parent.glob("*.dist-info")):
        if not installed.name.startswith(("pip-", "setuptools-")):  # those depend on how it was built
            digest.update(installed.name.encode())
    return {
        "version": herdr_mcp.__version__,
        "contract_epoch": CONTRACT_EPOCH,
        "digest": digest.hexdigest(),
        "honours_pause": True,  # the first release doesn't, and doesn't say
    }


def follow(settings: Settings) -> Json:
    """Bring what lives outside the generation in line with this one. A failure here is only a note."""
    notes = []
    for step in (_native_host, _extension, _worker):
        try:
            notes.append(step(settings))
        except (UserError, OSError) as error:
            notes.append(str(error))
    return {"notes": [note for note in notes if note]}


def _native_host(settings: Settings) -> str | None:
    follow_program(settings.home, sys.executable)
    return None


def _extension(settings: Settings) -> str | None:
    if standalone_status(settings.home)["installed"] and install_standalone(settings.home)["updated"]:
        return "The extension's files changed. Reload it at chrome://extensions."
    return None


def _worker(settings: Settings) -> str | None:
    from herdr_mcp.ops.cloudflare.serving import outdated_worker

    try:
        return asyncio.run(outdated_worker(settings))
    except UserError as error:
        return f"The edge could not be asked which release it runs: {error}"
