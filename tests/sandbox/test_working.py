"""What must go on working inside the sandbox, and what a caller is told when something doesn't."""

import os
import shutil
import socket
import sys
import urllib.request
from types import SimpleNamespace

import psutil
import pytest

from herdr_mcp.core.settings import Settings
from herdr_mcp.ops.services.purging import refuse_more_than_ours
from tests.commands.helpers import alive, finished, wait_for
from tests.sandbox.decoys import DECOY, SCOPES, python, talking_socket, web_server
from tests.support.home import Home, free_port, until
from tests.support.runtime import ServedRuntime

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the manual lists what differs on macOS")
FETCH = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())"
SERVE = python(
    "import http.server as h, sys; "
    "s = h.HTTPServer(('127.0.0.1', int(sys.argv[1])), h.SimpleHTTPRequestHandler); "
    "print('listening', flush=True); s.serve_forever()"
)


@pytest.fixture(scope="module")
def box(working_sandbox):
    with Home(GIVEN="yes", WITHHELD="no") as home, web_server({"/": ("text/plain", b"listed")}) as listed:
        root = home.repository(files={"a.txt": "a\n", "fixtures/test.key": DECOY, ".vscode/tasks.json": "{}"})
        (root / ".env").write_text(DECOY)
        main, linked = home.repository("main"), home.path / "code/linked"
        home.git(main, "worktree", "add", "-q", linked)
        bare = home.path / "code/bare.git"
        home.git(main, "clone", "-q", "--bare", main, bare)
        for name in ("served", "beside"):
            home.git(bare, "worktree", "add", "-q", name)
        for folder in ("data", "out", ".pyenv/bin"):
            (home.path / folder).mkdir(parents=True)
            (home.path / folder / "file").write_text(f"{folder}\n")
        env = {
            "HERDR_MCP_SANDBOX_ENV": "GIVEN",
            "HERDR_MCP_SANDBOX_READ": str(home.path / "data"),
            "HERDR_MCP_SANDBOX_WRITE": f"{home.path}/out,{home.path}/out/later",
            "HERDR_MCP_SANDBOX_HOSTS": f"localhost:{listed.port}",
        }
        with ServedRuntime(home, root, linked, bare / "served", env=env) as runtime:
            token = home.json("token", "create", *(f"--scope={scope}" for scope in SCOPES))["token"]
            box = SimpleNamespace(
                home=home, root=root, main=main, linked=linked, runtime=runtime, listed=listed
            )
            box.token, box.mcp = token, runtime.client(token)
            yield box


def run(box, command, folder=None, **arguments):
    return box.mcp.ok("herdr_exec", command=command, project_root=str(folder or box.root), **arguments)


def output(box, command, folder=None, **arguments):
    result = run(box, command, folder, **arguments)
    assert result["exit_code"] == 0 and result["sandboxed"], result
    return result["output"]


ORDINARY = {
    "the umask applies": ("umask 027; : > f; mkdir d; ls -ld d f | cut -c-10", "drwxr-x---\n-rw-r-----\n"),
    "appending and truncating": ("echo a > f; echo b > f; echo c >> f; cat f", "b\nc\n"),
    "exclusive creation": ("set -C; : > f; (: > f) 2>/dev/null || echo kept", "kept\n"),
    "moving and linking": ("mkdir -p a/b; echo x > a/b/f; mv a c; ln -s c/b l; ln l/f h; cat h", "x\n"),
    "writing through a symlink": ("ln -s target l; echo x > l; cat target", "x\n"),
    "standard streams by name": (
        "echo o > /dev/stdout; echo n > /dev/null; echo p | tee /dev/fd/3 3>&1 >/dev/null",
        "o\np\n",
    ),
    "a named pipe": ("mkfifo p; echo x > p & cat p", "x\n"),
    "modes": (": > f; chmod 640 f; cp -a f g; install -m 700 g h; stat -c %a g h", "640\n700\n"),
    "running what it built": ("for n in 1 2 3; do cp /bin/echo e$n && ./e$n $n; done", "1\n2\n3\n"),
    "names that aren't UTF-8": (r"echo x > $'caf\xe9'; cat caf*", "x\n"),
    "a program that ends with its parent": ("exec setpriv --pdeathsig KILL sh -c 'sleep 0.1; echo x'", "x\n"),
    "errors as they are": ("mkdir no/such 2>&1 | grep -c 'No such'; mkdir . 2>&1 | grep -c exists", "1\n1\n"),
    "temporary files, pools and terminals": (
        python(
            "import multiprocessing as m, os, tempfile; tempfile.TemporaryFile().write(b'x'); os.openpty(); "
            "print(m.get_context('forkserver').Pool(1).map(abs, [-1]))"
        ),
        "[1]\n",
    ),
}


