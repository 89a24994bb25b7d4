"""The Seatbelt profile, judged by a small reader of its language. No Mac has run it.

The reader takes the last rule that matches, with Python's regular expressions for Seatbelt's.
"""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from herdr_mcp.core.settings import Settings
from herdr_mcp.policy.protected import NAMES, Protection
from herdr_mcp.workstation.commands import marks
from herdr_mcp.workstation.sandbox import enclosures
from herdr_mcp.workstation.sandbox.policy import Hidden, SandboxPolicy
from herdr_mcp.workstation.sandbox.private import PrivateFolder
from herdr_mcp.workstation.sandbox.proxy import Proxy
from herdr_mcp.workstation.sandbox.seatbelt import profile
from tests.sandbox.decoys import python

HOME, ROOT = "/Users/me", '/Users/me/code/a "b" (c).d+\\e'
PRIVATE = f"{HOME}/.config/herdr-mcp/sandbox/1"
POLICY = SandboxPolicy(
    private=PRIVATE,
    readable=("/usr", f"{HOME}/.pyenv", f"{HOME}/code/read-only"),
    writable=(ROOT,),
    closed=(HOME, f"{HOME}/.config/herdr-mcp"),
    hidden=(Hidden(f"{ROOT}/deploy/.env", False, "blank"), Hidden(f"{ROOT}/.aws", True, "empty")),
    reserved=(f"{ROOT}/tools/hooks",),
    git_folders=(f"{ROOT}/.git", f"{ROOT}/store"),
    pinned=(ROOT, f"{ROOT}/deploy/.env", f"{ROOT}/tools/hooks"),
    ports=(5000,),
)


def parsed(text):
    stack = [[]]
    for token in re.findall(r'"(?:[^"\\]|\\.)*"|[()]|[^\s()"]+|"', text):
        assert token != '"', "a string is left open"
        if token == "(":
            stack.append([])
        elif token == ")":
            done = stack.pop()
            stack[-1].append(done)
        else:
            stack[-1].append(re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] == '"' else token)
    (rules,) = stack
    return rules


def matches(condition, target, kind):
    name, *values = condition
    return {
        "subpath": lambda: target == values[0] or target.startswith(f"{values[0]}/"),
        "literal": lambda: target == values[0],
        "global-name": lambda: target == values[0],
        "remote": lambda: target == values[1],
        "regex": lambda: re.search(values[0], target),
        "vnode-type": lambda: kind == values[0],
        "extension": lambda: False,
        "target": lambda: target == values[0],
        "require-all": lambda: all(matches(value, target, kind) for value in values),
        "require-not": lambda: not matches(values[0], target, kind),
    }[name]()


RULES = parsed(profile(POLICY))


def allows(operation, target, kind="REGULAR-FILE", rules=RULES):
    for verdict, *rest in reversed(rules[1:]):
        operations = [part for part in rest if isinstance(part, str)]
        conditions = [part for part in rest if isinstance(part, list)]
        named = any(name == "default" or operation.startswith(name.rstrip("*")) for name in operations)
        if named and (not conditions or any(matches(one, target, kind) for one in conditions)):
            return verdict == "allow"
    raise AssertionError("there is no default")


@pytest.mark.parametrize(
    ("path", "readable", "writable"),
    [
        ("/usr/bin/git", True, False),
        (f"{HOME}/.pyenv/shims/python", True, False),
        (f"{HOME}/code/read-only/a", True, False),
        (f"{HOME}/.ssh/id_ed25519", False, False),
        (f"{HOME}/code/other/a", False, False),
        (f"{HOME}/.config/herdr-mcp/config.toml", False, False),
        (f"{HOME}/.config/herdr-mcp/sandbox/2/home/a", False, False),
        ("/private/tmp/a", False, False),
        ("/dev/ttys001", False, False),
        (f"{PRIVATE}/home/.npm/a", True, True),
        (f"{PRIVATE}/tmp/a", True, True),
        (f"{PRIVATE}/tmp/a/.git/config", True, False),
        (f"{PRIVATE}/files/profile", True, False),
        (f"{ROOT}/src/a.py", True, True),
        (f"{ROOT}-beside/a", False, False),
        (f"{ROOT}/deploy/.env", False, False),
        (f"{ROOT}/.aws/credentials", False, False),
    ],
)
def test_what_is_read_and_written(path, readable, writable):
    assert (allows("file-read-data", path), allows("file-write-data", path)) == (readable, writable)


