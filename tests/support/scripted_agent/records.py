"""Transcripts in each kind's format."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path


class Transcript:
    def __init__(self, home, session_id, cwd):
        self.session_id = session_id
        self.cwd = str(cwd)
        self.path = Path(home) / self.place()
        self.muted = False

    def add(self, **record):
        if self.muted:
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        header = [] if self.path.exists() else self.header()
        with self.path.open("a") as file:
            for item in (*header, record):
                file.write(json.dumps({"timestamp": datetime.now(UTC).isoformat(), **item}) + "\n")

    def header(self):
        return []

    def interjection(self, text):
        self.prompt(text)


class Claude(Transcript):
    def place(self):
        return f".claude/projects/{re.sub('[^A-Za-z0-9]', '-', self.cwd)}/{self.session_id}.jsonl"

    def _entry(self, role, content, stop_reason=None, **more):
        message = {"role": role, "content": content, "stop_reason": stop_reason}
        self.add(
            type=role, message=message, cwd=self.cwd, sessionId=self.session_id, isSidechain=False, **more
        )

    def prompt(self, text):
        self._entry("user", text)

    def interjection(self, text):
        self.add(type="attachment", attachment={"type": "queued_command", "prompt": text})

    def title(self, text):
        self.add(type="ai-title", aiTitle=text)

    def message(self, text):
        self._entry("assistant", [{"type": "text", "text": text}])

    def tool(self):
        self._entry("assistant", [{"type": "tool_use", "id": "t", "name": "Bash", "input": {}}], "tool_use")

    def finish(self, text):
        self._entry("assistant", [{"type": "text", "text": text}], "end_turn")
        self.add(type="system", subtype="turn_duration")

    def fail(self, text):
        self._entry("assistant", [{"type": "text", "text": text}], isApiErrorMessage=True)
        self.add(type="system", subtype="turn_duration")

    def interrupt(self):
        self._entry("user", [{"type": "text", "text": "[Request interrupted by user]"}])


class Codex(Transcript):
    def place(self):
        return f".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-{self.session_id}.jsonl"

    def header(self):
        return [{"type": "session_meta", "payload": {"id": self.session_id, "cwd": self.cwd}}]

    def _said(self, role, text):
        block = {"type": "input_text" if role == "user" else "output_text", "text": text}
        self.add(type="response_item", payload={"type": "message", "role": role, "content": [block]})

    def prompt(self, text):
        self.add(type="event_msg", payload={"type": "task_started"})
        self._said("user", "<environment_context>bash</environment_context>")
        self.interjection(text)

    def interjection(self, text):
        self._said("user", text)
        self.add(type="event_msg", payload={"type": "user_message", "message": text})

    def message(self, text):
        self._said("assistant", text)

    def tool(self):
        self.add(type="response_item", payload={"type": "function_call", "name": "shell"})

    def finish(self, text):
        self.message(text)
        self.add(type="event_msg", payload={"type": "task_complete", "last_agent_message": None})

    def fail(self, text):
        self.add(type="event_msg", payload={"type": "task_complete", "error": {"message": text}})

    def interrupt(self):
        self.add(type="event_msg", payload={"type": "turn_aborted"})


class Pi(Transcript):
    def place(self):
        folder = self.cwd[1:].replace("/", "-")
        return f".pi/agent/sessions/--{folder}--/2026-01-02T03-04-05_{self.session_id}.jsonl"

    def header(self):
        return [{"type": "session", "version": 3, "id": self.session_id, "cwd": self.cwd}]

    def _said(self, role, text, **more):
        self.add(type="message", message={"role": role, "content": [{"type": "text", "text": text}], **more})

    def prompt(self, text):
        self._said("user", text)

    def title(self, text):
        self.add(type="session_info", name=text)

    def message(self, text):
        self._said("assistant", text, stopReason="toolUse")

    def tool(self):
        self.message("")

    def finish(self, text):
        self._said("assistant", text, stopReason="stop")

    def fail(self, text):
        self._said("assistant", "", stopReason="error", errorMessage=text)

    def interrupt(self):
        self._said("assistant", "", stopReason="aborted")


KINDS = {"claude": Claude, "codex": Codex, "pi": Pi}
