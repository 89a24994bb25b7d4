"""The edit or patch that `herdr_exec` makes before its command, so that changing and testing is one call."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable

from herdr_mcp.contract.budget import fitting_items
from herdr_mcp.contract.results import Json, ToolError, decode_result
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.pipeline import Pipeline

_REPORTED = ("path", "replacements", "sha256", "skipped", "syntax_errors", "warnings", "change_id")
_FILE_LIST_BYTES = 1500


async def edit_then_run(
    call: Call, pipeline: Pipeline, tool: str, arguments: Json, run: Callable[[Json], Awaitable[Json]]
) -> Json:
    """Call a file tool, and then `run` with its report. Whatever `run` answers or raises has that report.

    The file tool gets a call of its own, and so its own scope check, audit entry and change to undo.
    """
    # With no key of its own, it could be answered with the result of an earlier call whose caller left.
    arguments = arguments | {"idempotency_key": secrets.token_hex(16)}
    inner = Call(call.caller, tool, arguments, call.deadline, chat_id=call.chat_id)
    answers: asyncio.Queue[str] = asyncio.Queue()
    pipeline.submit(inner, answers.put_nowait)  # with no time limit, so that its true outcome is recorded
    result = decode_result(await answers.get())
    if not result.pop("ok"):
        call.acted = inner.acted
        raise ToolError(result.pop("code"), f"{result.pop('message')} The command was not run.", **result)
    call.acting()
    report = _short_report(result)
    try:
        return {"edited": report} | await run(report)
    except ToolError as error:
        message = f"The edit was made; don't send it again. {error.message}"
        details: Json = {"edited": report} | error.details
        raise ToolError(error.code, message, hint=error.hint, **details) from error
    finally:
        call.acting()  # a command that never started would otherwise free the idempotency key


def _short_report(result: Json) -> Json:
    """Shorten a file tool's result: no diff, since the caller has just written it, and fewer files."""
    report = {name: result[name] for name in _REPORTED if name in result}
    if files := result.get("files") or result.get("affected_files"):
        report["files"] = fitting_items(files, _FILE_LIST_BYTES)
        total = result.get("total_files") or result.get("total") or len(files)
        if total > len(report["files"]):
            report["total_files"] = total
    return report
