"""Which files are worth matching: those that have one of the pattern's clues.

A remembered vocabulary, and then `rg`, only spare Python from reading files that have none, so results
depend on neither.
"""

import os
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, repeat
from operator import attrgetter

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.files.encoding import HEAD_BYTES, from_head
from herdr_mcp.workstation.opening import closing, open_in, read_whole, reading
from herdr_mcp.workstation.search.content import Content
from herdr_mcp.workstation.search.pattern import MAX_WORD_CHARS, Clues
from herdr_mcp.workstation.search.ripgrep import ask_ripgrep
from herdr_mcp.workstation.search.tree import LastFolder
from herdr_mcp.workstation.search.vocabulary import RUN_BYTES, could_hold, traces_of, vocabulary_of
from herdr_mcp.workstation.versions import Version, settled_version, version_of

_FIRST_BATCHES = (64, 1000)  # often enough to fill a page
_FILES_PER_BATCH = 4000
_WORTH_RG = 256  # fewer files are quicker to read than rg is to start
_MAX_FILES_KEPT = 200_000
_MAX_VOCABULARY_BYTES = 32 * 1024 * 1024
_MAX_LEARNT_FILE_BYTES = 2 * 1024 * 1024  # the next search waits for the file in hand


@dataclass(slots=True)
class _File:
    path: str
    version: Version | None
    count_as: str  # searched, binary or unreadable
    is_wide: bool = False  # ASCII isn't spelt as ASCII, so clues say nothing
    vocabulary: bytes = b""  # until it has been learnt


_count_as = attrgetter("count_as")


class Sieve:
    def __init__(self) -> None:
        self._files: dict[str, _File] = {}
        self._unlearnt: dict[str, _File] = {}
        self._vocabulary_bytes = 0

    def candidates(
        self, folder: str, paths: Iterator[str], clues: Clues | None, counts: Counter[str]
    ) -> Generator[tuple[str, Content], None, None]:
        """Each with its content, which can be read until the next.

        Counts each file as `searched`, or under its reason for being skipped, once its turn has come.
        """
        if len(self._files) > _MAX_FILES_KEPT:
            self._files, self._unlearnt, self._vocabulary_bytes = {}, {}, 0
        sizes = chain(_FIRST_BATCHES, repeat(_FILES_PER_BATCH))
        with LastFolder() as folders:
            while batch := self._look_at(islice(paths, next(sizes)), folders):
                counted = 0
                for index, to_check in _not_ruled_out(folder, batch, clues):
                    counts.update(map(_count_as, batch[counted : index + 1]))
                    counted, path = index + 1, batch[index].path
                    try:
                        descriptor, status = open_in(*folders.beside(path), path)
                        with closing(descriptor):
                            content = Content(descriptor, status.st_size)
                            if to_check is None or _has_clue(content, to_check):
                                yield path, content
                    except (OSError, ToolError):
                        counts.update(unreadable=1, searched=-1)
                counts.update(map(_count_as, batch[counted:]))

    def learn_one(self) -> bool:
        """Learn the vocabulary of a file that a search has met. False if there is no more to do."""
        if not self._unlearnt or self._vocabulary_bytes > _MAX_VOCABULARY_BYTES:
            return False
        path, file = self._unlearnt.popitem()
        with suppress(OSError, ToolError), reading(path) as (descriptor, status):
            if version_of(status) == file.version:
                file.vocabulary = vocabulary_of(read_whole(descriptor, status, path, _MAX_LEARNT_FILE_BYTES))
                self._vocabulary_bytes += len(file.vocabulary)
        return True

    def _look_at(self, paths: Iterator[str], folders: LastFolder) -> list[_File]:
        files = []
        for path in paths:
            try:
                file = self._files.get(path)
                if file is None or file.version != version_of(os.lstat(path)):
                    file = self._meet(path, *folders.beside(path))
            except (OSError, ToolError):
                file = _File(path, None, "unreadable")
            files.append(file)
        return files

    def _meet(self, path: str, folder: int, name: str) -> _File:
        descriptor, status = open_in(folder, name, path)
        with closing(descriptor):
            encoding = from_head(os.pread(descriptor, HEAD_BYTES, 0))
        if earlier := self._files.get(path):
            self._vocabulary_bytes -= len(earlier.vocabulary)
        file = self._files[path] = _File(
            path,
            settled_version(status),
            "searched" if encoding else "binary",
            bool(encoding and encoding.is_wide),
        )
        if file.version and encoding and not encoding.is_wide:
            self._unlearnt[path] = file
        return file


def _not_ruled_out(folder: str, files: list[_File], clues: Clues | None) -> list[tuple[int, Clues | None]]:
    """By index, each with the clues that are still to be looked for in it."""
    traces = traces_of(clues) if clues else None
    left = [
        (index, None if file.is_wide else clues)
        for index, file in enumerate(files)
        if (
            could_hold(file.vocabulary, traces) if traces and file.vocabulary else file.count_as == "searched"
        )
    ]
    if clues is None:
        return left
    if len(left) <= _WORTH_RG:
        # Matching starts by looking for such a word, and a vocabulary is seldom wrong about it.
        plain = len(clues.words) == 1 and not clues.any_case and len(clues.words[0]) > RUN_BYTES
        return [(index, None if plain and files[index].vocabulary else to_check) for index, to_check in left]
    verdicts = ask_ripgrep(folder, [files[index].path for index, to_check in left if to_check], clues)
    judged = ((index, to_check, verdicts.get(files[index].path)) for index, to_check in left)
    return [(index, None if has else to_check) for index, to_check, has in judged if has is not False]


def _has_clue(content: Content, clues: Clues) -> bool:
    tail = b""
    for chunk in content.chunks():
        if clues.are_in(tail + chunk):
            return True
        tail = chunk[-MAX_WORD_CHARS:]
    return False
