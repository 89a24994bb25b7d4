"""The runtime's half of a handoff packet: roots, branches, changed files and open tasks."""

import asyncio

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.roots import Root, within
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.browser.calls import EXTENSION, call_tool
from herdr_mcp.runtime.features.browser.state import live_tasks, project_folder
from herdr_mcp.runtime.tool import Arguments

MAX_ROOTS = 8
MAX_FILES = 30
MAX_TASKS = 10


class FactsRequest(Arguments):
    """The workspaces whose facts a handoff needs."""

    workspace_ids: list[str]
    every_root: bool = False


async def gather(runtime: Runtime, given: FactsRequest) -> Json:
    """Describe the bound workspaces' roots and tasks. Others are left out, since this goes to the site."""
    view, bound = runtime.view, set(given.workspace_ids)
    panes = [pane for pane in view.panes.values() if pane.workspace_id in bound]
    folders = {project_folder(runtime, pane.cwd) for pane in panes}
    terminals = {pane.terminal_id for pane in panes}
    served = runtime.policy.roots.of(EXTENSION)
    holding = [_innermost(served, runtime.policy.roots.of_pane(pane.cwd)[0]) for pane in panes]
    roots = [root for root in served if given.every_root or root in holding]
    tasks = [
        task
        for task in await live_tasks(runtime)
        if task["workspace_id"] in bound and (task["terminal_id"] in terminals or task["folder"] in folders)
    ]
    facts = {
        "workspaces": [
            {"workspace_id": each.workspace_id, "label": each.label[:100]}
            for each in view.workspaces.values()
            if each.workspace_id in bound
        ],
        "roots": await asyncio.gather(*(_root_facts(runtime, root) for root in roots[:MAX_ROOTS])),
        "open_tasks": [
            {name: task[name] for name in ("task_id", "pane_id", "state", "prompt")}
            for task in tasks[-MAX_TASKS:]
        ],
    }
    return {
        "facts": facts | ({"truncated": True} if len(roots) > MAX_ROOTS or len(tasks) > MAX_TASKS else {})
    }


def _innermost(roots: list[Root], folder: str) -> Root | None:
    holding = (root for root in roots if within(folder, root.path))
    return max(holding, key=lambda root: len(root.path), default=None)


async def _root_facts(runtime: Runtime, root: Root) -> Json:
    try:
        status = await call_tool(runtime, "herdr_git", root=root.path, action="status")
    except ToolError as error:
        return {"root": root.path, "git": error.code}
    branch, *changed = status["output"].splitlines() or [""]
    facts = {"root": root.path, "branch": branch.removeprefix("## "), "changed_files": changed[:MAX_FILES]}
    return facts | ({"truncated": True} if len(changed) > MAX_FILES else {})
