"""The methods that type into panes, read them, and drive agents. `a.b` is served by `a_b`."""

import asyncio
import re
import shlex
import time

from tests.support.herdr_standin import detection
from tests.support.herdr_standin.layout_methods import OK, LayoutMethods
from tests.support.herdr_standin.session import Refusal
from tests.support.herdr_standin.terminal import key_text

ENTER_DELAY_S = 0.3
SETTLED = ("idle", "done", "blocked")


def _keys(keys):
    for key in keys:
        if key_text(key) is None:
            raise Refusal("invalid_key", f"unsupported key {key}")
    return "".join(map(key_text, keys))


async def _wait(condition, timeout_ms, what, code="timeout"):
    deadline = time.monotonic() + (timeout_ms / 1000 if timeout_ms is not None else float("inf"))
    while not (value := condition()):
        if time.monotonic() >= deadline:
            raise Refusal(code, f"timed out waiting for {what}")
        await asyncio.sleep(0.05)
    return value


class Methods(LayoutMethods):
    def agent(self, target):
        for pane in self.session.agents:
            if target in (pane.id, pane.name):
                return pane
        raise Refusal("agent_not_found", f"agent target {target} not found")

    def _in_foreground(self, pane):
        if not pane.agent or detection.kind_of(pane.terminal.foreground_leader()[0]) != pane.agent:
            raise Refusal("agent_not_ready", f"agent {pane.id} is no longer the pane foreground process")
        return pane

    def _claim_name(self, name, pane):
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", name):
            raise Refusal("invalid_agent_name", "agent names are short, in lower case")
        if any(other.name == name and other is not pane for other in self.session.panes):
            raise Refusal("agent_name_taken", f"agent name {name} is already used")

    def pane_send_text(self, pane_id, text):
        self.pane(pane_id).terminal.write(text)
        return OK

    def pane_send_keys(self, pane_id, keys):
        return self.pane_send_input(pane_id, keys=keys)

    def pane_send_input(self, pane_id, text=None, keys=()):
        terminal, pressed = self.pane(pane_id).terminal, _keys(keys)
        if text:
            terminal.paste(text)
        terminal.write(pressed)
        return OK

    def pane_read(self, pane_id, source, lines=None, format="text", strip_ansi=True):
        pane = self.pane(pane_id)
        text, truncated = pane.terminal.screen.read(source, lines)
        if format == "ansi" and source == "visible":
            text = pane.terminal.screen.styled()
        where = {"pane_id": pane.id, "workspace_id": pane.tab.workspace.id, "tab_id": pane.tab.id}
        read = {"source": source, "format": format, "text": text, "revision": 0, "truncated": truncated}
        return {"type": "pane_read", "read": where | read}

    async def pane_wait_for_output(self, pane_id, source, match, lines=None, timeout_ms=None):
        pattern = re.compile(match["value"] if match["type"] == "regex" else re.escape(match["value"]))

        def matched():
            read = self.pane_read(pane_id, "recent_unwrapped" if source == "recent" else source, lines)[
                "read"
            ]
            line = next(filter(pattern.search, read["text"].splitlines()), None)
            return line and {"pane_id": pane_id, "revision": 0, "matched_line": line, "read": read}

        return {"type": "output_matched", **await _wait(matched, timeout_ms, "output match")}

    def pane_report_agent(self, pane_id, source, agent, state, message=None, **session):
        pane = self.pane(pane_id)
        if source not in ("herdr:claude", "herdr:codex"):
            pane.reported = (agent, state)
        return self.pane_report_agent_session(pane_id, source, agent, **session)

    def pane_report_agent_session(self, pane_id, source, agent, agent_session_id=None, **more):
        pane = self.pane(pane_id)
        self.session.observe(pane)
        path = more.get("agent_session_path") if agent == "pi" else None
        if source == f"herdr:{agent}" and (path or agent_session_id):
            named = {"kind": "path" if path else "id", "value": path or agent_session_id}
            pane.agent_session = {"source": source, "agent": agent, **named}
        return OK

    def pane_report_metadata(self, pane_id, source, title=None, clear_title=False):
        pane = self.pane(pane_id)
        pane.title = None if clear_title else title or pane.title
        return OK

    def pane_release_agent(self, pane_id, source, agent, seq=None):
        pane = self.pane(pane_id)
        pane.reported = None
        self.session.observe(pane)
        return OK

    def agent_list(self):
        return {"type": "agent_list", "agents": [self.session.agent_record(p) for p in self.session.agents]}

    def agent_get(self, target):
        return {"type": "agent_info", "agent": self.session.agent_record(self.agent(target))}

    def agent_focus(self, target):
        self.session.focus(self.agent(target))
        return self.agent_get(target)

    def agent_rename(self, target, name=None):
        pane = self.agent(target)
        if name:
            self._claim_name(name, pane)
        pane.name = name
        self.session.emit("pane.updated", pane=self.session.pane_record(pane))
        return self.agent_get(pane.id)

    def agent_read(self, target, **how):
        return self.pane_read(self.agent(target).id, **how)

    def agent_send_keys(self, target, keys):
        return self.pane_send_keys(self._in_foreground(self.agent(target)).id, keys)

    def agent_start(self, name, kind, pane_id, args=(), timeout_ms=None):
        self._claim_name(name, None)
        if kind not in detection.KINDS:
            raise Refusal("unsupported_agent_kind", f"unsupported interactive agent kind {kind}")
        if re.search(r"[\x00-\x1f\x7f-\x9f]", "".join(args)):
            raise Refusal("invalid_agent_argument", "agent arguments can't hold control characters")
        pane = next((pane for pane in self.session.panes if pane.id == pane_id), None)
        if pane is None:
            raise Refusal("agent_pane_not_found", f"agent target pane {pane_id} not found")
        terminal = pane.terminal
        at_prompt = terminal.foreground_group() == terminal.pid and terminal.screen.read("visible")[0]
        if pane.agent or pane.name or not at_prompt:
            raise Refusal("agent_pane_busy", f"agent target pane {pane_id} is not an available shell")
        if timeout_ms is not None and not 3000 < timeout_ms <= 300_000:
            raise Refusal("invalid_agent_timeout", "the timeout must be over 3 s and at most 300 s")
        now, argv = time.monotonic(), [kind, *args]
        deadline = now + (timeout_ms or 30_000) / 1000
        pane.name = name
        pane.launch = {"kind": kind, "ready_after": now + self.session.grace, "deadline": deadline}
        self.pane_send_input(pane_id, shlex.join(argv), ["enter"])
        return {"type": "agent_started", "agent": self.session.agent_record(pane), "argv": argv}

    async def agent_prompt(self, target, text, wait=None):
        if not text:
            raise Refusal("empty_agent_prompt", "agent prompt must not be empty")
        pane = self.agent(target)
        if pane.state == "blocked":
            raise Refusal("agent_blocked", f"agent {target} is blocked and requires interactive input")
        if pane.launch:
            raise Refusal("agent_not_ready", f"agent {target} is not an active named agent")
        self._in_foreground(pane).terminal.paste(text)
        asyncio.get_running_loop().call_later(ENTER_DELAY_S, pane.terminal.write, "\r")
        before = pane.state_change_seq
        if self.session.newer:
            await asyncio.sleep(ENTER_DELAY_S + 0.01)
        if wait is not None:
            if pane.state != "working":
                await _wait(lambda: pane.state_change_seq != before, 5000, "a change", "agent_prompt_stalled")
            await self.agent_wait(target, **wait)
        return {"type": "agent_prompted", "agent": self.session.agent_record(pane)}

    async def agent_wait(self, target, until=(), timeout_ms=None):
        pane = self.agent(target)

        def reached():
            if pane not in self.session.agents:
                raise Refusal("agent_not_running", f"agent {target} is no longer running")
            return pane.status in (until or SETTLED)

        await _wait(reached, timeout_ms, "agent status")
        return self.agent_get(pane.id)
