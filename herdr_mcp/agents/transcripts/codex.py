"""Codex's rollout files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from herdr_mcp.agents.transcripts.entries import Entry, Format, object_at, text_at, words_of
from herdr_mcp.contract.results import Json

_INJECTED = re.compile(
    r"<(environment_context|user_instructions|turn_aborted|permissions|skill|subagent_notification)\b"
    r"|# AGENTS\.md instructions"
)


def _files(session: str) -> Iterator[Path]:
    home = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
    yield from home.glob(f"sessions/*/*/*/rollout-*-{session}.jsonl")
    yield from home.glob(f"archived_sessions/rollout-*-{session}.jsonl")


def _entries(record: Json) -> Iterator[Entry]:
    payload = object_at(record, "payload")
    kind = record.get("type")
    if kind == "session_meta":
        yield Entry("cwd", text_at(payload, "cwd"))
    elif kind == "response_item":
        yield from _item(payload)
    elif kind == "event_msg":
        yield from _event(payload)


def _item(item: Json) -> Iterator[Entry]:
    """Prompts are taken from here alone: the event that repeats each one isn't always saved."""
    text = words_of(item.get("content")) if item.get("type") == "message" else ""
    if text_at(item, "type").endswith("_call"):
        yield Entry("busy")
    elif text and item.get("role") == "assistant":
        yield Entry("message", text)
    elif text and item.get("role") == "user" and not _INJECTED.match(text):
        yield Entry("prompt", text)


def _event(event: Json) -> Iterator[Entry]:
    kind = event.get("type")
    if kind == "task_started":
        yield Entry("boundary")
    elif kind == "agent_message":
        yield Entry("message", text_at(event, "message"))
    elif kind == "turn_aborted":
        yield Entry("interrupted")
    elif kind == "task_complete":
        if error := event.get("error"):
            yield Entry("failed", text_at(error, "message") or text_at(event, "error"))
        else:
            yield Entry("completed", text_at(event, "last_agent_message"))


FORMAT = Format(entries=_entries, files=_files, resume_arguments=lambda session, _: ["resume", session])
