"""Adding, removing and listing roots, in the settings file and in the running runtime at once."""

import os
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.core import setting_values
from herdr_mcp.core.config_file import config_path, read_config, save_config
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.runtime_client import RuntimeUnavailable, control
from herdr_mcp.core.settings import parse_setting
from herdr_mcp.policy.pins import Pins, within
from herdr_mcp.policy.spelling import real_path


def list_roots(home: Path) -> Json:
    """Return `roots[{path, kind, state, saved, writable}]` and `runtime_running`.

    `state` is served, missing, moved (a symlink now leads it elsewhere) or idle (no runtime serves it).
    """
    live = _ask_runtime(home, {})
    pins, saved = Pins(home), _saved(home)
    saved_folders = [pins.follow(name) for name in saved]
    served = live["roots"] if live else []
    rows = [root | {"state": "served", "saved": root["path"] in saved_folders} for root in served]
    for name in dict.fromkeys((*saved, *(live["named"] if live else ()))):
        real = pins.follow(name)
        if real is None:
            state = "moved"
        elif not os.path.isdir(real):
            state = "missing"
        elif all(root["path"] != real for root in served):
            state = "idle"
        else:
            continue
        rows.append(
            {"path": name, "kind": "named", "writable": False, "state": state, "saved": name in saved}
        )
    return {"roots": rows, "runtime_running": live is not None}


def pane_roots(home: Path) -> list[str]:
    """Return the roots that are served only because a Herdr pane is in them. Empty with no runtime."""
    try:
        roots = control(home, "roots", timeout=5).get("roots", [])
    except RuntimeUnavailable:
        return []
    return [root["path"] for root in roots if root["kind"] != "named"]


def add_root(home: Path, folder: str) -> Json:
    """Serve a folder. Its real path is what is saved, so that no symlink can later change its meaning."""
    name = _absolute(folder)
    real = real_path(name)
    if not os.path.isdir(real):
        raise UserError(f"{printable(name)} is not a folder, so it can't be a root.")
    try:
        real.encode()
    except UnicodeEncodeError:
        raise UserError(f"The name {printable(real)} is not UTF-8, so config.toml can't hold it.") from None
    Pins(home).pin([real])
    save_config(
        home, roots=tuple(dict.fromkeys(real if each == name else each for each in (*_saved(home), real)))
    )
    live = _ask_runtime(home, {"remove": [name], "add": [real]})
    return {"added": real, "runtime_running": live is not None, "overridden_by": _override(live)}


def remove_root(home: Path, folder: str) -> Json:
    """Stop serving a named root. `still_served_by` has the roots that go on holding the folder."""
    name = _absolute(folder)
    real = real_path(name)
    pins, saved, live = Pins(home), _saved(home), _ask_runtime(home, {})
    names = (*saved, *(live["named"] if live else ()))
    # A moved root leads to another folder, which the owner doesn't mean.
    gone = [name] if pins.follow(name) is None else [each for each in names if pins.follow(each) == real]
    if not set(gone) & set(names):
        if any(root["path"] == real for root in (live["roots"] if live else ())):
            raise UserError(
                f"{printable(real)} is served because a Herdr pane is in it. Close the pane, or run "
                "`herdr-mcp config set pane_roots false` and restart."
            )
        raise UserError(f"{printable(name)} is not a root. `herdr-mcp root list` shows them.")
    if set(gone) & set(saved):
        save_config(home, roots=tuple(each for each in saved if each not in gone) or None)
    live = _ask_runtime(home, {"remove": gone})
    return {
        "removed": name,
        "runtime_running": live is not None,
        "overridden_by": _override(live),
        "still_served_by": [root for root in (live["roots"] if live else ()) if within(real, root["path"])],
    }


def _absolute(folder: str) -> str:
    try:
        return setting_values.path(folder)
    except ValueError:
        raise UserError("Give a folder's path.") from None


def _saved(home: Path) -> tuple[str, ...]:
    saved: tuple[str, ...] = parse_setting(
        "roots", read_config(home).get("roots", ()), str(config_path(home))
    )
    return saved


def _override(live: Json | None) -> str | None:
    """Name the flag or variable that will win over the saved roots at the next such start."""
    if live:
        return live["overridden_by"] or None
    return "HERDR_MCP_ROOTS" if os.environ.get("HERDR_MCP_ROOTS") else None


def _ask_runtime(home: Path, change: Json) -> Json | None:
    """Return the runtime's roots after a change, or None if none is running."""
    saved = " The settings file is changed, so a restart will take it up." if change else ""
    try:
        answer = control(home, "roots", change)
    except RuntimeUnavailable as error:
        if error.sent:
            raise UserError(f"{error}{saved}") from None
        return None
    if not answer["ok"]:
        raise UserError(f"{answer['message']}{saved}")
    return answer
