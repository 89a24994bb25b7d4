"""A Herdr for a throwaway user: the real one when HERDR_BIN is set, else the stand-in.

with herdr_for(home) as herdr:  # before starting the runtime, which takes HERDR_BIN from `home.env`
    pane = herdr.open_pane(repository)
    herdr.run(pane["pane_id"], "echo hello")
    herdr.wait_for_text(pane["pane_id"], "hello")
"""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.herdr_standin import INERT
from tests.support.herdr_standin.detection import KINDS
from tests.support.home import CHECKOUT, PATIENCE, REAL_HERDR, until

_CONFIG = """\
onboarding = false
[update]
version_check = false
manifest_check = false
[session]
resume_agents_on_restore = false
[terminal]
default_shell = "/bin/sh"
shell_mode = "non_login"
"""

_RECORDER = f"""\
#!{sys.executable} -S
import sys
sys.path.insert(0, {str(CHECKOUT)!r})
import tests.support.scripted_agent.recorder
"""


class Refused(Exception):
    def __init__(self, error):
        super().__init__(f"{error['code']}: {error['message']}")
        self.code = error["code"]


def _write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


class Herdr:
    """What both kinds can do. Panes run /bin/sh as `home`'s user, with `self.bin` first on their PATH."""

    def __init__(self, home, program, env):
        self.home = home
        self.program = str(program)
        self.socket_path = home.env["HERDR_SOCKET_PATH"]
        self.folder = home.base / "herdr"
        self.bin = self.folder / "bin"
        self._server = None
        self._recordings = {}
        for name in ("bin", "config/herdr", "state", "run"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        (self.folder / "config/herdr/config.toml").write_text(_CONFIG)
        self.env = {name: value for name, value in home.env.items() if name.startswith("GIT_")} | {
            "HOME": str(home.path),
            "XDG_CONFIG_HOME": str(self.folder / "config"),
            "XDG_STATE_HOME": str(self.folder / "state"),
            "XDG_RUNTIME_DIR": str(self.folder / "run"),
            "HERDR_SOCKET_PATH": self.socket_path,
            "HERDR_DISABLE_SOUND": "1",
            "SHELL": "/bin/sh",
            "LANG": "C.UTF-8",
            "PATH": f"{self.bin}:/usr/bin:/bin",  # not the developer's, which may hold a real agent
            **env,
        }
        for kind in KINDS:
            if shutil.which(kind, path="/usr/bin:/bin") and not (self.bin / kind).exists():
                self.install(kind, "#!/bin/sh\nexit 127\n")  # nor one installed for every user
        home.env["HERDR_BIN"] = self.program

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with (self.folder / "output").open("ab") as output:
            self._server = subprocess.Popen(
                [self.program, "server"],
                env=self.env,
                cwd=self.home.path,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

        def answers():
            assert self._server.poll() is None, (self.folder / "output").read_text()
            with suppress(OSError):
                return self.call("workspace.list")

        until(answers, "Herdr to answer")
        return self

    @property
    def pid(self):
        return self._server.pid

    def stop(self, *, crash=False):
        """Ends what runs in the panes too. A crash leaves the socket file behind and saves nothing."""
        if self._server is None:
            return
        family = []
        with suppress(psutil.Error):
            family = psutil.Process(self.pid).children(recursive=True)
        if not crash:
            self._server.send_signal(signal.SIGCONT)
            with suppress(OSError, Refused, subprocess.TimeoutExpired):
                self.call("server.stop")
                self._server.wait(30)
        self._server.kill()
        self._server.wait()
        self._server = None
        for process in family:
            with suppress(psutil.Error):
                process.kill()

    def restart(self):
        """Panes come back with their ids and folders, as fresh shells with new terminal ids."""
        self.stop()
        self.start()

    def call(self, method, /, **params):
        """The result, or `Refused`."""
        line = json.dumps({"id": "test", "method": method, "params": params}, default=str).encode() + b"\n"
        with socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(PATIENCE)
            channel.connect(self.socket_path)
            channel.sendall(line)
            with channel.makefile("rb") as replies:
                reply = replies.readline()
        if not reply:
            raise ConnectionResetError("Herdr hung up")
        if "error" in (answer := json.loads(reply)):
            raise Refused(answer["error"])
        return answer["result"]

    def install(self, name, script):
        """Put a program on the panes' PATH."""
        return _write_program(self.bin / name, script)

    def open_pane(self, cwd, *, label=None, workspace_id=None, shell=True):
        """A pane's record: in a new workspace, or in a new tab of `workspace_id`.

        With `shell=False` the stand-in starts no process, which makes fifty panes cheap.
        """
        params = {"cwd": cwd, "label": label, "env": {} if shell else {INERT: "1"}}
        if workspace_id:
            pane = self.call("tab.create", workspace_id=workspace_id, **params)["root_pane"]
        else:
            pane = self.call("workspace.create", **params)["root_pane"]
        if shell:
            until(lambda: self.screen(pane["pane_id"]).strip(), "the shell's prompt")
        return pane

    def open_agent(self, cwd, state="idle", *, kind="claude", **where):
        """A pane whose agent takes prompts and keys and does nothing; see `typed`, `report` and `show`."""
        pane = self.open_pane(cwd, **where)
        pane_id = pane["pane_id"]
        recording = self._recordings[pane_id] = self.folder / f"typed-{pane['terminal_id']}"
        recorder = self.folder / "recorders" / kind
        if not recorder.exists():
            _write_program(recorder, _RECORDER)
        self.run(pane_id, shlex.join([str(recorder), str(recording)]))
        until(lambda: recording.exists() and self.pane(pane_id).get("agent") == kind, "the agent to be seen")
        self.report(pane_id, state, kind=kind)
        return self.pane(pane_id)

    def typed(self, pane_id):
        """Everything that an `open_agent` pane has been sent, with paste brackets and with Enter as \\r."""
        return self._recordings[pane_id].read_bytes().decode(errors="replace")

    def report(self, pane_id, state, *, kind="claude"):
        """Make any pane an agent in `state` (idle, working or blocked), whatever its screen shows."""
        self.call("pane.report_agent", pane_id=pane_id, source="tests", agent=kind, state=state)

    def show(self, pane_id, text):
        """Replace the pane's screen with `text`, which may hold escape codes."""
        shell = self.call("pane.process_info", pane_id=pane_id)["process_info"]["shell_pid"]
        descriptor = os.open(_terminal_of(shell), os.O_WRONLY | os.O_NOCTTY)
        with open(descriptor, "wb") as terminal:
            terminal.write(b"\x1b[2J\x1b[H" + text.replace("\n", "\r\n").encode())

    def run(self, pane_id, line):
        self.call("pane.send_input", pane_id=pane_id, text=line, keys=["enter"])

    def pane(self, pane_id):
        return self.call("pane.get", pane_id=pane_id)["pane"]

    def panes(self):
        return self.call("pane.list")["panes"]

    def screen(self, pane_id, source="visible"):
        return self.call("pane.read", pane_id=pane_id, source=source)["read"]["text"]

    def wait_for_text(self, pane_id, text):
        until(lambda: text in self.screen(pane_id, "recent_unwrapped"), f"{text!r} in {pane_id}")

    def wait_for_status(self, pane_id, *statuses):
        until(lambda: self.pane(pane_id)["agent_status"] in statuses, f"{pane_id} to be {statuses}")


def _terminal_of(pid):
    """Not psutil, which remembers the terminals that existed when it first looked."""
    name = subprocess.run(["ps", "-o", "tty=", "-p", str(pid)], capture_output=True, text=True, check=True)
    return f"/dev/{name.stdout.strip()}"


class RealHerdr(Herdr):
    real = True

    def __init__(self, home, env=None):
        super().__init__(home, Path(REAL_HERDR).resolve(), env or {})


class StandInHerdr(Herdr):
    """`version` picks 0.8's or 0.9's behaviour. A new agent stays `unknown` for `grace` seconds (real: 3)."""

    real = False

    def __init__(self, home, env=None, *, version="0.8.2", grace=0.3):
        start = (
            f"import sys; sys.path.insert(0, {str(CHECKOUT)!r}); import tests.support.herdr_standin.program"
        )
        command = shlex.join([sys.executable, "-c", start, version, str(grace)])
        program = _write_program(home.base / "herdr/program/herdr", f'#!/bin/sh\nexec {command} "$@"\n')
        super().__init__(home, program, env or {})

    def fail(self, method, how="error", *, times=None, code="internal_error", holding=""):
        """Spoil `method`, `times` times or until `mend`, in requests whose parameters hold `holding`.

        `how`: error, hang, hang_up, garbage; or act_then_hang_up and act_then_hang, which do the work first.
        """
        self.call("standin.fail", method=method, how=how, times=times, code=code, holding=holding)

    def mend(self):
        self.call("standin.mend")

    def mute_events(self):
        """Until `mend`, subscriptions stay open and say nothing."""
        self.call("standin.mute_events")

    def overlook_new_agents(self):
        """Until `mend`, a new agent isn't recognised, as in its first moments on a real Herdr."""
        self.call("standin.overlook_new_agents")

    def lose_events(self):
        """End every subscription; 0.9 says `events_lost` first."""
        self.call("standin.lose_events")

    def requests(self, method=None):
        """The `{method, params}` of each request since the start, oldest first."""
        seen = self.call("standin.requests")["requests"]
        return [request for request in seen if method in (None, request["method"])]


def herdr_for(home, env=None, **stand_in_options):
    """Not yet started. `env` adds to the panes' environment."""
    return RealHerdr(home, env) if REAL_HERDR else StandInHerdr(home, env, **stand_in_options)
