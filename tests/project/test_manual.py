import re

import pytest

from tests.generated import commands
from tests.support.home import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_every_command_has_help_with_an_example_that_names_it():
    lacking = [
        words
        for words, command in commands()
        if not command.help or f"herdr-mcp {' '.join(words)}" not in (command.epilog or "")
    ]
    assert lacking == []


def test_wrong_usage_exits_2_and_help_lists_the_commands(home):
    assert home.run("no-such-command", check=False).returncode == 2
    assert home.run("up", "--port", "many", check=False).returncode == 2
    assert "connector" in home.run("--help").stdout
