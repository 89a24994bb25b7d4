"""pi, as of 1.10.0. It asks for no permission, and has no dialogs of its own."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from herdr_mcp.agents.kinds.kind import AgentKind
from herdr_mcp.agents.screens import BoxStyle
from herdr_mcp.agents.transcripts import Format, TranscriptEntry, object_at, text_at, words_of
from herdr_mcp.contract.results import Json


def _files(session: str) -> Iterator[Path]:
    home = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
    folder = Path(os.environ.get("PI_CODING_AGENT_SESSION_DIR") or home / "sessions").expanduser()
    yield from folder.glob(f"*/*_{session}.jsonl")
    yield from folder.glob(f"*_{session}.jsonl")


def _entries(record: Json) -> Iterator[TranscriptEntry]:
    kind = record.get("type")
    if kind == "session":
        yield TranscriptEntry("cwd", text_at(record, "cwd"))
    elif kind == "session_info":
        yield TranscriptEntry("title", text_at(record, "name"), 4)
    elif kind == "message":
        yield from _message(object_at(record, "message"))


def _message(message: Json) -> Iterator[TranscriptEntry]:
    text = words_of(message.get("content"))
    if message.get("role") == "user":
        yield TranscriptEntry("prompt", text)
    elif message.get("role") == "assistant":
        if text:
            yield TranscriptEntry("message", text)
        reason = message.get("stopReason")
        if reason in ("stop", "length"):
            yield TranscriptEntry("completed")
        elif reason == "error":
            yield TranscriptEntry("failed", text_at(message, "errorMessage"))
        else:
            yield TranscriptEntry("interrupted" if reason == "aborted" else "busy")


KIND = AgentKind(
    name="pi",
    resume_arguments=lambda session_id, path: ["--session", path or session_id],
    box=BoxStyle(
        marker=re.compile(""),
        long_paste=re.compile(r"\[paste #\d+(?: \+\d+ lines| \d+ chars)?\]"),
        working=re.compile(r"─ \S Working"),
    ),
    plain_title=re.compile(r"^π"),
    footnote=re.compile(r"If this looks like a pi bug"),
    failed=re.compile(r"Error: "),
    interrupted=re.compile(r"Operation aborted$"),
    transcripts=Format(_entries, _files),
)
