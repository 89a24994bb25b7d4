"""Reading an agent's transcript, whichever kind wrote it, to find a turn and how it ended.

Each kind turns its records into the few sorts of `TranscriptEntry` that matter. Only a bounded stretch of
a file is read, so its size doesn't matter. The readers block, and raise OSError for an unreadable file.
"""

import json
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from herdr_mcp.agents.text import headline, one_line
from herdr_mcp.contract.results import Json

NEAR_BYTES = 64 * 1024
FAR_BYTES = 2 * 1024 * 1024
CLOCK_SLACK_MS = 1000

_ENDINGS = ("completed", "failed", "interrupted")

EntryKind = Literal[
    "prompt",  # from the person; it may join a turn that is under way
    "boundary",  # a new turn begins, so one that has been answered is over
    "message",
    "busy",  # the turn goes on, as with a tool call
    "completed",
    "failed",
    "interrupted",
    "title",
    "cwd",
]


class TranscriptEntry(NamedTuple):
    """One thing that a record says."""

    kind: EntryKind
    text: str = ""
    rank: int = 0  # among titles, the highest wins


class Format(NamedTuple):
    """Where one kind of agent keeps its transcripts, and what their records mean."""

    entries: Callable[[Json], Iterator[TranscriptEntry]]  # of one record; none if it is unknown
    files: Callable[[str], Iterator[Path]]  # of the sessions whose id fits this glob pattern


def text_at(record: object, key: str) -> str:
    value = record.get(key) if isinstance(record, dict) else None
    return value if isinstance(value, str) else ""


def object_at(record: Json, key: str) -> Json:
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def words_of(content: object) -> str:
    """Return the text of a message's content, which is a string, or blocks of which some are text."""
    if not isinstance(content, list):
        return content.strip() if isinstance(content, str) else ""
    blocks = (block for block in content if text_at(block, "type").lower().endswith("text"))
    return "\n\n".join(text for block in blocks if (text := text_at(block, "text").strip()))


def has_block(content: object, kind: str) -> bool:
    return isinstance(content, list) and any(text_at(block, "type") == kind for block in content)


class Lines:
    """An open JSON Lines file."""

    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor = descriptor
        self.size = size

    def records(self, start: int, length: int) -> list[tuple[int, Json]]:
        """Parse a stretch into records and their offsets, skipping a line that is cut or no object."""
        found = []
        for line in os.pread(self._descriptor, length, start).split(b"\n"):
            try:
                record = json.loads(line.decode("utf-8-sig", "replace"))
            except (ValueError, RecursionError):
                record = None
            if isinstance(record, dict):
                found.append((start, record))
            start += len(line) + 1
        return found

    def last_records(self, length: int) -> list[tuple[int, Json]]:
        return self.records(max(0, self.size - length), length)


@contextmanager
def open_lines(path: str) -> Iterator[Lines]:
    """Open a JSON Lines file. Anything but a regular file is refused, since reading it could hang."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        about = os.fstat(descriptor)
        if not stat.S_ISREG(about.st_mode):
            raise OSError(f"{path} is not a regular file")
        yield Lines(descriptor, about.st_size)
    finally:
        os.close(descriptor)


@dataclass(frozen=True, slots=True)
class Turn:
    """One turn, as far as the transcript has recorded it."""

    offset: int | None = None  # of its prompt, if that was found
    message: str | None = None  # the agent's latest
    ending: str | None = None  # completed, failed or interrupted, if the transcript says
    unfinished: bool = False  # its last record promises more
    superseded: bool = False  # a later turn has begun
    other_prompts: bool = False  # the prompt wasn't found, but someone else's was
    prompt: str | None = field(default=None, compare=False)  # only from `latest_turn`


class Bookmark(NamedTuple):
    """Where a prompt is to be looked for."""

    offset: int | None  # the file's size before it was sent; None if the file wasn't known then
    sent_ms: int
    twins: int = 0  # earlier prompts with the same text that come after that offset


class Summary(NamedTuple):
    """A session's title and folder, as its transcript gives them."""

    title: str | None
    cwd: str | None  # where the session began


