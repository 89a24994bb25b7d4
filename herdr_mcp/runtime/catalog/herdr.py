"""The tools that look at Herdr and speak to it."""

import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from herdr_mcp.contract.nesting import shallow
from herdr_mcp.runtime.catalog.base import Arguments, ChangingTool, Tool


def _parsed(value: object) -> object:
    if not isinstance(value, str):
        return value
    return json.loads(shallow(value)) if value.strip() else {}


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


class Inspect(Tool):
    """Start here: the served roots, and Herdr's workspaces, panes, agents and running commands."""

    tool_name = "herdr_inspect"
    tool_title = "Inspect the workstation"

    workspace: str | None = None
    view: Literal["compact", "full"] = "compact"


class Since(Tool):
    """What changed in Herdr since a cursor from herdr_inspect or an earlier call."""

    tool_name = "herdr_since"
    tool_title = "See what changed"

    cursor: int = Field(0, ge=0)
    workspace: str | None = None


class Skill(Tool):
    """A short guide: which tool when, and when a call may be repeated."""

    tool_name = "herdr_skill"
    tool_title = "Read the guide"

    refresh: bool = False
    include_native_reference: bool = True


class Methods(Tool):
    """Find methods for herdr_call, with their parameters."""

    tool_name = "herdr_methods"
    tool_title = "Find methods"

    query: str | None = None


class HerdrCall(ChangingTool):
    """Call a Herdr method, or a herdr_mcp.* one (agent tasks, request.status, change.undo). params is a
    JSON object as text."""

    tool_name = "herdr_call"
    tool_title = "Call a method"
    open_world = True

    method: str = Field(max_length=200)
    params: Annotated[dict[str, Any], BeforeValidator(_parsed), WithJsonSchema({"type": "string"})] = Field(
        default_factory=dict
    )


class Wait(Arguments):
    until: Annotated[list[Literal["idle", "working", "blocked", "done"]], BeforeValidator(_listed)] | None = (
        None
    )
    timeout_ms: int | None = Field(None, ge=0)


class Prompt(ChangingTool):
    """Give a task to a coding agent (pane id or name), once. Returns a task_id at once unless wait is
    set; results stay in herdr_mcp.agent.task.inbox."""

    tool_name = "herdr_prompt"
    tool_title = "Prompt an agent"
    open_world = True

    target: str
    text: str
    wait: Wait | None = None
    browser_session_ref: str | None = None


TOOLS: tuple[type[Tool], ...] = (Inspect, Since, Skill, Methods, HerdrCall, Prompt)
