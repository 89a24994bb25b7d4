import os

import pytest

from tests.real.mock_model import MockModel

# Only `bin/test --real` sets this, inside the network namespace that these tests need.
collect_ignore_glob = [] if os.environ.get("REAL_AGENTS") else ["*"]


@pytest.fixture
def model():
    with MockModel() as started:
        yield started
