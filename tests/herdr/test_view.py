import asyncio
import time

import pytest

from herdr_mcp.herdr import snapshots
from herdr_mcp.herdr import view as view_module
from herdr_mcp.herdr.client import HerdrError
from herdr_mcp.herdr.events import KEPT_EVENTS, Event, EventLog
from tests.support.herdr import StandInHerdr, herdr_for
from tests.support.home import PATIENCE


async def reaches(view, condition):
    """Woken only by the view's own word that it has changed."""
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await view.changed(view.revision)


def history(view):
    return [entry.event.type for entry in view.events.since(0)[0]]


@pytest.fixture
def events_only(monkeypatch):
    for name in ("CORRECTION_INTERVAL_S", "UNCUED_INTERVAL_S"):
        monkeypatch.setattr(view_module, name, 3600)


async def test_the_first_snapshot_is_there_on_entry_and_is_not_news(herdr, live_view):
    pane = herdr.open_pane("/usr", label="tools")
    herdr.report(pane["pane_id"], "blocked")
    herdr.call("agent.rename", target=pane["pane_id"], name="fixer")
    async with live_view() as view:
        await reaches(view, lambda: view.available)
        seen = view.agents[pane["pane_id"]]
        assert (seen.cwd, seen.agent, seen.agent_status, seen.name) == ("/usr", "claude", "blocked", "fixer")
        assert view.pane_of_terminal(pane["terminal_id"]) is seen
        assert view.workspaces[seen.workspace_id].label == "tools"
        assert view.tabs[seen.tab_id].agent_status == "blocked"
        assert history(view) == []


async def test_events_alone_keep_the_view_current(herdr, live_view, events_only):
    first = herdr.open_pane("/usr", label="tools")
    async with live_view() as view:
        await reaches(view, lambda: view.streaming)
        pane = herdr.open_pane("/usr", workspace_id=first["workspace_id"])
        await reaches(view, lambda: pane["pane_id"] in view.panes)
        for state in ("working", "blocked", "working"):
            herdr.report(pane["pane_id"], state)
            await reaches(view, lambda state=state: view.panes[pane["pane_id"]].agent_status == state)
        herdr.call("workspace.rename", workspace_id=first["workspace_id"], label="renamed")
        await reaches(view, lambda: view.workspaces[first["workspace_id"]].label == "renamed")
        herdr.call("tab.close", tab_id=pane["tab_id"])  # Herdr says nothing of the pane
        await reaches(view, lambda: pane["pane_id"] not in view.panes)
        assert history(view) == [
            *("tab_created", "pane_created", "agent_detected"),
            *("agent_status_changed", "agent_status_changed"),
            *("workspace_renamed", "pane_closed", "tab_closed"),
        ]


async def test_a_change_of_directory_has_no_event_and_is_still_seen(herdr, live_view):
    pane_id = herdr.open_pane("/usr")["pane_id"]
    async with live_view() as view:
        herdr.run(pane_id, "cd /etc/..")
        await reaches(view, lambda: view.available and view.panes[pane_id].cwd == "/")


async def test_a_moved_pane_is_the_same_pane(herdr, live_view):
    pane = herdr.open_pane("/usr")
    other = herdr.open_pane("/usr")["workspace_id"]
    async with live_view() as view:
        await view.refresh()
        herdr.call(
            "pane.move", pane_id=pane["pane_id"], destination={"type": "new_tab", "workspace_id": other}
        )
        await view.refresh()
        assert view.pane_of_terminal(pane["terminal_id"]).workspace_id == other
        assert [kind for kind in history(view) if kind.startswith("pane")] == ["pane_moved"]


async def test_a_turn_between_two_looks_still_gives_an_event(herdr, live_view):
    pane_id = herdr.open_pane("/usr")["pane_id"]
    herdr.report(pane_id, "idle")
    async with live_view() as view:
        await view.refresh()
        herdr.report(pane_id, "working")  # these block the loop, so the view can't look in between
        herdr.report(pane_id, "idle")
        await view.refresh()
        last = view.events.since(0)[0][-1].event
        assert last.type == "agent_status_changed"
        assert last.pane.state_change_seq > last.previous.state_change_seq


async def test_herdr_may_start_late_restart_and_crash(home, live_view):
    herdr = herdr_for(home)
    async with live_view() as view:
        assert (view.available, view.panes) == (False, {})
        with pytest.raises(HerdrError, match="isn't running"):
            await view.require()
        with herdr:
            pane = herdr.open_pane("/usr")
            await reaches(view, lambda: pane["pane_id"] in view.panes and view.streaming)
            assert history(view)[0] == "herdr_available"
            herdr.stop()
            await reaches(view, lambda: not view.available and not view.panes)
            assert not view.streaming
            herdr.start()
            await reaches(view, lambda: view.available and view.streaming)
            assert view.panes[pane["pane_id"]].terminal_id != pane["terminal_id"]
            assert history(view)[-4:] == [
                "herdr_unavailable",
                "herdr_available",
                "pane_closed",
                "pane_created",
            ]
            herdr.stop(crash=True)
            await reaches(view, lambda: not view.available and not view.panes)


async def test_fifty_agents_are_followed_without_fifty_subscriptions(herdr, live_view, monkeypatch):
    monkeypatch.setattr(view_module, "CORRECTION_INTERVAL_S", 3600)
    workspace_id = herdr.open_pane("/usr", shell=False)["workspace_id"]
    ids = [herdr.open_pane("/usr", workspace_id=workspace_id, shell=False)["pane_id"] for _ in range(50)]
    for pane_id in ids:
        herdr.report(pane_id, "working")
    async with live_view() as view:
        await reaches(view, lambda: len(view.agents) == 50)
        herdr.report(ids[37], "blocked")
        await reaches(view, lambda: view.agents[ids[37]].agent_status == "blocked")
    if not herdr.real:
        assert "pane_id" not in str(herdr.requests("events.subscribe"))


