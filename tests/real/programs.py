"""The pinned copies of Claude Code, Codex and pi, set up for a throwaway user and a mock model.

    codex = Codex(home, model, trusted=[repository])    # writes its settings into `home`
    codex.ask("fix the test", cwd=repository)           # one prompt with no terminal; gives the answer
    codex.run("mcp", "list")
    herdr.install(codex.name, codex.launcher())         # to run it in Herdr's panes

Each gets only the variables in its `env`, and refuses to start where there is any network but loopback.
"""

import json
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import tomlkit

from tests.support.home import PATIENCE

MADE_UP_KEY = "made-up-key"


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class Program:
    """What the three share. A subclass gives `name`, `one_prompt` and `configure`."""

    def __init__(self, home, model, trusted=()):
        interfaces = [name for _, name in socket.if_nameindex()]
        assert interfaces == ["lo"], "real agents run only under bin/test --real, with just loopback"
        self.home = home
        self.path = Path(os.environ["REAL_AGENTS"], self.name)
        # Node alone, since its own folder may hold an agent that is the developer's.
        if not (node := home.base / "bin/node").exists():
            node.symlink_to(shutil.which("node"))
        self.env = {
            "HOME": str(home.path),
            "PATH": f"{node.parent}:/usr/bin:/bin",
            "SHELL": "/bin/sh",
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
        }
        self.env |= self.configure(model.origin, [str(folder) for folder in trusted])

    def run(self, *args, cwd=None, env=None, check=True):
        """Run it to its end."""
        done = subprocess.run(
            [self.path, *map(str, args)],
            env=self.env | (env or {}),
            cwd=cwd or self.home.path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
        )
        assert not check or done.returncode == 0, f"exit {done.returncode}:\n{done.stdout}\n{done.stderr}"
        return done

    def ask(self, prompt, *flags, **options):
        return self.run(self.one_prompt, prompt, *flags, **options).stdout.strip()

    def launcher(self):
        """A shell script that starts it. For a Herdr pane, whose environment is already a made-up one."""
        variables = shlex.join(f"{name}={value}" for name, value in self.env.items() if name != "PATH")
        path = f'PATH={shlex.quote(str(self.home.base / "bin"))}:"$PATH"'
        return f'#!/bin/sh\nexport {variables} {path}\nexec {shlex.quote(str(self.path))} "$@"\n'


class ClaudeCode(Program):
    name = "claude"
    one_prompt = "--print"

    def configure(self, origin, trusted):
        projects = {folder: {"hasTrustDialogAccepted": True} for folder in trusted}
        state = {"hasCompletedOnboarding": True, "hasSeenAutoDefaultNudge": True, "projects": projects}
        _write(self.home.path / ".claude.json", json.dumps(state))
        asks_first = {"permissions": {"defaultMode": "default"}}
        _write(self.home.path / ".claude/settings.json", json.dumps(asks_first))
        return {
            "ANTHROPIC_BASE_URL": origin,
            "ANTHROPIC_AUTH_TOKEN": MADE_UP_KEY,  # ANTHROPIC_API_KEY would open a dialog
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }


class Codex(Program):
    name = "codex"
    one_prompt = "exec"

    def configure(self, origin, trusted):
        provider = {
            "name": "mock",
            "base_url": f"{origin}/v1",
            "env_key": "MOCK_KEY",
            "wire_api": "responses",
        }
        settings = {
            "model": "mock",  # its own models would call every tool through JavaScript
            "model_provider": "mock",
            "check_for_update_on_startup": False,
            "approval_policy": "on-request",
            "sandbox_mode": "read-only",
            "analytics": {"enabled": False},
            "features": {"daemon_auto_start": False},  # it would copy 400 MB into this home
            "model_providers": {"mock": provider},
            "projects": {folder: {"trust_level": "trusted"} for folder in trusted},
        }
        _write(self.home.path / ".codex/config.toml", tomlkit.dumps(settings))
        return {"MOCK_KEY": MADE_UP_KEY}


class Pi(Program):
    name = "pi"
    one_prompt = "--print"

    def configure(self, origin, _trusted):
        provider = {"baseUrl": f"{origin}/v1", "api": "openai-completions", "apiKey": MADE_UP_KEY}
        models = {"providers": {"mock": provider | {"models": [{"id": "mock"}]}}}
        _write(self.home.path / ".pi/agent/models.json", json.dumps(models))
        settings = {"defaultProvider": "mock", "defaultModel": "mock", "enableInstallTelemetry": False}
        _write(self.home.path / ".pi/agent/settings.json", json.dumps(settings))
        return {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}
