"""Changes that are sent together are made in the order they came."""

import asyncio
import math
from contextlib import closing
from types import SimpleNamespace

import pytest

from herdr_mcp.contract.callers import owner
from herdr_mcp.core.call import Call
from herdr_mcp.core.settings import Settings
from herdr_mcp.policy.gates import Policy
from herdr_mcp.runtime.features.files import FsEdit, FsPatch, FsWrite
from herdr_mcp.workstation.files import changes
from herdr_mcp.workstation.undo.history import History
from tests.support.home import PATIENCE
from tests.support.trees import envelope


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "_ORDER_PATIENCE_S", PATIENCE)
    (root := tmp_path.resolve() / "root").mkdir()
    settings = Settings(home=tmp_path / "settings", roots=(str(root),))
    policy = Policy(settings, SimpleNamespace(revision=0, panes={}))
    with closing(History(settings)) as history:
        files = changes.FileChanges(policy, history)
        runtime = SimpleNamespace(policy=policy, require=lambda _: files)

        def send(tool):
            call = Call(owner("cli"), tool.tool_name, {}, math.inf)
            return asyncio.create_task(tool.run(call, runtime))

        yield SimpleNamespace(root=root, policy=policy, send=send)


async def test_an_edit_of_every_occurrence_is_not_overtaken(site):
    await asyncio.gather(
        site.send(FsWrite(path="a", content="one one\n")),
        site.send(FsEdit(path="a", old_string="one", new_string="two", replace_all=True)),
        site.send(FsEdit(path="a", old_string="two two", new_string="three")),
    )
    assert (site.root / "a").read_text() == "three\n"


async def test_a_patch_does_not_overtake_a_write_that_is_slow_at_the_gates(site, monkeypatch):
    resolve, loop = site.policy.resolve, asyncio.get_running_loop()

    def slowly(caller, path, **options):
        if path == "./a":  # until the patch is done, if it doesn't wait
            asyncio.run_coroutine_threadsafe(asyncio.wait([patch], timeout=0.5), loop).result()
        return resolve(caller, path, **options)

    monkeypatch.setattr(site.policy, "resolve", slowly)
    write = site.send(FsWrite(path="./a", content="one\n"))
    text = envelope("*** Update File: a", "@@", "-one", "+two")
    patch = site.send(FsPatch(root=str(site.root), patch=text))
    await asyncio.gather(write, patch)
    assert (site.root / "a").read_text() == "two\n"