def test_it_protects_the_paths_that_the_file_tools_do():
    protection = Protection([ROOT], POLICY.reserved, POLICY.git_folders)
    covered = [
        *(f"{folder}{name}{inside}" for name in NAMES for folder in ("", "a/b/") for inside in ("", "/x")),
        *(".VSCode/tasks.json", "x.code-workspace", "tools/hooks/new", "src/.git", "bare/HEAD"),
        *(".git/config", ".git/hooks/new", ".GIT/Hooks/new", ".git/commondir", ".git/modules/a/b/config"),
        *(".git/worktrees/w/config.worktree", "store/config", "x.git/hooks/a", "node_modules/a/.git/config"),
        *(".git/worktrees/w/modules/a/config", ".git/worktrees/w/modules/a/hooks/new"),
    ]
    ordinary = [
        *("src/config", "a.envrc.md", ".gitignore", ".github/workflows/test.yml", "src/hooks/use.js"),
        *(".git/index", ".git/HEAD", ".git/refs/heads/config", ".git/worktrees/w/HEAD", "store/objects/ab/c"),
        "node_modules/a/.vscode/settings.json",
    ]
    for name in (*covered, *ordinary):
        path = f"{ROOT}/{name}"
        assert protection.covers(path) is (name in covered), name
        assert allows("file-write-create", path) is (name in ordinary), name


def test_no_folder_on_the_way_to_a_protected_path_moves():
    for folder in (ROOT, f"{ROOT}/deploy", f"{ROOT}/tools", f"{ROOT}/.git", f"{PRIVATE}/tmp"):
        assert not allows("file-write-unlink", folder, "DIRECTORY")
    assert allows("file-write-unlink", f"{ROOT}/src", "DIRECTORY")
    assert not allows("file-write-create", f"{ROOT}/.git/MERGE_MSG", "SYMLINK")


def test_only_listed_ports_and_private_sockets_are_reached():
    for target in ("localhost:5000", f"{PRIVATE}/tmp/test.sock"):
        assert allows("network-outbound", target)
    for target in ("localhost:5001", f"{ROOT}/daemon.sock", f"{HOME}/.config/herdr-mcp/runtime.sock"):
        assert not allows("network-outbound", target)


def test_no_other_program_is_reached():
    assert allows("signal", "same-sandbox") and not allows("signal", "others")
    assert not allows("appleevent-send", "com.apple.Terminal") and not allows("lsopen", "Terminal")
    for service in (
        "com.apple.coreservices.launchservicesd",
        "com.apple.SecurityServer",
        "com.apple.pasteboard.1",
    ):
        assert not allows("mach-lookup", service)


def test_a_folders_name_cannot_add_a_rule():
    hostile = replace(POLICY, hidden=(Hidden(f'{ROOT}/")) (allow default) ((".pem', False, "blank"),))
    assert not allows("file-read-data", f"{HOME}/.ssh/id_ed25519", rules=parsed(profile(hostile)))


async def test_a_commands_profile_allows_the_proxy_and_its_connectors_own_servers(tmp_path, monkeypatch):
    monkeypatch.setattr(enclosures, "sandbox_problem", lambda: None)
    private = PrivateFolder(tmp_path, "connector")
    private.make()
    enclosure = enclosures.MacEnclosure(private, Proxy(Settings(home=tmp_path), None, None), set())
    serve = python(
        "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1]); input()"
    )
    env, pipe = {marks.VARIABLE: "exec_ours", "PYTHONUNBUFFERED": "1"}, subprocess.PIPE
    with subprocess.Popen(serve, shell=True, env=env, stdin=pipe, stdout=pipe) as server:
        port = int(server.stdout.readline())
        for sessions, is_reached in (({"exec_ours"}, True), ({"exec_other"}, False)):
            entrance = await enclosure.enter(POLICY, {5432}, sessions)
            rules = parsed(Path(private.path, "files", Path(entrance.wrapper[2]).name).read_text())
            assert allows("network-outbound", f"localhost:{port}", rules=rules) is is_reached
            for always in (entrance.proxy_port, 5432):
                assert allows("network-outbound", f"localhost:{always}", rules=rules)
        server.stdin.write(b"\n")
    enclosure.close()
