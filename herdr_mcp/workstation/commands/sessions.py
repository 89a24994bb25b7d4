"""Every command that is running or still readable, and how long each is kept."""

import asyncio
import os
import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import suppress

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.paths import private_dir
from herdr_mcp.core.redaction import printable, redact
from herdr_mcp.core.settings import Settings
from herdr_mcp.workstation.commands import record
from herdr_mcp.workstation.commands.environment import command_environment
from herdr_mcp.workstation.commands.launcher import KeeperChannel
from herdr_mcp.workstation.commands.plan import Plan
from herdr_mcp.workstation.commands.session import Session
from herdr_mcp.workstation.os_errors import os_errors

MAX_LIVE = 64  # each takes three of the keeper's descriptors, of which macOS allows 256
MAX_FINISHED = 100
MAX_AGE_S = 7 * 24 * 3600
FULL_OUTPUTS_KEPT = 8  # finished sessions together take this many times `exec_output_mb`
KEEPER_IDLE_S = 300.0
_AFTER_THE_ANSWER_S = 0.01


class Sessions:
    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self._folder = str(private_dir(settings.home / "commands"))
        self._max_bytes = int(settings.exec_output_mb * 1024 * 1024)
        self._clock = clock
        self._sessions: dict[str, Session] = {}
        self._environment: dict[str, str] | None = None
        self._keeper: KeeperChannel | None = None
        self._starting = asyncio.Lock()
        self._last_start = 0.0
        self._load()

    def get(self, session_id: str) -> Session | None:
        if session := self._sessions.get(session_id):
            session.refresh()
        return session

    def all(self) -> list[Session]:
        """Oldest first."""
        for session in self._sessions.values():
            session.refresh()
        return list(self._sessions.values())

    async def start(self, call: Call, plan: Plan) -> Session:
        """Hand the command to our keeper. Call `release` when done with the session."""
        keeper = await self._open_keeper()
        session, request = self.create(plan)
        call.acting()
        keeper.send(request)
        return session

    async def _open_keeper(self) -> KeeperChannel:
        async with self._starting:
            if self._environment is None:
                self._environment = await command_environment()
            if self._keeper is None or not self._keeper.open:
                keeper = KeeperChannel(self._on_record)
                try:
                    await keeper.start(self._environment)
                except OSError as error:
                    message = f"Can't start commands: {error.strerror}. Nothing ran."
                    raise ToolError("exec_failed", message, retryable=True) from None
                self._keeper = keeper
            self._last_start = self._clock()
            return self._keeper

    def create(self, plan: Plan) -> tuple[Session, Json]:
        """A new session, and the request that makes a keeper run it. Call `release` when done with it."""
        if len(self._sessions) >= MAX_LIVE and sum(session.kept for session in self.all()) >= MAX_LIVE:
            hint = "Wait for one, or end one with herdr_exec_kill; herdr_inspect lists them."
            raise ToolError(
                "too_many_sessions", f"{MAX_LIVE} commands are running.", hint=hint, retryable=True
            )
        store = f"{self._folder}/exec_{secrets.token_hex(8)}"
        fields = {
            "format": record.FORMAT,
            "folder": plan.folder,
            "program": plan.program,
            "command": printable(redact(plan.text[:1000])[:200]),
            "step_count": len(plan.steps),
            "started_at": self._clock(),
            "booted_at": record.booted_at(),
        }
        session = Session(store, fields, reported=True)
        with os_errors(self._folder):
            try:
                os.makedirs(store, 0o700)
                with open(record.open_for_adding(store), "wb") as file:
                    file.write(record.line(fields))
            except OSError:
                shutil.rmtree(store, ignore_errors=True)
                raise
        self._sessions[session.id] = session
        session.users += 1
        request = {"id": session.id, "store": store, "cwd": plan.folder, "steps": plan.steps}
        return session, request | {"shortcut": plan.shortcut, "max_bytes": self._max_bytes}

    def release(self, session: Session, *, keep: bool = True) -> None:
        session.users -= 1
        if not keep:
            del self._sessions[session.id]
            asyncio.get_running_loop().call_later(_AFTER_THE_ANSWER_S, self._forget, session)
        elif not session.kept:
            self.prune()

    def prune(self) -> None:
        finished = [session for session in self.all() if not session.kept and not session.users]
        finished.sort(key=_ended_at, reverse=True)
        room = FULL_OUTPUTS_KEPT * self._max_bytes
        for rank, session in enumerate(finished):
            room -= min(session.fields.get("printed", self._max_bytes), self._max_bytes)
            if rank >= MAX_FINISHED or room < 0 or self._clock() - _ended_at(session) > MAX_AGE_S:
                self._forget(session)

    async def tidy_forever(self) -> None:
        while True:
            self.prune()
            if self._keeper and not self._keeper.kept and self._clock() - self._last_start > KEEPER_IDLE_S:
                self.close()
            await asyncio.sleep(KEEPER_IDLE_S)

    def close(self) -> None:
        """Let the keeper go. Its commands run on."""
        if self._keeper:
            self._keeper.close()
            self._keeper = None

    def _on_record(self, session_id: str, fields: Json | None) -> None:
        if session := self._sessions.get(session_id):
            session.update(fields)
            if not session.kept and not session.users:
                self.prune()

    def _forget(self, session: Session) -> None:
        self._sessions.pop(session.id, None)
        with suppress(OSError):
            for name in os.listdir(session.store):
                os.unlink(f"{session.store}/{name}")
            os.rmdir(session.store)

    def _load(self) -> None:
        found = []
        for name in os.listdir(self._folder):
            session = Session(f"{self._folder}/{name}", {}, reported=False)
            with suppress(OSError):  # no pane took it up, and now none will
                os.unlink(f"{session.store}/{record.PANE_REQUEST}")
            with suppress(OSError):
                session.refresh()
            if session.fields.get("format") == record.FORMAT:
                found.append(session)
            elif not session.fields and not session.kept:  # never begun; a newer format is left alone
                self._forget(session)
        self._sessions = {
            session.id: session for session in sorted(found, key=lambda s: s.fields["started_at"])
        }


def _ended_at(session: Session) -> float:
    return float(session.fields.get("ended_at") or session.fields["started_at"])
