"""Which session an agent is in, and where its transcript is.

Herdr knows only if the agent's hook is installed, and for some kinds it can be told another pane's. So a
session also counts as a pane's when its transcript takes a prompt that we typed there, and a doubtful one
must first match what the pane's screen shows.
"""

import asyncio
import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypeVar

from herdr_mcp.agents import transcripts
from herdr_mcp.agents.kinds import KNOWN, kind_named
from herdr_mcp.agents.records import OwnTabs
from herdr_mcp.agents.transcripts import CLOCK_SLACK_MS, Format, latest_turn
from herdr_mcp.herdr.client import HerdrError
from herdr_mcp.herdr.records import Pane
from herdr_mcp.herdr.view import LiveView

T = TypeVar("T")

# It goes into a glob pattern and onto a command line.
SESSION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
_MAX_REMEMBERED = 1000
_LATEST_LOOKED_AT = 20
_SAMPLE_CHARS = 30


class AgentSession(NamedTuple):
    """One conversation with an agent."""

    kind: str
    id: str | None = None
    path: str | None = None  # an agent creates it only once there is something to write


class Recorded(NamedTuple):
    """What a transcript says about its session."""

    title: str | None = None
    cwd: str | None = None
    written_ms: int = 0


def recorded(session: AgentSession) -> Recorded:
    """Read a session's title, folder and age from its transcript. Blocks."""
    if session.path and (form := kind_named(session.kind).transcripts):
        with suppress(OSError):
            return _recorded(form, session.path, os.stat(session.path).st_mtime_ns)
    return Recorded()


def on_disk(limit: int, kinds: Collection[str] = KNOWN, since_ms: int = 0) -> list[AgentSession]:
    """List the sessions that were written to last. Blocks."""
    found = []
    for kind in kinds:
        form = kind_named(kind).transcripts
        for path in form.files("*") if form else ():
            with suppress(OSError):
                if (written_ms := path.stat().st_mtime * 1000) >= since_ms:
                    found.append((written_ms, AgentSession(kind, _id_of_file(str(path)), str(path))))
    return [session for _, session in sorted(found, reverse=True)[:limit]]


async def read(session: AgentSession, reader: Callable[[Format, str], T]) -> T | None:
    """Run `reader` on a session's transcript, in a thread. None if there is none, or it can't be read."""
    if session.path and (form := kind_named(session.kind).transcripts):
        with suppress(OSError):
            return await asyncio.to_thread(reader, form, session.path)
    return None


