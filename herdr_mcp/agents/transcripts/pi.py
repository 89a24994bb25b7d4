"""pi's session files."""

import os
from collections.abc import Iterator
from pathlib import Path

from herdr_mcp.agents.transcripts.entries import Entry, Format, object_at, text_at, words_of
from herdr_mcp.contract.results import Json


def _files(session: str) -> Iterator[Path]:
    home = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
    folder = Path(os.environ.get("PI_CODING_AGENT_SESSION_DIR") or home / "sessions").expanduser()
    yield from folder.glob(f"*/*_{session}.jsonl")
    yield from folder.glob(f"*_{session}.jsonl")


def _entries(record: Json) -> Iterator[Entry]:
    kind = record.get("type")
    if kind == "session":
        yield Entry("cwd", text_at(record, "cwd"))
    elif kind == "session_info":
        yield Entry("title", text_at(record, "name"), 4)
    elif kind == "message":
        yield from _message(object_at(record, "message"))


def _message(message: Json) -> Iterator[Entry]:
    text = words_of(message.get("content"))
    if message.get("role") == "user":
        yield Entry("prompt", text)
    elif message.get("role") == "assistant":
        if text:
            yield Entry("message", text)
        reason = message.get("stopReason")
        if reason in ("stop", "length"):
            yield Entry("completed")
        elif reason == "error":
            yield Entry("failed", text_at(message, "errorMessage"))
        else:
            yield Entry("interrupted" if reason == "aborted" else "busy")


FORMAT = Format(
    entries=_entries, files=_files, resume_arguments=lambda session, path: ["--session", path or session]
)
