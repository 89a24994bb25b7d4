"""Whether the runtime can reach its roots. Only it can say: macOS judges each process by who started it."""

import os

from herdr_mcp.contract.results import Json
from herdr_mcp.core.runtime_client import RuntimeUnavailable, call_tool
from herdr_mcp.core.settings import Settings

_TIMEOUT_S = 15
_GRANT = "Run `herdr-mcp permissions setup`."
_NEXT_STEPS = {
    "macos_tcc_access_blocked": _GRANT,
    "access_timed_out": "If macOS is asking for your consent on its screen, answer it; or check that disk.",
    "permission_denied": "Give your user read access to that folder and to those above it.",
}


def check_roots(settings: Settings) -> list[Json]:
    """{root, ok} for each root, with code, message and next_step if not ok. Raises RuntimeUnavailable."""
    served = call_tool(settings.home, "herdr_inspect", {}, timeout=_TIMEOUT_S).get("roots", [])
    roots = [each["root"] for each in served]
    unseen = [root for root in settings.roots if os.path.realpath(root) not in roots]
    return [*(_check(settings, root) for root in roots), *map(_unseen, unseen)]


def blocked_roots(settings: Settings) -> list[Json]:
    """Those that are there but refused. Raises RuntimeUnavailable."""
    return [each for each in check_roots(settings) if each.get("code") in _NEXT_STEPS]


def _unseen(root: str) -> Json:
    """The runtime takes a folder that it may not even look at for a missing one."""
    step = f"If it is there, run `herdr-mcp service restart server`. On macOS, if that doesn't help: {_GRANT}"
    message = f"The runtime doesn't see {root}."
    return {"root": root, "ok": False, "code": "root_not_served", "message": message, "next_step": step}


def _check(settings: Settings, root: str) -> Json:
    try:
        answer = call_tool(
            settings.home, "herdr_fs_list", {"path": root, "max_entries": 1}, timeout=_TIMEOUT_S
        )
    except RuntimeUnavailable as error:
        if not isinstance(error.__cause__, TimeoutError):
            raise
        answer = {"ok": False, "code": "access_timed_out", "message": f"Listing {root} did not end."}
    if answer["ok"]:
        return {"root": root, "ok": True}
    next_step = _NEXT_STEPS.get(answer["code"], "Check that folder, or take it out of `roots`.")
    return {
        "root": root,
        "ok": False,
        "code": answer["code"],
        "message": answer["message"],
        "next_step": next_step,
    }
