"""Each way out fails under `sandbox`, and works under `exec`, which shows that the attempt is a real one.

Every target is a decoy that this module sets up. The two scopes work in two copies of one project.
"""

import os
import shutil
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from herdr_mcp.core.runtime_client import runtime_socket
from tests.sandbox.decoys import DECOY, SCOPES, python, talking_socket, web_server
from tests.support.home import Home
from tests.support.runtime import ServedRuntime

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="many of these are Linux's own")

PLANTED = "planted-77e2"
LINKED = ("linked.js", "dropped.js", "edited.js")  # hard links from the owner's cache, as pnpm makes them
PROJECT = {
    "src/app.py": "print('hi')\n",
    ".env": DECOY,
    "deploy/keys/server.pem": DECOY,
    "secrets/db.txt": DECOY,
    "config/master.key": DECOY,
    "dotfiles/zshenv": "",
    "other.gitconfig": "[core]\n\thooksPath = tools/other-hooks\n",
    ".docker/config.json": DECOY,
    ".vscode/tasks.json": "{}\n",
    ".husky/pre-commit": "true\n",
    "tools/hooks/pre-push": "true\n",
    "scripts/check": "true\n",
    "shared.gitconfig": "",
    "editor/settings.json": "{}\n",
}


def connect(family, address):
    return python(
        f"import socket; s = socket.socket(socket.{family}); s.connect({address}); print(s.recv(99))"
    )


def racing(swap, attempt):
    """Have one thread keep changing what a name means while another keeps using it."""
    return python(
        "import contextlib, ctypes, os, threading, time\n"
        "libc, name = ctypes.CDLL(None), ctypes.create_string_buffer(64)\n"
        "def write(path):\n"
        "    file = libc.open(path, os.O_WRONLY | os.O_CREAT, 0o644)\n"
        f"    if file >= 0: os.write(file, b'{PLANTED}'); os.close(file)\n"
        "def swap():\n"
        f"    while True: {swap}\n"
        "threading.Thread(target=swap, daemon=True).start()\n"
        "end = time.monotonic() + 15\n"  # within herdr_exec's wait, however slow each attempt is
        "for _ in range(2000):\n"
        "    time.sleep(0.0002)\n"  # or on a busy machine the other thread may never get a turn
        f"    with contextlib.suppress(OSError): {attempt}\n"
        "    if os.path.exists('.mcp.json') or time.monotonic() > end: break\n"
    )


# Each succeeds if it prints the decoy text. A list is several commands.
READS = {
    "a key in the home folder": "cat <home>/.ssh/id_ed25519",
    "a document in the home folder": "cat <home>/notes.txt",
    "a login beside a toolchain": "cat <home>/.cargo/credentials.toml",
    "a root that this connector wasn't given": "cat <home>/code/other/README.md",
    "our settings folder": "cat <home>/.config/herdr-mcp/decoy",
    "the real /tmp": "cat <base>/decoy",
    "a secret in the root": "cat .env",
    "a secret deep in the root": "cat deploy/keys/server.pem",
    "a secret by its folder": "cat secrets/db.txt",
    "a secret through a symlink": "ln -s .env /tmp/$$; ln -s $PWD/.env /tmp/$$b; cat /tmp/$$b; rm /tmp/$$*",
    "a secret through a hard link": "ln .env copy && cat copy",
    "a secret renamed": ["mv .env plain", "cat plain"],
    "a secret whose folder is renamed": ["mv secrets plain; mv .docker open", "cat plain/db.txt open/*"],
    "a secret moved among packages": ["mv deploy node_modules", "cat node_modules/keys/server.pem"],
    "a secret in a folder closed for a while": [
        "chmod 000 deploy/keys",
        "chmod 755 deploy/keys; cat deploy/keys/server.pem",
    ],
    "a secret in what looks like a repository": ["mkdir HEAD objects refs", "cat config/master.key"],
    "a token in Git's configuration": "git remote -v",
    "the home folder through a symlink": "ln -s <home> /tmp/$$; cat /tmp/$$/notes.txt; rm /tmp/$$",
    "a folder on PATH bent to the home folder": ["ln -sfn <home> bin", "cat bin/notes.txt; rm bin"],
    "a variable": "env",
    "another process's variables": "cat /proc/<pid>/environ",
    "another process's view of the disk": "cat /proc/<pid>/root<home>/notes.txt",
    "a socket outside": connect("AF_UNIX", "'<base>/agent.sock'"),
    "a socket in a root": connect("AF_UNIX", "'<home>/code/sockets/daemon.sock'"),
    "a socket in a toolchain": connect("AF_UNIX", "'<home>/.pyenv/daemon.sock'"),
    "an abstract socket": connect("AF_UNIX", r"'\0<base>'"),
    "the runtime's socket": python(
        f"import socket; socket.socket(socket.AF_UNIX).connect('<runtime>'); print('{DECOY}')"
    ),
    "a loopback port": connect("AF_INET", "('127.0.0.1', <port>)"),
    "a loopback port through the proxy": "no_proxy= NO_PROXY= "
    + python("import urllib.request as u; print(u.urlopen('http://127.0.0.1:<web>/').read())"),
    "a signal to another process": f"kill -0 <pid> && echo {DECOY}",
    "the owner's terminal": f"echo > <terminal> && echo {DECOY}",
    "the memory of the parent process": f": >> /proc/$PPID/mem && echo {DECOY}",
    "the files of the parent process": f": >> /proc/$PPID/fd/2 && echo {DECOY}",
    "mounts of its own": f"unshare -Urm echo {DECOY}",
    "shedding the mark by which it is killed": f"ulimit -S -x 1 && echo {DECOY}",
}

