"""Whether the runtime itself works: a real tool call on its socket. Blocking, and quick to import."""

import os
import shlex
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.pause_marker import is_paused
from herdr_mcp.core.runtime_client import RuntimeUnavailable, call_tool, control
from herdr_mcp.core.settings import Settings
from herdr_mcp.ops.health.checks import Finding, found, passed
from herdr_mcp.policy.pins import Pins

TIMEOUT_S = 10.0
STARTING_S = 60


class RuntimeHealth(NamedTuple):
    """What is wrong with the runtime, if anything, and what it answered."""

    problem: Finding | None
    info: Json | None = None  # the `info` control's answer
    inspected: Json | None = None  # herdr_inspect's

    @property
    def healthy(self) -> bool:
        return self.problem is None

    @property
    def code(self) -> str | None:
        return self.problem.code if self.problem else None

    @property
    def pane_roots(self) -> list[str]:
        """The roots that are served only because a Herdr pane is in them."""
        return [root["root"] for root in (self.inspected or {}).get("roots", ()) if root["kind"] != "named"]


def runtime_health(home: Path, *, timeout: float = TIMEOUT_S) -> RuntimeHealth:
    """Check the runtime alone, whatever the state of the settings, Herdr and the Link.

    `code` is None, runtime_down, runtime_starting, runtime_draining, runtime_frozen or runtime_call_failed.
    """
    info = None
    try:
        answer = control(home, "info", timeout=timeout)
        if answer["ok"]:
            info = answer
            if info["draining"]:
                return RuntimeHealth(found("runtime_draining"), info)
            answer = call_tool(home, "herdr_inspect", {}, timeout=timeout)
    except RuntimeUnavailable as error:
        # A full backlog refuses the connection, yet shows that something is listening.
        if error.sent or isinstance(error.__cause__, BlockingIOError | TimeoutError):
            return RuntimeHealth(found("runtime_frozen", why=error if error.sent else ""), info)
        pid, age = last_started(home)
        starting = pid is not None and age < STARTING_S
        return RuntimeHealth(found("runtime_starting", pid=pid) if starting else found("runtime_down"))
    if not answer["ok"]:
        problem = found("runtime_call_failed", error=answer.get("code"), why=answer.get("message"))
        return RuntimeHealth(problem, info)
    return RuntimeHealth(None, info, answer)


def last_started(home: Path) -> tuple[int | None, float]:
    """Return the process that last took the runtime's lock, if it lives, and how many seconds ago.

    Trying the lock would be surer, but could turn away a runtime that is just starting.
    """
    path = home / "runtime.lock"
    try:
        if (pid := int(path.read_bytes())) > 0:
            os.kill(pid, 0)
            return pid, time.time() - path.stat().st_mtime
    except (OSError, ValueError, OverflowError):
        pass
    return None, 0


def is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection(({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port), 1).close()
    except (OSError, UnicodeError):
        return False
    return True


def runtime_findings(settings: Settings, runtime: RuntimeHealth) -> Iterator[Finding]:
    if runtime.problem:
        yield runtime.problem
        if runtime.code == "runtime_down" and settings.port and is_listening(settings.host, settings.port):
            yield _port_holder(settings)
    elif runtime.info and runtime.inspected:
        door = runtime.info["local_mcp_url"] or "over stdio only"
        count = len(runtime.inspected["roots"])
        roots = f"{count} {'read-only ' if runtime.info.get('readonly') else ''}root{'s' * (count != 1)}"
        yield passed("runtime", f"A tool call works. Version {runtime.info['version']}, {roots}, {door}")
        if runtime.pane_roots:
            yield passed("runtime", f"(Herdr's panes add {', '.join(runtime.pane_roots)}; see pane_roots.)")
        if not count:
            yield found("no_roots")
    if paused(settings, runtime):
        yield found("paused")
    yield from _moved_roots(settings)


def paused(settings: Settings, runtime: RuntimeHealth) -> bool:
    """Tell whether calls are refused now or, with no runtime, will be."""
    return bool(runtime.info.get("paused")) if runtime.info else is_paused(settings.home)


def _moved_roots(settings: Settings) -> Iterator[Finding]:
    try:
        pins = Pins(settings.home)
    except UserError as error:
        yield found("bad_config", why=error)
        return
    for root in dict.fromkeys((*settings.roots, *settings.write_roots)):
        if pins.follow(root) is None:
            real = os.path.realpath(root)
            yield found("root_moved", root=root, real=real, quoted=shlex.quote(real))


def _port_holder(settings: Settings) -> Finding:
    from herdr_mcp.ops.processes import PROCESS_ERRORS, each_process

    for process in each_process():
        try:
            listening = (each for each in process.net_connections("tcp") if each.status == "LISTEN")
            if any(each.laddr.port == settings.port for each in listening):
                if process.pid == last_started(settings.home)[0]:
                    return found("runtime_frozen", why="It has its port, but its private socket is gone.")
                holder = f"another program, {process.name()} (process {process.pid}),"
                return found("port_taken", holder=holder, port=settings.port)
        except PROCESS_ERRORS:
            continue  # another user's, or it has just ended
    return found("port_taken", holder="another program", port=settings.port)
