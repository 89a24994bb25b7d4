"""Each tool, argument, method, event, command, flag and setting of the first release is still offered."""

import json
import math
import os
import sys
from pathlib import Path

import pytest

from tests.support.first_release import first_release, first_release_program
from tests.support.home import CHECKOUT, Home

# The released pages were larger than clients show, which made their continuations wrong.
CORRECTED_DEFAULTS = {"max_bytes", "max_output_bytes", "limit"}


def surface_of(python):
    with Home() as home:
        home.program = [python, "-P", str(Path(__file__).with_name("surface.py"))]
        return json.loads(home.run().stdout.splitlines()[-1])  # after the log


@pytest.fixture(scope="module")
def released():
    return surface_of(first_release_program()[0])


@pytest.fixture(scope="module")
def current():
    return surface_of(sys.executable)


def narrowings(name, old, new):
    """Yields each way in which `new` refuses, or reads differently, what `old` accepted."""
    if new["type"] != old["type"]:
        yield "has another type"
    if new["choices"] and not (old["choices"] and set(old["choices"]) <= set(new["choices"])):
        yield "has lost a choice"
    if old.get("repeats") and not new["repeats"]:
        yield "no longer repeats"
    if old.get("default") and new["default"] != old["default"] and name not in CORRECTED_DEFAULTS:
        yield "has another default"
    for limit in ("maximum", "maxItems") if old["choices"] else ("maximum", "maxItems", "maxLength"):
        if (new.get(limit) or math.inf) < (old.get(limit) or math.inf):
            yield f"has a lower {limit}"


def breaks(released, current):
    for holder, old in released.items():
        if (new := current.get(holder)) is None:
            yield f"{holder} is gone"
            continue
        yield from (f"{holder} {name} is gone" for name in old.keys() - new.keys())
        for name in old.keys() & new.keys():
            yield from (f"{holder} {name} {how}" for how in narrowings(name, old[name], new[name]))
        for name, about in new.items():
            parent = name.rpartition(".")[0]
            if about["required"] and (not parent or parent in old) and not old.get(name, {}).get("required"):
                yield f"{holder} {name} is now required"


@pytest.mark.parametrize("part", ["listed tools", "accepted arguments", "events", "commands"])
def test_what_was_accepted_still_is(released, current, part):
    assert released[part] and list(breaks(released[part], current[part])) == []


def test_the_comparison_sees_a_break(released, current):
    found = list(breaks(current["listed tools"], released["listed tools"]))
    assert "herdr_inspect method is gone" in found
    assert "herdr-mcp connect is gone" in breaks(current["commands"], released["commands"])


def test_settings_scopes_and_epochs_are_as_they_were(released, current):
    assert {name: current["constants"].get(name) for name in released["constants"]} == released["constants"]


def test_the_checkouts_scripts_are_still_there():
    scripts = [path.name for path in (first_release() / "bin").iterdir() if os.access(path, os.X_OK)]
    assert scripts and [name for name in scripts if not os.access(CHECKOUT / "bin" / name, os.X_OK)] == []
