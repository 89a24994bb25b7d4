"""What a bug report needs. Blocking, and it changes nothing.

Every field is picked by name, and none is free text: a sentence can hold a path, and a path says what
someone works on. So the report has codes, numbers, versions and ids that we minted.
"""

import json
import platform
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from herdr_mcp import __version__
from herdr_mcp.contract.catalog import CATALOG_SHA256, CONTRACT_EPOCH, PUBLIC_EPOCH
from herdr_mcp.contract.effects import TOOL_EFFECTS
from herdr_mcp.contract.results import Json
from herdr_mcp.core.audit import recent_calls
from herdr_mcp.link.status import evidence_path, read_link_status
from herdr_mcp.ops.health.runtime import RuntimeHealth, last_started, runtime_health
from herdr_mcp.ops.processes import PROCESS_ERRORS

MAX_FAILURES = 30

_WORD = re.compile(r"[\w.+-]{1,64}", re.ASCII)
_PHASES = {
    "validate": ("invalid_params", "unknown_tool", "unknown_method"),
    "gates": (
        "insufficient_scope",
        "readonly_mode",
        "root_not_whitelisted",
        "outside_managed_roots",
        "symlink_escape",
        "secret_path_denied",
        "file_dirty_confirmation_required",
        "file_changed",
        "agent_working",
    ),
    "journal": ("idempotency_key_conflict", "journal_unavailable"),
}


def pick_plain(source: Json | None, *names: str) -> Json | None:
    """Pick the named fields, keeping only values that are a number or a single word."""
    return None if source is None else {name: _plain(source.get(name)) for name in names}


def _plain(value: object) -> object:
    if isinstance(value, list):
        return [_plain(item) for item in value[:20] if not isinstance(item, list)]
    is_word = isinstance(value, str) and _WORD.fullmatch(value)
    return value if is_word or isinstance(value, int | float) else None


def gather_evidence(home: Path, runtime: RuntimeHealth | None = None, link: Json | None = None) -> Json:
    """Gather the report's local part. Pass what has been asked already: a frozen part is slow to ask."""
    runtime = runtime or runtime_health(home)
    link = link or read_link_status(home)
    info = ("version", "epoch", "boot_id", "catalog_sha256", "started_ms", "running_calls", "draining")
    about_link = ("state", "stop_reason", "since_ms", "link_version", "route", "proxy_source", "connections")
    failures = sorted([*_failed_calls(home), *_failed_connections(home, link)], key=lambda row: row["at_ms"])
    return {
        "report_version": 1,
        "at_ms": int(time.time() * 1000),
        "version": __version__,
        "contract_epoch": CONTRACT_EPOCH,
        "public_epoch": PUBLIC_EPOCH,
        "catalog_sha256": CATALOG_SHA256,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "workstation_id": _plain(link["device_id"]),
        "herdr": pick_plain(runtime.inspected and runtime.inspected["herdr"], "available", "version"),
        "runtime": {"problem": runtime.code, **(pick_plain(runtime.info or {}, *info) or {})},
        "runtime_process": _process(last_started(home)[0]),
        "link": pick_plain(link, *about_link, "clock_offset_ms"),
        "recent_failures": failures[-MAX_FAILURES:],
    }


def _process(pid: int | None) -> Json | None:
    with suppress(*PROCESS_ERRORS):
        if pid:
            process = psutil.Process(pid)
            return {
                "pid": pid,
                "status": process.status(),
                "memory_bytes": process.memory_info().rss,
                "cpu_s": round(sum(process.cpu_times()[:2]), 1),
                "threads": process.num_threads(),
                "descriptors": process.num_fds(),
            }
    return None


def _failed_calls(home: Path) -> Iterator[Json]:
    for entry in recent_calls(home, MAX_FAILURES, failed=True):
        code, tool = entry["outcome"], entry["tool"].partition(" ")[0]
        usual_state = "delivery_unknown" if code == "unknown" else "delivered"
        yield {
            "at_ms": entry["at_ms"],
            "phase": next((phase for phase, codes in _PHASES.items() if code in codes), "run"),
            "code": _plain(code),
            "delivery_state": entry["delivery_state"] or usual_state,
            "tool": tool if tool in TOOL_EFFECTS else None,  # a caller can put anything there
            "via": entry["via"],
            "duration_ms": entry["duration_ms"] and round(entry["duration_ms"]),
        }


def _failed_connections(home: Path, link: Json) -> Iterator[Json]:
    """Yield the Link's present failure, and the last one of a Link that gave up. Neither was a call's."""
    failures = [link["last_failure"]]
    with suppress(OSError, ValueError, KeyError, TypeError):
        failures.append(json.loads(evidence_path(home).read_bytes())["last_failure"])
    by_time = {each.get("at_ms", 0): each for each in failures if isinstance(each, dict)}
    for at_ms, failure in by_time.items():
        code = _plain(failure.get("code") or failure.get("kind"))
        yield {
            "at_ms": at_ms or int(time.time() * 1000),
            "phase": "link",
            "code": code,
            "delivery_state": None,
        }
