"""Finding a turn in a transcript. These block, and raise OSError when the file can't be read."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from herdr_mcp.agents.text import headline, one_line
from herdr_mcp.agents.transcripts.entries import Entry, Format, text_at
from herdr_mcp.agents.transcripts.lines import open_lines
from herdr_mcp.contract.results import Json

NEAR_BYTES = 64 * 1024
FAR_BYTES = 2 * 1024 * 1024
CLOCK_SLACK_MS = 1000

_ENDINGS = ("completed", "failed", "interrupted")


@dataclass(frozen=True, slots=True)
class Turn:
    offset: int | None = None  # of its prompt, if that was found
    message: str | None = None  # the agent's latest
    ending: str | None = None  # completed, failed or interrupted, if the transcript says
    unfinished: bool = False  # its last record promises more
    superseded: bool = False  # a later turn has begun
    other_prompts: bool = False  # the prompt wasn't found, but someone else's was


class Bookmark(NamedTuple):
    """Where a prompt is to be looked for."""

    offset: int | None  # the file's size before it was sent; None if the file wasn't known then
    sent_ms: int
    twins: int = 0  # earlier prompts with the same text that come after that offset


class Summary(NamedTuple):
    title: str | None
    cwd: str | None  # where the session began


def _extended(turn: Turn, entry: Entry) -> Turn:
    if entry.kind == "message" and entry.text:
        return replace(turn, message=entry.text, ending=None, unfinished=False)
    if entry.kind == "busy":
        return replace(turn, ending=None, unfinished=True)
    if entry.kind in _ENDINGS:
        # A closing marker can follow an error or an interruption, and doesn't undo it.
        ending = turn.ending if turn.ending and entry.kind == "completed" else entry.kind
        return replace(turn, message=entry.text or turn.message, ending=ending, unfinished=False)
    return turn


def _begins_another(turn: Turn, entry: Entry) -> bool:
    if entry.kind == "boundary":
        return bool(turn.ending or turn.message or turn.unfinished)
    return entry.kind == "prompt" and turn.ending is not None


def _holds(recorded: str, prompt: str) -> bool:
    """What was left in the input box comes before ours, and queued prompts can be joined by newlines."""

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
    """The turn that took this very prompt."""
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
    """The turn under way, or else the last one. It never has an earlier turn's message."""
    with open_lines(path) as lines:
        for length in (NEAR_BYTES, FAR_BYTES):
            turn = Turn()
            for offset, record in lines.last_records(length):
                for entry in form.entries(record):
                    if _begins_another(turn, entry) or (entry.kind == "prompt" and turn.offset is None):
                        turn = Turn(offset)
                    turn = _extended(turn, entry)
            if turn.message or turn.offset is not None or length >= lines.size:
                break
    return turn


def summary(form: Format, path: str) -> Summary:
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
