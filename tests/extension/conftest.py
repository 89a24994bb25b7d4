import pytest

from tests.support.chromium_desk import open_desk


@pytest.fixture(scope="module")
def shared_desk():
    with open_desk() as desk:
        yield desk


@pytest.fixture
def desk(shared_desk):
    """One browser serves a file's tests; each has its own conversations and workspaces."""
    yield shared_desk
    shared_desk.clear()
    errors, shared_desk.browser.errors[:] = list(shared_desk.browser.errors), []
    assert not errors