@on_linux
@pytest.mark.parametrize("case", ORDINARY)
def test_ordinary_work(box, case):
    command, expected = ORDINARY[case]
    (folder := box.root / "scratch").mkdir()
    try:
        assert output(box, command, folder) == expected
    finally:
        shutil.rmtree(folder)


def test_the_settings_add_folders_variables_and_ports(box):
    home = box.home.path
    assert (
        output(box, f"cat {home}/data/file ~/.pyenv/bin/file; echo $GIVEN $WITHHELD")
        == "data\n.pyenv/bin\nyes\n"
    )
    assert run(box, f"echo x > {home}/out/new; echo x > {home}/data/new")["exit_code"] == 1
    assert (home / "out/new").exists() and not (home / "data/new").exists()
    assert output(box, f"{python(FETCH)} http://localhost:{box.listed.port}/") == "listed\n"


def test_a_listed_folder_cannot_be_bent_to_another(box):
    home = box.home.path
    output(box, f"ln -s {home}/data {home}/out/later")
    assert run(box, f"echo x > {home}/data/new")["exit_code"] == 1
    (home / "out/later").unlink()


def test_the_private_folders_last_and_are_one_connectors_own(box):
    output(box, "echo cached > ~/cache; echo kept > $TMPDIR/kept")
    assert output(box, "cat ~/cache $TMPDIR/kept") == "cached\nkept\n"
    other = box.runtime.limited_client(SCOPES)
    seen = other.ok("herdr_exec", command="cat ~/cache $TMPDIR/kept", project_root=str(box.root))
    assert seen["output"].count("No such file") == 2


def test_a_commit_neither_adds_nor_empties_a_hidden_file(box):
    assert output(box, "git status --short") == ""
    output(box, "echo b >> a.txt && git stash -q && git stash pop -q && git add -A && git commit -qm Change")
    assert box.home.git(box.root, "show", "--format=", "--name-only") == "a.txt\n"
    assert box.home.git(box.root, "status", "--short") == "?? .env\n"
    assert (box.root / "fixtures/test.key").read_text() == DECOY


@on_linux
def test_a_hard_reset_gets_past_a_hidden_file_as_the_hint_says(box):
    box.home.git(box.root, "status")  # Git now remembers the real file's dates
    assert "run git status" in run(box, "git reset -q --hard")["hint"]
    output(box, "git status && git reset -q --hard")
    assert (box.root / "fixtures/test.key").read_text() == DECOY


def test_uninstalling_knows_the_sandboxs_folder(box):
    output(box, "true")
    refuse_more_than_ours(Settings(home=box.home.config))


def test_branches_and_a_root_that_is_a_linked_worktree(box):
    assert "error" not in output(box, "git branch x && git branch -m x y && git branch -d y")
    output(box, "echo x > new && git add new && git commit -qm Linked", box.linked)
    assert box.home.git(box.main, "log", "-1", "--format=%s", "linked") == "Linked\n"
    for path in (f"{box.main}/.git/hooks/new", f"{box.main}/.git/config", ".git", f"{box.main}/README.md"):
        assert run(box, f"echo x >> {path}", box.linked)["exit_code"] == 1, path


def test_a_worktree_inside_a_bare_repository_does_not_bring_its_neighbours(box):
    served = box.home.path / "code/bare.git/served"
    output(box, "git commit -q --allow-empty -m Served", served)
    assert run(box, "cat ../beside/README.md", served)["exit_code"] == 1


@on_linux
def test_new_worktrees_and_repositories(box):
    output(box, "git worktree add -q tree && cd tree && git commit -q --allow-empty -m InTree", box.linked)
    assert box.home.git(box.linked / "tree", "log", "-1", "--format=%s") == "InTree\n"
    output(
        box,
        "git init -q new && cd new && git remote add origin https://git.invalid/x && ln -s a b && git add b",
    )
    assert box.home.git(box.root / "new", "ls-files", "-s").startswith("120000")
    shutil.rmtree(box.root / "new")
    output(box, "git worktree remove tree", box.linked)


