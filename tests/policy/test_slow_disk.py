"""The gates, when a folder's first lookup gets no answer in time."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from herdr_mcp.contract.callers import owner
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.records import Pane
from herdr_mcp.policy.gates import Policy
from herdr_mcp.policy.lookups import Lookups
from herdr_mcp.policy.roots import Root


@pytest.fixture
def project(tmp_path):
    (path := tmp_path.resolve() / "project").mkdir()
    return path


def policy_with_a_late_answer(monkeypatch, project, late, panes=()):
    def ask(_self, look, folder, *, otherwise):
        return otherwise if folder == str(late) else look(folder)

    monkeypatch.setattr(Lookups, "ask", ask)
    view = SimpleNamespace(revision=0, panes={pane.pane_id: pane for pane in panes})
    return Policy(Settings(home=project.parent / "settings", roots=(str(project),)), view)


def test_a_working_agent_still_holds_its_root(monkeypatch, project):
    (inner := project / "inner").mkdir()
    pane = Pane("pane", "terminal", "workspace", "tab", str(inner), "claude", "working")
    policy = policy_with_a_late_answer(monkeypatch, project, inner, [pane])
    with pytest.raises(ToolError) as refusal:
        policy.require_no_agent_working(Root(str(project), "named", True), confirm_busy=False)
    assert refusal.value.code == "agent_working"


def test_a_limit_is_not_pinned_past_a_symlink_in_a_root(monkeypatch, project):
    (elsewhere := project.parent / "elsewhere").mkdir()
    (project / "part").symlink_to(elsewhere)
    policy = policy_with_a_late_answer(monkeypatch, project, project)
    assert policy.roots.limits_of(replace(owner("cli"), roots=(str(project / "part"),))) == []
