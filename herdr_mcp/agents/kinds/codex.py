"""Codex, as of 0.177.3. The unframed input box of earlier versions is read too."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from herdr_mcp.agents.dialogs import DialogStyle, FormHeader
from herdr_mcp.agents.kinds.kind import AgentKind
from herdr_mcp.agents.screens import BoxStyle
from herdr_mcp.agents.transcripts import Format, TranscriptEntry, object_at, text_at, words_of
from herdr_mcp.contract.results import Json

_PAGE = re.compile(r"  Question \d+/\d+(?: \((\d+) unanswered\))?")
_INJECTED = re.compile(
    r"<(environment_context|user_instructions|turn_aborted|permissions|skill|subagent_notification)\b"
    r"|# AGENTS\.md instructions"
)


def _form_header(above: list[str]) -> FormHeader | None:
    for at, line in enumerate(above):
        if found := _PAGE.match(line):
            return FormHeader(at, int(found[1] or 1))
    return None


def _files(session: str) -> Iterator[Path]:
    home = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
    yield from home.glob(f"sessions/*/*/*/rollout-*-{session}.jsonl")
    yield from home.glob(f"archived_sessions/rollout-*-{session}.jsonl")


def _entries(record: Json) -> Iterator[TranscriptEntry]:
    payload = object_at(record, "payload")
    kind = record.get("type")
    if kind == "session_meta":
        yield TranscriptEntry("cwd", text_at(payload, "cwd"))
    elif kind == "response_item":
        yield from _item(payload)
    elif kind == "event_msg":
        yield from _event(payload)


def _item(item: Json) -> Iterator[TranscriptEntry]:
    """Read a response item. Prompts come from here alone: the event that repeats one isn't always saved."""
    text = words_of(item.get("content")) if item.get("type") == "message" else ""
    if text_at(item, "type").endswith("_call"):
        yield TranscriptEntry("busy")
    elif text and item.get("role") == "assistant":
        yield TranscriptEntry("message", text)
    elif text and item.get("role") == "user" and not _INJECTED.match(text):
        yield TranscriptEntry("prompt", text)


def _event(event: Json) -> Iterator[TranscriptEntry]:
    kind = event.get("type")
    if kind == "task_started":
        yield TranscriptEntry("boundary")
    elif kind == "agent_message":
        yield TranscriptEntry("message", text_at(event, "message"))
    elif kind == "turn_aborted":
        yield TranscriptEntry("interrupted")
    elif kind == "task_complete":
        if error := event.get("error"):
            yield TranscriptEntry("failed", text_at(error, "message") or text_at(event, "error"))
        else:
            yield TranscriptEntry("completed", text_at(event, "last_agent_message"))


KIND = AgentKind(
    name="codex",
    # Its shared daemon reports every session as the first pane's, so ours do without. A setting that turns
    # the daemon off won't do: Codex then refuses to start while the owner's is running.
    recent_flag="--no-daemon",
    misreports_sessions=True,
    resume_arguments=lambda session_id, _path: ["resume", session_id],
    box=BoxStyle(
        marker=re.compile(r"[›»](?: |$)|(?=!)"),
        long_paste=re.compile(r"\[(?:Pasted Content \d+ chars|Image #\d+)\](?: #\d+)?"),
        placeholder=re.compile(r"Ask Codex to do anything"),
        unframed_footer=re.compile(r"context left|for shortcuts| · |^ +/\w"),
        # It draws a box at once, with a bare footer, and a trust dialog may still replace that.
        starting=re.compile(r"\A *(?:\? for shortcuts\Z|Waiting for startup)"),
    ),
    dialogs=DialogStyle(
        form_header=_form_header,
        text_row=re.compile(r"None of the above"),
        opens_text_row="tab",
        descriptions_beside=True,
        allow_once=("yes implement this plan",),
        own_prompts={"Yes, implement this plan": "Implement the plan."},
        refuses_trust="ctrl+c",  # its "no" only leads to a list of agents
        questions=("Where should the new conversation run?",),
        for_the_owner=re.compile(r"Hooks need review"),
    ),
    # Herdr looks for "would you like to" and "yes" anywhere on the screen, and an answer can hold both.
    mistaken_for_blocked=True,
    plain_title=re.compile(r"Action Required"),
    footnote=re.compile(r"(?:▸ )?Worked for [<\d]|└ Tip: "),
    failed=re.compile(r"■ "),
    interrupted=re.compile(r"■ Conversation interrupted"),
    transcripts=Format(_entries, _files),
)
