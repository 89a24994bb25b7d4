"""Which scope a call needs and whether it can change anything. The edge and the runtime both ask."""

from collections.abc import Collection
from typing import NamedTuple

from herdr_mcp.contract import catalog_data
from herdr_mcp.contract.results import Json


class Effect(NamedTuple):
    """The scope that a call needs, and whether it can change anything."""

    scope: str
    changes: bool
    or_scope: str | None = None  # a narrower scope that also lets the call in; its handler confines it

    def allowed_by(self, scopes: Collection[str]) -> bool:
        """Say whether a caller with these scopes may make the call."""
        return self.scope in scopes or self.or_scope in scopes


READ = Effect("read", False)
WRITE = Effect("write", True)
RUN_COMMAND = Effect("exec", True, or_scope="sandbox")
OBSERVE_COMMAND = Effect("exec", False, or_scope="sandbox")
DRIVE_HERDR = Effect("exec", True)  # Herdr's panes are the owner's shells, outside any sandbox
OBSERVE_HERDR = Effect("exec", False)
DRIVE_AGENT = Effect("agents", True)
OBSERVE_AGENT = Effect("agents", False)

PRIVATE_PREFIX = "herdr_mcp."
METHOD_TOOLS = ("herdr_call", "herdr_inspect")  # the second takes only methods that change nothing

EFFECTS = {name: Effect(*row) for name, row in catalog_data.EFFECTS.items()}
PRIVATE_EFFECTS = {name: effect for name, effect in EFFECTS.items() if name.startswith(PRIVATE_PREFIX)}
TOOL_EFFECTS = {name: effect for name, effect in EFFECTS.items() if name not in PRIVATE_EFFECTS}
TOOL_EFFECTS["herdr_devices"] = READ  # the edge's own tool

_NATIVE_READS = frozenset({"ping", "session.snapshot"})
_SCREEN_READS = frozenset({"pane.read", "agent.read", "pane.selection.read", "pane.wait_for_output"})
_OTHER_READS = frozenset({"agent.wait", "events.wait", "pane.process_info"})


def method_effect(method: str) -> Effect:
    """Give the effect of a `herdr_call` method. One we have never heard of is assumed to change something."""
    if method.startswith(PRIVATE_PREFIX):
        return PRIVATE_EFFECTS.get(method, READ)  # an unknown one only gets an error
    if method in _SCREEN_READS:
        return OBSERVE_AGENT
    if method in _NATIVE_READS or method.endswith((".list", ".get")):
        return READ
    return OBSERVE_HERDR if method in _OTHER_READS else DRIVE_HERDR


def effect_of(tool: str, arguments: Json) -> Effect:
    """Give a call's effect. `arguments` need not be valid yet; in doubt the call counts as a change."""
    if tool in METHOD_TOOLS and isinstance(method := arguments.get("method"), str):
        effect = method_effect(method)
        return READ if tool == "herdr_inspect" and effect.changes else effect  # which it only refuses
    if tool == "herdr_fs_patch" and arguments.get("dry_run") is True:
        return Effect("write", False)
    return TOOL_EFFECTS.get(tool, DRIVE_HERDR)