def _extended(turn: Turn, entry: TranscriptEntry) -> Turn:
    if entry.kind == "message" and entry.text:
        return replace(turn, message=entry.text, ending=None, unfinished=False)
    if entry.kind == "busy":
        return replace(turn, ending=None, unfinished=True)
    if entry.kind in _ENDINGS:
        # A closing marker can follow an error or an interruption, and doesn't undo it.
        ending = turn.ending if turn.ending and entry.kind == "completed" else entry.kind
        return replace(turn, message=entry.text or turn.message, ending=ending, unfinished=False)
    return turn


def _begins_another(turn: Turn, entry: TranscriptEntry) -> bool:
    if entry.kind == "boundary":
        return bool(turn.ending or turn.message or turn.unfinished)
    return entry.kind == "prompt" and turn.ending is not None


def _holds(recorded: str, prompt: str) -> bool:
    """Tell whether a recorded prompt is ours. A lead-in may precede it, and queued prompts can be joined."""

    def by_line(text: str) -> str:
        return "\n" + "\n".join(filter(None, map(one_line, text.splitlines()))) + "\n"

    return one_line(recorded).endswith(one_line(prompt)) or by_line(prompt) in by_line(recorded)


def _written_since(record: Json, moment_ms: int) -> bool:
    try:
        written = datetime.fromisoformat(text_at(record, "timestamp")).timestamp()
    except (ValueError, OverflowError):
        return True
    return written * 1000 >= moment_ms - CLOCK_SLACK_MS


def turn_of(form: Format, path: str, prompt: str, bookmark: Bookmark) -> Turn:
    """Find the turn that took this very prompt."""
    with open_lines(path) as lines:
        start = bookmark.offset if bookmark.offset is not None and bookmark.offset <= lines.size else None
        if start is None:
            last = lines.last_records(FAR_BYTES)
            records = [item for item in last if _written_since(item[1], bookmark.sent_ms)]
        elif lines.size - start <= 2 * FAR_BYTES:
            records = lines.records(start, lines.size - start)
        else:
            records = lines.records(start, FAR_BYTES) + lines.last_records(FAR_BYTES)
    turn, twins = Turn(), bookmark.twins
    for offset, record in records:
        for entry in form.entries(record):
            if turn.offset is not None:
                if _begins_another(turn, entry):
                    return replace(turn, superseded=True)
                turn = _extended(turn, entry)
            elif entry.kind == "prompt":
                twins -= _holds(entry.text, prompt)
                turn = Turn(offset) if twins < 0 else Turn(other_prompts=True)
    return turn


def latest_turn(form: Format, path: str) -> Turn:
    """Find the turn under way, or else the last one. It never has an earlier turn's message."""
    with open_lines(path) as lines:
        for length in (NEAR_BYTES, FAR_BYTES):
            turn = Turn()
            for offset, record in lines.last_records(length):
                for entry in form.entries(record):
                    if _begins_another(turn, entry) or (entry.kind == "prompt" and turn.offset is None):
                        turn = Turn(offset)
                    if entry.kind == "prompt":
                        turn = replace(turn, prompt=entry.text)
                    turn = _extended(turn, entry)
            if turn.message or turn.offset is not None or length >= lines.size:
                break
    return turn


def summary(form: Format, path: str) -> Summary:
    """Read a session's title and folder from the two ends of its transcript."""
    with open_lines(path) as lines:
        records = lines.records(0, NEAR_BYTES)
        if lines.size > NEAR_BYTES:
            records += lines.last_records(NEAR_BYTES)
    entries = [entry for _, record in records for entry in form.entries(record) if entry.text.strip()]
    titles = [entry for entry in reversed(entries) if entry.kind == "title"]
    titles += [entry for entry in entries if entry.kind == "prompt"][:1]
    title = max(titles, key=lambda entry: entry.rank, default=None)
    folders = (entry.text for entry in entries if entry.kind == "cwd" and entry.text.isprintable())
    return Summary(title and headline(title.text), next(folders, None))