class AgentSessions:
    """Works out which session each pane's agent is in."""

    def __init__(self, view: LiveView, own_tabs: OwnTabs) -> None:
        self._view = view
        self._own_tabs = own_tabs
        self._paths: dict[tuple[str, str], str] = {}
        self._proven: dict[str, AgentSession] = {}  # by terminal
        view.listen(lambda _events: self._forget_exited())

    async def of_pane(self, pane: Pane) -> AgentSession:
        """Return the session that a pane's agent is in. It has no id if none can be trusted."""
        kind = kind_named(pane.agent)
        proven = self._proven.get(pane.terminal_id)
        known_id = proven.id if proven else self._own_tabs.session_in(pane)
        if (reported := await self.reported(pane)).id:
            if not kind.misreports_sessions or reported.id == known_id:
                return reported
            if await self._began_in(reported, pane) and await self._is_on_screen(reported, pane):
                self.prove(pane, reported)
                return reported
        elif kind.session_of_process and (noted := await self._of_process(pane, kind.session_of_process)):
            return await self.find(kind.name, noted)
        known = await self.find(kind.name, known_id)
        # With no word from the agent, the owner may have begun another session unnoticed.
        return AgentSession(kind.name) if await self._is_on_screen(known, pane) is False else known

    async def reported(self, pane: Pane) -> AgentSession:
        """Return the session that Herdr names for a pane, unchecked."""
        kind, reported = pane.agent or "", pane.agent_session
        if reported is None or reported.kind != "path":
            return await self.find(kind, reported.value if reported else None)
        path = reported.value
        usable = os.path.isabs(path) and path.endswith(".jsonl") and path.isprintable()
        return AgentSession(kind, _id_of_file(path), path) if usable else AgentSession(kind)

    async def find(self, kind: str, session_id: str | None) -> AgentSession:
        """Look for a session's transcript by its id."""
        form = kind_named(kind).transcripts
        if not session_id or form is None or not SESSION_ID.fullmatch(session_id):
            return AgentSession(kind, session_id)
        path = self._paths.get((kind, session_id))
        if path is None or not os.path.exists(path):
            path = await asyncio.to_thread(_file_of, form, session_id)
            if len(self._paths) >= _MAX_REMEMBERED:
                self._paths.clear()
            if path:
                self._paths[kind, session_id] = path
        return AgentSession(kind, session_id, path)

    async def candidates(self, pane: Pane, since_ms: int) -> list[AgentSession]:
        """List the sessions that could have taken a prompt typed into `pane` at that time."""
        kind = kind_named(pane.agent)
        if pane.agent_session and not kind.misreports_sessions:
            return []
        latest = await asyncio.to_thread(on_disk, _LATEST_LOOKED_AT, [kind.name], since_ms - CLOCK_SLACK_MS)
        taken = {session.id for terminal, session in self._proven.items() if terminal != pane.terminal_id}
        reported = await self.reported(pane)
        return [
            session
            for session in latest
            if session.id not in taken and (session == reported or await self._began_in(session, pane))
        ]

    def prove(self, pane: Pane, session: AgentSession) -> None:
        """Note that a pane's agent has been shown to be in `session`."""
        self._proven[pane.terminal_id] = session
        if (tab := self._own_tabs.all.get(pane.terminal_id)) and tab.kind == session.kind:
            self._own_tabs.save(tab._replace(session_id=session.id))

    def _forget_exited(self) -> None:
        running = {(pane.terminal_id, pane.agent) for pane in self._view.agents.values()}
        self._proven = {
            key: session for key, session in self._proven.items() if (key, session.kind) in running
        }

    async def _began_in(self, session: AgentSession, pane: Pane) -> bool:
        def same_folder() -> bool:
            cwd = recorded(session).cwd
            return bool(cwd and pane.cwd and os.path.realpath(cwd) == os.path.realpath(pane.cwd))

        return await asyncio.to_thread(same_folder)

    async def _is_on_screen(self, session: AgentSession, pane: Pane) -> bool | None:
        """Tell whether the pane shows the session's latest words. None if it has none to look for."""
        turn = await read(session, latest_turn)
        if not (words := _spelling((turn and (turn.message or turn.prompt)) or "")):
            return None
        shown = _spelling(await self._view.herdr.screen(pane.pane_id))
        # Samples, because Markdown is drawn otherwise than it is written, and a long answer scrolls.
        starts = (0, *range(len(words) - _SAMPLE_CHARS, 0, -_SAMPLE_CHARS)[:20])
        return any(words[start : start + _SAMPLE_CHARS] in shown for start in starts)

    async def _of_process(self, pane: Pane, session_of: Callable[[int], str | None]) -> str | None:
        try:
            processes = await self._view.herdr.processes(pane.pane_id)
        except HerdrError:
            return None
        return next(filter(None, map(session_of, processes.foreground_pids)), None)


def _spelling(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _id_of_file(path: str) -> str:
    stem = os.path.basename(path).removesuffix(".jsonl")
    return found[0] if (found := _UUID.search(stem)) else stem.rpartition("_")[2]


def _file_of(form: Format, session_id: str) -> str | None:
    """Find a session's file. The pattern also fits the end of a longer id, and that is no match."""
    paths = form.files(session_id)
    return next((str(path) for path in paths if session_id in (path.stem, _id_of_file(str(path)))), None)


@lru_cache(maxsize=_MAX_REMEMBERED)
def _recorded(form: Format, path: str, written_ns: int) -> Recorded:
    return Recorded(*transcripts.summary(form, path), written_ns // 1_000_000)
