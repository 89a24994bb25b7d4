"""`systemctl --user`. Like the real one, it runs a unit as it stood at the last `daemon-reload`."""

import re
import shlex

from tests.support.supervisor import Refusal, Spec, Supervised


def _without_specifiers(text):
    assert "%" not in text.replace("%%", ""), f"a specifier would be expanded in {text}"
    return text.replace("%%", "%")


class Systemctl:
    def __init__(self, home):
        self.folder = home.path / ".config/systemd/user"
        self.jobs = {}
        self.enabled = set()
        self.has_session = True
        self.environment = {}  # the manager's, which jobs don't get if it is set after they start
        self._home = home
        self._specs = {}

    def run(self, scope, verb, *arguments):
        if scope != "--user":
            raise Refusal(1, "Failed to connect to bus: Access denied")
        if not self.has_session:
            raise Refusal(1, "Failed to connect to bus: No medium found")
        if verb == "daemon-reload":
            self._specs = {path.stem: self._read(path) for path in self.folder.glob("*.service")}
            return None
        if verb == "show-environment":
            return "".join(f"{name}={value}\n" for name, value in self.environment.items())
        if arguments == ("--property=UnitPath",):
            return f"UnitPath={self.folder}.control /run/user/1000/systemd/user.control {self.folder}\n"
        label = next((word.removesuffix(".service") for word in arguments if word[0] != "-"), None)
        job = self.jobs.get(label)
        if verb == "show":
            return self._show(job) if label else "Version=252\n"
        if verb not in ("enable", "disable", "start", "stop", "restart"):
            raise Refusal(1, f"Unknown command verb {verb}.")
        if label not in self._specs and not (verb == "stop" and job and job.active):
            raise Refusal(5, f"Failed to {verb} {label}.service: Unit {label}.service not found.")
        if verb in ("enable", "disable"):
            (self.enabled.add if verb == "enable" else self.enabled.discard)(label)
        if verb in ("stop", "restart") and job:
            job.stop()
        if verb in ("start", "restart") or (verb == "enable" and "--now" in arguments):
            self._start(label)
        return None

    def log_in(self):
        self.run("--user", "daemon-reload")
        for label in self.enabled:
            self._start(label)

    def _start(self, label):
        if not (label in self.jobs and self.jobs[label].active):
            self.jobs[label] = Supervised(self._specs[label])
            self.jobs[label].start()

    def _show(self, job):
        pid = job and job.pid
        state = "active" if pid else "activating" if job and job.active else "inactive"
        status = abs((job and job.last_exit) or 0)
        return f"MainPID={pid or 0}\nExecMainStatus={status}\nActiveState={state}\n"

    def _read(self, path):
        pairs = [
            (key, _without_specifiers(value))
            for key, value in re.findall(r"(?m)^(\w+)=(.*)", path.read_text())
        ]
        unit = dict(pairs)
        variables = [shlex.split(value)[0].split("=", 1) for key, value in pairs if key == "Environment"]
        assert "$" not in unit["ExecStart"].replace("$$", ""), "a variable would be expanded"
        log = unit["StandardOutput"].removeprefix("append:")
        return Spec(
            argv=shlex.split(unit["ExecStart"].replace("$$", "$")),
            env={"HOME": str(self._home.path), "PATH": "/usr/bin:/bin"} | dict(variables),
            cwd=str(self._home.path),
            stdout=log,
            stderr=log,
            restart_after_success=unit["Restart"] == "always",
            restart_after_failure=unit["Restart"] in ("always", "on-failure"),
            delay=float(unit["RestartSec"]),
            stop_timeout=float(unit["TimeoutStopSec"]),
            spares_descendants=unit.get("KillMode") == "process",
        )
