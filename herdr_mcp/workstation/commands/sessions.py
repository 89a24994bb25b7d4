"""Every command that is running or still readable, and how long each is kept."""

import asyncio
import math
import os
import secrets
import shutil
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.paths import private_dir
from herdr_mcp.core.redaction import printable, redact_command
from herdr_mcp.core.retention import prune_before_ms
from herdr_mcp.core.settings import Settings
from herdr_mcp.workstation.commands import record
from herdr_mcp.workstation.commands.environment import command_environment
from herdr_mcp.workstation.commands.launcher import KeeperChannel
from herdr_mcp.workstation.commands.plan import Plan
from herdr_mcp.workstation.commands.segments import OutputReader
from herdr_mcp.workstation.commands.session import CommandSession
from herdr_mcp.workstation.commands.ssh_agent import SshAgent
from herdr_mcp.workstation.os_errors import os_errors

MAX_LIVE = 64  # each takes three of the keeper's descriptors (four with a terminal), and macOS allows 256
MAX_FINISHED = 100
MAX_AGE_S = 7 * 24 * 3600
FULL_OUTPUTS_KEPT = 8  # finished sessions together take this many times `exec_output_mb`
KEEPER_IDLE_S = 300.0

log = get_logger("commands")


def new_session_id() -> str:
    return f"exec_{secrets.token_hex(8)}"


