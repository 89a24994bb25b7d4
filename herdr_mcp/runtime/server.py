"""Starting and stopping the runtime: one per settings folder."""

import asyncio
import secrets
import socket
import sqlite3
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from herdr_mcp import __version__
from herdr_mcp.contract.catalog import CONTRACT_EPOCH
from herdr_mcp.contract.frames import RuntimeInfo
from herdr_mcp.core.audit import AuditLog
from herdr_mcp.core.database import find_damage, is_damage
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.lifecycle import listen
from herdr_mcp.core.locks import AlreadyRunning, hold_lock
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.retention import DAY_S, TrustedClock, prune_before_ms
from herdr_mcp.core.runtime_client import RuntimeUnavailable, control
from herdr_mcp.core.settings import Settings
from herdr_mcp.core.tokens import Tokens
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.policy.gates import Policy
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.controls import Controls
from herdr_mcp.runtime.database_thread import DatabaseThread
from herdr_mcp.runtime.descriptors import Descriptors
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
_THREADS = 64  # made on demand. Python's default is so few that a stalled mount would soon hold them all


@dataclass(frozen=True)
class RunningRuntime:
    """A runtime that has started, with its local URL."""

    runtime: Runtime
    local_mcp_url: str | None


@asynccontextmanager
async def run_runtime(
    settings: Settings, *, catalog: str = "workstation", http: bool = True
) -> AsyncIterator[RunningRuntime]:
    """Run the runtime for the length of a block. Raises AlreadyRunning if this settings folder has one."""
    check_prerequisites(settings)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    async with AsyncExitStack() as stack:
        await _take_lock(stack, settings, insist=http)
        listener = stack.enter_context(listen(settings.host, settings.port, flag="--port")) if http else None
        try:
            runtime = await _assemble(stack, settings)
            url = await _open_doors(stack, runtime, listener, catalog)
        except sqlite3.Error as error:
            if is_damage(error) and (damaged := find_damage(settings.home)):
                raise damaged[0].as_error() from error
            raise UserError(f"A database in {settings.home} can't be used: {error}.") from error
        log.info("serving", version=__version__, boot_id=runtime.info["boot_id"], url=url)
        yield RunningRuntime(runtime, url)


async def _assemble(stack: AsyncExitStack, settings: Settings) -> Runtime:
    """Open the stores and start the features. No call can arrive yet, so this may wait for the disk."""
    descriptors = Descriptors()
    stack.enter_context(descriptors.watching())
    clock = TrustedClock(settings.home)
    clock.advance()  # before anything prunes
    journal = stack.enter_context(closing(Journal.open(settings.home)))
    audit = stack.enter_context(closing(AuditLog.open(settings.home, commands=settings.audit_commands)))
    audit.mark_interrupted()
    journal_worker = stack.enter_context(closing(DatabaseThread(journal.database)))
    audit_worker = stack.enter_context(closing(DatabaseThread(audit.database)))
    view = LiveView(settings)
    await stack.enter_async_context(view)
    registry = Registry(lambda: _look_again(view))
    info = RuntimeInfo(
        version=__version__,
        epoch=CONTRACT_EPOCH,
        boot_id=secrets.token_hex(8),
        journal_id=journal.id,
        draining=False,
        confines=True,
    )
    pipeline = Pipeline(
        settings,
        registry,
        journal,
        audit,
        journal_worker=journal_worker,
        audit_worker=audit_worker,
        has_descriptors=descriptors.enough_for_a_call,
    )
    # With a connection of its own, a feature that reads the log never waits for one who writes it.
    audit_reader = stack.enter_context(
        closing(AuditLog.open(settings.home, commands=settings.audit_commands))
    )
    runtime = Runtime(settings, info, view, Policy(settings, view), registry, pipeline, audit_reader)
    for tool in declared_tools():
        registry.add(tool, lambda call, arguments: arguments.run(call, runtime))
    await pipeline.pause.restore()  # before a feature sends what a paused caller is owed
    for feature in _FEATURES:
        await stack.enter_async_context(feature.start(runtime))
    stack.push_async_callback(_cancel_calls, pipeline)
    stack.callback(pipeline.pause.close)
    await pipeline.pause.restore()
    runtime.started.set()
    stores = [
        _Store(audit_worker, audit.prune, settings.audit_days),
        _Store(journal_worker, journal.prune, settings.idempotency_days),
    ]
    stack.callback(asyncio.create_task(_prune_hourly(settings, clock, stores)).cancel)
    return runtime


async def _open_doors(
    stack: AsyncExitStack, runtime: Runtime, listener: socket.socket | None, catalog: str
) -> str | None:
    """Start taking calls, and return the local MCP URL if there is an HTTP door."""
    tokens = stack.enter_context(closing(Tokens(runtime.settings.home)))
    url = None
    if listener:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(runtime.settings.host, runtime.settings.host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/mcp"
        await stack.enter_async_context(HttpDoor(runtime, tokens, catalog).open(listener))
    door = PrivateDoor(runtime)
    controls = Controls(runtime, door.announce, tokens, url)
    await controls.tokens_revoked({})
    await stack.enter_async_context(door.open())
    await runtime.pipeline.pause.restore()  # a `pause` that came while we started found no door
    stack.push_async_callback(controls.drain, {"timeout": _STOP_GRACE_S})
    return url


async def _take_lock(stack: AsyncExitStack, settings: Settings, *, insist: bool) -> None:
    """Take the runtime's lock. With `insist`, a `serve --stdio` that holds it is asked to make way."""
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


async def _look_again(view: LiveView) -> bool:
    """Refresh the view, and say whether it may differ from what a gate saw, in its thread, a moment ago."""
    if view.available:
        await view.refresh(patience=1)
    return view.available


async def _cancel_calls(pipeline: Pipeline) -> None:
    """Stop the calls in progress. A change cut short stays reserved, so the next runtime calls it unknown."""
    tasks = [task for task in pipeline.running if isinstance(task, asyncio.Task)]
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class _Store(NamedTuple):
    """A database that is pruned by age."""

    worker: DatabaseThread
    prune: Callable[[int], bool]
    kept_days: float


async def _prune_hourly(settings: Settings, clock: TrustedClock, stores: list[_Store]) -> None:
    """Delete old records in batches, between which calls get their turn."""
    while True:
        for store in stores:
            before_ms = await asyncio.to_thread(prune_before_ms, settings.home, store.kept_days * DAY_S)
            try:
                while await store.worker.submit(partial(store.prune, before_ms)):
                    await asyncio.sleep(0.1)
            except sqlite3.Error as error:
                log.warning("old records could not be pruned", cause=error)
        await asyncio.sleep(_PRUNE_EVERY_S)
        await asyncio.to_thread(clock.advance)
