"""The tasks as one caller may see them, and the inbox among them."""

from collections import Counter
from dataclasses import dataclass, replace

from herdr_mcp.agents.database import storable
from herdr_mcp.agents.tasks.store import StoredTasks, TaskStore
from herdr_mcp.agents.tasks.task import SETTLED_STATES, State, Task
from herdr_mcp.contract.budget import fitting_items
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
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

    async def find(self, caller: Caller, task_id: str | None, idempotency_key: str | None) -> Task:
        if not task_id and not idempotency_key:
            raise ToolError("invalid_params", "Give task_id or idempotency_key.")
        task = await self._store.read(
            lambda stored: stored.get(task_id) if task_id else stored.by_key(caller.id, idempotency_key or "")
        )
        if task is None or not self._policy.sees(caller, task.cwd):
            hint = None if task_id else "Ask herdr_inspect herdr_mcp.request.status if that key's call ran."
            raise ToolError("task_not_found", "There is no such task.", hint=hint)
        return task

    async def page(self, caller: Caller, selection: TaskSelection, wait_s: float) -> InboxPage:
        """Return a page of the inbox, first waiting up to `wait_s` for something unacknowledged."""
        news = replace(selection, include_acknowledged=False)

        def with_news(stored: StoredTasks) -> InboxPage | None:
            has_news = any(state in SETTLED_STATES for _, state in self._selected(stored, caller, news))
            return self._page(stored, caller, selection) if has_news else None

        page = await self._store.wait(with_news, bool, wait_s) if wait_s > 0 else None
        return page or await self._store.read(lambda stored: self._page(stored, caller, selection))

    async def acknowledge(self, call: Call, task_ids: list[str], revisions: dict[str, int]) -> Json:
        """Take tasks out of the inbox. One with news since the revision named, or with none yet, stays."""
        found = await self._store.read(lambda stored: list(filter(None, map(stored.get, task_ids))))
        visible = {task.task_id: task for task in found if self._policy.sees(call.caller, task.cwd)}
        taken: set[str] = set()

        def take(task: Task) -> Task:
            # With no revision named, it is the stored one: nobody can have heard of a later one.
            heard = revisions.get(task.task_id, visible[task.task_id].revision)
            if not task.settled or task.revision != heard:
                return task
            taken.add(task.task_id)
            return replace(task, acknowledged=True)

        call.acting()
        for task_id in visible:
            self._store.amend(task_id, take)
        await self._store.database.require_stored(call)
        return {
            "acknowledged": [task_id for task_id in visible if task_id in taken],
            "unchanged": [task_id for task_id in visible if task_id not in taken],
            "unknown": [task_id for task_id in dict.fromkeys(task_ids) if task_id not in visible],
        }

    def _page(self, stored: StoredTasks, caller: Caller, selection: TaskSelection) -> InboxPage:
        rows = self._selected(stored, caller, selection)
        settled = [task_id for task_id, state in rows if state in SETTLED_STATES]
        unsettled = [task_id for task_id, state in rows if state not in SETTLED_STATES]
        tasks = list(filter(None, map(stored.get, settled[selection.offset :][:PAGE_TASKS])))
        tasks = tasks[: len(fitting_items((task.to_json() for task in tasks), _TASKS_BYTES))]
        end = selection.offset + len(tasks)
        counts = Counter(state for _, state in rows)
        return InboxPage(
            tasks[::-1],
            list(filter(None, map(stored.get, unsettled[:PAGE_TASKS]))),
            {"total": len(settled), **{state.value: counts[state] for state in State}},
            end if end < len(settled) else None,
        )

    def _selected(
        self, stored: StoredTasks, caller: Caller, selection: TaskSelection
    ) -> list[tuple[str, str]]:
        session_ref = storable(selection.browser_session_ref)
        return [
            (row["task_id"], row["state"])
            for row in stored.index(acknowledged_too=selection.include_acknowledged)
            if selection.workspace_id in (None, row["workspace_id"])
            and session_ref in (None, row["browser_session_ref"])
            and self._policy.sees(caller, row["cwd"])
        ]
