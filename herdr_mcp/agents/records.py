"""What we remember of tabs that we opened and sessions that we closed."""

from typing import NamedTuple

from herdr_mcp.agents.database import AgentsDatabase, storable
from herdr_mcp.agents.matching import Profile
from herdr_mcp.herdr.records import Pane

KEPT_CLOSED_MS = 90 * 86_400_000
MAX_CLOSED = 500


class OwnTab(NamedTuple):
    """A tab that we opened for an agent."""

    terminal_id: str  # a restarted Herdr reuses tab and pane ids, but never this
    tab_id: str
    kind: str
    session_id: str | None
    title: str
    rest: int | None = None  # changes with any activity
    resting_since_ms: int | None = None


class OwnTabs:
    """The tabs that we opened, on disk and in memory."""

    def __init__(self, database: AgentsDatabase) -> None:
        self._database = database
        rows = database.connection.execute(f"SELECT {', '.join(OwnTab._fields)} FROM own_tabs")
        self.all = {row["terminal_id"]: OwnTab(*row) for row in rows}

    def save(self, tab: OwnTab) -> None:
        if self.all.get(tab.terminal_id) != tab:
            query = (
                f"INSERT OR REPLACE INTO own_tabs ({', '.join(OwnTab._fields)}) VALUES (?, ?, ?, ?, ?, ?, ?)"
            )
            self._database.execute(query, *tab)
            self.all[tab.terminal_id] = tab

    def forget(self, terminal_id: str) -> None:
        self._database.execute("DELETE FROM own_tabs WHERE terminal_id = ?", terminal_id)
        self.all.pop(terminal_id, None)

    def session_in(self, pane: Pane) -> str | None:
        """Return the id of the session that we started, resumed or last saw in one of our tabs."""
        tab = self.all.get(pane.terminal_id)
        return tab.session_id if tab and pane.agent in (tab.kind, None) else None


class ClosedSessions:
    """The sessions of agents that we closed."""

    def __init__(self, database: AgentsDatabase) -> None:
        self._database = database

    def add(self, profile: Profile, now: int) -> None:
        if profile.session_id:
            texts = map(
                storable, (profile.session_id, profile.kind, profile.cwd, profile.title, profile.transcript)
            )
            self._database.execute(
                "INSERT OR REPLACE INTO closed_sessions "
                "(session_id, kind, cwd, title, transcript, closed_ms) VALUES (?, ?, ?, ?, ?, ?)",
                *texts,
                now,
            )

    async def all(self) -> list[Profile]:
        query = "SELECT * FROM closed_sessions ORDER BY closed_ms DESC"
        rows = await self._database.read(lambda connection: connection.execute(query).fetchall())
        return [
            Profile(
                title=row["title"],
                kind=row["kind"],
                state="closed",
                cwd=row["cwd"],
                session_id=row["session_id"],
                transcript=row["transcript"],
                active_ms=row["closed_ms"],
            )
            for row in rows
        ]

    def prune(self, now: int) -> None:
        self._database.execute(
            """DELETE FROM closed_sessions WHERE closed_ms < ?
               OR rowid IN (SELECT rowid FROM closed_sessions ORDER BY closed_ms DESC LIMIT -1 OFFSET ?)""",
            now - KEPT_CLOSED_MS,
            MAX_CLOSED,
        )
