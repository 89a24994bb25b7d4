"""Whether the runtime can reach its roots. Only it can say: macOS judges each process by who started it."""

import errno
import os

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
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
    """Check that the runtime can use each root. Raise UserError if it can't name them.

    Each row is `{root, ok}`, with `code`, `message` and `next_step` if it is not ok.
    """
    answer = call_tool(settings.home, "herdr_inspect", {}, timeout=_TIMEOUT_S)
    if not answer["ok"]:
        raise UserError(f"The runtime can't name its roots: {printable(answer['message'])}")
    roots = [each["root"] for each in answer["roots"]]
    unseen = [root for root in settings.roots if os.path.realpath(root) not in roots]
    return [*(_check(settings, root) for root in roots), *map(_unseen, unseen)]


def is_blocked(checked: Json) -> bool:
    """Tell whether a root's check failed because access to it was refused or never came."""
    return checked.get("code") in _NEXT_STEPS


def _unseen(root: str) -> Json:
    """Describe a configured root that the runtime doesn't serve.

    The runtime takes a folder that it may not even look at for a missing one.
    """
    code, message = "root_not_served", f"The runtime doesn't see {root}."
    step = f"If it is there, restart the runtime. On macOS, if that doesn't help: {_GRANT}"
    try:
        os.stat(root)
    except OSError as error:
        if error.errno == errno.EACCES:
            code, step = "permission_denied", _NEXT_STEPS["permission_denied"]
    return {"root": root, "ok": False, "code": code, "message": message, "next_step": step}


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
