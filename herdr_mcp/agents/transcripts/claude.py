"""Claude Code's transcripts."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from herdr_mcp.agents.transcripts.entries import Entry, Format, has_block, object_at, text_at, words_of
from herdr_mcp.contract.results import Json

_TITLES = {"lastPrompt": 2, "summary": 1, "aiTitle": 3, "customTitle": 4}
_NOT_PROMPTS = ("<local-command-", "<task-notification>", "<system-reminder>", "<bash-std")
_PASTE_TAG = re.compile(r"</?pasted_content[^>\n]{0,200}>")
_COMMAND_PART = re.compile(r"<command-(?:name|args)>([^<]*)")


def _home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()


def session_of_process(pid: int) -> str | None:
    """For when Herdr's hook isn't installed: Claude Code keeps a note for each running process."""
    try:
        return text_at(json.loads((_home() / f"sessions/{pid}.json").read_bytes()), "sessionId") or None
    except (OSError, ValueError, RecursionError):
        return None


def _entries(record: Json) -> Iterator[Entry]:
    if record.get("isSidechain"):
        return
    if cwd := text_at(record, "cwd"):
        yield Entry("cwd", cwd)
    kind = record.get("type")
    if kind == "user":
        yield from _user(record)
    elif kind == "assistant":
        yield from _assistant(record)
    elif kind == "system":
        if record.get("subtype") == "turn_duration":
            yield Entry("completed")
    elif kind == "attachment":
        if (attachment := object_at(record, "attachment")).get("type") == "queued_command":
            yield Entry("prompt", _PASTE_TAG.sub("\n", words_of(attachment.get("prompt"))))
    else:
        for key, rank in _TITLES.items():
            if title := text_at(record, key):
                yield Entry("title", title, rank)


def _user(record: Json) -> Iterator[Entry]:
    content = object_at(record, "message").get("content")
    text = words_of(content)
    if text.startswith("[Request interrupted by user"):
        yield Entry("interrupted")
    elif has_block(content, "tool_result"):
        yield Entry("busy")
    elif text and not (
        record.get("isMeta") or record.get("isCompactSummary") or text.startswith(_NOT_PROMPTS)
    ):
        if text.startswith("<command-"):
            text = " ".join(_COMMAND_PART.findall(text))
        yield Entry("boundary")
        yield Entry("prompt", _PASTE_TAG.sub("\n", text))


def _assistant(record: Json) -> Iterator[Entry]:
    message = object_at(record, "message")
    text = words_of(message.get("content"))
    if record.get("isApiErrorMessage"):
        yield Entry("failed", text)
    elif message.get("model") != "<synthetic>":
        if text:
            yield Entry("message", text)
        if message.get("stop_reason") == "tool_use" or has_block(message.get("content"), "tool_use"):
            yield Entry("busy")
        elif text and message.get("stop_reason") in ("end_turn", "stop_sequence", "refusal"):
            yield Entry("completed")


FORMAT = Format(
    entries=_entries,
    files=lambda session: _home().glob(f"projects/*/{session}.jsonl"),
    resume_arguments=lambda session, _: [f"--resume={session}"],
)
