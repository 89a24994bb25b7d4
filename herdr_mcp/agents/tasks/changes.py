"""What tasks ask of the checkpoints, which belong to another part of the runtime."""

from typing import Protocol

from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.contract.results import Json
from herdr_mcp.core.call import Call


class TaskWatch(Protocol):
    """Finds out which files change during a task."""

    async def begin(self, call: Call, task: Task, folder: str | None) -> None:
        """Take a checkpoint before the agent gets its prompt. Save the task right after."""

    async def changes(self, task: Task) -> Json:
        """Return the fields that tell what has changed since."""
