"""Restarting a runtime that is alive but doesn't work. One that has died is the service manager's job.

It asks only the runtime's private socket, so neither the Link nor the edge has a say, and it costs no quota.
"""

import json
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.locks import AlreadyRunning
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.runtime_client import RuntimeUnavailable, control
from herdr_mcp.core.settings import Settings
from herdr_mcp.core.stored import write_file
from herdr_mcp.ops.health.runtime import STARTING_S, RuntimeHealth, runtime_health
from herdr_mcp.ops.processes import PROCESS_ERRORS
from herdr_mcp.ops.services import logs
from herdr_mcp.ops.services.control import Services
from herdr_mcp.ops.services.definitions import SERVER, SERVICES, log_folder
from herdr_mcp.ops.services.draining import resume
from herdr_mcp.ops.services.record import maintenance

log = get_logger("watchdog")

STRIKES = 3
MAX_STRIKES = 96
EVIDENCE_KEPT = 10
_CALL_EVERY = 10  # checks; a tool call leaves a row in the audit log, which the `info` control doesn't


class Strikes:
    """Counts the failed checks in a row of one process.

    Each restart that doesn't help doubles how many it takes.
    """

    def __init__(self) -> None:
        self.count = 0
        self._needed = STRIKES
        self._pid: int | None = None

    def passed(self) -> None:
        """Start counting afresh, after a check that went well."""
        self.count, self._needed = 0, STRIKES

    def failed(self, pid: int) -> bool:
        """Count a failed check, and say whether it is time to restart."""
        self.count = self.count + 1 if pid == self._pid else 1
        self._pid = pid
        return self.count >= self._needed

    def restarted(self) -> None:
        """Start counting afresh after a restart, and allow twice as many failures before the next."""
        self.count, self._needed = 0, min(self._needed * 2, MAX_STRIKES)


class Watchdog:
    """Checks the runtime, and restarts one that keeps failing the check."""

    def __init__(self, settings: Settings) -> None:
        self._home = settings.home
        self._timeout = min(10.0, max(3.0, settings.watchdog_interval))
        self._strikes = Strikes()
        self._quick_checks_left = 0

    def check(self) -> None:
        """Check the runtime once, and restart it if it has now failed often enough."""
        if self._quick_checks_left and self._answers_quickly():
            self._quick_checks_left -= 1
            return
        health = runtime_health(self._home, timeout=self._timeout)
        self._quick_checks_left = _CALL_EVERY - 1 if health.healthy else 0
        if health.healthy:
            self._strikes.passed()
        elif health.code != "runtime_starting":
            with suppress(AlreadyRunning):  # someone is at work on the services
                self._judge(health)

    def _answers_quickly(self) -> bool:
        try:
            return control(self._home, "info", timeout=self._timeout).get("draining") is False
        except RuntimeUnavailable:
            return False

    def _judge(self, health: RuntimeHealth) -> None:
        services = Services.find(self._home)
        if services is None or (pid := services.manager.state(SERVER).pid) is None:
            return  # stopped on purpose, or about to be started again
        if (health.code == "runtime_down" and _is_young(pid)) or not self._strikes.failed(pid):
            return
        with maintenance(self._home):
            if services.manager.state(SERVER).pid != pid:
                return
            if health.code == "runtime_draining":
                log.warning("the runtime was left draining; it takes calls again")
                resume(self._home)
                return
            log.error("restarting the runtime", problem=health.code, evidence=self._save_evidence(health))
            self._strikes.restarted()
            services.manager.restart(SERVER)

    def _save_evidence(self, health: RuntimeHealth) -> Path | None:
        """Save what is known before a restart. A full disk must not prevent the restart."""
        from herdr_mcp.ops.health.report import gather_evidence

        folder = log_folder(self._home)
        path = folder / time.strftime("watchdog-%Y%m%dT%H%M%SZ.json", time.gmtime())
        try:
            evidence = gather_evidence(self._home, runtime=health) | {"failed_checks": self._strikes.count}
            write_file(path, json.dumps(evidence, indent=2) + "\n")
            for old in sorted(folder.glob("watchdog-*.json"))[:-EVIDENCE_KEPT]:
                old.unlink()
        except (UserError, OSError) as error:
            log.warning("the evidence could not be saved", cause=error)
            return None
        return path


def _is_young(pid: int) -> bool:
    try:
        return time.time() - psutil.Process(pid).create_time() < STARTING_S
    except PROCESS_ERRORS:
        return True


def watch_forever(settings: Settings) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    watchdog = Watchdog(settings)
    log.info("watching", every_s=settings.watchdog_interval)
    while True:
        time.sleep(settings.watchdog_interval)
        try:
            watchdog.check()
        except (UserError, OSError) as error:
            log.warning("the runtime could not be checked or restarted", cause=error)
        for service in SERVICES.values():
            try:
                logs.rotate(service.log(settings.home), settings.log_max_mb * 2**20)
            except OSError as error:
                log.warning("a log could not be rotated", cause=error)
