"""Asking `rg` which of some files have a pattern's clues. It is told what to read and decides no match."""

import os
import shutil
import subprocess

from herdr_mcp.workstation.search.pattern import Clues

_MAX_ARGUMENT_BYTES = 400_000
_OPTIONS = ("--no-config", "--no-ignore", "--no-mmap", "--text", "--encoding=none", "--null", "-l")


def ask_ripgrep(folder: str, paths: list[str], clues: Clues) -> dict[str, bool]:
    """By path; it may leave some out, and all if there is no `rg`, or it met any trouble."""
    if not paths or not (rg := shutil.which("rg")):
        return {}
    while sum(map(len, paths)) > _MAX_ARGUMENT_BYTES:
        paths = paths[: len(paths) * 3 // 4]
    prefix = folder.rstrip("/") + "/"
    names = ("./" + path[len(prefix) :] for path in paths)
    command = [rg, *_OPTIONS, "-e", clues.for_ripgrep(), "--", *names]
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return {}
    if done.returncode not in (0, 1):
        return {}
    having = (prefix + name[2:] for name in os.fsdecode(done.stdout).split("\0") if name)
    return dict.fromkeys(paths, False) | dict.fromkeys(having, True)