def test_a_secret_is_hidden_again_when_the_owner_replaces_it_or_adds_one(box):
    output(box, "true")
    for name in (".env", "fixtures/later.pem"):
        (box.root / "draft").write_text(DECOY)
        os.replace(box.root / "draft", box.root / name)
        assert DECOY not in run(box, f"cat {name}")["output"]
    (box.root / "fixtures/later.pem").unlink()


def test_input_terminals_steps_and_exit_codes(box):
    assert output(box, "tr a b", stdin="aa\n") == "bb\n"
    asking = python("import getpass; print('got', getpass.getpass('word? '))")
    session = run(box, asking, tty=True, until_text="word?")["session_id"]
    assert (
        "got hi" in box.mcp.ok("herdr_exec", session_id=session, input="hi\n", until_text="got hi")["output"]
    )
    session = run(box, "echo ready; sleep 600", tty=True, until_text="ready")["session_id"]
    box.mcp.ok("herdr_exec", session_id=session, input="\x03")
    assert finished(box.mcp, session)["exit_code"] == 130
    steps = [{"program": "echo", "args": ["one"]}, {"program": "no-such-program"}]
    result = box.mcp.ok("herdr_exec", steps=steps, project_root=str(box.root))
    assert result["exit_code"] != 0 and result["failed_step"] == 2 and result["output"].startswith("one\n")
    assert run(box, "kill -9 $$")["signal"] == 9


def process_with(argument):
    def found():
        return [one for one in psutil.process_iter(["cmdline"]) if argument in (one.info["cmdline"] or ())]

    return until(found, "the process to start")[0]


def test_killing_ends_a_process_that_has_detached(box):
    marker = str(600 + os.getpid() / 1e7)
    detach = python(
        f"import os; os.fork() or (os.setsid(), os.execve('/bin/sleep', ['sleep', '{marker}'], {{}}))"
    )
    session = run(box, detach)["session_id"]
    daemon = process_with(marker)
    assert box.mcp.ok("herdr_exec_kill", session_id=session)["killed"]
    assert not alive(daemon)


def test_killing_the_newest_command_spares_the_others(box):
    older, newest = (run(box, "echo ready; sleep 600", until_text="ready")["session_id"] for _ in range(2))
    assert box.mcp.ok("herdr_exec_kill", session_id=newest)["killed"]
    assert box.mcp.ok("herdr_exec_kill", session_id=older)["killed"]


def test_a_command_has_the_runtimes_umask_and_no_file_of_ours(box):
    show = python(
        "import os; print(os.umask(0), [n for n in range(3, 256) if os.path.exists(f'/dev/fd/{n}')])"
    )
    assert output(box, show) == box.runtime.mcp.ok("herdr_exec", command=show, root=str(box.root))["output"]


@on_linux
def test_revoking_ends_a_daemon_that_no_session_knows_of(box):
    made = box.home.json("token", "create", *(f"--scope={scope}" for scope in SCOPES))
    marker = str(800 + os.getpid() / 1e7)
    command = f"exec >/dev/null 2>&1; setsid sleep {marker} &"
    box.runtime.client(made["token"]).ok("herdr_exec", command=command, root=str(box.root))
    daemon = process_with(marker)
    box.home.run("token", "revoke", made["token_id"])
    until(lambda: not alive(daemon), "the daemon to end")


@on_linux
def test_a_pause_ends_a_daemon_that_no_session_knows_of(box):
    marker = str(700 + os.getpid() / 1e7)
    assert "session_id" not in run(box, f"exec >/dev/null 2>&1; setsid sleep {marker} &")
    daemon = process_with(marker)
    box.home.run("pause")
    until(lambda: not alive(daemon), "the daemon to end")
    box.home.run("resume")
    assert output(box, "echo again") == "again\n"


