"""What the Link tells its owner: its status, its log, and the evidence it leaves when it gives up."""

import json
import os
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from herdr_mcp import __version__
from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.paths import write_private
from herdr_mcp.link.finder import RouteFinder
from herdr_mcp.link.session import LinkSession
from herdr_mcp.link.status import BLANK_STATUS, evidence_path, last_status_path
from herdr_mcp.net.failures import NetError

_STATES = {"online": "online", "lost": "connecting", "failed": "offline", "stopped": "stopped"}
_KEPT_EVENTS = 50

log = get_logger("link")


class Report:
    """Logs what happens to the Link, and describes its state."""

    def __init__(self, home: Path, session: LinkSession, finder: RouteFinder) -> None:
        self._home = home
        self._session = session
        self._finder = finder
        self._state = "connecting"
        self._since_ms = int(time.time() * 1000)
        self._connections = 0
        self._events: deque[Json] = deque(maxlen=_KEPT_EVENTS)
        self.failure: Json | None = None

    def note(self, event: str, error: NetError | None) -> None:
        """Record an event, and update the status by it."""
        now_ms = int(time.time() * 1000)
        state = _STATES.get(event, self._state)
        if state != self._state:
            self._state, self._since_ms = state, now_ms
        self._events.append({"at_ms": now_ms, "event": event, **(error.to_json() if error else {})})
        if event == "online":
            self._connections += 1
            self.failure = None
            status = self.status()
            log.info("online", edge=status["origin"], route=status["route"])
        elif error:
            if not self.failure or self.failure["message"] != error.message:  # retries would flood the log
                log.warning(
                    "stopped" if event == "stopped" else "offline", kind=error.kind, why=error.message
                )
            self.failure = error.to_json() | {"at_ms": now_ms}
        else:
            log.debug(event)

    def status(self) -> Json:
        """Describe the Link's state and each of its routes, for `link status`."""
        finder, enrolment = self._finder, self._finder.enrolment
        in_use = finder.route if self._state == "online" else None
        routes = [
            route.to_json()
            | {
                "in_use": route == in_use,
                "failure": (error := finder.failures.get(route)) and error.to_json(),
            }
            for route in finder.routes
        ]
        sources = [route.way.proxy.source for route in (in_use, *finder.routes) if route and route.way.proxy]
        return BLANK_STATUS | {
            "state": self._state,
            "stop_reason": self._session.stop_reason,
            "since_ms": self._since_ms,
            "pid": os.getpid(),
            "link_version": __version__,
            "device_id": enrolment and enrolment.device_id,
            "origin": in_use.origin if in_use else enrolment and enrolment.origin,
            "route": in_use and in_use.kind,
            "proxy_source": sources[0] if sources else None,
            "last_error": self.failure and self.failure["message"],
            "last_failure": self.failure,
            "routes": routes,
            "runtime": self._session.runtime,
            "clock_offset_ms": self._session.clock_offset_ms,
            "connections": self._connections,
        }

    def leave_last_status(self) -> None:
        """Save the status that `link status` shows once this Link has stopped."""
        self.note("stopped", None)
        reason = self._session.stop_reason or "asked"
        status = self.status() | {"stop_reason": reason, "pid": None, "runtime": None}
        with suppress(OSError, UserError):
            write_private(last_status_path(self._home), json.dumps(status))

    def leave_evidence(self) -> Path | None:
        """Save the status and the recent events, and return the file. None if it can't be written."""
        evidence = self.status() | {"events": list(self._events)}
        try:
            write_private(evidence_path(self._home), json.dumps(evidence, indent=2))
        except (OSError, UserError):
            return None
        return evidence_path(self._home)
