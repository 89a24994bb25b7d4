import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdr_mcp.contract.callers import owner
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.core.settings import Settings
from herdr_mcp.workstation.commands import output, record, sessions
from herdr_mcp.workstation.commands.plan import Plan
from herdr_mcp.workstation.commands.segments import STREAMS, Writer
from tests.support.home import until

writes = st.lists(st.tuples(st.integers(0, 1), st.text("a\né世😀", min_size=1, max_size=60)), max_size=60)


def stored(folder, printed, max_bytes):
    writer = Writer(folder, max_bytes)
    for stream, text in printed:
        writer.write(stream, text.encode())


@settings(max_examples=50)
@given(writes, st.integers(1, 4), st.sampled_from(sorted(STREAMS)), st.integers(1, 500))
def test_pages_are_whole_characters_at_true_offsets_and_gaps_are_owned_up_to(printed, times, stream, limit):
    printed *= times
    whole = "".join(text for number, text in printed if number in STREAMS[stream]).encode()
    with tempfile.TemporaryDirectory() as folder:
        stored(folder, printed, 2048)
        assert sum(path.stat().st_size for path in Path(folder).iterdir()) <= 2048
        offset = skipped = 0
        while offset < len(whole):
            page = output.page(folder, stream, offset, limit)
            skipped += page.get("skipped_bytes", 0)
            assert page["text"].encode() == whole[offset + page.get("skipped_bytes", 0) : page["next_offset"]]
            assert page["next_offset"] > offset
            assert page["total_bytes"] == len(whole)
            offset = page["next_offset"]
    assert skipped == 0 or sum(len(text.encode()) + 5 for _, text in printed) > 1024


@settings(max_examples=50)
@given(writes, st.integers(1, 4), st.integers(1, 5000))
def test_an_excerpt_is_the_true_head_and_tail(printed, times, max_bytes):
    whole = "".join(text for _, text in printed * times)
    with tempfile.TemporaryDirectory() as folder:
        stored(folder, printed * times, 2048)
        result = output.excerpt(folder, max_bytes)
    head, _, rest = result["output"].partition("\n[... ")
    omitted, _, tail = rest.partition(" bytes omitted ...]\n")
    assert whole.startswith(head)
    assert whole.endswith(tail)
    assert len((head + tail).encode()) <= max_bytes
    assert len((head + tail).encode()) + int(omitted or 0) == len(whole.encode())
    assert bool(omitted) == result.get("truncated", False)


@settings(max_examples=50)
@given(st.binary(max_size=60))
def test_damaged_files_are_read_as_far_as_they_go(damage):
    with tempfile.TemporaryDirectory() as folder:
        stored(folder, [(0, "sound")], 2048)
        with open(f"{folder}/0-0.out", "ab") as file:
            file.write(damage)
        Path(folder, record.RECORD).write_bytes(record.line({"format": 1}) + damage)
        assert output.page(folder, "both", 0, 100)["text"].startswith("sound")
        assert record.read(folder)[0]["format"] == 1


@given(st.text(st.characters() | st.sampled_from("= '\"a/"), max_size=20))
def test_any_command_is_planned_or_refused(command):
    try:
        plan = Plan.of_command("/", command)
    except ToolError as error:
        assert error.code == "invalid_params"
    else:
        assert plan.steps[0][-1] == command
        assert plan.program == "sh" or plan.program in command
        assert not set(plan.program) & set("= '\"")


@pytest.fixture
async def store(tmp_path, monkeypatch):
    monkeypatch.setenv("SHELL", "/no/such/shell")
    ahead = [0.0]
    kept = sessions.CommandSessions(
        Settings(home=tmp_path, exec_output_mb=0.01), lambda: time.time() + ahead[0]
    )

    async def run(command, *, wait=True):
        session = await kept.start(Call(owner("cli"), "herdr_exec", {}, 0), Plan.of_command("/", command))
        await session.wait(lambda: not session.kept, 90 if wait else 0)
        await kept.report(session, 90 if wait else 0)
        kept.release(session)
        return session.id

    yield kept, run, ahead
    kept.close()


def only_on_disk(tmp_path, names):
    until(lambda: {path.name for path in (tmp_path / "commands").iterdir()} == names, f"only {names}")


async def test_finished_sessions_go_by_number_and_by_age(store, tmp_path, monkeypatch):
    kept, run, ahead = store
    monkeypatch.setattr(sessions, "MAX_FINISHED", 3)
    running = await run(f"while [ ! -e {tmp_path}/go ]; do sleep 0.05; done", wait=False)
    try:
        ids = [await run("true") for _ in range(5)]
        only_on_disk(tmp_path, {running, *ids[2:]})
        ahead[0] = sessions.MAX_AGE_S + 60
        kept.prune()
        only_on_disk(tmp_path, {running})
        assert kept.get(ids[-1]) is None
    finally:
        (tmp_path / "go").touch()


async def test_finished_sessions_go_by_size(store, tmp_path):
    _, run, _ = store
    ids = [await run("seq 10000") for _ in range(sessions.FULL_OUTPUTS_KEPT + 2)]
    only_on_disk(tmp_path, set(ids[2:]))
