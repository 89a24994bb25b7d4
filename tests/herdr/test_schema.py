import json
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdr_mcp.herdr.schema import ApiSchema
from tests.support.herdr import herdr_for
from tests.support.home import Home

WORDS = st.sampled_from(
    [
        "type",
        "pane_id",
        "destination",
        "new_tab",
        "wait",
        "env",
        "root",
        "filter",
        "match",
        "keys",
        "",
        "\ud800",
    ]
)
SCHEMA_WORDS = st.sampled_from(
    ["type", "object", "properties", "$ref", "#/schemas", "#", "oneOf", "items", "const", "enum", "required"]
)


def values(words):
    return st.recursive(
        st.none() | st.booleans() | st.integers() | words,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
        max_leaves=10,
    )


def schema_with(params, definitions=None):
    entry = {"properties": {"method": {"const": "a.b"}, "params": params}}
    return json.dumps({"schemas": {"request": {"oneOf": [entry], "$defs": definitions or {}}}})


@pytest.fixture(scope="module")
def installed():
    with Home() as home:
        herdr = herdr_for(home)
        printed = subprocess.run(
            [herdr.program, "api", "schema", "--json"], env=herdr.env, capture_output=True
        )
    return ApiSchema(printed.stdout.decode())


def test_every_installed_method_notices_a_stray_parameter(installed):
    assert len(installed.methods) > 40
    for name, method in installed.methods.items():
        assert [found.ignorable for found in method.check({"zzz": 1})].count(True) == 1, name
        assert method.check(dict.fromkeys(installed.descriptions[name]["params"])) == [], name


@settings(max_examples=25)
@given(params=st.dictionaries(WORDS, values(WORDS), max_size=4))
def test_any_parameters_are_judged_without_a_crash(installed, params):
    for method in installed.methods.values():
        assert all(found.sentence.endswith((".", "?")) for found in method.check(params))


@settings(max_examples=150)
@given(st.text() | values(SCHEMA_WORDS).map(schema_with))
def test_any_printout_is_a_schema_or_a_clean_refusal(text):
    with suppress(ValueError):
        assert list(ApiSchema(text).descriptions) == ["a.b"]


def test_a_reference_that_leads_to_itself_is_refused():
    loop = {"$ref": "#/schemas/request/$defs/Loop"}
    with pytest.raises(ValueError, match="not an API schema"):
        ApiSchema(schema_with(loop, {"Loop": loop}))


def test_a_recursive_type_is_described_briefly_and_checked_in_one_pass():
    reference = {"$ref": "#/schemas/request/$defs/Filter"}
    variants = [
        {"type": "object", "properties": {"op": {"const": op}, "of": {"type": "array", "items": reference}}}
        for op in ("all", "any")
    ]
    params = {"type": "object", "properties": {"filter": reference}}
    schema = ApiSchema(schema_with(params, {"Filter": {"oneOf": variants}}))
    assert schema.descriptions["a.b"]["params"]["filter"].startswith(
        "{op?: 'all', of?: [(the same again)]} |"
    )
    for depth, said in ((30, "of.0.fo."), (300, "filter is nested too deeply.")):
        nested = {"op": "any", "fo": []}
        for _ in range(depth):
            nested = {"op": "all", "of": [nested]}
        (found,) = schema.methods["a.b"].check({"filter": nested})
        assert said in found.sentence
