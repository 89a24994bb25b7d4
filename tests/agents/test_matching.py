import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.agents.matching import Profile, resolve, search


def agent(pane_id, title, folder, state, kind="claude", **more):
    return Profile(pane_id=pane_id, title=title, cwd=f"/code/{folder}", state=state, kind=kind, **more)


AGENTS = [
    agent("w1:p1", "Fix the login bug", "agents-js", "working", session_id="0199aaaa-bbbb", workspace="Web"),
    agent("w1:p2", "Login page café copy", "agents", "blocked", workspace="Web"),
    agent("w2:p1", "Unblock stuck deploys", "HomeAssistant", "idle", "codex", focused=True, workspace="Ops"),
    agent("wA:pB", "修复支付问题", "api-docs", "done", "pi", name="scribe"),
]


@pytest.mark.parametrize(
    ("said", "pane_ids"),
    [
        ("the login bug", ["w1:p1"]),
        ("the one working on login bugs", ["w1:p1"]),
        ("whichever is blocked", ["w1:p2"]),
        ("the one that's waiting for me", ["w1:p2"]),
        ("stuck", ["w1:p2"]),
        ("stuck deploys", ["w2:p1"]),
        ("the focused one", ["w2:p1"]),
        ("agents js", ["w1:p1"]),
        ("the agent in agents js", ["w1:p1"]),
        ("AgentsJS", ["w1:p1"]),
        ("home assistant", ["w2:p1"]),
        ("homeassistant", ["w2:p1"]),
        ("the ops workspace", ["w2:p1"]),
        ("the codex one", ["w2:p1"]),
        ("cafe", ["w1:p2"]),
        ("支付", ["wA:pB"]),
        ("scribe", ["wA:pB"]),
        ("wA:pB", ["wA:pB"]),
        ("W1 P2", ["w1:p2"]),
        ("0199aaaa-bbbb", ["w1:p1"]),
        ("0199aaaa", ["w1:p1"]),
        ("/code/agents/", ["w1:p2"]),
        ("the blocked one in web", ["w1:p2"]),
        ("login", ["w1:p1", "w1:p2"]),
        ("web", ["w1:p1", "w1:p2"]),
        ("the finished one", ["w2:p1", "wA:pB"]),
        ("the agent", ["w1:p1", "w1:p2", "w2:p1", "wA:pB"]),
        ("the payment bug", []),
        ("the blocked codex", []),
        ("not the login bug", []),
        ("w1:p9", []),
        ("w9:p1", []),
        ("", []),
        ("?", []),
    ],
)
def test_a_phrase_means_these_agents(said, pane_ids):
    assert [profile.pane_id for profile in resolve(AGENTS, said)] == pane_ids


def test_a_whole_name_beats_a_part_of_one_except_in_a_search():
    both = [agent("w1:p1", "One", "api", "idle"), agent("w1:p2", "Two", "api-docs", "idle")]
    assert resolve(both, "the api one") == both[:1]
    assert search(both, "api") == both


@given(st.text(max_size=30))
def test_any_phrase_gives_some_of_the_agents(said):
    assert set(resolve(AGENTS, said)) <= set(AGENTS)
