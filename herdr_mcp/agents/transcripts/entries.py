"""The few things that we need from a transcript, whichever agent wrote it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from herdr_mcp.contract.results import Json

Kind = Literal[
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


class Entry(NamedTuple):
    kind: Kind
    text: str = ""
    rank: int = 0  # among titles, the highest wins


class Format(NamedTuple):
    entries: Callable[[Json], Iterator[Entry]]  # of one record; none if it is unknown
    files: Callable[[str], Iterator[Path]]  # of the sessions whose id fits this glob pattern
    resume_arguments: Callable[[str, str | None], list[str]]  # from a session's id and file


def text_at(record: object, key: str) -> str:
    value = record.get(key) if isinstance(record, dict) else None
    return value if isinstance(value, str) else ""


def object_at(record: Json, key: str) -> Json:
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def words_of(content: object) -> str:
    """A message's content is a string, or blocks of which some are text."""
    if not isinstance(content, list):
        return content.strip() if isinstance(content, str) else ""
    blocks = (block for block in content if text_at(block, "type").lower().endswith("text"))
    return "\n\n".join(text for block in blocks if (text := text_at(block, "text").strip()))


def has_block(content: object, kind: str) -> bool:
    return isinstance(content, list) and any(text_at(block, "type") == kind for block in content)
