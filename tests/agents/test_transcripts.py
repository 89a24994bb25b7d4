import json
import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.agents.kinds import KNOWN
from herdr_mcp.agents.transcripts import FAR_BYTES, NEAR_BYTES, Bookmark, latest_turn, summary, turn_of
from tests.support.scripted_agent.records import KINDS

SESSION = "0199aaaa-bbbb-4ccc-8ddd-eeeeffff0000"


class Written:
    def __init__(self, kind, home):
        self.form, self.file = KNOWN[kind].transcripts, KINDS[kind](home, SESSION, "/code/app")
        self.path = str(self.file.path)

    def turn(self, prompt, answer):
        self.file.prompt(prompt)
        self.file.tool()
        self.file.finish(answer)

    def append(self, data):
        with open(self.path, "ab") as file:
            file.write(data)

    def find(self, prompt, offset=0, twins=0, sent_ms=0):
        return turn_of(self.form, self.path, prompt, Bookmark(offset, sent_ms, twins))

    @property
    def latest(self):
        return latest_turn(self.form, self.path)


@pytest.fixture(params=sorted(KINDS))
def written(request, tmp_path):
    return Written(request.param, tmp_path)


@pytest.fixture
def claude(tmp_path):
    return Written("claude", tmp_path)


def test_a_session_is_found_by_its_id_and_knows_its_folder(written, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    written.turn("Fix the\nlogin bug", "Fixed")
    assert list(map(str, written.form.files(SESSION))) == [written.path]
    assert summary(written.form, written.path) == ("Fix the login bug", "/code/app")


def test_a_new_turn_never_shows_the_last_ones_message(written):
    written.turn("one", "First")
    assert (written.latest.message, written.latest.ending) == ("First", "completed")
    written.file.prompt("two")
    assert (written.latest.message, written.latest.ending) == (None, None)
    written.file.message("Looking")
    written.file.tool()
    assert (written.latest.message, written.latest.unfinished) == ("Looking", True)


def test_a_prompt_gets_its_own_turn_and_not_an_earlier_or_a_later_one(written):
    written.turn("continue", "Old")
    offset = os.path.getsize(written.path)
    assert written.find("continue", offset).offset is None
    written.turn("continue", "Ours")
    written.turn("continue", "Next")
    ours = written.find("continue", offset)
    assert (ours.message, ours.ending, ours.superseded) == ("Ours", "completed", True)
    assert written.find("continue", offset, twins=1).message == "Next"
    assert written.find("continue", ours.offset).message == "Ours"


def test_with_no_offset_a_prompt_from_before_ours_was_sent_does_not_count(written):
    written.turn("continue", "Old")
    assert written.find("continue", None, sent_ms=time.time() * 1000 + 5000).offset is None
    assert written.find("continue", None, sent_ms=time.time() * 1000 - 60_000).message == "Old"


def test_a_prompt_that_joins_a_turn_shares_its_end(written):
    written.file.prompt("build it")
    written.file.tool()
    written.file.interjection("in blue")
    written.file.finish("Built in blue")
    assert {written.find(prompt).message for prompt in ("build it", "in blue")} == {"Built in blue"}


def test_errors_and_interruptions_are_not_completions(written):
    written.file.prompt("one")
    written.file.fail("Overloaded")
    assert (written.latest.ending, written.latest.message) == ("failed", "Overloaded")
    written.file.prompt("two")
    written.file.interrupt()
    assert written.find("two").ending == "interrupted"


def test_unknown_damaged_and_half_written_records_are_skipped(written):
    written.turn("one", "First")
    written.append(b'{"type": "novelty"}\r\n[1]\n\xff\xfe\n\n' + b"[" * 5000 + b'\n{"type": "user", "mess')
    assert (written.latest.message, written.find("one").ending) == ("First", "completed")


def test_a_200_mb_transcript_is_read_only_at_its_ends(written, monkeypatch):
    written.file.prompt("long job")
    os.truncate(written.path, 200_000_000)
    written.append(b"\n")
    written.file.finish("At last")
    lengths, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *args: lengths.append(args[1]) or pread(*args))
    assert written.latest.message == "At last"
    assert summary(written.form, written.path).title == "long job"
    assert sum(lengths) == 3 * NEAR_BYTES
    assert written.find("long job").message == "At last"
    assert sum(lengths) <= 3 * NEAR_BYTES + 2 * FAR_BYTES


def test_a_message_longer_than_the_first_look_is_read_whole(written):
    written.turn("write", "é" * NEAR_BYTES)
    assert written.latest.message == "é" * NEAR_BYTES


def test_a_long_paste_is_recognised_inside_claudes_wrapping(claude):
    claude.turn('Please do: <pasted_content id="7">\nstep one\n\tstep two\n</pasted_content id="7">', "Done")
    assert claude.find("step one\n    step two").message == "Done"


def test_what_claude_writes_as_the_user_is_no_prompt(claude):
    claude.turn("one", "First")
    for record in (
        {"isMeta": True, "message": {"content": "Caveat"}},
        {"isSidechain": True, "message": {"content": "Search the code"}},
        {"isCompactSummary": True, "message": {"content": "So far"}},
        {"message": {"content": "<local-command-stdout>ok"}},
    ):
        claude.file.add(type="user", **record)
    assert (claude.latest.message, claude.find("one").superseded) == ("First", False)


def test_the_title_that_the_owner_chose_beats_the_models(claude):
    claude.turn("one", "First")
    claude.file.add(type="custom-title", customTitle="Mine")
    claude.file.title("The model's")
    assert summary(claude.form, claude.path).title == "Mine"


def test_a_pipe_in_a_transcripts_place_is_refused_rather_than_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe.jsonl")
    with pytest.raises(OSError, match="not a regular file"):
        latest_turn(KNOWN["pi"].transcripts, str(tmp_path / "pipe.jsonl"))


WORDS = st.sampled_from(
    "type message payload content role text user assistant event_msg response_item task_complete error "  # noqa: SIM905
    "session session_meta cwd timestamp attachment queued_command prompt stop_reason stopReason go".split()
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=5),
    max_leaves=12,
)


@given(st.lists(VALUES.map(lambda value: json.dumps(value).encode()) | st.binary(max_size=20), max_size=6))
def test_any_file_gives_a_turn(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "arbitrary.jsonl"
    path.write_bytes(b"\n".join(lines))
    for form in (kind.transcripts for kind in KNOWN.values()):
        for turn in (latest_turn(form, str(path)), turn_of(form, str(path), "go", Bookmark(None, 0))):
            assert turn.ending in (None, "completed", "failed", "interrupted")
        assert all(item is None or isinstance(item, str) for item in summary(form, str(path)))
