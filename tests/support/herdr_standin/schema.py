"""The methods that the stand-in serves, and their parameters in the form that `herdr api schema` prints."""

# `name*` is required; `name:kind` is anything but a string.
METHODS = {
    "ping": "",
    "server.stop": "",
    "session.snapshot": "",
    "events.subscribe": "subscriptions*:array",
    "workspace.create": "cwd env:names focus:boolean label",
    "workspace.list": "",
    "workspace.get": "workspace_id*",
    "workspace.focus": "workspace_id*",
    "workspace.rename": "workspace_id* label*",
    "workspace.close": "workspace_id*",
    "worktree.list": "cwd workspace_id",
    "plugin.list": "plugin_id",
    "tab.create": "workspace_id cwd env:names focus:boolean label",
    "tab.list": "workspace_id",
    "tab.get": "tab_id*",
    "tab.focus": "tab_id*",
    "tab.rename": "tab_id* label*",
    "tab.close": "tab_id*",
    "pane.split": "direction*:Direction target_pane_id workspace_id cwd env:names focus:boolean",
    "pane.move": "pane_id* destination*:Destination focus:boolean",
    "pane.list": "workspace_id",
    "pane.current": "caller_pane_id",
    "pane.get": "pane_id*",
    "pane.focus": "pane_id*",
    "pane.rename": "pane_id* label",
    "pane.close": "pane_id*",
    "pane.process_info": "pane_id",
    "pane.send_text": "pane_id* text*",
    "pane.send_keys": "pane_id* keys*:strings",
    "pane.send_input": "pane_id* text keys:strings",
    "pane.read": "pane_id* source*:Source lines:count format strip_ansi:boolean",
    "pane.wait_for_output": "pane_id* source*:Source match*:Match lines:count timeout_ms:count",
    "pane.report_agent": "pane_id* source* agent* state* message seq:count agent_session_id "
    "agent_session_path",
    "pane.report_agent_session": "pane_id* source* agent* seq:count agent_session_id agent_session_path "
    "session_start_source",
    "pane.report_metadata": "pane_id* source* title clear_title:boolean",
    "pane.release_agent": "pane_id* source* agent* seq:count",
    "agent.list": "",
    "agent.get": "target*",
    "agent.focus": "target*",
    "agent.rename": "target* name",
    "agent.read": "target* source*:Source lines:count format strip_ansi:boolean",
    "agent.send_keys": "target* keys*:strings",
    "agent.start": "name* kind* pane_id* args:strings timeout_ms:count",
    "agent.prompt": "target* text* wait:Wait",
    "agent.wait": "target* until:strings timeout_ms:count",
}
_ADDED_IN_0_9 = {"integration.list": ""}

_VARIANTS = {
    "Destination": {
        "tab": "tab_id* split*:Direction target_pane_id",
        "new_tab": "workspace_id label",
        "new_workspace": "label tab_label",
    },
    "Match": {"substring": "value*", "regex": "value*"},
}
_KINDS = {
    "count": {"type": "integer", "minimum": 0},
    "strings": {"type": "array", "items": {"type": "string"}},
    "names": {"type": "object", "additionalProperties": {"type": "string"}},
}


def is_0_9(version):
    return not version.startswith("0.8")


def methods_of(version):
    return METHODS | (_ADDED_IN_0_9 if is_0_9(version) else {})


def parameters(line):
    """(name, required, kind) for each parameter in a line of the table."""
    for word in line.split():
        name, _, kind = word.partition(":")
        yield name.rstrip("*"), name.endswith("*"), kind or "string"


def _reference(name):
    return {"$ref": f"#/schemas/request/$defs/{name}"}


def _value(kind, required):
    if kind[0].isupper():
        return _reference(kind) if required else {"anyOf": [_reference(kind), {"type": "null"}]}
    value = _KINDS.get(kind, {"type": kind})
    nullable = not required and kind in ("string", "count")
    return value | {"type": [value["type"], "null"]} if nullable else value


def _object(line, tag=None):
    found = list(parameters(line))
    properties = {name: _value(kind, required) for name, required, kind in found}
    required = [name for name, required, _ in found if required]
    if tag:
        properties["type"] = {"const": tag, "type": "string"}
        required.append("type")
    return (
        {"type": "object"}
        | ({"properties": properties} if properties else {})
        | ({"required": required} if required else {})
    )


def api_schema(version):
    methods = methods_of(version)
    definitions = {
        "Direction": {"enum": ["right", "down"], "type": "string"},
        "Source": {"enum": ["visible", "recent", "recent_unwrapped", "detection"], "type": "string"},
        "Wait": _object("until:strings timeout_ms:count"),
        **{
            name: {"oneOf": [_object(line, tag) for tag, line in variants.items()]}
            for name, variants in _VARIANTS.items()
        },
        **{f"{method}-params": _object(line) for method, line in methods.items()},
    }
    requests = [
        {
            "type": "object",
            "properties": {"method": {"const": method}, "params": _reference(f"{method}-params")},
            "required": ["method", "params"],
        }
        for method in methods
    ]
    return {
        "protocol": 22 if is_0_9(version) else 20,
        "schema_version": 1,
        "schemas": {"request": {"$defs": definitions, "oneOf": requests}},
    }
