"""The real agents in Herdr's panes, with a runtime, and a mock model that does what a prompt spells out.

A prompt holds `DO:` and a verb, then a word that makes it unique:

    DO:say WORD     answer "Said WORD."
    DO:offer WORD   answer with an offer that ends in a question
    DO:hold WORD    think until `world.release(WORD)`
    DO:fail WORD    the same, and end with an API error
    DO:touch WORD   make the file WORD, which needs permission
    DO:ask WORD     ask one question; DO:confirm a yes or no, DO:several tick boxes, DO:form two questions
    DO:plan WORD    propose a plan

After a tool's result, the answer is "Heard: " and that result.
"""

import hashlib
import json
import re
import subprocess
import threading
from collections import defaultdict
from contextlib import contextmanager

import tomlkit

from tests.real.mock_model import MockModel, Rejection, Use
from tests.real.programs import ClaudeCode, Codex, Pi
from tests.support.herdr import herdr_for
from tests.support.home import PATIENCE, Home
from tests.support.runtime import ServedRuntime
from tests.support.scripted_world import World

PROJECTS = [f"project{number}" for number in range(1, 41)]
OFFER = "Yes, the tests pass now. Would you like to commit the change?"

_ORDER = re.compile(r"DO:(\w+) ([\w.-]+)")
_COLOUR = ("Colour", "Which colour?", "Red", "Blue", "Green")
_QUESTIONS = {
    "ask": [_COLOUR],
    "confirm": [("Deploy", "Do you want to deploy now?", "Yes (Recommended)", "No")],
    "several": [("Toppings", "Which toppings?", "Ham", "Egg", "Cheese")],
    "form": [_COLOUR, ("Size", "Which size?", "Small", "Large")],
}


class Script:
    """Chooses the model's replies."""

    def __init__(self):
        self.gates = defaultdict(threading.Event)

    def __call__(self, turn):
        if not turn.tools:
            return "A title"
        results = []
        for role, text in reversed(turn.history):
            if role == "result":
                results.insert(0, text)
            elif orders := _ORDER.findall(text):
                return self._reply(turn, *orders[-1], results)
            elif "Implement the plan" in text:
                return "Heard: implement it."
        return "Nothing to do."

    def _reply(self, turn, verb, word, results):
        claude = "Bash" in turn.tools
        if verb == "plan" and claude and len(results) < 3:
            return self._claudes_plan(turn, len(results))
        if results:
            return f"Heard: {results[-1]}"
        if verb in ("hold", "fail"):
            self.gates[word].wait(3 * PATIENCE)
        if verb == "touch":
            return self._touch(turn, word)
        if verb in _QUESTIONS:
            return self._ask(verb, claude=claude)
        replies = {
            "offer": OFFER,
            "plan": "<proposed_plan>\n# Plan\n\n1. First step\n2. Second step\n</proposed_plan>",
            "fail": Rejection("The mock model failed"),
        }
        return replies.get(verb, f"Said {word}.")

    def _touch(self, turn, name):
        if "exec_command" in turn.tools:
            asking = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
            return Use("exec_command", cmd=f"touch {name}", **asking)
        return Use("Bash" if "Bash" in turn.tools else "bash", command=f"touch {name}")

    def _ask(self, verb, *, claude):
        questions = [
            {
                "header": header,
                "question": question,
                "options": [{"label": label, "description": f"Go with {label.lower()}"} for label in labels],
            }
            | ({"multiSelect": verb == "several"} if claude else {"id": header.lower()})
            for header, question, *labels in _QUESTIONS[verb]
        ]
        return Use("AskUserQuestion" if claude else "request_user_input", questions=questions)

    def _claudes_plan(self, turn, step):
        if step == 1:
            path = re.findall(r"/[\w/.-]+/plans/[\w-]+\.md", json.dumps(turn.body))[-1]
            return Use("Write", file_path=path, content="# Plan\n\n1. First step\n2. Second step\n")
        return Use("ExitPlanMode" if step else "EnterPlanMode")


class RealWorld(World):
    def __init__(self, home, herdr, runtime, model):
        super().__init__(home, herdr, runtime)
        self.model = model
        self._projects = iter(PROJECTS)

    def project(self):
        """A folder of its own, which the agents trust."""
        return self.folder(next(self._projects))

    def release(self, gate):
        self.model.script.gates[gate].set()

    def prompts_with(self, words):
        """Each different prompt that holds `words`, as the model got it."""
        return {text for turn in self.model.turns if turn.tools for text in turn.said if words in text}

    def install_hooks(self):
        """Let real Herdr install the hooks with which agents report their sessions. The stand-in has none."""
        for kind in ("claude", "codex", "pi"):
            command = [self.herdr.program, "integration", "install", kind]
            subprocess.run(command, env=self.herdr.env, check=True, capture_output=True)
        hooks, config = self.home.path / ".codex/hooks.json", self.home.path / ".codex/config.toml"
        hook = json.loads(hooks.read_text())["hooks"]["SessionStart"][0]["hooks"][0]
        reviewed = {"event_name": "session_start", "hooks": [{"async": False, **hook}]}
        digest = hashlib.sha256(json.dumps(reviewed, sort_keys=True, separators=(",", ":")).encode())
        settings = tomlkit.parse(config.read_text())
        state = {f"{hooks}:session_start:0:0": {"trusted_hash": f"sha256:{digest.hexdigest()}"}}
        settings["hooks"] = {"state": state}
        config.write_text(tomlkit.dumps(settings))


@contextmanager
def world_of_real_agents(*, hooks=True, **runtimes_env):
    with Home(HERDR_MCP_SETTLE="1", **runtimes_env) as home, MockModel() as model, herdr_for(home) as herdr:
        model.script = Script()
        trusted = [home.path / "code" / name for name in PROJECTS]
        for program in (ClaudeCode, Codex, Pi):
            herdr.install(program.name, program(home, model, trusted).launcher())
        with ServedRuntime(home) as runtime:
            world = RealWorld(home, herdr, runtime, model)
            if hooks and herdr.real:
                world.install_hooks()
            yield world
