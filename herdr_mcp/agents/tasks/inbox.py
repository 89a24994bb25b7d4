"""The tasks as one caller may see them, and the inbox among them."""

from collections import Counter
from dataclasses import dataclass, replace

from herdr_mcp.agents.database import storable
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import SETTLED_STATES, State, Task
from herdr_mcp.contract.budget import fitting_items
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.gates import Policy

PAGE_TASKS = 50
_TASKS_BYTES = 22_000  # of a result, which may have a label for each of 100 tasks too


@dataclass(frozen=True, slots=True)
class TaskSelection:
    """Which tasks a caller asks for."""

    workspace_id: str | None = None
    browser_session_ref: str | None = None
    include_acknowledged: bool = False
    offset: int = 0


@dataclass(frozen=True, slots=True)
class InboxPage:
    """The latest tasks, in the order they settled, so that a backlog never hides news."""

    settled: list[Task]
    unsettled: list[Task]
    summary: Json
    next_offset: int | None


class Inbox:
    """Finds, lists and acknowledges the tasks that a caller may see."""

    def __init__(self, policy: Policy, store: TaskStore) -> None:
        self._policy = policy
        self._store = store

    def find(self, caller: Caller, task_id: str | None, idempotency_key: str | None) -> Task:
        if not task_id and not idempotency_key:
            raise ToolError("invalid_params", "Give task_id or idempotency_key.")
        task = self._store.get(task_id) if task_id else self._store.by_key(caller.id, idempotency_key or "")
        if task is None or not self._policy.sees(caller, task.cwd):
            hint = None if task_id else "Ask herdr_inspect herdr_mcp.request.status if that key's call ran."
            raise ToolError("task_not_found", "There is no such task.", hint=hint)
        return task

    async def page(self, caller: Caller, selection: TaskSelection, wait_s: float) -> InboxPage:
        """Return a page of the inbox, first waiting up to `wait_s` for something unacknowledged."""
        news = replace(selection, include_acknowledged=False)
        if wait_s > 0:
            await self._store.wait(
                lambda: any(state in SETTLED_STATES for _, state in self._selected(caller, news)), wait_s
            )
        rows = self._selected(caller, selection)
        settled = [task_id for task_id, state in rows if state in SETTLED_STATES]
        unsettled = [task_id for task_id, state in rows if state not in SETTLED_STATES]
        tasks = list(filter(None, map(self._store.get, settled[selection.offset :][:PAGE_TASKS])))
        tasks = tasks[: len(fitting_items((task.to_json() for task in tasks), _TASKS_BYTES))]
        end = selection.offset + len(tasks)
        counts = Counter(state for _, state in rows)
        return InboxPage(
            tasks[::-1],
            list(filter(None, map(self._store.get, unsettled[:PAGE_TASKS]))),
            {"total": len(settled), **{state.value: counts[state] for state in State}},
            end if end < len(settled) else None,
        )

    def acknowledge(self, caller: Caller, task_ids: list[str], revisions: dict[str, int]) -> Json:
        """Take tasks out of the inbox. One with news since the revision named, or with none yet, stays."""
        outcome: Json = {"acknowledged": [], "unchanged": [], "unknown": []}
        for task_id in dict.fromkeys(task_ids):
            task = self._store.get(task_id)
            if task is None or not self._policy.sees(caller, task.cwd):
                outcome["unknown"].append(task_id)
            elif not task.settled or revisions.get(task_id, task.revision) != task.revision:
                outcome["unchanged"].append(task_id)
            else:
                self._store.save(replace(task, acknowledged=True))
                outcome["acknowledged"].append(task_id)
        return outcome

    def _selected(self, caller: Caller, selection: TaskSelection) -> list[tuple[str, str]]:
        session_ref = storable(selection.browser_session_ref)
        return [
            (row["task_id"], row["state"])
            for row in self._store.index(acknowledged_too=selection.include_acknowledged)
            if selection.workspace_id in (None, row["workspace_id"])
            and session_ref in (None, row["browser_session_ref"])
            and self._policy.sees(caller, row["cwd"])
        ]
