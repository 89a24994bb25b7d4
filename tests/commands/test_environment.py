import shutil

import psutil
import pytest

from herdr_mcp.workstation.commands import environment
from herdr_mcp.workstation.commands.tree import ProcessTree
from tests.commands.helpers import alive
from tests.support.home import missing, until
from tests.support.runtime import ServedRuntime


def program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def test_commands_get_the_login_path_found_once_and_none_of_our_secrets(home):
    program(home.path / "tools/greet", "echo hello")
    (home.path / ".profile").write_text('echo Welcome; echo x >> ~/logins; PATH="$HOME/tools:$PATH"\n')
    env = {
        "PATH": "/usr/bin:/bin",  # as under a service manager
        "HERDR_MCP_TOKEN": "hush-owner-token-0123456789abcdef",
        "HERDR_MCP_ADVISORY_KEY": "hush-advisory",
        "HERDR_LINK_PROXY": "http://hush.localhost:1",
        "CLOUDFLARE_API_TOKEN": "hush-cloudflare",
        "A_CLIENTS_COPY": "hmcp_hush",
        "A_CLIENTS_HEADER": "Bearer hmcp_local_" + "hush" * 11,
        "THE_OWNERS_OWN": "kept/hmcp_folder",
    }
    runtime = ServedRuntime(home, home.repository(), env=env)
    runtime.client = lambda client=runtime.client: client(env["HERDR_MCP_TOKEN"])
    with runtime:
        assert runtime.mcp.ok("herdr_exec", command="greet")["output"] == "hello\n"
        assert runtime.mcp.ok("herdr_exec", steps=[{"program": "greet"}])["output"] == "hello\n"
        seen = runtime.mcp.ok("herdr_exec", command="env")["output"]
    assert "THE_OWNERS_OWN=kept" in seen
    assert "hush" not in seen
    assert (home.path / "logins").read_text() == "x\n"


@pytest.fixture
def login_shell(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    return lambda script: monkeypatch.setenv("SHELL", program(tmp_path / "shell", script))


async def test_a_shell_that_cannot_be_interactive_is_asked_again(login_shell):
    login_shell('[ "$2" = -i ] && exit 1; PATH=/login:/bin; eval "$3"')
    assert (await environment.command_environment())["PATH"] == "/login:/bin:/usr/bin"


@pytest.mark.parametrize("script", ["exec sleep 300", "exec yes"])
async def test_a_profile_that_never_ends_is_stopped(login_shell, monkeypatch, script):
    monkeypatch.setattr(environment, "SHELL_TIMEOUT_S", 0.2)
    login_shell(script)
    before = set(psutil.Process().children())
    assert (await environment.command_environment())["PATH"] == "/usr/bin:/bin"
    until(lambda: not any(map(alive, set(psutil.Process().children()) - before)), "the shell to end")


async def test_a_missing_shell_leaves_the_runtimes_path(login_shell, monkeypatch):
    monkeypatch.setenv("SHELL", "/no/such/shell")
    assert (await environment.command_environment())["PATH"] == "/usr/bin:/bin"


async def test_an_active_environment_stays_first_and_the_profile_adds_variables(login_shell, monkeypatch):
    monkeypatch.setenv("PATH", "/venv/bin:/mine:/usr/bin:/bin")
    monkeypatch.setenv("VIRTUAL_ENV", "/venv")
    monkeypatch.setenv("CHOSEN", "by the owner")
    login_shell(
        "export PATH=/shims:/usr/local/bin:/usr/bin:/late SDK_HOME='/sdk\nx=y' CHOSEN=profile;"
        ' export CLOUDFLARE_API_TOKEN=hush; eval "$4"'
    )
    found = await environment.command_environment()
    assert found["PATH"] == "/venv/bin:/shims:/mine:/usr/local/bin:/usr/bin:/late:/bin"
    assert (found["SDK_HOME"], found["CHOSEN"]) == ("/sdk\nx=y", "by the owner")
    assert "CLOUDFLARE_API_TOKEN" not in found


async def test_tcsh_reads_its_profile(login_shell, monkeypatch, tmp_path):
    monkeypatch.setenv("SHELL", shutil.which("tcsh") or missing("tcsh"))
    (tmp_path / ".login").write_text("setenv SDK_HOME /sdk\nsetenv PATH /sdk/bin:$PATH\n")
    found = await environment.command_environment()
    assert (found["SDK_HOME"], found["PATH"].split(":")[0]) == ("/sdk", "/sdk/bin")


def test_editors_and_prompts_fail_at_once_unless_the_command_names_its_own(home):
    waits = program(home.path / "tools/waits", "exec sleep 300")
    root = home.repository(files={"file": "text\n"})
    with (root / ".git/config").open("a") as config:
        config.write(f"[core]\neditor = {waits}\n[sequence]\neditor = {waits}\n")
        config.write("[user]\nname = Test\nemail = test@example.com\n")
    env = dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "PAGER", "SSH_ASKPASS"), waits)
    succeeds = {
        "git commit --amend": False,
        "git rebase -i --root": False,
        "printf 'url=https://example.invalid\\n' | git credential fill": False,
        "echo text | $PAGER": True,
        "EDITOR=true git commit --amend": True,
        "git -c core.editor=true rebase -i --root": True,
        "GIT_EDITOR=true git rebase -i --root": True,
    }
    with ServedRuntime(home, root, env=env) as runtime:
        for command, expected in succeeds.items():
            result = runtime.mcp.ok("herdr_exec", command=command)
            assert (result["exit_code"] == 0) == expected, (command, result)


def test_a_process_that_ends_while_psutil_looks_at_it_is_gone(monkeypatch):
    def ends_mid_call(_):
        raise SystemError("returned a result with an exception set")  # as psutil does on macOS

    monkeypatch.setattr(psutil.Process, "environ", ends_mid_call)
    monkeypatch.setattr(psutil.Process, "status", ends_mid_call)
    assert ProcessTree("exec_0123456789abcdef", [], 0, kept=False).end(0) == (0, 0)
