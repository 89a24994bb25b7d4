"""Which scope a call needs and whether it can change anything. The edge and the runtime both ask."""

from typing import NamedTuple

from herdr_mcp.contract.results import Json


class Effect(NamedTuple):
    scope: str
    changes: bool


_READ = Effect("read", False)
_WRITE = Effect("write", True)
_RUN = Effect("exec", True)
_OBSERVE_COMMAND = Effect("exec", False)
_OBSERVE_AGENT = Effect("agents", False)
_DRIVE_AGENT = Effect("agents", True)

PRIVATE_PREFIX = "herdr_mcp."

TOOL_EFFECTS = {
    "herdr_inspect": _READ,
    "herdr_since": _READ,
    "herdr_skill": _READ,
    "herdr_methods": _READ,
    "herdr_call": _RUN,  # at its worst; `effect_of` looks at the method
    "herdr_prompt": _DRIVE_AGENT,
    "herdr_fs_read": _READ,
    "herdr_fs_list": _READ,
    "herdr_fs_grep": _READ,
    "herdr_fs_image": _READ,
    "herdr_fs_edit": _WRITE,
    "herdr_fs_write": _WRITE,
    "herdr_fs_patch": _WRITE,
    "herdr_git": _READ,
    "herdr_exec": _RUN,
    "herdr_exec_start": _RUN,
    "herdr_exec_read": _OBSERVE_COMMAND,
    "herdr_exec_kill": _RUN,
    "herdr_devices": _READ,
    "list_herdr_agents": _OBSERVE_AGENT,
    "get_herdr_agent": _OBSERVE_AGENT,
    "watch_herdr_agent": _OBSERVE_AGENT,
    "prompt_herdr_agent": _DRIVE_AGENT,
    "answer_herdr_permission": _DRIVE_AGENT,
    "start_herdr_agent": _DRIVE_AGENT,
    "stop_herdr_agent": _DRIVE_AGENT,
    "close_herdr_agent": _DRIVE_AGENT,
    "resume_herdr_agent": _DRIVE_AGENT,
    # MCP Events requests travel as calls. Repeating either gives the same state.
    "events/subscribe": _OBSERVE_AGENT,
    "events/unsubscribe": _OBSERVE_AGENT,
}

PRIVATE_EFFECTS = {
    "herdr_mcp.agent.start": _DRIVE_AGENT,
    "herdr_mcp.agent.answer": _DRIVE_AGENT,
    "herdr_mcp.agent.steer": _DRIVE_AGENT,
    "herdr_mcp.agent.task.status": _OBSERVE_AGENT,
    "herdr_mcp.agent.task.inbox": _OBSERVE_AGENT,
    "herdr_mcp.agent.task.ack": _DRIVE_AGENT,
    "herdr_mcp.request.status": _READ,
    "herdr_mcp.change.list": _READ,
    "herdr_mcp.change.undo": _WRITE,
    "herdr_mcp.artifact.import": _WRITE,
}

_NATIVE_READS = frozenset({"ping", "session.snapshot"})
_SCREEN_READS = frozenset({"pane.read", "agent.read", "pane.selection.read", "pane.wait_for_output"})
_OTHER_READS = frozenset({"agent.wait", "events.wait", "pane.process_info"})


def method_effect(method: str) -> Effect:
    """For a `herdr_call` method. One we have never heard of is assumed to change something."""
    if method.startswith(PRIVATE_PREFIX):
        return PRIVATE_EFFECTS.get(method, _READ)  # an unknown one only gets an error
    if method in _SCREEN_READS:
        return _OBSERVE_AGENT
    if method in _NATIVE_READS or method.endswith((".list", ".get")):
        return _READ
    return _OBSERVE_COMMAND if method in _OTHER_READS else _RUN


def effect_of(tool: str, arguments: Json) -> Effect:
    """`arguments` need not be valid yet; in doubt the call counts as a change."""
    if tool == "herdr_call" and isinstance(method := arguments.get("method"), str):
        return method_effect(method)
    if tool == "herdr_fs_patch" and arguments.get("dry_run") is True:
        return Effect("write", False)
    return TOOL_EFFECTS.get(tool, _RUN)
