"""The owner's undo. It needs no runtime, and no gate applies: it works in read-only mode too."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from herdr_mcp.contract.callers import owner
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.audit import AuditLog
from herdr_mcp.core.call import Call
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.logs import configure_logging
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.settings import Settings
from herdr_mcp.workstation.undo.history import History, describe
from herdr_mcp.workstation.undo.store import Change


def list_changes(settings: Settings, limit: int) -> list[Json]:
    with _history(settings) as history:
        return list(map(describe, history.find(lambda _: True, limit)))


def undo_change(settings: Settings, change_id: str | None) -> Json:
    """With no id, the newest change that still stands, so that repeating this walks back through them."""
    with _history(settings) as history:
        if change_id is None:
            if not (newest := history.find(_stands, 1)):
                raise UserError("There is no change to undo.")
            change_id = newest[0].id
        call = Call(owner("cli"), "herdr_call", {"method": "herdr_mcp.change.undo"}, 0, target=change_id)
        started = time.perf_counter()
        try:
            payload = {"ok": True, **history.undo(change_id, call.caller.name)}
        except ToolError as error:
            payload = error.payload()
    with suppress(sqlite3.Error, UserError), closing(AuditLog.open(settings.home)) as audit:
        audit.record(
            call, payload.get("code", "ok"), round((time.perf_counter() - started) * 1000, 2), payload
        )
    return payload


def _stands(change: Change) -> bool:
    return change.state == "applied" and not change.origin.undoes


@contextmanager
def _history(settings: Settings) -> Iterator[History]:
    configure_logging(settings.log_level)
    try:
        with closing(History(settings)) as history:
            yield history
    except ToolError as error:
        raise UserError(printable(error.message)) from None
