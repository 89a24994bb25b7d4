"""Asking the owner to let a sandboxed connector go outside, and acting on the answer."""

import asyncio
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.request_text import notification_command
from herdr_mcp.policy.names import parse_name, show_name
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.workstation.commands.plan import Plan
from herdr_mcp.workstation.commands.sessions import new_session_id
from herdr_mcp.workstation.requests import OwnerRequest, RequestStore

MAX_SHOWN_CHARS = 4000  # of a command and its input together: the owner has to read it all
_NOTIFY_TIMEOUT_S = 10

log = get_logger("requests")


class OwnerRequests:
    """The requests that wait for the owner. `listing`, `approve` and `deny` are the owner's alone."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = RequestStore(runtime.settings.home)
        self._deciding = asyncio.Lock()  # held until an approved command has its session
        self._decided = asyncio.Event()
        self._promised_sessions: dict[tuple[str, str | None], str | None] = {}
        self.on_new: list[Callable[[Json], None]] = [_notify_desktop]

    async def ask_to_run(self, call: Call, plan: Plan, reason: str | None) -> NoReturn:
        """File a command, run nothing, and answer `approval_required`."""
        if not (reason and reason.strip()):
            raise ToolError("invalid_params", "unsandboxed needs a reason, which the owner will read.")
        if plan.tty:
            raise ToolError("invalid_params", "unsandboxed can't have a tty: the owner sees no later input.")
        if len(plan.text) + len(plan.stdin or "") > MAX_SHOWN_CHARS:
            message = f"The owner must read all of it, so it can be {MAX_SHOWN_CHARS} characters at most."
            raise ToolError("invalid_params", message)
        subject = {"command": plan.text, "folder": show_name(plan.folder)}
        subject |= {} if plan.stdin is None else {"stdin": plan.stdin}
        context = {"reason": reason, "chat_id": call.chat_id}
        request, is_new = await asyncio.to_thread(
            self._store.file, "command", call.caller, subject, context, new_session_id()
        )
        call.acting()  # so that the same key never asks twice
        if is_new:
            self._announce(request)
        raise _still_waiting(request)

    async def ask_for_host(self, caller: Caller, host: str) -> None:
        """File a host that the sandbox's proxy refused. Past the limit on requests, it is dropped."""
        with suppress(ToolError):
            request, is_new = await asyncio.to_thread(self._store.file, "host", caller, {"host": host}, {})
            if is_new:
                self._announce(request)

    async def approved_hosts(self, connector_id: str) -> list[str]:
        """List the hosts that the owner has let this connector reach, as `ask_for_host` was given them."""
        given = await asyncio.to_thread(self._store.approved_hosts)
        return [request.subject["host"] for request in given if request.caller.id == connector_id]

    async def wait_for_approval(self, caller: Caller, session_id: str, seconds: float) -> OwnerRequest | None:
        """Wait until the command behind a promised session is approved, and raise if it isn't.

        None means that this caller was promised no such session.
        """
        deadline = time.monotonic() + seconds
        while True:
            async with self._deciding:
                request, decided = await self._own(caller, session_id), self._decided
            if request is None:
                return None
            if request.state != "waiting" or time.monotonic() >= deadline:
                break
            with suppress(TimeoutError):
                await asyncio.wait_for(decided.wait(), deadline - time.monotonic())
        if request.state == "waiting":
            raise _still_waiting(request)
        if request.state != "approved":
            why = {"denied": "The owner said no", "expired": "The owner didn't answer in time"}
            message = f"{why.get(request.state, 'The request was withdrawn')}, so the command did not run."
            raise ToolError(
                "approval_denied", message, hint="Don't ask again unprompted.", state=request.state
            )
        if failure := request.context.get("failure"):
            raise ToolError(failure["code"], f"It was approved, but couldn't start. {failure['message']}")
        return request

    async def withdraw(self, caller: Caller, session_id: str) -> bool:
        """Take back the caller's own waiting request, and say whether there was one."""
        async with self._deciding:
            request = await self._own(caller, session_id)
            if request is None or request.state != "waiting":
                return False
            await asyncio.to_thread(self._store.decide, request.id, "withdrawn")
        self._wake_waiters()
        return True

    def session_promised_to(self, call: Call) -> str | None:
        """Give the session id that a call must use, if it is the one that runs an approved command."""
        return self._promised_sessions.get((call.caller.id, call.idempotency_key))

    async def listing(self) -> Json:
        """Give the `requests` that wait, and the `hosts` that were approved."""
        waiting = await asyncio.to_thread(self._store.waiting)
        hosts = await asyncio.to_thread(self._store.approved_hosts)
        return {"requests": [each.to_json() for each in waiting], "hosts": [each.to_json() for each in hosts]}

    async def approve(self, request_id: str) -> Json:
        """Allow a host, or run a command. The yes is stored first, so a crash can't lead to a second run."""
        if self._runtime.pipeline.pause.paused:
            raise ToolError("paused", "Connectors are paused.", hint="Run `herdr-mcp resume` first.")
        async with self._deciding:
            request = await asyncio.to_thread(self._store.decide, request_id, "approved")
            try:
                started = await self._run(request) if request.kind == "command" else {}
            finally:
                self._wake_waiters()
        return {"request": request.to_json()} | started

    async def deny(self, request_id: str) -> Json:
        """Refuse a request, or take back a host that was approved."""
        async with self._deciding:
            request = await asyncio.to_thread(self._store.decide, request_id, "denied")
        self._wake_waiters()
        return {"request": request.to_json()}

    def revoked(self, connector_ids: list[str]) -> None:
        """Forget what these connectors asked for."""

        def forget() -> None:
            try:
                self._store.forget_connectors(connector_ids)
            except ToolError as error:
                log.error("a revoked connector's requests remain", cause=error.message)

        asyncio.get_running_loop().run_in_executor(None, forget)

    async def _run(self, request: OwnerRequest) -> Json:
        """Start the command through the pipeline, so that it meets the gates and is logged like any other."""
        subject, key = request.subject, os.urandom(16).hex()
        caller = replace(request.caller, scopes=frozenset({"exec"}))
        arguments = {"root": subject["folder"], "command": subject["command"], "stdin": subject.get("stdin")}
        folder = parse_name(subject["folder"])
        if await asyncio.to_thread(os.path.realpath, folder) != folder:
            result = ToolError("symlink_escape", "Its folder now leads somewhere else.").payload()
        else:
            self._promised_sessions[caller.id, key] = request.session_id
            try:
                arguments |= {"confirm_busy": True, "idempotency_key": key}
                result = await self._runtime.pipeline.call(caller, "herdr_exec_start", arguments)
            finally:
                del self._promised_sessions[caller.id, key]
        if not result["ok"]:
            await asyncio.to_thread(self._store.note_failure, request, result)
            raise ToolError(result["code"], f"The command couldn't start. {result['message']}")
        return {"session_id": result["session_id"]}

    async def _own(self, caller: Caller, session_id: str) -> OwnerRequest | None:
        request = await asyncio.to_thread(self._store.of_session, session_id)
        return request if request and request.caller.id == caller.id else None

    def _announce(self, request: OwnerRequest) -> None:
        log.info("a request waits for the owner", id=request.id, kind=request.kind)
        for tell in self.on_new:
            tell(request.to_json())

    def _wake_waiters(self) -> None:
        self._decided.set()
        self._decided = asyncio.Event()


def _still_waiting(request: OwnerRequest) -> ToolError:
    message = "Nothing has run yet: the owner must approve this command."
    hint = (
        f"Tell the person to run `herdr-mcp request approve {request.id}` or use the Control Center. "
        "Then call herdr_exec_read with this session_id and until_exit. Don't send the command again."
    )
    return ToolError("approval_required", message, hint=hint, session_id=request.session_id, id=request.id)


def _notify_desktop(request: Json) -> None:
    def show() -> None:
        if argv := notification_command(request):
            with suppress(OSError, subprocess.SubprocessError):  # there may be no desktop
                subprocess.run(argv, input=b"", capture_output=True, timeout=_NOTIFY_TIMEOUT_S)

    asyncio.get_running_loop().run_in_executor(None, show)
