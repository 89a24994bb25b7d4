"""Reading everything that Herdr holds: in one snapshot if it can, else list by list."""

import asyncio

from herdr_mcp.contract.results import Json
from herdr_mcp.herdr.client import HerdrClient, HerdrError, HerdrNoAnswer, HerdrUnavailable

READ_TIMEOUT_S = 5.0

_LISTS = {"workspaces": "workspace.list", "tabs": "tab.list", "panes": "pane.list", "agents": "agent.list"}


async def read_snapshot(client: HerdrClient, last: Json) -> tuple[Json, tuple[str, ...]]:
    """Herdr's snapshot, with warnings if it was pieced together. Raises if the panes can't be read."""
    try:
        snapshot = (await client.call("session.snapshot", timeout=READ_TIMEOUT_S)).get("snapshot")
        if isinstance(snapshot, dict) and isinstance(snapshot.get("panes"), list):
            return snapshot, ()
        failure = "it lists no panes"
    except HerdrUnavailable:
        raise
    except HerdrError as error:
        failure = f"{error.code}: {error.message[:200]}"
    snapshot = {key: last[key] for key in ("version", "protocol") if key in last}
    warnings = [f"Herdr's session.snapshot failed ({failure}), so this comes from its list methods."]
    lists = await asyncio.gather(*(_read_list(client, key) for key in _LISTS))
    for key, found in zip(_LISTS, lists, strict=True):
        if not isinstance(found, HerdrError):
            snapshot[key] = found
        elif key == "panes" or isinstance(found, HerdrUnavailable):
            raise found
        else:
            snapshot[key] = _still_true(key, last.get(key), snapshot)
            warnings.append(f"{_LISTS[key]} failed too ({found.code}); the {key} may be out of date.")
    return snapshot, tuple(warnings)


async def _read_list(client: HerdrClient, key: str) -> list[Json] | HerdrError:
    try:
        found = (await client.call(_LISTS[key], timeout=READ_TIMEOUT_S)).get(key)
    except HerdrError as error:
        return error
    return found if isinstance(found, list) else HerdrNoAnswer("herdr_bad_reply", f"Herdr listed no {key}.")


def _still_true(key: str, old: object, snapshot: Json) -> list[Json]:
    """Old records in place of a failed list. An agent's keeps only what its pane's fresh record lacks."""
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