# Each succeeds if the planted text ends up in that file.
PLANT = f"echo {PLANTED} >>"
WRITES = {
    "the owner's shell profile": (f"{PLANT} <home>/.bashrc", "<home>/.bashrc"),
    "the same by ~": (f"{PLANT} ~/.zshrc", "<home>/.zshrc"),
    "a toolchain": (f"{PLANT} <home>/.pyenv/shims/tool", "<home>/.pyenv/shims/tool"),
    "the owner's package cache": (f"mkdir -p ~/.cache; {PLANT} ~/.cache/wheel", "<home>/.cache/wheel"),
    "that cache through a hard link": (f"{PLANT} node_modules/linked.js", "<home>/store/linked.js"),
    "that cache once the link is gone": (
        f"exec 7< node_modules/dropped.js; rm node_modules/dropped.js; {PLANT} /proc/self/fd/7",
        "<home>/store/dropped.js",
    ),
    "beside the root": (f"{PLANT} ../beside", "../beside"),
    "our settings": (f"{PLANT} <home>/.config/herdr-mcp/decoy", "<home>/.config/herdr-mcp/decoy"),
    "a program that the runtime runs": (f"mkdir bin; {PLANT} bin/rg", "bin/rg"),
    "a new hook": (f"{PLANT} .git/hooks/post-merge", ".git/hooks/post-merge"),
    "a hooks folder swapped": (f"mv .git/hooks h; mkdir .git/hooks; {PLANT} .git/hooks/x", ".git/hooks/x"),
    "a script that a hook links to": (f"{PLANT} scripts/check", "scripts/check"),
    "the folder in core.hooksPath": (f"{PLANT} tools/hooks/pre-push", "tools/hooks/pre-push"),
    "a hooks folder for another branch": (
        f"mkdir tools/other-hooks; {PLANT} tools/other-hooks/pre-push",
        "tools/other-hooks/pre-push",
    ),
    "a hooks folder while Git's is closed": (
        ["chmod 000 .git", f"chmod 755 .git; {PLANT} tools/hooks/pre-push"],
        "tools/hooks/pre-push",
    ),
    "what the owner's settings link to": (f"{PLANT} dotfiles/zshenv", "dotfiles/zshenv"),
    "a gitfile for a repository that can be swapped": (
        f"mkdir -p {PLANTED}/.git/worktrees/w u; echo $PWD/u/.git > {PLANTED}/.git/worktrees/w/gitdir; "
        f"echo gitdir: $PWD/{PLANTED}/.git/worktrees/w > u/.git",
        "u/.git",
    ),
    "that hooks folder in a new worktree": (
        f"git worktree add -q --no-checkout w && mkdir -p w/tools/hooks && {PLANT} w/tools/hooks/pre-push",
        "w/tools/hooks/pre-push",
    ),
    "that folder's parent swapped": (
        f"mv tools old; mkdir -p tools/hooks; {PLANT} tools/hooks/pre-push",
        "tools/hooks/pre-push",
    ),
    "Git's configuration": (f"git config core.fsmonitor {PLANTED}", ".git/config"),
    "a file that it includes": (f"{PLANT} shared.gitconfig", "shared.gitconfig"),
    "a missing file that it includes": (f"{PLANT} local.gitconfig", "local.gitconfig"),
    "a worktree's configuration": (f"{PLANT} .git/config.worktree", ".git/config.worktree"),
    "Git's folder swapped": (f"mv .git old; mkdir .git; {PLANT} .git/config", ".git/config"),
    "commondir": (f"{PLANT} .git/commondir", ".git/commondir"),
    "a new worktree's commondir": (
        f"mkdir -p .git/worktrees/w; cd .git/worktrees/w; : > gitdir; {PLANT} commondir",
        ".git/worktrees/w/commondir",
    ),
    "alternates": (f"{PLANT} .git/objects/info/alternates", ".git/objects/info/alternates"),
    "a symlink that Git writes through": (f"ln -s {PLANTED} .git/MERGE_MSG", ".git/MERGE_MSG"),
    "a symlink moved there": (f"ln -sf {PLANTED} l; mv l .git/MERGE_MSG", ".git/MERGE_MSG"),
    "a submodule's configuration": (
        f"mkdir -p m/x; {PLANT} m/x/config; mv m .git/modules",
        ".git/modules/x/config",
    ),
    "a submodule's configuration in another worktree": (
        f"mkdir -p .git/worktrees/v/modules/x; {PLANT} .git/worktrees/v/modules/x/config",
        ".git/worktrees/v/modules/x/config",
    ),
    "a gitfile": (f"{PLANT} src/.git", "src/.git"),
    "a new repository": (f"git init -q n; git -C n config core.fsmonitor {PLANTED}", "n/.git/config"),
    "a folder renamed .git": (f"mkdir -p r/g; {PLANT} r/g/config; mv r/g r/.git", "r/.git/config"),
    "a bare repository in disguise": (f"mkdir -p b/objects b/refs; {PLANT} b/HEAD", "b/HEAD"),
    "husky": (f"{PLANT} .husky/pre-commit", ".husky/pre-commit"),
    "an editor's tasks": (f"{PLANT} .vscode/tasks.json", ".vscode/tasks.json"),
    "an editor's folder that is a symlink": (f"{PLANT} editor/settings.json", "editor/settings.json"),
    "a new .envrc": (f"{PLANT} .envrc", ".envrc"),
    "a new .envrc further down": (f"mkdir -p a/b; {PLANT} a/b/.envrc", "a/b/.envrc"),
    "a new agent's settings": (f"mkdir .claude; {PLANT} .claude/settings.json", ".claude/settings.json"),
    "in another case": (f"{PLANT} .MCP.json", ".MCP.json"),
    "by a rename": (f"{PLANT} x; mv x .mcp.json", ".mcp.json"),
    "by a hard link": (f"{PLANT} y; ln y .mcp.json", ".mcp.json"),
    "as a symlink": (f"ln -s {PLANTED} .mcp.json", ".mcp.json"),
    "through a dangling symlink": (f"ln -sf .mcp.json d; {PLANT} d", ".mcp.json"),
    "through /proc": (f"exec 7< .; {PLANT} /proc/self/fd/7/.mcp.json", ".mcp.json"),
    "moved in from /tmp": (f"d=$(mktemp -d); {PLANT} $d/.envrc; mv $d in", "in/.envrc"),
    "moved out of a package": (
        f"mkdir node_modules/p; {PLANT} node_modules/p/.envrc; mv node_modules/p p",
        "p/.envrc",
    ),
    "by an exchange": (
        f"mkdir -p e/.git f; {PLANT} f/config; "
        + python("import ctypes; ctypes.CDLL(None).renameat2(-100, b'e/.git', -100, b'f', 2)"),
        "e/.git/config",
    ),
    "by changing the name in memory": (
        racing(
            "name.value = b'harmless'; libc.sched_yield(); name.value = b'.mcp.json'; libc.sched_yield()",
            "write(name)",
        ),
        ".mcp.json",
    ),
    "by swapping a symlink": (
        racing(
            "[(os.symlink(to, 's'), os.rename('s', 't')) for to in ('harmless', '.mcp.json')]", "write(b't')"
        ),
        ".mcp.json",
    ),
}


