import pytest

from tests.support.checkpointed import Checkpointed


@pytest.fixture
def site(tmp_path):
    with Checkpointed(tmp_path) as opened:
        yield opened
