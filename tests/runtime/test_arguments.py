import json

import pytest

from herdr_mcp.contract.results import ToolError
from herdr_mcp.runtime.arguments import validate
from herdr_mcp.runtime.schemas import schema_of
from herdr_mcp.runtime.tool import declared_tools

TOOLS = {tool.tool_name: tool for tool in declared_tools() if tool.catalog}


def blank(schema):
    """What a strict client sends for an argument that the model has no use for."""
    if schema["type"] == "object":
        return {name: blank(part) for name, part in schema["properties"].items()}
    return {"string": "", "array": [], "integer": 0, "boolean": schema.get("default", False)}[schema["type"]]


@pytest.mark.parametrize("name", TOOLS)
def test_blank_arguments_mean_what_absent_ones_do(name):
    schema = schema_of(TOOLS[name])
    properties = schema["properties"]
    needed = {
        key: properties[key].get("enum", [True if properties[key]["type"] == "boolean" else "x"])[0]
        for key in schema.get("required", ())
    }
    strict, plain = (dict(validate(TOOLS[name], given)) for given in (blank(schema) | needed, needed))
    differing = {key for key in plain if strict[key] != plain[key]}
    assert differing <= {"content", "wait"}  # an empty file, and a wait of 0 ms, are things to ask for


def test_arrays_and_objects_may_come_as_json_text():
    reads = json.dumps([{"path": "a", "end_line": 0, "start_line": 3}])
    (read,) = validate(TOOLS["herdr_fs_read"], {"reads": reads, "path": ""}).reads
    assert (read.path, read.start_line, read.end_line) == ("a", 3, None)
    (step,) = validate(TOOLS["herdr_exec"], {"steps": [{"program": "ls", "args": '["-l", ""]'}]}).steps
    assert step.args == ["-l", ""]
    wait = validate(TOOLS["herdr_prompt"], {"target": "a", "text": "b", "wait": '{"until": "done"}'}).wait
    assert wait.until == ["done"]


def test_text_that_looks_like_json_stays_text():
    edit = validate(TOOLS["herdr_fs_edit"], {"path": "a", "old_string": "[1]", "new_string": ""})
    assert (edit.old_string, edit.new_string) == ("[1]", "")


@pytest.mark.parametrize("reads", ["[{", "a.py", "[" * 5000, '{"path": "a"}'])
def test_text_that_is_no_array_is_refused_by_name(reads):
    with pytest.raises(ToolError, match="reads: "):
        validate(TOOLS["herdr_fs_read"], {"reads": reads})


@pytest.mark.parametrize(
    ("tool", "given", "meant"),
    [
        ("herdr_exec_start", {"project_root": "a", "command": "b"}, {"root": "a"}),
        ("herdr_exec", {"max_bytes": 5, "wait_ms": 7}, {"max_output_bytes": 5, "timeout_ms": 7}),
        ("herdr_exec_read", {"session": "a", "max_bytes": 5}, {"session_id": "a", "limit": 5}),
        ("herdr_fs_list", {"root": "a"}, {"path": "a"}),
        ("herdr_fs_grep", {"path": "a", "pattern": "b"}, {"root": "a"}),
        ("herdr_prompt", {"agent": "a", "prompt": "b"}, {"target": "a", "text": "b"}),
    ],
)
def test_another_tools_name_for_an_argument_is_understood(tool, given, meant):
    assert meant.items() <= dict(validate(TOOLS[tool], given)).items()


def test_a_synonym_beside_the_real_name_is_refused():
    with pytest.raises(ToolError, match="Unknown argument root"):
        validate(TOOLS["herdr_fs_read"], {"root": "a", "path": "b"})
