"""The approval page in real Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.edges import start_edge
from tests.support.home import PATIENCE, missing, not_in_a_quick_run
from tests.support.oauth_client import query_of

NAME = '<img src=x onerror="document.title=1"> & co'


@pytest.fixture(scope="module")
def edge():
    with start_edge("server") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    not_in_a_quick_run("Chromium")
    program = shutil.which("chromium") or shutil.which("google-chrome") or missing("Chromium")
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=[loopback_only])
        yield launched
        launched.close()


@pytest.fixture
def client(edge):
    """Its callback is on another origin than the page's."""
    return edge.client(name=NAME, redirect_uri=f"http://localhost:{edge.port}/health")


def visit(browser, url, **options):
    page = browser.new_context(**options).new_page()
    page.set_default_timeout(PATIENCE * 1000)
    page.goto(url)
    return page


def answer_at_callback(page):
    page.wait_for_url("**/health?*")
    return query_of(page.url)


def test_the_page_shows_text_keeps_its_code_on_reload_and_redirects_once_approved(browser, edge, client):
    page = visit(browser, client.authorize_url(), viewport={"width": 320, "height": 600})
    assert page.inner_text("h1") == f"Connect {NAME} to your computer?" and page.locator("img").count() == 0
    assert "herdr-mcp connector approve" in page.inner_text("main")
    assert "any program there" in page.inner_text(".warning")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    code = page.inner_text("#code")
    page.reload()
    assert page.inner_text("#code") == code

    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    edge.kill()  # the page keeps asking
    edge.start()
    edge.approve(code)
    answer = answer_at_callback(page)
    fields = {"grant_type": "authorization_code", "code": answer["code"], "code_verifier": "v" * 43}
    assert client.works(client.post("/token", **fields).expect())


def test_the_page_works_without_scripts(browser, edge, client):
    page = visit(browser, client.authorize_url(), java_script_enabled=False)
    (waiting,) = edge.admin("GET", "/admin/approvals").json["requests"]
    edge.admin("POST", "/admin/approvals/deny", {"request_id": waiting["request_id"]}).expect()
    assert answer_at_callback(page)["error"] == "access_denied"


def test_the_page_says_when_its_code_is_gone(browser, edge, client):
    page = visit(browser, client.authorize_url())
    assert edge.admin("POST", "/admin/approvals/clear").json["cleared"] == 1
    page.get_by_text("This code has expired").wait_for()
    assert page.reload().status == 410
