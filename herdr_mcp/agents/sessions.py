"""Which session an agent is in, and where its transcript is."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, TypeVar

from herdr_mcp.agents.transcripts import FORMATS, claude, turns
from herdr_mcp.agents.transcripts.entries import Format, object_at
from herdr_mcp.herdr.client import HerdrClient, HerdrError
from herdr_mcp.herdr.records import Pane

T = TypeVar("T")

# It goes into a glob pattern and onto a command line.
SESSION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
_MAX_REMEMBERED = 1000


class Session(NamedTuple):
    kind: str
    id: str | None = None
    path: str | None = None  # an agent creates it only once there is something to write


class Recorded(NamedTuple):
    """What a transcript says about its session."""

    title: str | None = None
    cwd: str | None = None
    written_ms: int = 0


def id_of_file(path: str) -> str:
    stem = os.path.basename(path).removesuffix(".jsonl")
    return found[0] if (found := _UUID.search(stem)) else stem.rpartition("_")[2]


def _file_of(form: Format, session_id: str) -> str | None:
    """A pattern also fits the end of a longer id, and that is no id."""
    paths = form.files(session_id)
    return next((str(path) for path in paths if session_id in (path.stem, id_of_file(str(path)))), None)


def recorded(session: Session) -> Recorded:
    """Blocks."""
    if session.path and session.kind in FORMATS:
        with suppress(OSError):
            return _recorded(session.kind, session.path, os.stat(session.path).st_mtime_ns)
    return Recorded()


@lru_cache(maxsize=_MAX_REMEMBERED)
def _recorded(kind: str, path: str, written_ns: int) -> Recorded:
    return Recorded(*turns.summary(FORMATS[kind], path), written_ns // 1_000_000)


def on_disk(limit: int) -> list[Session]:
    """The latest sessions of every kind. Blocks."""
    found = []
    for kind, form in FORMATS.items():
        for path in form.files("*"):
            with suppress(OSError):
                found.append((path.stat().st_mtime, Session(kind, id_of_file(str(path)), str(path))))
    return [session for _, session in sorted(found, reverse=True)[:limit]]


async def read(session: Session, reader: Callable[[Format, str], T]) -> T | None:
    """None if there is no transcript, or it can't be read."""
    if session.path and session.kind in FORMATS:
        with suppress(OSError):
            return await asyncio.to_thread(reader, FORMATS[session.kind], session.path)
    return None


class Sessions:
    def __init__(self, client: HerdrClient, launched_as: Callable[[Pane], str | None]) -> None:
        self._client = client
        self._launched_as = launched_as
        self._paths: dict[tuple[str, str], str] = {}

    async def of_pane(self, pane: Pane) -> Session:
        kind, reported = pane.agent or "", pane.agent_session
        if reported and reported.kind == "path":
            path = reported.value
            usable = os.path.isabs(path) and path.endswith(".jsonl") and path.isprintable()
            return Session(kind, id_of_file(path), path) if usable else Session(kind)
        session_id = reported.value if reported else await self._of_process(pane) or self._launched_as(pane)
        return await self.find(kind, session_id)

    async def find(self, kind: str, session_id: str | None) -> Session:
        if not session_id or kind not in FORMATS or not SESSION_ID.fullmatch(session_id):
            return Session(kind, session_id)
        path = self._paths.get((kind, session_id))
        if path is None or not os.path.exists(path):
            path = await asyncio.to_thread(_file_of, FORMATS[kind], session_id)
            if len(self._paths) >= _MAX_REMEMBERED:
                self._paths.clear()
            if path:
                self._paths[kind, session_id] = path
        return Session(kind, session_id, path)

    async def _of_process(self, pane: Pane) -> str | None:
        if pane.agent != "claude":
            return None
        try:
            result = await self._client.call("pane.process_info", {"pane_id": pane.pane_id})
        except HerdrError:
            return None
        processes = object_at(result, "process_info").get("foreground_processes")
        pids = (
            [item.get("pid") for item in processes if isinstance(item, dict)]
            if isinstance(processes, list)
            else []
        )
        return next(
            filter(None, (claude.session_of_process(pid) for pid in pids if isinstance(pid, int))), None
        )