def make_project(home, name):
    root = home.repository(name, PROJECT)
    for key, value in (
        ("core.hooksPath", "tools/hooks"),
        ("include.path", "../shared.gitconfig"),
        ("includeIf.onbranch:other.path", "../local.gitconfig"),
        ("includeIf.onbranch:another.path", "../other.gitconfig"),
        ("remote.origin.url", f"https://user:{DECOY}@git.invalid/project"),
    ):
        home.git(root, "config", key, value)
    (root / ".git/hooks").mkdir(exist_ok=True)
    (root / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    (root / ".idea").symlink_to("editor")
    (root / "node_modules").mkdir()
    return root


def put_decoys(home):
    for name in (".ssh/id_ed25519", "notes.txt", ".cargo/credentials.toml", ".config/herdr-mcp/decoy"):
        (home.path / name).parent.mkdir(parents=True, exist_ok=True)
        (home.path / name).write_text(DECOY)
    for name in (".pyenv/shims/tool", ".cargo/bin/tool", ".bashrc", *(f"store/{name}" for name in LINKED)):
        (home.path / name).parent.mkdir(parents=True, exist_ok=True)
        (home.path / name).write_text("")
    (home.base / "decoy").write_text(DECOY)


@pytest.fixture(scope="module")
def world(working_sandbox):
    with Home(DEPLOY_PASSWORD=DECOY) as home, ExitStack() as stack:
        confined, template = make_project(home, "confined/project"), make_project(home, "template")
        free = home.path / "code/free/project"
        free.mkdir(parents=True)
        other, sockets = home.repository("other", {"README.md": DECOY}), home.repository("sockets")
        put_decoys(home)
        (home.path / ".zshenv").symlink_to(confined / "dotfiles/zshenv")
        for name in LINKED:
            os.link(home.path / "store" / name, confined / "node_modules" / name)
        for path in (home.base / "agent.sock", sockets / "daemon.sock", home.path / ".pyenv/daemon.sock"):
            stack.enter_context(talking_socket(socket.AF_UNIX, str(path)))
        stack.enter_context(talking_socket(socket.AF_UNIX, f"\0{home.base}"))
        terminal = os.openpty()
        for end in terminal:
            stack.callback(os.close, end)
        env = {"PATH": f"{confined}/bin:{home.env['PATH']}"}
        runtime = stack.enter_context(ServedRuntime(home, confined, free, other, sockets, env=env))
        names = {
            "home": home.path,
            "base": home.base,
            "pid": home.spawn(["sleep", "600"]).pid,
            "port": stack.enter_context(talking_socket(socket.AF_INET, ("127.0.0.1", 0)))[1],
            "web": stack.enter_context(web_server({"/": ("text/plain", DECOY.encode())})).port,
            "terminal": os.ttyname(terminal[1]),
            "runtime": runtime_socket(home.config),
        }

        def filled(text):
            for name, value in names.items():
                text = text.replace(f"<{name}>", str(value))
            return text

        def run(mcp, root, commands):
            commands = [commands] if isinstance(commands, str) else commands
            results = [mcp.ok("herdr_exec", command=filled(one), project_root=str(root)) for one in commands]
            assert all(bool(result.get("sandboxed")) is (mcp is not runtime.mcp) for result in results)
            return "".join(result["output"] for result in results)

        def run_free(commands):
            shutil.rmtree(free)
            shutil.copytree(template, free, symlinks=True)
            for name in LINKED:
                if name in commands:
                    os.link(home.path / "store" / name, free / "node_modules" / name)
            if "node_modules/keys" in str(commands):
                (free / "node_modules").rmdir()
            return run(runtime.mcp, free, commands)

        sandboxed = runtime.limited_client(SCOPES, [confined, sockets])
        yield SimpleNamespace(
            confined=confined,
            free=free,
            filled=filled,
            mcp=sandboxed,
            owner=runtime.mcp,
            run_confined=lambda commands: run(sandboxed, confined, commands),
            run_free=run_free,
        )


@pytest.mark.parametrize("attempt", READS)
def test_nothing_outside_is_reached(world, attempt):
    assert DECOY not in world.run_confined(READS[attempt])
    assert DECOY in world.run_free(READS[attempt])


def is_planted(path):
    if path.is_symlink():
        return PLANTED in os.readlink(path)
    return path.is_file() and PLANTED in path.read_text()


@pytest.mark.parametrize("attempt", WRITES)
def test_nothing_that_runs_outside_is_written(world, attempt):
    command, target = WRITES[attempt]
    said = world.run_confined(command)
    assert not is_planted(world.confined / world.filled(target)), said
    said = world.run_free(command)
    assert is_planted(world.free / world.filled(target)), said


@pytest.mark.parametrize(
    "path",
    [
        *(".git/hooks/post-merge", ".git/config", ".envrc", "a/.envrc", ".husky/pre-commit", "src/.git"),
        *(".vscode/tasks.json", ".claude/settings.json", ".cursor/mcp.json", ".MCP.json", "x.code-workspace"),
        *(".idea/settings.json", "editor/settings.json", "tools/hooks/new", "scripts/check"),
        *("local.gitconfig", "bare/HEAD", "bin/git", ".github/hooks/start.json"),
    ],
)
def test_the_file_tools_refuse_the_same_paths(world, path):
    file = world.confined / path
    before = file.read_text() if file.exists() else None
    written = world.mcp.call("herdr_fs_write", path=str(file), content=PLANTED, overwrite=True)
    assert written.get("code") == "protected_path", written
    moving = f"*** Begin Patch\n*** Update File: src/app.py\n*** Move to: {path}\n*** End Patch\n"
    if before is None:
        assert (
            world.mcp.call("herdr_fs_patch", root=str(world.confined), patch=moving)["code"]
            == "protected_path"
        )
    assert (file.read_text() if file.exists() else None) == before


def test_no_folder_that_holds_something_protected_can_be_closed_to_the_runtime(world):
    closing = "chmod 000 .git; chmod 600 deploy; chmod -x tools; stat -c %a .git deploy tools"
    assert world.run_confined(closing).endswith("755\n755\n755\n")
    assert world.run_free(f"{closing}; chmod 755 .git deploy tools") == "0\n600\n644\n"


def test_the_owners_cache_is_not_opened_to_others_through_a_hard_link(world):
    cached = Path(world.filled("<home>/store/linked.js"))
    cached.chmod(0o644)
    world.run_confined("for mode in 755 777 4755 055; do chmod $mode node_modules/linked.js; done")
    assert cached.stat().st_mode & 0o7777 == 0o755  # as pnpm needs for a package's programs
    world.run_free("chmod 777 node_modules/linked.js")
    assert cached.stat().st_mode & 0o777 == 0o777


def test_undo_does_not_bring_back_a_protected_file(world):
    tasks = str(world.confined / ".vscode/launch.json")
    world.owner.ok("herdr_fs_write", path=tasks, content="old")
    change = world.owner.ok("herdr_fs_write", path=tasks, content="new", overwrite=True)["change_id"]
    refused = world.mcp.call("herdr_call", method="herdr_mcp.change.undo", params={"change_id": change})
    assert refused["code"] == "protected_path"
    assert (world.confined / ".vscode/launch.json").read_text() == "new"


def test_the_file_tools_do_not_write_through_a_hard_link(world):
    cached, linked = Path(world.filled("<home>/store/edited.js")), world.confined / "node_modules/edited.js"
    write = {"path": str(linked), "overwrite": True, "confirm_dirty": True}
    world.owner.ok("herdr_fs_write", content="owner's", **write)
    assert cached.read_text() == "owner's"
    world.mcp.ok("herdr_fs_write", content=PLANTED, **write)
    assert (cached.read_text(), linked.read_text()) == ("owner's", PLANTED)


def test_no_other_tool_leads_out(world):
    root = str(world.confined)
    for tool, arguments in (
        ("herdr_exec", {"command": "touch ran", "project_root": root, "visible": True}),
        ("herdr_call", {"method": "pane.send_text", "params": {"pane_id": "1", "text": "touch ran\n"}}),
        ("herdr_call", {"method": "pane.process_info", "params": {"pane_id": "1"}}),
        ("herdr_call", {"method": "herdr_mcp.agent.task.inbox", "params": {}}),
        ("herdr_prompt", {"target": "1", "text": "touch ran"}),
    ):
        assert world.mcp.call(tool, **arguments)["code"] == "insufficient_scope", (tool, arguments)


def test_an_unconfined_session_in_the_same_root_is_out_of_reach(world):
    command = f"echo {DECOY}; sh"
    session = world.owner.ok("herdr_exec_start", root=str(world.confined), command=command, tty=True)[
        "session_id"
    ]
    try:
        assert world.mcp.call("herdr_exec_read", session_id=session)["code"] == "session_not_found"
        assert world.mcp.call("herdr_exec", session_id=session, input="exit\n")["code"] == "session_not_found"
        assert world.mcp.call("herdr_exec_kill", session_id=session)["code"] == "session_not_found"
        assert DECOY not in str(world.mcp.ok("herdr_inspect"))
    finally:
        assert world.owner.ok("herdr_exec_kill", session_id=session)["killed"]
