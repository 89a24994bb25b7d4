"""Checkpoints around agents' tasks: from before the prompt until the task is no longer followed."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json
from herdr_mcp.core.call import Call
from herdr_mcp.policy.roots import Root, within
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.history import ChangeWatch
from herdr_mcp.workstation.undo.reports import no_checkpoint


class TaskCheckpoints:
    """Takes a checkpoint before each task, and reports what the task changed."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._watch = runtime.require(ChangeWatch)
        self._open: dict[str, Task] = {}
        self._rootless: set[str] = set()

    async def begin(self, call: Call, task: Task, folder: str | None) -> None:
        if root := await asyncio.to_thread(self._root_of, call.caller, folder):
            await self._watch.before(call, task.task_id, root, task.agent, is_task=True)
        else:
            self._rootless.add(task.task_id)
        self._open[task.task_id] = task

    async def changes(self, task: Task) -> Json:
        if task.task_id in self._rootless:
            return no_checkpoint("the agent isn't in a root")
        return self._audited(task, await self._watch.so_far(task.task_id)) if task.prompt else {}

    @asynccontextmanager
    async def following(self, store: TaskStore) -> AsyncIterator[None]:
        """Take each task's last checkpoint, however it ends."""
        self._open |= {task.task_id: task for task in store.followed.values() if task.prompt}
        changed = asyncio.Event()
        store.on_dropped.append(changed.set)
        follower = asyncio.create_task(self._follow(store, changed))
        try:
            yield
        finally:
            store.on_dropped.remove(changed.set)
            follower.cancel()

    async def _follow(self, store: TaskStore, changed: asyncio.Event) -> None:
        await self._watch.end_all_but(set(self._open), is_task=True)
        while await changed.wait():
            changed.clear()
            for task_id in self._open.keys() - store.followed.keys():
                task = self._open.pop(task_id)
                self._rootless.discard(task_id)
                if fields := self._audited(task, await self._watch.after(task_id)):
                    store.amend(task_id, partial(replace, changes=fields))

    def _audited(self, task: Task, changes: Json) -> Json:
        """Note a task's change in the audit log, and return `changes`."""
        if task.request_id and (change_id := changes.get("change_id")):
            self._runtime.pipeline.task_changed(task.request_id, change_id)
        return changes

    def _root_of(self, caller: Caller, folder: str | None) -> Root | None:
        roots = self._runtime.policy.roots
        real = os.path.realpath(folder) if folder else ""
        holding = [root for root in roots.of(caller) if within(real, root.path)]
        if holding:
            return max(holding, key=lambda root: len(root.path))
        # An agent may work where no root is served. Its checkout could lie beyond the caller's limits.
        own = roots.of_pane(folder)[1]
        return own if own and self._runtime.policy.sees(caller, own.path) else None
