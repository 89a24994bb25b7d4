"""What the owner is told and offered before approving a connector. No I/O.

The terminal and the Control Center both show `make_offer`'s result, so they can't drift apart. Each sentence
is `{code, text}`: the text is English, and the code lets the extension say it in another language.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from herdr_mcp.contract.callers import FULL_ACCESS, SCOPE_MEANINGS
from herdr_mcp.contract.results import Json
from herdr_mcp.policy.pins import within

SENTENCES = {
    "unverified": "not verified; the client chose its own name",
    "published": "published by {host}",
    "pane_roots": "Any folder in which you open a Herdr pane is added, unless you choose roots.",
    "later_roots": "Any root that you add later is included, unless you choose roots.",
    "other_devices": "These are this computer's roots and sandbox. Your other computers have their own.",
    "beyond_roots": "Commands and agents start in those roots, but can reach whatever you can.",
    "exec_wins": "With exec, nothing runs in the sandbox.",
    # Anyone can ask in any client's name and collect the result by polling.
    "caution": "This goes to whoever is looking at that code. Never approve one that someone sent you.",
    "edge_too_old": "The edge is too old for it. Update it; for a Worker, run `herdr-mcp worker update`.",
    "no_sandbox": "{problem}",
}


class Level(NamedTuple):
    """One of the plain choices."""

    id: str
    title: str
    meaning: str
    scopes: tuple[str, ...]


READ_ONLY = Level("read_only", "Read only", "Read and search files and Git history.", ("read",))
SANDBOX = Level(
    "sandbox",
    "Work in the sandbox",
    "Also edit files, and run commands that are confined to the roots.",
    ("read", "write", "sandbox"),
)
FULL = Level("full", "Full access", "Also run any command as you, and instruct your agents.", FULL_ACCESS)
AGENTS = Level("agents", "Talk to your agents", "Read and instruct your coding agents.", ("agents",))


class Workstation(NamedTuple):
    """What this computer would give a connector."""

    roots: Sequence[tuple[str, str]]  # each served root's path and `Root.kind`
    pane_roots: bool
    sandbox_problem: str | None  # why no sandbox works, with the fix


def make_offer(request: Json, here: Workstation) -> Json:
    """Describe the choices for `request`, which is what `approvals.look_up` gave."""
    host = request["client_host"]
    levels = [AGENTS] if request["default_scopes"] == ["agents"] else [READ_ONLY, SANDBOX, FULL]
    obstacle = _sandbox_obstacle(request, here)
    preselected = SANDBOX if SANDBOX in levels and not obstacle else levels[0]
    root_notes = ["pane_roots" if here.pane_roots else "later_roots"]
    if request.get("device_count", 1) > 1:
        root_notes.append("other_devices")
    return {
        "identity": _sentence("published", host=host) if host else _sentence("unverified"),
        "choices": [_choice(level, obstacle if level is SANDBOX else None) for level in levels],
        "preselected": preselected.id,
        "roots": [{"path": path, "from_pane": kind != "named"} for path, kind in here.roots],
        "root_notes": [_sentence(code) for code in root_notes],
        "caution": _sentence("caution"),
    }


def scope_terms(scopes: Collection[str]) -> Json:
    """Say what these scopes allow, and what the owner might not expect of them."""
    warnings = []
    if "exec" in scopes or "agents" in scopes:
        warnings.append(_sentence("beyond_roots"))
    if "exec" in scopes and "sandbox" in scopes:
        warnings.append(_sentence("exec_wins"))
    return {
        "allows": [{"code": scope, "text": SCOPE_MEANINGS[scope]} for scope in scopes],
        "warnings": warnings,
    }


def roots_within(offered: Sequence[Json], limit: str) -> list[Json]:
    """List the roots that a limit leaves of those offered. It narrows a root, and never adds one."""
    if holders := [root for root in offered if within(limit, root["path"])]:
        return [{"path": limit, "from_pane": all(root["from_pane"] for root in holders)}]
    return [root for root in offered if within(root["path"], limit)]


def _sentence(code: str, **values: str) -> Json:
    return {"code": code, "text": SENTENCES[code].format(**values), **values}


def _sandbox_obstacle(request: Json, here: Workstation) -> Json | None:
    if "sandbox" not in request.get("known_scopes", FULL_ACCESS):
        return _sentence("edge_too_old")
    return _sentence("no_sandbox", problem=here.sandbox_problem) if here.sandbox_problem else None


def _choice(level: Level, obstacle: Json | None) -> Json:
    about = {"recommended": level is SANDBOX and not obstacle, "unavailable": obstacle}
    return level._asdict() | about | scope_terms(level.scopes)
