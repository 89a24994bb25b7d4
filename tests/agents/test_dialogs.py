"""Reading screens, and what a person's words choose on them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.agents import choices
from herdr_mcp.agents.kinds import KNOWN, kind_named
from herdr_mcp.agents.screens import in_shell_mode, screen_lines, typed_text
from herdr_mcp.agents.text import inert, slash_command, starts_like_a_command

RULE = "─" * 40
INPUT_BOX = f"{RULE}\n❯ \n{RULE}\n  ? for shortcuts\n"


def parse_dialog(screen):
    return KNOWN["claude"].read(screen).dialog


def last_words(screen):
    return kind_named("gemini").read(screen).last_words


def permission(*labels, command="make clean"):
    rows = "\n".join(f" {'❯' if at == 1 else ' '} {at}. {label}" for at, label in enumerate(labels, start=1))
    return f"⏺ Next:\n1. build\n2. test\n{RULE}\n Bash command\n\n   {command}\n\n Do you want to proceed?\n{rows}\n\n Esc to cancel\n"  # noqa: E501


QUESTION = f"""\
{RULE}
←  ☐ Store  ☐ Region  ✔ Submit  →

│ Where should the
│ sessions live?

❯ 1. Postgres (Recommended)
     1. durable
  2. Redis cluster
  3. Redis on one host
  4. Type something.
{RULE}
  5. Chat about this

