"""What the extension watches: Herdr's panes, and the tasks that are open or not yet acknowledged."""

from pydantic import Field

from herdr_mcp import __version__
from herdr_mcp.agents.service import Agents
from herdr_mcp.agents.tasks.store import StoredTasks
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.contract.results import Json
from herdr_mcp.herdr.records import Pane
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.browser.calls import call_method
from herdr_mcp.runtime.tool import Arguments

_MAX_LABEL_CHARS = 200
_MAX_OUTPUT_CHARS = 8000
_MAX_UNACKNOWLEDGED = 200
_TASK_FIELDS = (
    "task_id",
    "pane_id",
    "workspace_id",
    "terminal_id",
    "folder",
    "revision",
    "agent",
    "browser_session_ref",
    "updated_ms",
)


class OpenTurn(Arguments):
    """A conversation that is in the middle of a turn."""

    ref: str = Field(max_length=100)
    workspace_ids: list[str]


class OpenTurns(Arguments):
    """The conversations of one browser that are mid-turn."""

    turns: list[OpenTurn] = Field(max_length=200)


class HeardTasks(Arguments):
    """The tasks that a conversation has heard of, each with the revision that it heard."""

    revisions: dict[str, int]


async def acknowledge(runtime: Runtime, given: HeardTasks) -> Json:
    """Take tasks that a conversation has heard of out of the inbox."""
    params = {"task_ids": list(given.revisions), "revisions": given.revisions}
    return await call_method(runtime, "herdr_mcp.agent.task.ack", params)


async def snapshot(runtime: Runtime) -> Json:
    """Describe all that the extension follows."""
    tasks = await live_tasks(runtime)
    view = runtime.view
    workspaces = [
        {"workspace_id": each.workspace_id, "label": each.label[:_MAX_LABEL_CHARS], "focused": each.focused}
        for each in view.workspaces.values()
    ]
    return {
        "version": __version__,
        "herdr": _herdr_state(view),
        "workspaces": workspaces,
        "panes": [
            _pane(pane) | {"folder": project_folder(runtime, pane.cwd)} for pane in view.panes.values()
        ],
        "tasks": list(map(_task, tasks)),
    }


async def live_tasks(runtime: Runtime) -> list[Json]:
    """List the tasks that are under way or unacknowledged, each with the terminal and folder it ran in.

    Those two tell its workspace from a later one with the same id.
    """

    def live(stored: StoredTasks) -> list[Task]:
        heard = [task for task in stored.followed() if task.acknowledged]  # its question was heard
        return [*stored.unacknowledged(_MAX_UNACKNOWLEDGED), *heard]

    tasks = await runtime.require(Agents).store.read(live)
    return [
        task.to_json() | {"terminal_id": task.terminal_id, "folder": project_folder(runtime, task.cwd)}
        for task in tasks
    ]


def project_folder(runtime: Runtime, cwd: str | None) -> str:
    """Give the checkout that holds a directory, or else the directory itself."""
    real, root = runtime.policy.roots.of_pane(cwd)
    return root.path if root else real


def session_of(pane: Pane) -> str | None:
    return pane.agent_session.value if pane.agent_session else None


def _herdr_state(view: LiveView) -> str:
    if view.available:
        return "live"
    return "reconnecting" if view.panes else "absent"


def _pane(pane: Pane) -> Json:
    return {
        "pane_id": pane.pane_id,
        "terminal_id": pane.terminal_id,
        "workspace_id": pane.workspace_id,
        "title": (pane.label or pane.title or pane.name or "")[:_MAX_LABEL_CHARS],
        "cwd": pane.cwd or "",
        "focused": pane.focused,
        "agent": pane.agent,
        "session": session_of(pane),
        "status": pane.agent_status,
    }


def _task(task: Json) -> Json:
    if task["state"] == "blocked":
        parts = [task["question"], *(f"- {option}" for option in task.get("options", ()))]
    else:
        parts = [task.get("explanation"), task["last_message"]]
    output = "\n".join(part for part in parts if part)
    if len(output) > _MAX_OUTPUT_CHARS:
        output = f"{output[: _MAX_OUTPUT_CHARS // 2]}\n[…]\n{output[-_MAX_OUTPUT_CHARS // 2 :]}"
    state = "running" if task["acknowledged"] else task["state"]
    return {name: task[name] for name in _TASK_FIELDS} | {"state": state, "output": output}
