import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.contract.limits import MAX_JSON_DEPTH
from herdr_mcp.contract.nesting import shallow


@given(st.text('[]{}"\\a', max_size=80), st.integers(-1, 1))
def test_depth_is_counted_exactly_whatever_the_strings_hold(text, beyond):
    value = text
    for level in range(MAX_JSON_DEPTH + beyond):
        value = [text, value] if level % 2 else {text: value}
    encoded = json.dumps(value)
    if beyond > 0:
        with pytest.raises(ValueError, match="nested"):
            shallow(encoded)
    else:
        assert shallow(encoded) == encoded
