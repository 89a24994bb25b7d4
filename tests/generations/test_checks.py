"""What keeps a bad generation from taking over."""

import socket
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.runtime_client import call_tool, control
from herdr_mcp.ops.generations.building import read_source, shown_source
from herdr_mcp.ops.generations.in_use import prune
from herdr_mcp.ops.generations.ledger import Generation, Ledger, running_copy, save_ledger
from herdr_mcp.ops.generations.rehearsal import rehearse
from tests.health.verdicts import altered
from tests.support.chain import HeldCommand
from tests.support.home import Home, free_port
from tests.support.releases import OFFLINE, Release
from tests.support.service_manager import StandInManager


@pytest.fixture(scope="module")
def installed():
    with Home() as home, StandInManager(home) as manager:
        home.run("install", "--root", home.repository())
        yield home, manager


@pytest.fixture
def serving(installed):
    """Afterwards the same processes serve, with the same schema, and no generation is left behind."""
    home, manager = installed

    def facts():
        with closing(sqlite3.connect(home.config / "journal.sqlite3")) as journal:
            schema = journal.execute("SELECT * FROM schema_info").fetchall()
        return manager.pids(), schema, (home.config / "bin/herdr-mcp").read_text()

    before = facts()
    yield home
    assert facts() == before and not control(home.config, "info")["draining"]
    assert [path.name for path in (home.config / "generations").iterdir()] == ["ledger.json"]


def refusal(home, *args):
    done = home.run(*args, env=OFFLINE, check=False)
    assert done.returncode == 1 and "Traceback" not in done.stderr.splitlines()[0]
    return done.stderr


def refusal_to_roll_back_to(release):
    previous = Generation("earlier", release.python(), "0.0.1", 5, None)
    save_ledger(release.home.config, Ledger(running_copy(), previous))
    return refusal(release.home, "rollback")


def test_an_update_that_would_rule_out_a_rollback_is_refused(serving):
    release = Release(serving, "7.0.0").with_migration(shuts_out_older=True)
    assert "journal.sqlite3 so that no rollback" in refusal(serving, "update", "--from", release.wheel())


def test_a_wheel_that_cannot_be_installed_is_refused_with_the_installers_words(serving, monkeypatch):
    """By a copy with no pip, as pipx and uv install it, so the new environment gets its own."""
    without_pip = "from herdr_mcp.ops.generations import building\nbuilding._has_pip_for_others = bool"
    monkeypatch.setattr(serving, "program", altered(without_pip))
    (wheel := serving.path / "herdr_mcp-7.0.0-py3-none-any.whl").write_text("half a download")
    assert "is invalid" in refusal(serving, "update", "--from", wheel)


def test_a_signed_address_is_not_repeated_with_the_installers_words(serving):
    url = f"https://127.0.0.1:{free_port()}/herdr_mcp-7-py3-none-any.whl?X-Amz-Signature=hunter2"
    said = refusal(serving, "update", "--from", url)
    assert "refused" in said and "hunter2" not in said


def test_another_contract_epoch_is_a_migration(serving):
    release = Release(serving, "7.0.0").append("herdr_mcp/contract/catalog.py", "CONTRACT_EPOCH = 6")
    said = refusal_to_roll_back_to(release)
    assert "contract epoch 6" in said and "migration" in said


def test_a_migration_that_fails_does_so_on_the_copy(serving):
    failing = "MIGRATIONS.append(Migration(['ALTER TABLE calls ADD COLUMN state TEXT']))"
    release = Release(serving, "7.0.0").append("herdr_mcp/runtime/journal.py", failing)
    assert "duplicate column name" in refusal_to_roll_back_to(release)


def test_a_generation_whose_calls_fail_is_refused(serving):
    release = Release(serving, "7.0.0")
    (release.source / "herdr_mcp/runtime/features/herdr_inspect.py").write_text("")
    assert "stays active" in refusal_to_roll_back_to(release)


def test_a_catalog_that_lacks_a_tool_is_refused(serving):
    renamed = "WORKSTATION = WORKSTATION.replace('\"herdr_fs_image\"', '\"herdr_fs_picture\"')"
    release = Release(serving, "7.0.0").append("herdr_mcp/contract/catalog_data.py", renamed)
    release.append(
        "herdr_mcp/contract/effects.py", "TOOL_EFFECTS['herdr_fs_picture'] = TOOL_EFFECTS['herdr_fs_image']"
    )
    assert "lacks herdr_fs_image" in refusal_to_roll_back_to(release)


def test_an_argument_that_a_catalog_has_lost_is_named(serving):
    renamed = "WORKSTATION = WORKSTATION.replace('\"case_insensitive\"', '\"any_case\"')"
    release = Release(serving, "7.0.0").append("herdr_mcp/contract/catalog_data.py", renamed)
    assert rehearse(serving.config, release.python()).lost_arguments == ["herdr_fs_grep.case_insensitive"]


