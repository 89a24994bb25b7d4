"""Reading everything that Herdr holds: in one snapshot if it can, else list by list."""

import asyncio
import time

from herdr_mcp.contract.results import Json
from herdr_mcp.herdr.api import LIST_METHODS, Herdr, Listing
from herdr_mcp.herdr.client import HerdrError, HerdrUnavailable

READ_TIMEOUT_S = 5.0
SHUN_AFTER_TIMEOUT_S = 30.0  # while the lists answer, a snapshot that hangs isn't waited for each time


class SnapshotReader:
    """Reads a snapshot in whichever way this Herdr supports."""

    def __init__(self, herdr: Herdr) -> None:
        self._herdr = herdr
        self._last: Json = {}
        self._failure = ""
        self._lists_until = 0.0

    async def read(self) -> tuple[Json, tuple[str, ...]]:
        """Return Herdr's snapshot, with warnings if it was pieced together.

        Raises if the panes can't be read.
        """
        lists_until, self._lists_until = self._lists_until, 0.0
        if time.monotonic() >= lists_until:
            try:
                self._last = await self._herdr.within(READ_TIMEOUT_S).snapshot()
                return self._last, ()
            except HerdrUnavailable:
                raise
            except HerdrError as error:
                self._failure = f"{error.code}: {error.message[:200]}"
                if error.code == "herdr_timeout":
                    lists_until = time.monotonic() + SHUN_AFTER_TIMEOUT_S
        self._last, warnings = await self._from_lists()
        self._lists_until = lists_until
        return self._last, warnings

    async def _from_lists(self) -> tuple[Json, tuple[str, ...]]:
        snapshot: Json = {key: self._last[key] for key in ("version", "protocol") if key in self._last}
        warnings = [f"Herdr's session.snapshot failed ({self._failure}), so this is from its list methods."]
        lists = await asyncio.gather(*map(self._read_list, LIST_METHODS))
        for key, found in zip(LIST_METHODS, lists, strict=True):
            if not isinstance(found, HerdrError):
                snapshot[key] = found
            elif key == "panes" or isinstance(found, HerdrUnavailable):
                raise found
            else:
                snapshot[key] = _still_true(key, self._last.get(key), snapshot)
                warnings.append(
                    f"{LIST_METHODS[key]} failed too ({found.code}); the {key} may be out of date."
                )
        return snapshot, tuple(warnings)

    async def _read_list(self, of: Listing) -> list[Json] | HerdrError:
        try:
            return await self._herdr.within(READ_TIMEOUT_S).listing(of)
        except HerdrError as error:
            return error


def _still_true(key: str, old: object, snapshot: Json) -> list[Json]:
    """Return old records in place of a failed list.

    An agent's keeps only what its pane's fresh record lacks.
    """
    records = [record for record in old if isinstance(record, dict)] if isinstance(old, list) else []
    if key != "agents":
        return records
    live = [
        pane.get("terminal_id") for pane in snapshot["panes"] if isinstance(pane, dict) and "agent" in pane
    ]
    kept = ("pane_id", "name", "state_change_seq", "completion_seq", "interactive_ready")
    return [
        {name: record[name] for name in kept if name in record}
        for record in records
        if record.get("terminal_id") in live
    ]