@on_linux
def test_git_outside_shows_no_file_through_a_folder_that_is_being_swapped(box):
    (box.home.path / "diary").mkdir()
    for number in range(40):
        (box.home.path / f"diary/{number}").write_text(DECOY)
    output(box, "mkdir d && for n in $(seq 0 39); do echo old > d/$n; done && git add d && git commit -qm d")
    swap = python(
        "import ctypes, os, time\nfor n in range(40): open(f'd/{n}', 'w').write('changed')\n"
        f"os.symlink('{box.home.path}/diary', 'link'); print('swapping', flush=True)\n"
        "while True: ctypes.CDLL(None).renameat2(-100, b'd', -100, b'link', 2); time.sleep(0.002)"
    )
    session = run(box, swap, until_text="swapping")["session_id"]
    diff = {"root": str(box.root), "action": "diff", "path": "."}
    try:
        until(lambda: DECOY in str(box.runtime.mcp.call("herdr_git", **diff)), "the race to be won")
        assert all(DECOY not in str(box.mcp.call("herdr_git", **diff)) for _ in range(5))
    finally:
        box.mcp.ok("herdr_exec_kill", session_id=session)
    output(box, "rm -r d link && git commit -qam 'No d'")
    assert box.mcp.call("herdr_git", **diff)["ok"]


def test_a_failure_that_the_sandbox_caused_has_a_hint(box):
    assert "run by themselves" in run(box, "echo x > .vscode/tasks.json")["hint"]
    assert "home folder" in run(box, f"cat {box.home.path}/.netrc")["hint"]
    assert "hint" not in run(box, "cat missing.txt")


def test_a_refused_host_is_reported_and_can_be_approved(box):
    with web_server({"/": ("text/plain", b"approved")}) as site:
        host = f"127.0.0.1:{site.port}"
        command = f"no_proxy= NO_PROXY= {python(FETCH)} http://{host}/"
        refused = run(box, command)
        assert refused["exit_code"] == 1 and refused["blocked_hosts"] == [host] and not site.requests
        (request,) = until(lambda: box.home.json("request", "list")["requests"])
        assert request["host"] == host
        box.home.run("request", "approve", request["id"], "--yes")
        assert output(box, command) == "approved\n"


@on_linux
def test_a_server_does_not_take_a_port_that_the_owner_uses(box):
    with talking_socket(socket.AF_INET, ("127.0.0.1", 0)) as (_, port):
        server = run(box, f"{SERVE} {port}", until_text="listening")
        (forwarded,) = server["ports"]
        assert forwarded["port"] == port and f":{port}/" not in forwarded["owner_url"]
        with urllib.request.urlopen(f"{forwarded['owner_url']}fixtures/test.key") as page:
            assert page.status == 200 and DECOY.encode() not in page.read()
        box.mcp.ok("herdr_exec_kill", session_id=server["session_id"])


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_commands_and_their_network_outlive_the_runtime(box):
    port = free_port()
    server = run(box, f"{SERVE} {port}", until_text="listening")["session_id"]
    later = f"{wait_for('go')}; {python(FETCH)} http://localhost:{box.listed.port}/; rm go; exit 3"
    waiting = box.mcp.ok("herdr_exec_start", root=str(box.root), command=later)["session_id"]
    box.runtime.kill()
    box.runtime.start()
    box.mcp = box.runtime.client(box.token)
    until(lambda: is_listening(port), "the sandbox to have its network back")
    (box.root / "go").touch()
    ended = finished(box.mcp, waiting)
    assert (ended["text"], ended["exit_code"], ended["sandboxed"]) == ("listed\n", 3, True)
    url = f"http://localhost:{port}/.vscode/tasks.json"
    assert output(box, f"{python(FETCH)} {url}") == "{}\n"
    assert box.mcp.ok("herdr_exec_read", session_id=server)["running"]
    with urllib.request.urlopen(url) as page:
        assert page.read() == b"{}"
    assert box.mcp.ok("herdr_exec_kill", session_id=server)["killed"]


@on_linux
def test_it_fails_closed_with_the_fix_and_doctor_says_the_same(home):
    root = home.repository()
    bwrap = home.base / "bin/bwrap"
    bwrap.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
    bwrap.chmod(0o755)
    with ServedRuntime(home, root, home.path) as runtime:
        mcp = runtime.limited_client(SCOPES)
        refused = mcp.call("herdr_exec", command="touch ran", project_root=str(root))
        assert refused["code"] == "sandbox_unavailable" and "bwrap-userns-restrict" in refused["hint"]
        assert refused["hint"] in str(home.json("doctor"))
        in_home = mcp.call("herdr_exec", command="touch ran", project_root=str(home.path))
        assert in_home["code"] == "sandbox_unavailable" and "root add" in in_home["hint"]
        start_up = mcp.call("herdr_fs_write", path=f"{home.path}/.config/autostart/x.desktop", content="x")
        assert start_up["code"] == "protected_path"
    assert not (root / "ran").exists() and not (home.path / "ran").exists()
