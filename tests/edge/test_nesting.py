import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.contract.limits import MAX_JSON_DEPTH, MAX_JSON_VALUES
from herdr_mcp.contract.nesting import check_depth, check_depth_and_size


@given(st.text('[]{}"\\a', max_size=80), st.integers(-1, 1))
def test_depth_is_counted_exactly_whatever_the_strings_hold(text, beyond):
    value = text
    for level in range(MAX_JSON_DEPTH + beyond):
        value = [text, value] if level % 2 else {text: value}
    encoded = json.dumps(value)
    if beyond > 0:
        with pytest.raises(ValueError, match="nested"):
            check_depth(encoded)
    else:
        assert check_depth(encoded) == encoded


@pytest.mark.parametrize("item", [{}, [], "", 10, {"a": "b"}])
def test_a_multitude_of_values_is_refused_but_the_same_as_text_is_not(item):
    multitude = json.dumps([item] * (MAX_JSON_VALUES + 1))
    with pytest.raises(ValueError, match="values"):
        check_depth_and_size(multitude)
    as_text = json.dumps({"content": multitude, "more": [item] * (MAX_JSON_VALUES // 4)})
    assert check_depth_and_size(as_text) == as_text
