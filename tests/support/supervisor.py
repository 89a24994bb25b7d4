"""Keeping one real process running, as launchd and systemd do."""

import os
import signal
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class Spec:
    argv: list
    env: dict
    cwd: str
    stdout: str
    stderr: str
    restart_after_success: bool
    restart_after_failure: bool
    delay: float
    stop_timeout: float
    spares_descendants: bool


class Supervised:
    def __init__(self, spec):
        self.spec = spec
        self.pid = self.last_exit = None
        self.runs = 0
        self._process = self._thread = None
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    @property
    def active(self):
        return bool(self._thread and self._thread.is_alive())

    def start(self):
        if not self.active:
            self._stopping.clear()
            self._spawn()
            self._thread = threading.Thread(target=self._supervise, daemon=True)
            self._thread.start()

    def stop(self):
        with self._lock:
            self._stopping.set()
            process = self._process
        if process:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(self.spec.stop_timeout)
            process.kill()
        if self._thread:
            self._thread.join()

    def _spawn(self):
        spec = self.spec
        self.runs += 1
        try:
            with open(spec.stdout, "ab") as out, open(spec.stderr, "ab") as err:
                self._process = subprocess.Popen(
                    spec.argv,
                    env=spec.env,
                    cwd=spec.cwd,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    start_new_session=True,
                )
            self.pid = self._process.pid
        except OSError:
            self._process = None

    def _supervise(self):
        spec = self.spec
        while True:
            self.last_exit = self._process.wait() if self._process else 78
            if self.pid and not spec.spares_descendants:
                with suppress(OSError):
                    os.killpg(self.pid, signal.SIGKILL)
            self.pid = None
            again = spec.restart_after_failure if self.last_exit else spec.restart_after_success
            if not again or self._stopping.wait(spec.delay):
                return
            with self._lock:
                if self._stopping.is_set():
                    return
                self._spawn()


class Refusal(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status
