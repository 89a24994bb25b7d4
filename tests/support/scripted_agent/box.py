"""The input box, drawn and edited as each kind's is."""

import re

from tests.support.scripted_agent.terminal import Paste

RULE = "─" * 90
_WIDTH = 86
_ROWS = 10
_MARKERS = {"claude": "❯\xa0", "codex": "› ", "pi": ""}
_SUGGESTIONS = {"claude": "Try asking about this project", "codex": "Describe a task", "pi": ""}
_LONG_PASTES = {
    "claude": "[Pasted text #1]",
    "codex": "[Pasted Content {} chars]",
    "pi": "[paste #1 {} chars]",
}


class Box:
    def __init__(self, kind):
        self.kind = kind
        self.text = self.shown = ""

    def put(self, text):
        long = len(text) > 1000 or (self.kind == "claude" and (len(text) > 800 or text.count("\n") > 2))
        self.text += text
        self.shown += _LONG_PASTES[self.kind].format(len(text)) if long else text

    def take(self, key):
        """The prompt, if this key submits one."""
        if isinstance(key, Paste) or len(key) == 1:
            self.put(key)
        elif key == "ctrl+u":
            self.text = self.shown = self.shown.rpartition("\n")[0]
        elif key == "enter" and self.kind != "codex" and self.text.endswith("\\"):
            self.text = self.shown = self.text[:-1] + "\n"
        elif key == "enter" and self.kind == "codex" and re.search(r"@\S+\Z", self.text):
            self.text = self.shown = self.text.rpartition("@")[0] + "some-file.txt "
        elif key == "enter":
            prompt, self.text, self.shown = self.text.strip(), "", ""
            return prompt
        return None

    def lines(self, *, working=False, starting=False):
        marker = _MARKERS[self.kind]
        rows = [
            line[at : at + _WIDTH]
            for line in self.shown.split("\n")
            for at in range(0, len(line) + 1, _WIDTH)
        ]
        first, *rest = rows[-_ROWS:] if self.shown else [f"\x1b[2m{_SUGGESTIONS[self.kind]}\x1b[0m"]
        top = f"── ⠇ Working {RULE}"[: len(RULE)] if working and self.kind == "pi" else RULE
        footer = "  ? for shortcuts" if starting else "  scripted · ? for shortcuts"
        return [top, marker + first, *(" " * len(marker) + row for row in rest), RULE, footer]
