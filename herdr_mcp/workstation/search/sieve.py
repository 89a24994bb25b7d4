"""Which files are worth matching. `rg`, if there is one, only speeds up the test for a pattern's clues.

It is told which files to read and never decides a match, so results don't depend on it.
"""

import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice, repeat

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.files.encoding import HEAD_BYTES, from_head
from herdr_mcp.workstation.opening import chunks, reading
from herdr_mcp.workstation.search.pattern import MAX_WORD_CHARS, Clues
from herdr_mcp.workstation.search.tree import version_of

_FEW_FILES = 64  # quicker to read than starting rg, and often enough to fill a page
_FILES_PER_RUN = 4000
_MAX_ARGUMENT_BYTES = 400_000
_MAX_FILES_KEPT = 200_000
_CHUNK_BYTES = 256 * 1024
_RG_OPTIONS = ("--no-config", "--no-ignore", "--no-mmap", "--text", "--encoding=none", "--null", "-l")


class Sieve:
    def __init__(self) -> None:
        # By path, a version and a kind: plain (ASCII is spelt as ASCII), wide, binary or unreadable.
        self._kinds: dict[str, tuple[tuple[int, ...] | None, str]] = {}

    def candidates(
        self, folder: str, paths: Iterator[str], clues: Clues | None, counts: Counter[str]
    ) -> Iterator[str]:
        """Counts each file as `searched`, or under its reason for being skipped, once its turn comes."""
        if len(self._kinds) > _MAX_FILES_KEPT:
            self._kinds.clear()
        rg = shutil.which("rg") if clues else None
        sizes = chain([_FEW_FILES], repeat(_FILES_PER_RUN))
        while batch := list(islice(paths, next(sizes))):
            asked = self._plain(batch) if rg and len(batch) > _FEW_FILES else []
            with _ripgrep(rg, folder, asked, clues) as process:
                kinds = list(map(self._kind, batch))
                ruled_out = _without_clues(process, folder, asked)
            for path, kind in zip(batch, kinds, strict=True):
                counts["searched" if kind in ("plain", "wide") else kind] += 1
                if kind == "plain" and clues:
                    if path not in ruled_out and _has_clue(path, clues):
                        yield path
                elif kind in ("plain", "wide"):
                    yield path

    def _plain(self, paths: list[str]) -> list[str]:
        """As last seen, so that rg can start while they are checked for changes."""
        known = self._kinds
        plain = [path for path in paths if (known[path][1] if path in known else self._kind(path)) == "plain"]
        while sum(map(len, plain)) > _MAX_ARGUMENT_BYTES:
            del plain[len(plain) * 3 // 4 :]
        return plain

    def _kind(self, path: str) -> str:
        try:
            if (known := self._kinds.get(path)) and known[0] and known[0] == version_of(os.lstat(path)):
                return known[1]
            with reading(path) as (descriptor, status):
                encoding = from_head(os.pread(descriptor, HEAD_BYTES, 0))
            known = (
                version_of(status),
                "binary" if encoding is None else "wide" if encoding.is_wide else "plain",
            )
        except (OSError, ToolError):
            known = None, "unreadable"
        self._kinds[path] = known
        return known[1]


def _has_clue(path: str, clues: Clues) -> bool:
    try:
        with reading(path) as (descriptor, _):
            tail = b""
            for chunk in chunks(descriptor, _CHUNK_BYTES):
                if clues.are_in(tail + chunk):
                    return True
                tail = chunk[-MAX_WORD_CHARS:]
    except (OSError, ToolError):
        return True  # matching it will count it as unreadable
    return False


@contextmanager
def _ripgrep(
    rg: str | None, folder: str, paths: list[str], clues: Clues | None
) -> Iterator["subprocess.Popen[bytes] | None"]:
    if not rg or not paths or not clues:
        yield None
        return
    start = len(folder.rstrip("/")) + 1
    names = ("./" + path[start:] for path in paths)
    command = [rg, *_RG_OPTIONS, "-e", clues.for_ripgrep(), "--", *names]
    try:
        nowhere = subprocess.DEVNULL
        process = subprocess.Popen(command, cwd=folder, stdin=nowhere, stdout=subprocess.PIPE, stderr=nowhere)
    except OSError:
        yield None
        return
    with process:
        try:
            yield process
        finally:
            process.kill()


def _without_clues(process: "subprocess.Popen[bytes] | None", folder: str, asked: list[str]) -> set[str]:
    """Empty if rg met any trouble."""
    if process is None:
        return set()
    having = os.fsdecode(process.communicate()[0]).split("\0")
    if process.returncode not in (0, 1):
        return set()
    return set(asked).difference(os.path.join(folder, name.removeprefix("./")) for name in having)