async def test_a_snapshot_corrects_events_that_never_came(stand_in, live_view):
    async with live_view() as view:
        await reaches(view, lambda: view.streaming)
        stand_in.mute_events()
        pane_id = stand_in.open_pane("/usr", shell=False)["pane_id"]
        await reaches(view, lambda: pane_id in view.panes)


async def test_a_lost_subscription_is_renewed(stand_in, live_view, events_only):
    async with live_view() as view:
        await reaches(view, lambda: view.streaming)
        stand_in.mute_events()
        missed = stand_in.open_pane("/usr", shell=False)["pane_id"]
        stand_in.mend()
        stand_in.lose_events()
        await reaches(view, lambda: not view.streaming)
        await reaches(view, lambda: view.streaming and missed in view.panes)
        later = stand_in.open_pane("/usr", shell=False)["pane_id"]
        await reaches(view, lambda: later in view.panes)
        assert history(view).count("pane_created") == 2  # although 0.8 has replayed the first


@pytest.mark.parametrize("how", ["error", "hang_up", "garbage"])
async def test_failing_snapshots_give_way_to_lists_and_a_warning(home, live_view, how):
    with StandInHerdr(home) as herdr:
        pane_id = herdr.open_pane("/usr", shell=False)["pane_id"]
        herdr.report(pane_id, "working")
        async with live_view() as view:
            await view.refresh()
            before = (view.workspaces, view.tabs, view.panes, view.version)
            herdr.fail("session.snapshot", how)
            await view.refresh()
            assert view.available
            assert (view.workspaces, view.tabs, view.panes, view.version) == before
            assert "list methods" in view.warnings[0]
            herdr.fail("agent.list")
            herdr.report(pane_id, "blocked")
            await view.refresh()
            assert view.agents[pane_id].agent_status == "blocked"
            assert "agent.list" in view.warnings[1]
            herdr.mend()
            await view.refresh()
            assert view.warnings == ()


async def test_a_herdr_that_hangs_keeps_its_panes_but_is_not_available(stand_in, live_view, monkeypatch):
    pane_id = stand_in.open_pane("/usr", shell=False)["pane_id"]
    async with live_view() as view:
        await reaches(view, lambda: view.available)
        with monkeypatch.context() as patch:
            patch.setattr(snapshots, "READ_TIMEOUT_S", 0.2)
            stand_in.fail("session.snapshot", "hang")
            stand_in.fail("pane.list", "hang")
            await view.refresh()
        assert not view.available
        assert pane_id in view.panes
        assert "as last seen" in view.warnings[0]
        stand_in.mend()
        await reaches(view, lambda: view.available)
        assert history(view) == ["herdr_unavailable", "herdr_available"]


async def test_a_snapshot_that_hangs_is_not_waited_for_again_and_again(home, live_view, monkeypatch):
    monkeypatch.setattr(snapshots, "READ_TIMEOUT_S", 2)
    monkeypatch.setattr(snapshots, "SHUN_AFTER_TIMEOUT_S", 3600)
    with StandInHerdr(home) as herdr:
        herdr.fail("session.snapshot", "hang")
        async with live_view() as view:
            await reaches(view, lambda: view.available)
            asked = len(herdr.requests("session.snapshot"))
            pane_id = herdr.open_pane("/usr", shell=False)["pane_id"]
            await reaches(view, lambda: pane_id in view.panes)
            assert len(herdr.requests("session.snapshot")) == asked
            assert "herdr_timeout" in view.warnings[0]


async def test_faults_and_replayed_history_never_make_it_spin(stand_in, live_view):
    """An upper bound on requests over the time that passed, so a slow machine can't fail it."""
    workspace_id = stand_in.open_pane("/usr", shell=False)["workspace_id"]
    for number in range(100):
        stand_in.call("workspace.rename", workspace_id=workspace_id, label=str(number))
    for failing in (None, "events.subscribe"):
        if failing:
            stand_in.fail(failing, "hang_up")
        before, began = len(stand_in.requests()), time.monotonic()
        async with live_view():
            await asyncio.sleep(1.5)
        assert len(stand_in.requests()) - before <= 10 + 4 * (time.monotonic() - began)


async def test_concurrent_refreshes_share_snapshots_and_a_faulty_listener_harms_nobody(stand_in, live_view):
    async with live_view() as view:
        heard = []
        view.listen(lambda events: 1 / 0)
        stop = view.listen(heard.extend)
        pane_id = stand_in.open_pane("/usr", shell=False)["pane_id"]
        before = len(stand_in.requests("session.snapshot"))
        await asyncio.gather(*(view.refresh() for _ in range(200)))
        assert len(stand_in.requests("session.snapshot")) - before < 10
        assert heard[-1].pane == view.panes[pane_id]
        stop()
        stand_in.call("pane.close", pane_id=pane_id)
        await view.refresh()
        assert (view.panes, heard[-1].type) == ({}, "pane_created")


def test_the_log_is_bounded_and_says_when_a_cursor_is_lost():
    log = EventLog()
    start = log.cursor
    log.add(Event(str(number)) for number in range(KEPT_EVENTS + 1))
    assert log.since(log.cursor) == ([], False)
    assert [entry.event.type for entry in log.since(log.cursor - 1)[0]] == [str(KEPT_EVENTS)]
    for cursor, lost in ((0, False), (start + 1, False), (start, True), (7, True), (log.cursor + 1, True)):
        entries, said = log.since(cursor)
        assert (len(entries), said) == (KEPT_EVENTS, lost)
