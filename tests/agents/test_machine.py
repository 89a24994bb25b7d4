"""The task machine, fed by hand."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.agents.kinds.kind import Question
from herdr_mcp.agents.tasks.machine import (
    DOUBT_S,
    LAUNCH_S,
    OUTAGE_S,
    STALL_S,
    TRANSITIONS,
    Evidence,
    TaskEvent,
    after,
    conclude,
    observe,
)
from herdr_mcp.agents.tasks.task import REASONS, State, Task
from herdr_mcp.agents.transcripts import Turn

SETTLE = 4.0
LONG = SETTLE + STALL_S
PERMISSION = Question("Run ls?", "permission", ("Yes", "No"))


def sent(**fields):
    known = {"pane_id": "w1:p1", "terminal_id": "term", "workspace_id": "w1", "agent": "claude"}
    return Task(**{"task_id": "task_1", "caller_id": "owner", "prompt": "go", "seq": 10, **known, **fields})


def through(task, *statuses):
    for seq, status in enumerate(statuses, start=11):
        task = observe(task, status, seq)
    return task


def look(task, status="idle", still_s=SETTLE, **seen):
    return conclude(task, Evidence(status=status, still_s=still_s, **{"seq": 99, **seen}), SETTLE)


def test_the_idle_from_before_the_prompt_completes_nothing():
    task = observe(sent(), "idle", 10)
    assert look(task).state == "submitted"
    stalled = look(task, still_s=LONG, screen="an old answer")
    assert (stalled.state, stalled.reason) == ("uncertain", "no_turn_seen")


def test_a_task_runs_once_its_prompt_is_in_the_transcript_whatever_herdr_says():
    assert look(sent(), seq=10, turn=Turn(0, unfinished=True)).state == "running"


def test_a_turn_counts_as_over_only_after_the_settle_time():
    task = through(sent(), "working", "idle")
    assert look(task, still_s=SETTLE - 0.1).state == "running"
    done = look(task, screen="All good")
    assert (done.state, done.last_message, done.followed) == ("completed", "All good", False)


def test_a_turn_too_fast_to_be_seen_shows_in_the_sequence_number():
    assert look(through(sent(), "idle")).state == "completed"


def test_a_turn_that_herdr_never_noticed_shows_in_the_transcript():
    done = look(sent(), seq=10, turn=Turn(0, "Quick", "completed"))
    assert (done.state, done.last_message) == ("completed", "Quick")


@pytest.mark.parametrize("task", [sent(seq=None), through(sent(), "unknown")])
def test_herdr_making_up_its_mind_is_no_turn(task):
    assert look(observe(task, "idle", 20)).state == "submitted"


@pytest.mark.parametrize("ahead", [1, 2])
def test_the_end_of_an_earlier_turn_completes_nothing(ahead):
    earlier = ["working", "idle"] * ahead
    assert look(through(sent(turns_ahead=ahead), *earlier)).state == "submitted"
    assert look(through(sent(turns_ahead=ahead), *earlier, "working", "done")).state == "completed"


def test_a_view_that_is_behind_the_prompt_begins_nothing():
    assert look(observe(observe(sent(), "working", 9), "idle", 10)).state == "submitted"


def test_without_a_transcript_a_task_keeps_its_own_last_words_when_the_next_one_begins():
    task = look(through(sent(), "working", "idle"), still_s=0, screen="First")
    done = look(observe(task, "working", 13), "working", 0, overtaken=True)
    assert (task.state, done.state, done.last_message) == ("running", "completed", "First")


def test_a_turn_that_someone_elses_prompt_began_is_not_ours():
    task = through(sent(), "working", "idle")
    assert look(task, still_s=LONG, turn=Turn(other_prompts=True)).state == "uncertain"


def test_a_task_is_done_as_soon_as_the_next_turn_has_begun():
    done = look(through(sent(), "working"), "working", 0, turn=Turn(0, "First", "completed", superseded=True))
    assert (done.state, done.last_message) == ("completed", "First")


def test_an_idle_look_in_mid_turn_becomes_uncertain_and_can_still_complete():
    task, open_turn = through(sent(), "working", "idle"), Turn(0, "Running tests", unfinished=True)
    assert look(task, turn=open_turn).state == "running"
    doubted = look(task, still_s=LONG, turn=open_turn)
    assert (doubted.state, doubted.followed) == ("uncertain", True)
    assert look(doubted, turn=Turn(0, "Green", "completed")).state == "completed"
    assert not look(doubted, turn=open_turn, in_state_s=DOUBT_S + 1).followed


def test_later_activity_does_not_redeem_an_uncertain_task():
    doubted = look(sent(), still_s=LONG, turn=Turn())
    assert look(through(doubted, "working", "idle"), turn=Turn()) == doubted


def test_an_agent_that_herdr_calls_unknown_finishes_by_its_transcript():
    task = through(sent(), "working", "unknown")
    assert look(task, "unknown").state == "running"
    assert look(task, "unknown", turn=Turn(0, "Done", "completed")).state == "completed"


def test_each_question_is_news_once():
    blocked = replace(look(through(sent(), "blocked"), "blocked", question=PERMISSION), acknowledged=True)
    assert look(blocked, "blocked", question=PERMISSION._replace(text="Run\nls?")) == blocked
    other = look(blocked, "blocked", question=PERMISSION._replace(text="Run rm?"))
    assert (other.revision, other.acknowledged) == (blocked.revision + 1, False)
    resumed = observe(blocked, "working", 30)
    assert (resumed.state, resumed.question) == ("running", None)


def test_an_answered_dialog_is_not_reported_again_while_herdr_catches_up():
    task = sent(state="running", begun=True, answered_seq=99)
    assert look(task, "blocked", question=Question("❯", "unknown")).state == "running"


@pytest.mark.parametrize(
    ("seen", "state"),
    [
        ({"turn": Turn(0, "Done", "completed")}, "completed"),
        ({"turn": Turn(0, "Halfway", unfinished=True)}, "failed"),
        ({"cut_short": True}, "failed"),
        ({}, "uncertain"),
    ],
)
def test_a_pane_that_is_gone_ends_the_task_as_far_as_the_evidence_goes(seen, state):
    task = look(through(sent(), "working"), "closed", 0, **seen)
    assert (task.state, task.followed) == (state, False)


def test_herdr_going_silent_is_waited_out_and_then_admitted():
    task = through(sent(), "working")
    assert look(task, "unreachable", OUTAGE_S - 1) == task
    doubted = look(task, "unreachable", OUTAGE_S)
    assert (doubted.state, doubted.reason) == ("uncertain", "herdr_unavailable")
    assert look(doubted, "working", 0).state == "running"


def test_a_launch_runs_out_of_time_but_not_while_it_waits_for_trust():
    task = sent(launching=True, agent_seen=False)
    assert look(task, "starting", LAUNCH_S).reason == "agent_did_not_start"
    waiting = look(task, "blocked", LAUNCH_S * 10, question=Question("Trust?", "trust"))
    assert (waiting.state, waiting.followed) == ("blocked", True)


def test_the_table_explains_every_event_and_none_reopens_a_task_that_is_over():
    assert {TRANSITIONS[event].reason for event in TaskEvent} == {None, *REASONS}
    for state in (State.COMPLETED, State.FAILED):
        assert all(after(sent(state=state), event) == sent(state=state) for event in TaskEvent)


def test_a_menu_that_the_owner_opens_after_the_turn_does_not_block_it():
    menu = Question("Pick a model", "menu")
    assert (
        look(through(sent(), "working", "idle"), turn=Turn(0, "Done", "completed"), question=menu).state
        == "completed"
    )


def test_a_stored_task_opens_although_a_later_release_added_a_field():
    task = look(through(sent(prompt="\ud800"), "blocked"), "blocked", question=PERMISSION)
    assert Task.loads(task.dumps().replace("{", '{"novelty": 1,', 1)) == task


STATUSES = st.sampled_from(
    ["idle", "done", "working", "blocked", "unknown", "closed", "exited", "unreachable"]
)


@given(st.lists(st.tuples(STATUSES, st.sampled_from([0, SETTLE, LONG, 100])), max_size=12), st.integers(0, 2))
def test_no_history_completes_a_task_whose_prompt_the_transcript_shows_was_never_taken(history, ahead):
    task = sent(turns_ahead=ahead)
    for seq, (status, still_s) in enumerate(history, start=11):
        before = task
        task = look(observe(task, status, seq), status, still_s, seq=seq, turn=Turn(other_prompts=True))
        assert task.state != "completed"
        assert task.reason is None or task.reason in REASONS
        assert task.revision > before.revision or task.state == before.state
        if not task.followed:
            assert task.settled
            break
