"""Claude Code, as of 2.1.358. The screens of earlier 2.1 versions are read too."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from herdr_mcp.agents.dialogs import DialogStyle, FormHeader
from herdr_mcp.agents.kinds.kind import AgentKind
from herdr_mcp.agents.screens import BoxStyle
from herdr_mcp.agents.transcripts import Format, TranscriptEntry, has_block, object_at, text_at, words_of
from herdr_mcp.contract.results import Json

_LONG_PASTE_CHARS = 800
_LONG_PASTE_LINES = 3
_TABS = re.compile(r" *Ask(?: · .*| {2,}(?P<tabs>.*?) +Submit(?: ✔)?)")
_TICK_BOXES = re.compile(r" *←? *[☐☒]")  # in place of the tabs, in earlier versions

_TITLES = {"lastPrompt": 2, "summary": 1, "aiTitle": 3, "customTitle": 4}
_NOT_PROMPTS = ("<local-command-", "<task-notification>", "<system-reminder>", "<bash-std")
_PASTE_TAG = re.compile(r"</?pasted_content[^>\n]{0,200}>")
_COMMAND_PART = re.compile(r"<command-(?:name|args)>([^<]*)")


def _home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()


def _quotes_paste(text: str) -> bool:
    return len(text) > _LONG_PASTE_CHARS or text.count("\n") >= _LONG_PASTE_LINES


def _form_header(above: list[str]) -> FormHeader | None:
    """Read the tabs over a question. Only the first line counts, which a command to be run can never be."""
    at, line = next(((at, line) for at, line in enumerate(above) if line), (0, ""))
    if found := _TABS.fullmatch(line):
        unanswered = [tab for tab in re.split(" {2,}", found["tabs"] or "") if not tab.endswith("✔")]
        return FormHeader(at, len(unanswered), last_row_takes_text=True)
    return FormHeader(at, line.count("☐")) if _TICK_BOXES.match(line) else None


def _session_of_process(pid: int) -> str | None:
    """Read the note that Claude Code keeps for each running process, for when Herdr's hook is missing."""
    try:
        return text_at(json.loads((_home() / f"sessions/{pid}.json").read_bytes()), "sessionId") or None
    except (OSError, ValueError, RecursionError):
        return None


def _entries(record: Json) -> Iterator[TranscriptEntry]:
    if record.get("isSidechain"):
        return
    if cwd := text_at(record, "cwd"):
        yield TranscriptEntry("cwd", cwd)
    kind = record.get("type")
    if kind == "user":
        yield from _user(record)
    elif kind == "assistant":
        yield from _assistant(record)
    elif kind == "system":
        if record.get("subtype") == "turn_duration":
            yield TranscriptEntry("completed")
    elif kind == "attachment":
        if (attachment := object_at(record, "attachment")).get("type") == "queued_command":
            yield TranscriptEntry("prompt", _PASTE_TAG.sub("\n", words_of(attachment.get("prompt"))))
    else:
        for key, rank in _TITLES.items():
            if title := text_at(record, key):
                yield TranscriptEntry("title", title, rank)


def _user(record: Json) -> Iterator[TranscriptEntry]:
    content = object_at(record, "message").get("content")
    text = words_of(content)
    if text.startswith("[Request interrupted by user"):
        yield TranscriptEntry("interrupted")
    elif has_block(content, "tool_result"):
        yield TranscriptEntry("busy")
    elif text and not (
        record.get("isMeta") or record.get("isCompactSummary") or text.startswith(_NOT_PROMPTS)
    ):
        if text.startswith("<command-"):
            text = " ".join(_COMMAND_PART.findall(text))
        yield TranscriptEntry("boundary")
        yield TranscriptEntry("prompt", _PASTE_TAG.sub("\n", text))


def _assistant(record: Json) -> Iterator[TranscriptEntry]:
    message = object_at(record, "message")
    text = words_of(message.get("content"))
    if record.get("isApiErrorMessage"):
        yield TranscriptEntry("failed", text)
    elif message.get("model") != "<synthetic>":
        if text:
            yield TranscriptEntry("message", text)
        if message.get("stop_reason") == "tool_use" or has_block(message.get("content"), "tool_use"):
            yield TranscriptEntry("busy")
        elif text and message.get("stop_reason") in ("end_turn", "stop_sequence", "refusal"):
            yield TranscriptEntry("completed")


KIND = AgentKind(
    name="claude",
    new_session_arguments=lambda session_id: [f"--session-id={session_id}"],
    resume_arguments=lambda session_id, _path: [f"--resume={session_id}"],
    box=BoxStyle(
        marker=re.compile(r" ?(?:[❯>](?: |$)|(?=!))"),
        long_paste=re.compile(r"\[(?:Pasted text|Image) #\d+(?: \+\d+ lines?)?\]"),
        placeholder=re.compile(r"Press up to edit queued messages"),
    ),
    quotes_paste=_quotes_paste,
    dialogs=DialogStyle(
        form_header=_form_header,
        text_row=re.compile(r"Type something(?: else)?\.?"),
        not_answers=("Chat about this", "Skip interview and plan immediately"),
        allow_once=("yes manually approve edits", "yes and manually approve edits"),
        for_the_owner=re.compile(r"Detected a custom API key|WARNING: Claude Code running in Bypass"),
    ),
    plain_title=re.compile(r"^claude code$", re.I),
    footnote=re.compile(r"✻ \S+ for \d"),
    failed=re.compile(r"(?:[∷⎿●⏺] +)?API Error"),
    interrupted=re.compile(r"[∷⎿] +Interrupted"),
    transcripts=Format(_entries, lambda session_id: _home().glob(f"projects/*/{session_id}.jsonl")),
    session_of_process=_session_of_process,
)
