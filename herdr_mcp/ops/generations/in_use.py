"""Which generations the running processes use, and deleting those that are past use."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from herdr_mcp.ops.generations.ledger import Generation, Ledger, generations_folder
from herdr_mcp.ops.processes import PROCESS_ERRORS, each_process


def _interpreter(process: psutil.Process) -> str:
    """Find the path that a process was run by. A framework Python on macOS moves it to a variable."""
    first = next(iter(process.cmdline()), "")
    return process.environ().get("__PYVENV_LAUNCHER__", "") if ".app/" in first else first


def _environment_of(python: str) -> str:
    """Find an interpreter's virtual environment. The interpreter itself is a link that leads out of it."""
    return os.path.realpath(Path(python).parent.parent)


def runs_generation(pid: int | None, generation: Generation) -> bool | None:
    """Say whether a service, whose process may be the broker, runs `generation`. None if that is hidden."""
    if pid is None:
        return None
    with suppress(*PROCESS_ERRORS):
        service = psutil.Process(pid)
        for process in (service, *service.children()):
            if process.cmdline()[1:4] == ["-P", "-m", "herdr_mcp"] and (python := _interpreter(process)):
                return _environment_of(python) == _environment_of(generation.python)
    return None


def prune(home: Path, ledger: Ledger) -> None:
    """Delete every generation but the active one, the previous one, and any that a process runs from.

    They go by place, not by id: after the ledger is lost, `original` can be one of these folders.
    """
    kept = [sys.executable, *(each.python for each in (ledger.active, ledger.previous) if each)]
    for process in each_process():
        with suppress(*PROCESS_ERRORS):
            kept += [word for word in process.cmdline() if "/bin/" in word]
            kept.append(_interpreter(process))
    in_use = {_environment_of(python) for python in kept if os.path.isabs(python)}
    for folder in generations_folder(home).glob("*/"):
        if folder.is_dir() and os.path.realpath(folder) not in in_use:
            shutil.rmtree(folder, ignore_errors=True)
