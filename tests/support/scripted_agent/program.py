"""The scripted agent's turns. `tests/support/scripted.py` lists the steps that a prompt can hold."""

import json
import os
import re
import socket
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

from tests.support.scripted_agent import dialogs
from tests.support.scripted_agent.box import Box
from tests.support.scripted_agent.dialogs import Cancelled
from tests.support.scripted_agent.records import KINDS
from tests.support.scripted_agent.terminal import Terminal

HOME = Path.home()
CONTROL = HOME / ".scripted"

# How each kind's screen begins a prompt, an answer, an error and an interruption.
_MARKS = {
    "claude": ("❯ ", "● ", "∷ API Error: ", "∷ Interrupted"),
    "codex": ("› ", "• ", "■ ", "■ Conversation interrupted"),
    "pi": (" ", " ", " Error: ", " Operation aborted"),
}


class Failed(Exception):
    pass


def quirk(name):
    return Path(f".scripted-{name}").exists()


def released(gate):
    return (CONTROL / f"go-{gate}").exists()


class Agent:
    def __init__(self, kind, arguments):
        self.kind = kind
        self.name = {"claude": "Claude Code"}.get(kind, kind)
        self.terminal = Terminal(CONTROL / f"keys-{os.environ['HERDR_PANE_ID']}")
        self.box = Box(kind)
        self.reports_as = os.environ["HERDR_PANE_ID"]
        if kind == "codex" and quirk("daemon") and "--no-daemon" not in arguments:
            with suppress(FileExistsError), open(".scripted-first-pane", "x") as first:
                first.write(self.reports_as)
            self.reports_as = Path(".scripted-first-pane").read_text()
        given = re.search(r"[0-9a-f-]{36}(?=\.jsonl|\s|$)", " ".join(arguments))
        self.transcript = KINDS[kind](HOME, given[0] if given else str(uuid.uuid4()), Path.cwd())
        self.transcript.muted = quirk("no-transcript")
        self.history, self.queue, self.notes = [], [], []
        self.working = False
        if given and not arguments[0].startswith("--session-id="):
            if not self.transcript.path.exists():
                sys.exit("No conversation found with that session ID")
            self.history = [" An earlier conversation"]

    def run(self):
        keys = self.terminal.key
        if quirk("slow"):
            self.terminal.draw(self.name, self.box.lines(starting=True) if self.kind == "codex" else [])
            while not released(Path.cwd().name):
                keys(0.05)
        if quirk("first-run"):
            (dialogs.review_hooks if self.kind == "codex" else dialogs.welcome)(self.show_unnoticed, keys)
        if quirk("untrusted") and not dialogs.trust(self.show, keys, self.kind, Path.cwd()):
            return
        if self.kind != "codex" or self.history:  # a new Codex session begins with its first prompt
            self.announce()
        while True:
            self.draw(working=False)
            while not self.queue:
                self.take(keys())
            self.turn(self.queue.pop(0))

    def announce(self):
        """As Herdr's integration hook does; or with the note that Claude Code keeps for each process."""
        if quirk("no-hook") and self.kind == "claude":
            note = HOME / f".claude/sessions/{os.getpid()}.json"
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps({"sessionId": self.transcript.session_id}))
        self.report("pane.report_agent_session", session_start_source="startup")

    def report(self, method, **params):
        if quirk("no-hook"):
            return
        params |= {
            "pane_id": self.reports_as,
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

    def draw(self, *, working):
        self.working = working
        self.redraw()
        if self.kind == "pi":  # its integration reports its state too
            self.report("pane.report_agent", state="working" if working else "idle")

    def redraw(self):
        spinner = "⠋ " if self.working else "✳ " * (self.kind == "claude")
        self.terminal.draw(spinner + self.name, [*self.history[-12:], *self.box.lines(working=self.working)])

    def show(self, lines):
        self.terminal.draw("Action Required" if self.kind == "codex" else f"✳ {self.name}", lines)

    def show_unnoticed(self, lines):
        """Herdr takes this one for idle."""
        self.terminal.draw(self.name, lines)

    def take(self, key):
        if prompt := self.box.take(key):
            self.queue.append(prompt)
        self.redraw()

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
        if prompt == "/new" and self.kind == "codex":
            with suppress(Cancelled):
                self.history = [f"• {dialogs.new_conversation(self.show_unnoticed, self.terminal.key)}"]
            return
        asked, said, error, interrupted = _MARKS[self.kind]
        self.announce()
        self.transcript.prompt(prompt)
        self.history += [asked + prompt.splitlines()[0][:60], ""]
        self.notes = []
        try:
            for verb, rest in steps:
                self.step(verb, rest, prompt)
        except Cancelled:
            self.transcript.interrupt()
            self.history += [interrupted, ""]
        except Failed as failure:
            self.transcript.fail(str(failure))
            self.history += [f"{error}{failure}", ""]
        else:
            message = " ".join(self.notes) or f"Done: {prompt}"
            self.transcript.finish(message)
            self.history += [said + message.splitlines()[0][:70], ""]
            if self.kind == "codex" and steps[-1][0] == "plan":
                self.offer_plan()

    def offer_plan(self):
        """Codex asks once its turn is over, and then prompts itself."""
        with suppress(Cancelled):
            if dialogs.codexs_plan(self.show, self.terminal.key).startswith("Yes"):
                self.queue.insert(0, "Implement the plan.")

    def step(self, verb, rest, prompt):
        keys = self.terminal.key
        if verb in ("work", "hold", "listen", "pause"):
            self.transcript.tool()
            self.draw(working=verb != "pause")
            end = time.monotonic() + float(rest) if verb == "work" else float("inf")
            try:
                self.wait(lambda: time.monotonic() > end or released(rest), absorbing=verb == "listen")
            except Cancelled:
                self.restore(prompt)
                raise
        elif verb == "await-typing":
            self.draw(working=True)
            self.box.take(keys())
        elif verb == "say":
            self.notes.append(rest)
        elif verb == "note":
            self.transcript.message(rest)
        elif verb == "title":
            self.name = rest
            self.transcript.title(rest)
        elif verb == "ask":
            self.notes.append(f"You chose {' / '.join(dialogs.form(self.show, keys, self.kind, rest))}.")
        elif verb == "permit" or (verb == "plan" and self.kind == "claude"):
            self.transcript.tool()
            if verb == "plan":
                chosen = dialogs.claudes_plan(self.show, keys, rest.split("|"))
            else:
                chosen = dialogs.permission(self.show, keys, self.kind, rest)
            if chosen.startswith("No"):
                raise Cancelled
            self.notes.append(f"You said {chosen}.")
        elif verb == "fail":
            raise Failed(rest)
        elif verb == "exit":
            sys.exit()

    def restore(self, prompt):
        """After Esc, Claude Code puts the prompt back in its box, and pi those that were queued."""
        if self.kind == "claude" and not self.queue and not self.box.text:
            self.box.put(prompt)
        elif self.kind == "pi":
            self.box.put("\n\n".join(self.queue))
            self.queue.clear()


def main():
    kind, arguments = Path(sys.argv[0]).name, sys.argv[1:]
    if quirk("old") and "--no-daemon" in arguments:
        sys.exit("error: unexpected argument '--no-daemon' found")
    agent = Agent(kind, arguments)
    try:
        agent.run()
    finally:
        agent.terminal.draw("", [])
        agent.terminal.write("\x1b[?2004l")
        os.system("stty sane")
