"""The runtime's side of listing and search.

A regular expression holds Python's lock for as long as it runs, so a thread would not keep it from
stalling other calls. Processes are started when needed, and end when they have been idle for a while.
"""

import asyncio
import json
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from pathlib import Path

import herdr_mcp
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.workstation.os_errors import os_errors
from herdr_mcp.workstation.search.listing import Listing, list_folder
from herdr_mcp.workstation.search.matching import Search
from herdr_mcp.workstation.search.tree import Tree

MAX_SECONDS = 20.0
_MAX_PROCESSES = 8
_IDLE_S = 120.0
_MAX_ANSWER_BYTES = 64 * 1024 * 1024


class SearchPool:
    """Runs searches and deep listings in processes of their own."""

    def __init__(self, settings_folder: Path, secrets: Secrets) -> None:
        self._settings_folder = settings_folder
        self._tree = Tree(secrets)
        self._slots = asyncio.Semaphore(_MAX_PROCESSES)
        self._idle: dict[Process, asyncio.TimerHandle] = {}
        self._ending: set[asyncio.Task[object]] = set()

    async def close(self) -> None:
        for process in list(self._idle):
            self._end(process)
        await asyncio.gather(*self._ending)

    async def list(self, request: Listing, seconds: float) -> Json:
        """Return a page of a listing. A flat one with no glob can't run away, so it needs no process."""
        if request.recursive or request.depth or request.glob:
            return await self.ask(request, seconds)
        with os_errors(show_name(request.path)):
            return await asyncio.to_thread(list_folder, request, self._tree)

    async def ask(self, request: Listing | Search, seconds: float) -> Json:
        """Have a search process answer the request within `seconds`."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        try:
            async with asyncio.timeout_at(deadline), self._slots:
                # Well before the deadline, so that what was found can still be sent.
                allowed = min(MAX_SECONDS, (deadline - loop.time()) / 2)
                answer = await self._exchange([type(request).__name__, allowed, request._asdict()])
        except TimeoutError:
            hint = "Narrow root or glob, or simplify the pattern."
            raise ToolError("timeout", "The search ran out of time.", hint=hint, retryable=True) from None
        if error := answer.get("error"):
            del error["ok"]
            raise ToolError(**error)
        result: Json = answer["result"]
        return result

    async def _exchange(self, message: object) -> Json:
        process = await self._take()
        assert process.stdin and process.stdout
        try:
            process.stdin.write(json.dumps(message).encode() + b"\n")
            if not (line := await process.stdout.readline()).endswith(b"\n"):
                raise ToolError("search_failed", "The search process ended unexpectedly.", retryable=True)
        except BaseException:
            self._end(process)
            raise
        self._idle[process] = asyncio.get_running_loop().call_later(_IDLE_S, self._end, process)
        answer: Json = json.loads(line)
        return answer

    async def _take(self) -> Process:
        while self._idle:
            process, timer = self._idle.popitem()
            timer.cancel()
            if process.returncode is None:
                return process
        with os_errors("the search process"):
            return await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "herdr_mcp.workstation.search.worker", self._settings_folder),
                cwd=Path(herdr_mcp.__file__).parent.parent,  # -m imports from here, so never a served folder
                stdin=PIPE,
                stdout=PIPE,
                limit=_MAX_ANSWER_BYTES,
                process_group=0,
            )

    def _end(self, process: Process) -> None:
        if timer := self._idle.pop(process, None):
            timer.cancel()
        if process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # with its rg
        task: asyncio.Task[object] = asyncio.create_task(process.communicate())
        self._ending.add(task)
        task.add_done_callback(self._ending.discard)
