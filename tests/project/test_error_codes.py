"""The manual's table of error codes has every code that the source can give, and no other."""

from collections import Counter

import pytest

from herdr_mcp.net.cloudflare_pages import PAGES
from herdr_mcp.net.failures import Kind
from herdr_mcp.ops.cloudflare.failures import Failure
from tests.generated import error_codes
from tests.support.home import CHECKOUT
from tests.support.raised_codes import Source, product_source

*SECTIONS, ROUTE_KINDS, DEPLOY_FAILURES = error_codes().values()
LISTED = Counter(code for section in SECTIONS for code in section)

# Where reading the source can't tell the code, and the codes that arise there.
UNTRACED = {
    "herdr_mcp.net.cloudflare_pages: code": set(PAGES),
    "herdr_mcp.net.dial: code": set(),  # the edge's, from a header
    "herdr_mcp.runtime.features.edit_first: result.pop('code')": set(),  # a file tool's, passed on
    "herdr_mcp.runtime.features.herdr_limits: f'{subject}_not_found'": {
        f"{subject}_not_found" for subject in ("workspace", "tab", "pane", "agent")
    },
}


@pytest.fixture(scope="module")
def source():
    return Source(product_source(CHECKOUT))


def test_every_code_is_listed(source):
    unlisted = {code: modules for code, modules in source.codes.items() if code not in LISTED}
    assert unlisted == {}, "Add each to tests/error_codes.toml, then run bin/generate."
    assert set().union(*UNTRACED.values()) <= set(LISTED)


def test_every_listed_code_can_arise_and_is_listed_once(source):
    assert set(LISTED).difference(source.codes, *UNTRACED.values()) == set()
    assert [code for code, times in LISTED.items() if times > 1] == []


def test_no_code_is_made_out_of_sight(source):
    assert source.untraced == set(UNTRACED), "Spell the code out, or add its place to UNTRACED."


def test_the_kinds_of_route_and_deployment_failure_are_listed():
    assert set(ROUTE_KINDS) == {*Kind, "frozen"}  # `link status` adds that one for a silent Link
    assert set(DEPLOY_FAILURES) == set(Failure)


LIBRARY = """
SHARED = "new_code"
class Failed(Exception):
    def __init__(self, status, code, message): ...
class Inheriting(Failed): ...
"""


@pytest.mark.parametrize(
    "text",
    [
        "Failed(400, 'new_code', 'words')",
        "Inheriting(400, code='new_code', message='words')",
        "Failed(400, SHARED, 'words')",
        "Failed(400, library.SHARED, 'words')",
        "def f(a):\n name = 'new_code' if a else other.code\n Failed(400, name, 'words')",
        "def f():\n code, message = 'new_code', 'Some words.'\n Failed(400, code, message)",
        "ROWS = {1: ('new_code', 'Some words.')}\ndef f(n):\n Failed(400, ROWS.get(n)[0], 'words')",
        "def pick():\n return 'new_code'\nFailed(400, pick(), 'words')",
        "def refuse(code):\n Failed(400, code, 'words')\nrefuse('new_code')",
        "def refuse(code='new_code'):\n Failed(400, code, 'words')",
        "class Own(Failed):\n def __init__(self):\n  super().__init__(400, 'new_code', 'words')",
        "answer = {'ok': False, 'code': 'new_code'}",
    ],
)
def test_a_new_code_is_seen_however_it_is_passed(text):
    imports = "from app import library\nfrom app.library import SHARED, Failed, Inheriting\n"
    found = Source({"app.library": LIBRARY, "app.user": imports + text})
    assert (set(found.codes), found.untraced) == ({"new_code"}, set())


@pytest.mark.parametrize("text", ["Failed(400, f'{a}_gone', '')", "def f(name):\n Failed(400, name, '')"])
def test_a_code_that_cannot_be_read_is_reported(text):
    assert len(Source({"app": LIBRARY + text}).untraced) == 1