Enter to select · Tab/Arrow keys to navigate · Esc to cancel
"""


def test_a_permission_is_read_with_its_command_and_without_the_conversation():
    dialog = parse_dialog(permission("Yes", "No"))
    assert (dialog.kind, dialog.question) == (
        "permission",
        "Bash command\nmake clean\nDo you want to proceed?",
    )


def test_a_command_cannot_hide_its_first_lines_behind_a_rule():
    assert (
        "rm -rf ~" in parse_dialog(permission("Yes", "No", command=f"rm -rf ~ #\n   {RULE}\n   ls")).question
    )


@pytest.mark.parametrize(
    "line", ["☐ ; rm -rf ~", "Ask · x; rm -rf ~", "Question 1/2; rm -rf ~", "rm -rf ~ # trust this folder"]
)
def test_a_command_cannot_pass_for_a_form_or_for_folder_trust(line):
    dialog = parse_dialog(permission("Yes", "Yes, and don't ask again", "No", command=line))
    assert (dialog.kind, line in dialog.question) == ("permission", True)


@pytest.mark.parametrize(
    ("screen", "shell"),
    [
        (INPUT_BOX.replace("❯ ", "! "), True),
        (INPUT_BOX.replace("❯ ", "❯ !git st"), True),
        ("• Done\n\n! ls\n\n  Shell mode", True),
        (f"{RULE}\n! ls\n  a.py\n{INPUT_BOX}", False),
        ("Mind this:\n! it is slow", False),
    ],
)
def test_an_input_box_in_shell_mode_is_told_from_a_past_command(screen, shell):
    assert in_shell_mode(screen_lines(screen)) is shell


def test_what_an_agent_could_take_for_a_command_is_told_from_words():
    assert all(map(starts_like_a_command, ["!ls", "\ufeff!ls", "\uff01ls", "# note", "$ ls", "/etc/hosts"]))
    assert not any(map(starts_like_a_command, ["Fix it!", "- one", "修复", '"x" fails']))
    assert list(map(slash_command, ["/add-dir /", "/etc/hosts is wrong"])) == ["/add-dir", None]


def test_a_dialog_in_a_frame_is_read():
    rows = ["Do you want to make this edit to a.py?", "❯ 1. Yes", "  2. No, and tell Claude why (esc)"]
    dialog = parse_dialog("\n".join([f"╭{RULE}╮", *(f"│ {row:<39}│" for row in rows), f"╰{RULE}╯"]))
    assert choices.verdict_option(dialog, allow=False).shortcut == "esc"


def test_a_question_is_read_without_the_rows_that_are_not_answers():
    dialog = parse_dialog(QUESTION)
    assert (dialog.kind, dialog.question, dialog.parts_open) == (
        "question",
        "Where should the\nsessions live?",
        2,
    )
    assert dialog.labels == ("Postgres (Recommended)", "Redis cluster", "Redis on one host")


def test_a_question_that_offers_yes_and_no_is_no_permission():
    screen = QUESTION.replace("Postgres (Recommended)", "Yes").replace("Redis cluster", "No")
    assert parse_dialog(screen).kind == "question"


@pytest.mark.parametrize(
    "screen",
    [
        permission("Yes", "No") + INPUT_BOX,
        QUESTION + INPUT_BOX,
        permission("Yes", "No") + "\n› Ask anything\n  100% context left",
        f"Would you like to go on?\n{RULE}\n❯ 1. Yes please\n  2. and add tests\n{RULE}\n",
        f"{RULE}\n❯ fix it\n  yes, all of it\n{RULE}\n  shift+tab to cycle",
        "⏺ Which next?\n  1. Tests\n  2. Docs\n",
        "",
    ],
)
def test_quoted_dialogs_drafts_and_lists_are_not_dialogs(screen):
    assert parse_dialog(screen) is None


@pytest.mark.parametrize(
    ("labels", "once"),
    [
        (("Yes", "Yes, and don't ask again for make", "No"), 1),
        (("Yes, allow all edits during this session (shift+tab)", "Yes", "No"), 2),
        (("Yes, and use auto mode", "Yes, manually approve edits", "No, keep planning"), 2),
        (("Always allow", "Allow once", "Deny"), 2),
        (("Yes, and bypass permissions", "Yes, auto-accept edits", "No"), None),
        (("Yes,\n      and don't ask again", "No"), None),
        (("Yes, in some new way", "No"), None),
    ],
)
def test_allowing_never_picks_a_lasting_grant(labels, once):
    option = choices.verdict_option(parse_dialog(permission(*labels)), allow=True)
    assert (option and option.number) == once


def test_refusing_never_picks_a_lasting_refusal():
    dialog = parse_dialog(permission("Yes", "No, and don't ask again", "No"))
    assert choices.verdict_option(dialog, allow=False).number == 3


@pytest.mark.parametrize(
    "screen",
    [
        " Is this a project you created or one you trust?\n\n ❯ No, exit\n   Yes, I trust this folder\n\n Enter to confirm",  # noqa: E501
        " Do you trust the files in this folder?\n\n ❯ 1. Yes, proceed\n   2. No, exit\n\n Enter to confirm",
        "  Do you trust the contents of this directory?\n\n› 1. Yes, continue\n  2. No, quit\n",
    ],
)
def test_each_wording_of_folder_trust_is_known(screen):
    dialog = parse_dialog(screen)
    assert dialog.kind == "trust"
    assert choices.verdict_option(dialog, allow=True).label.startswith("Yes")
    assert choices.verdict_option(dialog, allow=False).label.startswith("No")


@pytest.mark.parametrize(
    ("said", "numbers"),
    [
        ("postgres", [1]),
        ("Let's go with Postgres.", [1]),
        ("2", [2]),
        ("option two", [2]),
        ("the second one", [2]),
        ("one", [1]),
        ("the last one", [3]),
        ("cluster", [2]),
        ("redis", [2, 3]),
        ("not postgres", []),
        ("SQLite, please", []),
        ("5", []),
    ],
)
def test_an_option_is_meant_by_its_label_or_its_number(said, numbers):
    assert [option.number for option in choices.meant(parse_dialog(QUESTION), said)] == numbers


def test_a_label_that_is_a_number_beats_the_row_with_that_number():
    dialog = parse_dialog(QUESTION.replace("Redis cluster", "1"))
    assert [option.number for option in choices.meant(dialog, "1")] == [2]


@pytest.mark.parametrize(
    ("said", "parts"),
    [
        ("SQLite; Europe", ["SQLite", "Europe"]),
        ("postgres and Europe", ["postgres", "Europe"]),
        ("files, but encrypted", ["files, but encrypted"]),
        ("a; b; c", ["a; b; c"]),
    ],
)
def test_one_sentence_can_answer_several_questions(said, parts):
    assert choices.parts(parse_dialog(QUESTION), said) == parts


def test_last_words_are_those_between_the_prompt_and_the_input_box():
    assert last_words(f"> one\n⏺ Old\n> two\n\n⏺ New,\n  on two lines\n\n{INPUT_BOX}") == "New,\non two lines"
    assert last_words("> two\nNo input box here") == "No input box here"


@pytest.mark.parametrize(
    ("kind", "screen", "text"),
    [
        ("claude", f"{RULE}\n❯ 1. Yes\n  2. No\n{RULE}\n  esc to interrupt", "1. Yes\n  2. No"),
        ("claude", f"╭{RULE}╮\n│ > hello{' ' * 32}│\n╰{RULE}╯", "hello"),
        ("claude", f"{RULE}\n❯ \x1b[7mr\x1b[0m\x1b[2mun the tests\x1b[0m\n{RULE}", ""),
        ("claude", f"{RULE}\n❯ \x1b[38;2;2;2;2mgrey\x1b[2m hint\x1b[0m\n{RULE}", "grey"),
        ("claude", f"{RULE}\n❯ r\x1b[7mu\x1b[0m\x1b[2mn the tests\x1b[0m\n{RULE}", "ru"),
        ("claude", f"{RULE}\n❯ r\x1b[2mun\x1b[0m\n{RULE}\n\x1b[7m status \x1b[0m", "r"),
        ("claude", f"─── ↑ 16 more {RULE[14:]}\n  the end\n{RULE}", "the end"),
        ("claude", permission("Yes", "No"), None),
        ("claude", INPUT_BOX + permission("Yes", "No"), None),
        ("codex", "• Done\n\n› \x1b[2mExplain this codebase\x1b[0m\n\n  100% context left", ""),
        ("codex", "› one\n  two\n\n  gpt default · ~/app", "one\n  two"),
        ("codex", "  Where?\n\n› 1. Here\n  2. There\n\n  enter select · esc back", None),
        ("pi", f"── ↑ 5 more {RULE[12:]}\nend\n───\n{RULE}\n~/app", "end\n───"),
        ("pi", "$ pi\nhello", None),
    ],
)
def test_the_input_box_is_read_without_what_it_only_suggests(kind, screen, text):
    box = KNOWN[kind].read(screen).box
    assert (box and typed_text(screen, KNOWN[kind].box, box)) == text


PIECES = st.sampled_from(
    [*QUESTION.splitlines(), *permission("Yes", "No").splitlines(), "❯ 2. [✔] A", "  Next"]
)


@given(st.lists(PIECES | st.text(max_size=12), max_size=14), st.text(max_size=20))
def test_any_screen_gives_a_sound_dialog_or_none(lines, said):
    screen = "\n".join(lines)
    assert last_words(screen) != ""
    if dialog := parse_dialog(screen):
        assert 0 <= dialog.cursor < len(dialog.options)
        assert set(choices.meant(dialog, said)) <= set(dialog.choices)
        assert 1 <= len(choices.parts(dialog, said)) <= dialog.parts_open


@given(
    st.lists(
        st.sampled_from(["\x1b", "[201~", "\x1b[", "\x9b", "\r", "\x03", "\ud800"]) | st.text(max_size=3)
    )
)
def test_no_text_keeps_a_control_code(pieces):
    text = inert("".join(pieces))
    assert not any(ord(char) < 32 or 127 <= ord(char) < 160 for char in text if char not in "\n\t")
    assert text.encode().decode() == text
