"""`launchctl`, after its manual page and launchd.plist(5). A key that we don't model is refused."""

import os
import plistlib
import threading
import time
from pathlib import Path
from xml.parsers.expat import ExpatError

from tests.support.supervisor import Refusal, Spec, Supervised

KEYS = {
    "Label": str,
    "ProgramArguments": list,
    "EnvironmentVariables": dict,
    "WorkingDirectory": str,
    "RunAtLoad": bool,
    "KeepAlive": (bool, dict),
    "ThrottleInterval": int,
    "ExitTimeOut": int,
    "AbandonProcessGroup": bool,
    "ProcessType": str,
    "SoftResourceLimits": dict,
    "StandardOutPath": str,
    "StandardErrorPath": str,
}
BOOTSTRAP_FAILED = Refusal(5, "Bootstrap failed: 5: Input/output error")


class Launchctl:
    def __init__(self, home):
        self.folder = home.path / "Library/LaunchAgents"
        self.jobs = {}
        self.disabled = set()
        self.has_session = True
        self.over_ssh = False  # with no session, it then fails in another way
        self.environment = {}  # the session's, which jobs don't get if it is set after they start
        self._home = home
        self._domain = f"gui/{os.getuid()}"

    def run(self, verb, *arguments):
        if verb not in ("print", "bootstrap", "bootout", "kickstart", "enable", "disable", "getenv"):
            raise Refusal(1, f"Unrecognized subcommand: {verb}")
        return getattr(self, f"_{verb}")(*arguments)

    def log_in(self):
        for path in sorted(self.folder.glob("*.plist")):
            if path.stem not in self.jobs.keys() | self.disabled:
                self._bootstrap(self._domain, path, at_login=True)

    def _getenv(self, name):
        return self.environment.get(name, "") + "\n"

    def _label(self, target):
        if self.over_ssh and not self.has_session:
            raise Refusal(125, "Could not print domain: 125: Domain does not support specified action")
        if not self.has_session or not f"{target}/".startswith(f"{self._domain}/"):
            raise Refusal(112, "Bad request.\nCould not find domain for user gui")
        return target.removeprefix(self._domain).removeprefix("/")

    def _job(self, target):
        if job := self.jobs.get(label := self._label(target)):
            return job
        raise Refusal(113, f'Bad request.\nCould not find service "{label}" in domain for user gui')

    def _print(self, target):
        if not self._label(target):
            return f"{target} = {{\n\ttype = login\n}}\n"
        job = self._job(target)
        pid, ended = job.pid, job.last_exit
        lines = [f"state = {'running' if pid else 'spawn scheduled' if job.active else 'not running'}"]
        lines += ["resource coalition = {", "\tstate = active", "}", f"runs = {job.runs}"]
        lines += [f"pid = {pid}"] if pid else []
        if ended is not None and ended < 0:
            lines.append(f"last terminating signal = Signal: {-ended}")
        else:
            lines.append(f"last exit code = {'(never exited)' if ended is None else ended}")
        return f"{target} = {{\n" + "".join(f"\t{line}\n" for line in lines) + "}\n"

    def _bootstrap(self, domain, path, *, at_login=False):
        """As owners report, a job that is loaded by hand stays pending until it is kickstarted."""
        self._label(domain)
        try:
            plist = plistlib.loads(Path(path).read_bytes())
            label, argv, variables = plist["Label"], plist["ProgramArguments"], plist["EnvironmentVariables"]
        except (OSError, ValueError, KeyError, ExpatError):
            raise BOOTSTRAP_FAILED from None
        if (
            label in self.jobs.keys() | self.disabled
            or Path(path).suffix != ".plist"
            or Path(path).stat().st_mode & 0o022
            or not all(isinstance(value, KEYS.get(key, ())) for key, value in plist.items())
            or not all(isinstance(text, str) for text in (*argv, *variables.values()))
            or not os.path.isabs(argv[0])
        ):
            raise BOOTSTRAP_FAILED
        keep_alive = plist.get("KeepAlive", False)
        only_if = keep_alive.get("SuccessfulExit") if isinstance(keep_alive, dict) else None
        self.jobs[label] = job = Supervised(
            Spec(
                argv=argv,
                env={"HOME": str(self._home.path), "PATH": "/usr/bin:/bin:/usr/sbin:/sbin"} | variables,
                cwd=plist.get("WorkingDirectory", "/"),
                stdout=plist.get("StandardOutPath", os.devnull),
                stderr=plist.get("StandardErrorPath", os.devnull),
                restart_after_success=keep_alive is True or only_if is True,
                restart_after_failure=keep_alive is True or only_if is False,
                delay=plist.get("ThrottleInterval", 10),
                stop_timeout=plist.get("ExitTimeOut", 20),
                spares_descendants=plist.get("AbandonProcessGroup", False),
            )
        )
        if at_login and (plist.get("RunAtLoad") or keep_alive):
            job.start()

    def _bootout(self, target):
        """Returns at once, while the job is still listed, so a bootstrap straight after it is refused."""
        if (label := self._label(target)) not in self.jobs:
            raise Refusal(3, "Boot-out failed: 3: No such process")

        def unload(job):
            job.stop()
            time.sleep(0.1)
            self.jobs.pop(label, None)

        threading.Thread(target=unload, args=[self.jobs[label]], daemon=True).start()

    def _kickstart(self, *arguments):
        job = self._job(arguments[-1])
        if "-k" in arguments:
            job.stop()
        job.start()

    def _enable(self, target):
        self.disabled.discard(self._label(target))

    def _disable(self, target):
        self.disabled.add(self._label(target))
