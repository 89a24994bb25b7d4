import json
import re

import pytest

from herdr_mcp import __version__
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


def source_paths(page):
    """Find the quoted paths that have a source file's suffix, or start in one of our own folders."""
    paths = set(re.findall(r"`([\w.-]+/[\w./-]*)[` ]", page.read_text()))
    packages = [entry.name for entry in (CHECKOUT / "herdr_mcp").iterdir()]
    ours = {"herdr_mcp", "edge-worker", "extension", "tests", "bin", ".ci", *packages}
    return {path for path in paths if path.endswith((".py", ".js")) or path.split("/")[0] in ours}


def test_every_source_path_that_the_manual_names_exists():
    named = set().union(*map(source_paths, PAGES))
    elsewhere = {"bin/herdr-mcp-broker"}  # in the settings folder
    bases = [CHECKOUT, CHECKOUT / "herdr_mcp", CHECKOUT / "extension"]
    assert "workstation/files/placing.py" in named
    assert {path for path in named - elsewhere if not any((base / path).exists() for base in bases)} == set()


def test_the_package_and_the_extension_have_one_version():
    assert json.loads((CHECKOUT / "extension/manifest.json").read_text())["version"] == __version__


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