class CommandSessions:
    """Starts commands, and keeps each one's session until it is too old or takes too much room."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self._folder = str(private_dir(settings.home / "commands"))
        self._max_bytes = int(settings.exec_output_mb * 1024 * 1024)
        self._clock = clock
        self._home = settings.home
        self._sessions: dict[str, CommandSession] = {}
        self._environment: dict[str, str] | None = None
        self._ssh_agent = SshAgent(settings.home)
        self._keeper: KeeperChannel | None = None
        self._starting = asyncio.Lock()
        self._last_start = 0.0
        # Each is awaited once for a command that has ended, in order, even after a restart. What it
        # returns joins the command's report, which later ones find in `session.fields["report"]`.
        self.on_end: list[Callable[[CommandSession], Awaitable[Json]]] = []
        self._watchers: dict[str, asyncio.Task[None]] = {}
        self._load()

    def get(self, session_id: str) -> CommandSession | None:
        if session := self._sessions.get(session_id):
            session.refresh()
        return session

    def all(self) -> list[CommandSession]:
        """List the sessions, oldest first."""
        for session in self._sessions.values():
            session.refresh()
        return list(self._sessions.values())

    async def start(self, call: Call, plan: Plan, session_id: str | None = None) -> CommandSession:
        """Hand the command to our keeper. Call `release` when done with the session."""
        keeper = await self._open_keeper()
        if plan.environment is None:
            usual = await self.environment()
            if (with_agent := await self._ssh_agent.add_to(usual)) is not usual:
                plan = replace(plan, environment=with_agent)
        session, request = await self.create(call, plan, session_id)
        call.acting()
        if keeper.open:
            keeper.send(request)
        else:
            session.update({"refused": "its keeper ended", "closed": True})
        self.watch(session)
        return session

    async def environment(self) -> dict[str, str]:
        """Give the variables of a command outside the sandbox. The login shell is asked once."""
        async with self._starting:
            if self._environment is None:
                self._environment = await command_environment()
            return self._environment

    def watch(self, session: CommandSession) -> None:
        """Make the session's report when it ends. Retention leaves it alone until then."""
        self._watchers[session.id] = asyncio.create_task(self._report_at_end(session))

    async def report(self, session: CommandSession, seconds: float) -> Json | None:
        """Give an ended command's report, or None if it isn't ready in time."""
        if watcher := self._watchers.get(session.id):
            await asyncio.wait([watcher], timeout=seconds)
        return None if session.id in self._watchers else dict(session.fields.get("report", {}))

    async def _report_at_end(self, session: CommandSession) -> None:
        try:
            await session.wait(lambda: not session.running, math.inf)
            report = session.fields["report"] = {}
            for contribute in self.on_end:
                try:
                    report |= await contribute(session)
                except Exception:
                    log.exception("a command's report is incomplete", session_id=session.id)
            await session.note({"report": report})
        finally:
            del self._watchers[session.id]
        if not session.kept and not session.users:
            self.prune()

    async def _open_keeper(self) -> KeeperChannel:
        environment = await self.environment()
        async with self._starting:
            if self._keeper is None or not self._keeper.open:
                keeper = KeeperChannel(self._on_record)
                try:
                    await keeper.start(environment)
                except OSError as error:
                    message = f"Can't start commands: {error.strerror}. Nothing ran."
                    raise ToolError("exec_failed", message, retryable=True) from None
                self._keeper = keeper
            self._last_start = self._clock()
            return self._keeper

    async def create(
        self, call: Call, plan: Plan, session_id: str | None = None
    ) -> tuple[CommandSession, Json]:
        """Make a session, and the request that has a keeper run it. Call `release` when done with it."""
        if len(self._sessions) >= MAX_LIVE and sum(session.kept for session in self.all()) >= MAX_LIVE:
            hint = "Wait for one, or end one with herdr_exec_kill; herdr_inspect lists them."
            raise ToolError(
                "too_many_sessions", f"{MAX_LIVE} commands are running.", hint=hint, retryable=True
            )
        store = f"{self._folder}/{session_id or new_session_id()}"
        fields = {
            "format": record.FORMAT,
            "folder": plan.folder,
            "program": plan.program,
            "command": printable(redact_command(plan.text[:1000])[:200]),
            "step_count": len(plan.steps),
            "started_at": self._clock(),
            "booted_at": record.booted_at(),
            "tty": plan.tty,
            "connector_id": call.caller.id,
            "connector": call.caller.name,
            "via": call.caller.via,
            "chat_id": call.chat_id,
            "request_id": call.request_id,
            **plan.notes,
        }
        session = CommandSession(store, fields, reported=True)
        self._sessions[session.id] = session  # now, so that it counts towards the limit
        session.users += 1
        try:
            with os_errors(self._folder):
                await asyncio.to_thread(_begin_record, store, fields)
        except ToolError:
            self.release(session, keep=False)
            raise
        request = {"id": session.id, "store": store, "cwd": plan.folder, "max_bytes": self._max_bytes}
        streams = {"stdin": plan.stdin, "tty": plan.tty, "cell": plan.cell}
        return session, request | streams | {"steps": plan.steps, "environment": plan.environment}

    def release(self, session: CommandSession, *, keep: bool = True) -> None:
        """Say that a call is done with a session. Without `keep`, it is forgotten."""
        session.users -= 1
        if not keep:
            self._forget(session)
        elif not session.kept:
            self.prune()

    def prune(self) -> None:
        """Forget the finished sessions that are past a limit of number, size or age."""
        finished = [session for session in self.all() if not session.kept and not session.users]
        finished = [session for session in finished if session.id not in self._watchers]
        finished.sort(key=_ended_at, reverse=True)
        room = FULL_OUTPUTS_KEPT * self._max_bytes
        for rank, session in enumerate(finished):
            room -= min(session.fields.get("printed", self._max_bytes), self._max_bytes)
            if rank >= MAX_FINISHED or room < 0 or self._is_old(session):
                self._forget(session)

    def _is_old(self, session: CommandSession) -> bool:
        """Tell whether a session is past its age, not counting a leap of the clock that may be false."""
        overdue_s = self._clock() - _ended_at(session) - MAX_AGE_S
        return overdue_s > 0 and overdue_s > time.time() - prune_before_ms(self._home, 0) / 1000

    def watch_earlier_sessions(self) -> None:
        """Take up the commands that an earlier runtime started and never reported on."""
        for session in self._sessions.values():
            if not session.reported and "connector_id" in session.fields and "report" not in session.fields:
                self.watch(session)

    async def tidy_forever(self) -> None:
        """Prune now and then, and let an idle keeper go."""
        while True:
            self.prune()
            if self._keeper and not self._keeper.kept and self._clock() - self._last_start > KEEPER_IDLE_S:
                self._let_keeper_go()
            await asyncio.sleep(KEEPER_IDLE_S)

    def close(self) -> None:
        """Stop watching. Commands run on, and the next runtime reports on them."""
        for watcher in self._watchers.values():
            watcher.cancel()
        self._let_keeper_go()

    def _let_keeper_go(self) -> None:
        if self._keeper:
            self._keeper.close()
            self._keeper = None

    def _on_record(self, session_id: str, fields: Json | None) -> None:
        if session := self._sessions.get(session_id):
            session.update(fields)
            if not session.kept and not session.users:
                self.prune()

    def _forget(self, session: CommandSession) -> None:
        self._sessions.pop(session.id, None)
        asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, session.store, True)

    def _load(self) -> None:
        found = []
        for name in os.listdir(self._folder):
            session = CommandSession(f"{self._folder}/{name}", {}, reported=False)
            with suppress(OSError):  # no pane took it up, and now none will
                os.unlink(f"{session.store}/{record.PANE_REQUEST}")
            with suppress(OSError):
                session.refresh()
                if session.has_terminal:  # what was printed before is read by offset
                    session.shown_bytes = OutputReader(session.store, "both").size()
            if session.fields.get("format") == record.FORMAT:
                found.append(session)
            elif not session.fields and not session.kept:  # never begun; a newer format is left alone
                self._forget(session)
        self._sessions = {
            session.id: session for session in sorted(found, key=lambda s: s.fields["started_at"])
        }


def _begin_record(store: str, fields: Json) -> None:
    os.makedirs(store, 0o700)
    record.add(store, fields)


def _ended_at(session: CommandSession) -> float:
    return float(session.fields.get("ended_at") or session.fields["started_at"])