def test_the_check_neither_sends_pending_results_nor_reverts_a_change_under_way(home):
    root = home.repository()
    runtime = home.start("serve", "--json", "--root", root)
    runtime.first_json()
    patch = "*** Begin Patch\n*** Add File: new.txt\n+1\n*** Add File: not-yet.txt\n+2\n*** End Patch\n"
    assert call_tool(home.config, "herdr_fs_patch", {"root": str(root), "patch": patch})["ok"]
    runtime.stop()
    (root / "not-yet.txt").unlink()
    with socket.create_server(("127.0.0.1", 0)) as webhook:
        url, expires_ms = f"http://127.0.0.1:{webhook.getsockname()[1]}/", time.time() * 1000 + 10**6
        with closing(sqlite3.connect(home.config / "agents.db")) as agents, agents:
            columns = "id, caller_id, remote, url, body, attempts, due_ms, expires_ms"
            agents.execute(
                f"INSERT INTO outbox ({columns}) VALUES (1, 'owner', 0, ?, '{{}}', 0, 0, ?)",
                (url, expires_ms),
            )
        with closing(sqlite3.connect(home.config / "undo.sqlite3")) as undo, undo:
            undo.execute("UPDATE changes SET state = 'pending'")

        assert rehearse(home.config, sys.executable) == ([], [])
        webhook.setblocking(False)
        with pytest.raises(BlockingIOError):
            webhook.accept()
        assert (root / "new.txt").exists()

        # The real runtime does take up both.
        home.start("serve", "--json", "--root", root).first_json()
        webhook.settimeout(60)
        webhook.accept()[0].close()
        assert not (root / "new.txt").exists()


@pytest.mark.parametrize(
    ("typed", "source"),
    [
        ("https://example.com/me/herdr-mcp", "git+https://example.com/me/herdr-mcp"),
        (" git+https://example.com/me/herdr-mcp.git@v2 ", "git+https://example.com/me/herdr-mcp.git@v2"),
        ("git@example.com:me/herdr-mcp.git", "git+ssh://git@example.com/me/herdr-mcp.git"),
        (
            "https://example.com/herdr_mcp-1-py3-none-any.whl",
            "https://example.com/herdr_mcp-1-py3-none-any.whl",
        ),
    ],
)
def test_a_source_is_read_as_people_type_it(typed, source):
    assert read_source(typed) == source


@pytest.mark.parametrize(
    "typed",
    [
        *("requests", "--index-url=x", "", "/", "http://me:hunter2@example.com/a.git", "ftp://me:hunter2@a"),
        *("me:hunter2@example.com/a.git", "ftp://me:hunter2/x@a", "example.com/a.whl?auth=hunter2"),
    ],
)
def test_what_is_no_source_never_reaches_the_installer(typed):
    with pytest.raises(UserError) as refused:
        read_source(typed)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("git+https://hunter2@example.com/a.git@v2", "git+https://[redacted]@example.com/a.git@v2"),
        ("git+https://example.com:8443/a.git@v2", "git+https://example.com:8443/a.git@v2"),
        ("/src/a@b?c", "/src/a@b?c"),
    ],
)
def test_a_source_is_shown_whole_but_for_its_secrets(source, shown):
    assert shown_source(source) == shown


def test_pruning_spares_what_the_ledger_names_under_any_id_and_what_still_runs(home):
    folders = [home.config / "generations" / name for name in ("active", "running", "unused")]
    for folder in folders:
        (folder / "bin").mkdir(parents=True)
        (folder / "bin/python").symlink_to("/bin/sh")
    (alias := home.base / "alias").symlink_to(home.config)
    home.spawn([alias / "generations/running/bin/python"])
    prune(home.config, Ledger(replace(running_copy(), python=str(folders[0] / "bin/python"))))
    assert [folder.exists() for folder in folders] == [True, True, False]


@given(st.sampled_from(["", "file://", "file://[", "git+", "~", "a@b:"]), st.text())
def test_any_text_gives_a_source_or_a_clean_refusal(prefix, text):
    try:
        assert read_source(prefix + text).startswith(("/", "git+", "https://"))
    except UserError as error:
        assert str(error)


def test_calls_that_keep_running_hold_off_a_switch_until_it_is_forced_and_an_idle_edge_follows(home):
    home.env["HERDR_MCP_EDGE_PORT"] = str(free_port())
    with StandInManager(home) as manager:
        root = home.repository()
        home.run("install", "--root", root)
        previous = Generation("earlier", Release(home, "0.0.1").python(), "0.0.1", 5, None)
        save_ledger(home.config, Ledger(running_copy(), previous))
        held, pids = HeldCommand(root, "held"), manager.pids()
        with ThreadPoolExecutor() as pool:
            pool.submit(call_tool, home.config, "herdr_exec", held.arguments)
            held.wait_until_running()
            hurried = {"HERDR_MCP_CALL_TIMEOUT": "0.3"}
            assert "Calls kept running" in home.run("rollback", env=hurried, check=False).stderr
            assert manager.pids() == pids and not control(home.config, "info")["draining"]
            assert home.json("rollback", "--force", env=hurried)["running_version"] == "0.0.1"
            held.release()
        assert held.runs == 1
        assert psutil.Process(manager.job("edge").pid).cmdline()[0] == previous.python
        assert home.json("service", "status")["problems"] == []
