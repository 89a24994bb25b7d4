"""Installed outside the checkout, `herdr-mcp up` does the same job."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.chain import FAILING_PROJECT, fix_the_failing_test
from tests.support.home import CHECKOUT
from tests.support.oauth_client import browser_auth
from tests.support.runtime import McpClient


def copy_of_the_sources(home):
    listed = home.git(
        CHECKOUT, "-c", "safe.directory=*", "ls-files", "-z", "--cached", "--others", "--exclude-standard"
    )
    source = home.base / "source"
    for name in filter(None, listed.split("\0")):
        if (CHECKOUT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, source / name)
    return source


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_up_from_an_installed_copy(home, kind):
    source, prefix = copy_of_the_sources(home), home.base / "venv"
    if kind == "wheel":
        subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True)
        (requirement,) = (source / "dist").glob("*.whl")
    else:
        for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Sources"]):
            home.git(source, *step)
        requirement = f"git+file://{source}"

    # Dependencies are borrowed, to need no network. A path line doesn't bring the checkout along.
    venv.create(prefix, symlinks=True)
    (site_packages,) = prefix.glob("lib/*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    offline = [
        "--no-index",
        "--no-deps",
        "--no-compile",
        "--no-build-isolation",
        "--ignore-installed",
        "--disable-pip-version-check",
    ]
    pip = [prefix / "bin/python", "-m", "pip"]
    subprocess.run([*pip, "install", "-q", *offline, requirement], env=home.env, check=True)
    shutil.rmtree(source)
    where = [prefix / "bin/python", "-c", "import herdr_mcp; print(herdr_mcp.__file__)"]
    assert Path(subprocess.check_output(where, cwd=home.path, text=True).strip()).is_relative_to(prefix)

    home.program = [str(prefix / "bin/herdr-mcp")]
    root = home.repository(files=FAILING_PROJECT)
    up = home.start("up", "--json", cwd=root)
    with McpClient(up.first_json()["mcp_url"], auth=browser_auth(up.type)) as client:
        fix_the_failing_test(client, root, sys.executable)
    home.run("worker", "bundle", "--out", home.path / "bundle")
    assert list((home.path / "bundle").rglob("entry.py"))
    home.run("extension", "standalone", "install")
    assert (home.config / "extensions/standalone/current/manifest.json").is_file()
