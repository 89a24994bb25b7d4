"""The scripted agent's turns. `tests/support/scripted.py` lists the steps that a prompt can hold."""

import json
import os
import re
import socket
import sys
import time
import uuid
from pathlib import Path

from tests.support.scripted_agent import dialogs
from tests.support.scripted_agent.dialogs import RULE, Cancelled
from tests.support.scripted_agent.records import KINDS
from tests.support.scripted_agent.terminal import Paste, Terminal

HOME = Path.home()
CONTROL = HOME / ".scripted"


class Failed(Exception):
    pass


class Agent:
    def __init__(self, kind, arguments):
        self.kind = kind
        self.name = {"claude": "Claude Code"}.get(kind, kind)
        self.terminal = Terminal(CONTROL / f"keys-{os.environ['HERDR_PANE_ID']}")
        given = re.search(r"([0-9a-f-]{36})(\.jsonl)?$", " ".join(arguments))
        self.transcript = KINDS[kind](HOME, given[1] if given else str(uuid.uuid4()), Path.cwd())
        self.transcript.muted = Path(".scripted-no-transcript").exists()
        self.history, self.queue, self.typed, self.notes = [], [], "", []
        resuming = given and not arguments[0].startswith("--session-id=")
        if resuming and not self.transcript.path.exists():
            sys.exit("No conversation found with that session ID")

    def run(self):
        if Path(".scripted-untrusted").exists() and not dialogs.trust(
            self.show, self.terminal.key, Path.cwd()
        ):
            return
        self.announce()
        while True:
            self.rest()
            while not self.queue:
                self.take(self.terminal.key())
            self.turn(self.queue.pop(0))

    def announce(self):
        """As Herdr's integration hook does; or with the note that Claude Code keeps for each process."""
        if Path(".scripted-no-hook").exists():
            note = HOME / f".claude/sessions/{os.getpid()}.json"
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps({"sessionId": self.transcript.session_id}))
            return
        self.report("pane.report_agent_session", session_start_source="startup")

    def report(self, method, **params):
        params |= {
            "pane_id": os.environ["HERDR_PANE_ID"],
            "source": f"herdr:{self.kind}",
            "agent": self.kind,
            "agent_session_id": self.transcript.session_id,
            "agent_session_path": str(self.transcript.path),
            "seq": time.time_ns(),
        }
        with socket.socket(socket.AF_UNIX) as channel:
            channel.connect(os.environ["HERDR_SOCKET_PATH"])
            channel.sendall(json.dumps({"id": "1", "method": method, "params": params}).encode() + b"\n")
            channel.recv(4096)

    def rest(self, spinner="✳", status=()):
        title = f"{spinner} {self.name}" if spinner != "✳" or self.kind == "claude" else self.name
        box = ["› "] if self.kind == "codex" else [RULE, "❯ ", RULE]
        self.terminal.draw(title, [*self.history[-6:], *status, *box, "  ? for shortcuts"])
        if self.kind == "pi":  # its integration reports its state too
            self.report("pane.report_agent", state="idle" if spinner == "✳" else "working")

    def busy(self):
        self.rest("⠋", ["Working..."] if self.kind == "pi" else [])

    def show(self, lines):
        self.terminal.draw("Action Required" if self.kind == "codex" else f"✳ {self.name}", lines)

    def take(self, key):
        if isinstance(key, Paste) or len(key) == 1:
            self.typed += key
        elif key == "enter" and self.typed:
            self.queue.append(self.typed)
            self.typed = ""

    def wait(self, over, *, absorbing=False):
        while not over():
            if (key := self.terminal.key(0.05)) == "esc":
                raise Cancelled
            if key:
                self.take(key)
            if absorbing and self.queue:
                self.transcript.interjection(self.queue[0])
                self.notes.append(f"Also: {self.queue.pop(0)}")

    def turn(self, prompt):
        steps = [step.strip().partition(" ")[::2] for step in prompt.split(";")]
        if steps[0][0] == "ignore":
            return
        self.announce()
        self.transcript.prompt(prompt)
        self.history.append(f"> {prompt.splitlines()[0][:60]}")
        self.notes = []
        try:
            for verb, rest in steps:
                self.step(verb, rest)
        except Cancelled:
            self.transcript.interrupt()
        except Failed as failure:
            self.transcript.fail(str(failure))
        else:
            message = " ".join(self.notes) or f"Done: {prompt}"
            self.transcript.finish(message)
            self.history.append(f"⏺ {message.splitlines()[0][:70]}")

    def step(self, verb, rest):
        keys = self.terminal.key
        if verb in ("work", "hold", "listen", "pause"):
            self.transcript.tool()
            self.rest() if verb == "pause" else self.busy()
            end = time.monotonic() + float(rest) if verb == "work" else float("inf")
            self.wait(
                lambda: time.monotonic() > end or (CONTROL / f"go-{rest}").exists(),
                absorbing=verb == "listen",
            )
        elif verb == "await-typing":
            self.busy()
            self.wait(lambda: self.typed)
            self.typed = ""
        elif verb == "say":
            self.notes.append(rest)
        elif verb == "note":
            self.transcript.message(rest)
        elif verb == "title":
            self.name = rest
            self.transcript.title(rest)
        elif verb == "ask":
            self.notes.append(f"You chose {' / '.join(dialogs.form(self.show, keys, rest))}.")
        elif verb in ("permit", "plan"):
            self.transcript.tool()
            if verb == "plan":
                chosen = dialogs.plan(self.show, keys, rest.split("|"))
            else:
                chosen = dialogs.permission(self.show, keys, self.kind, rest)
            if chosen.startswith("No"):
                raise Cancelled
            self.notes.append(f"You said {chosen}.")
        elif verb == "fail":
            raise Failed(rest)
        elif verb == "exit":
            sys.exit()


def main():
    agent = Agent(Path(sys.argv[0]).name, sys.argv[1:])
    try:
        agent.run()
    finally:
        agent.terminal.draw("", [])
        agent.terminal.write("\x1b[?2004l")
        os.system("stty sane")
