"""Starting and stopping the runtime: one per settings folder."""

import asyncio
import os
import secrets
import sqlite3
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass

from herdr_mcp import __version__
from herdr_mcp.contract.catalog import CATALOG_SHA256, CONTRACT_EPOCH
from herdr_mcp.contract.frames import RuntimeInfo
from herdr_mcp.contract.results import Json
from herdr_mcp.core.audit import AuditLog
from herdr_mcp.core.lifecycle import listen
from herdr_mcp.core.locks import AlreadyRunning, hold_lock
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.runtime_client import RuntimeUnavailable, control
from herdr_mcp.core.settings import Settings
from herdr_mcp.core.tokens import Tokens
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.policy.gates import Policy
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.doors.http import HttpDoor
from herdr_mcp.runtime.doors.private import PrivateDoor
from herdr_mcp.runtime.features import (
    agents_tasks,
    browser,
    commands,
    files,
    git,
    herdr_reference,
    history,
    search,
)
from herdr_mcp.runtime.journal import Journal
from herdr_mcp.runtime.pipeline import Pipeline
from herdr_mcp.runtime.prerequisites import check_prerequisites
from herdr_mcp.runtime.registry import Registry
from herdr_mcp.runtime.tool import declared_tools

log = get_logger("runtime")

_FEATURES = (herdr_reference, history, files, search, git, commands, agents_tasks, browser)
_STOP_GRACE_S = 3.0
_PRUNE_EVERY_S = 3600
_DAY_MS = 86_400_000


@dataclass(frozen=True)
class RunningRuntime:
    runtime: Runtime
    local_mcp_url: str | None


@asynccontextmanager
async def run_runtime(
    settings: Settings, *, catalog: str = "workstation", http: bool = True
) -> AsyncIterator[RunningRuntime]:
    """Raises AlreadyRunning if this settings folder has one."""
    check_prerequisites(settings)
    async with AsyncExitStack() as stack:
        await _take_lock(stack, settings, insist=http)
        listener = stack.enter_context(listen(settings.host, settings.port, flag="--port")) if http else None
        journal = stack.enter_context(closing(Journal.open(settings.home)))
        tokens = stack.enter_context(closing(Tokens(settings.home)))
        audit = stack.enter_context(closing(AuditLog.open(settings.home, commands=settings.audit_commands)))
        audit.mark_interrupted()
        view = LiveView(settings)
        await stack.enter_async_context(view)
        registry = Registry(lambda: _view_moved(view))
        info = RuntimeInfo(
            version=__version__,
            epoch=CONTRACT_EPOCH,
            boot_id=secrets.token_hex(8),
            journal_id=journal.id,
            draining=False,
            confines=True,
        )
        pipeline = Pipeline(settings, registry, journal, audit)
        runtime = Runtime(settings, info, view, Policy(settings, view), registry, pipeline, audit)
        for tool in declared_tools():
            registry.add(tool, lambda call, arguments: arguments.run(call, runtime))
        for feature in _FEATURES:
            await stack.enter_async_context(feature.start(runtime))
        stack.push_async_callback(_cancel_calls, pipeline)
        runtime.started.set()

        url = None
        if listener:
            host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/mcp"
            await stack.enter_async_context(HttpDoor(runtime, tokens, catalog).open(listener))
        door = PrivateDoor(runtime)
        await _add_controls(runtime, door, tokens, url)
        await stack.enter_async_context(door.open())
        stack.callback(asyncio.create_task(_prune_hourly(settings, journal, audit)).cancel)
        stack.push_async_callback(_drain, runtime, door, _STOP_GRACE_S)
        log.info("serving", version=__version__, boot_id=info["boot_id"], url=url)
        yield RunningRuntime(runtime, url)


async def _take_lock(stack: AsyncExitStack, settings: Settings, *, insist: bool) -> None:
    """A `serve --stdio` that became the runtime only because there was none makes way for a full one."""
    try:
        stack.enter_context(hold_lock(settings.home, "runtime"))
    except AlreadyRunning:
        if not insist or not await asyncio.to_thread(_ask_to_step_aside, settings):
            raise
        for _ in range(int(settings.call_timeout * 20) + 200):
            await asyncio.sleep(0.05)
            with suppress(AlreadyRunning):
                return stack.enter_context(hold_lock(settings.home, "runtime"))
        raise


def _ask_to_step_aside(settings: Settings) -> bool:
    try:
        return bool(control(settings.home, "step_aside", timeout=5)["ok"])
    except RuntimeUnavailable:
        return False


async def _view_moved(view: LiveView) -> bool:
    before = view.revision
    if view.available:
        await view.refresh(patience=1)
    return view.revision != before


async def _add_controls(runtime: Runtime, door: PrivateDoor, tokens: Tokens, url: str | None) -> None:
    started_ms = int(time.time() * 1000)
    limits = {"readonly": runtime.settings.readonly, "write_roots": runtime.settings.write_roots}

    async def info(_: Json) -> Json:
        process = {
            "pid": os.getpid(),
            "started_ms": started_ms,
            "running_calls": len(runtime.pipeline.running),
        }
        return {**runtime.info, **process, **limits, "local_mcp_url": url, "catalog_sha256": CATALOG_SHA256}

    async def drain(params: Json) -> Json:
        return {
            "drained": await _drain(
                runtime, door, float(params.get("timeout", runtime.settings.call_timeout))
            )
        }

    async def resume(_: Json) -> Json:
        runtime.info["draining"] = False
        door.announce()
        return {}

    async def tokens_revoked(_: Json) -> Json:
        for tell in runtime.registry.on_revoked:
            tell(tokens.revoked_ids())
        return {}

    runtime.registry.controls |= {
        "info": info,
        "drain": drain,
        "resume": resume,
        "tokens_revoked": tokens_revoked,
    }
    await tokens_revoked({})


async def _drain(runtime: Runtime, door: PrivateDoor, timeout: float) -> bool:
    """Have the edge hold new calls, and wait for those in progress. True if none is left."""
    runtime.info["draining"] = True
    door.announce()
    deadline = time.monotonic() + timeout
    while True:
        await asyncio.sleep(0.05)  # also lets the last answers leave
        if not runtime.pipeline.running or time.monotonic() > deadline:
            return not runtime.pipeline.running


async def _cancel_calls(pipeline: Pipeline) -> None:
    """A change cut short here stays reserved, so the next runtime calls it unknown."""
    tasks = [task for task in pipeline.running if isinstance(task, asyncio.Task)]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _prune_hourly(settings: Settings, journal: Journal, audit: AuditLog) -> None:
    while True:
        now_ms = time.time() * 1000
        try:
            audit.prune(int(now_ms - settings.audit_days * _DAY_MS))
            while journal.prune(int(now_ms - settings.idempotency_days * _DAY_MS)):
                await asyncio.sleep(0.1)
        except sqlite3.Error as error:
            log.warning("old records could not be pruned", cause=error)
        await asyncio.sleep(_PRUNE_EVERY_S)
