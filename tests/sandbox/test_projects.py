"""A connector with `read`, `write` and `sandbox` does whole jobs through the edge."""

import io
import json
import shutil
import socket
import sys
import tarfile
import urllib.request
import zipfile
from types import SimpleNamespace

import pytest

from herdr_mcp.contract import frames
from herdr_mcp.core.runtime_client import runtime_socket
from tests.sandbox.decoys import SCOPES, web_server
from tests.support.chain import Workstation, connect
from tests.support.edges import start_edge
from tests.support.home import PATIENCE, Home, free_port, missing, until

WHEEL = "greeting-1.0-py3-none-any.whl"
PYTHON_PROJECT = {
    ".gitignore": ".venv/\n__pycache__/\n",
    "requirements.txt": "greeting==1.0\n",
    "app.py": "import http.server, sys, greeting\n\ndef page():\n    return greeting.WORD + ' wrold'\n\n"
    "class Handler(http.server.BaseHTTPRequestHandler):\n    def do_GET(self):\n"
    "        self.send_response(200); self.end_headers(); self.wfile.write(page().encode())\n\n"
    "if __name__ == '__main__':\n"
    "    server = http.server.HTTPServer(('127.0.0.1', int(sys.argv[1])), Handler)\n"
    "    print('listening', flush=True); server.serve_forever()\n",
    "test_app.py": "import unittest, app\n\nclass Page(unittest.TestCase):\n    def test_page(self):\n"
    "        self.assertEqual(app.page(), 'hello world')\n",
}
NODE_PROJECT = {
    ".gitignore": "node_modules/\n",
    "package.json": json.dumps({"scripts": {"test": "node test.js"}, "dependencies": {"greeting": "1.0.0"}}),
    "app.js": "exports.page = () => require('greeting') + ' wrold';\n"
    "if (require.main === module) require('http').createServer((_, r) => r.end(exports.page()))\n"
    "  .listen(process.argv[2], 'localhost', () => console.log('listening'));\n",
    "test.js": "require('assert').equal(require('./app').page(), 'hello world');\n",
}


def wheel():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("greeting/__init__.py", "WORD = open(__path__[0] + '/word.pem').read()\n")
        archive.writestr("greeting/word.pem", "hello")  # as certifi has its cacert.pem
        info = "greeting-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return packed.getvalue()


def tarball():
    packed = io.BytesIO()
    files = {
        "package.json": '{"name": "greeting", "version": "1.0.0"}',
        "index.js": "module.exports = 'hello';",
        ".vscode/settings.json": "{}",  # as many published packages have
    }
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


@pytest.fixture(scope="module")
def chain(working_sandbox):
    pages = {
        "/simple/greeting/": ("text/html", f'<a href="/{WHEEL}">{WHEEL}</a>'.encode()),
        f"/{WHEEL}": ("application/zip", wheel()),
        "/greeting.tgz": ("application/gzip", tarball()),
    }
    with web_server(pages) as registry, start_edge("server") as edge:
        origin = f"http://127.0.0.1:{registry.port}"
        version = {"name": "greeting", "version": "1.0.0", "dist": {"tarball": f"{origin}/greeting.tgz"}}
        pages["/greeting"] = ("application/json", json.dumps({"versions": {"1.0.0": version}}).encode())
        with Home(HERDR_MCP_SANDBOX_HOSTS=f"127.0.0.1:{registry.port}") as home:
            home.env = {name: value for name, value in home.env.items() if "_AUTHOR_" not in name}
            (home.path / ".gitconfig").write_text("[user]\n\tname = The Owner\n\temail = owner@example.com\n")
            home.repository("python", PYTHON_PROJECT)
            home.repository("node", NODE_PROJECT)
            edge.enrol(home)
            Workstation(home, home.path / "code").start()
            yield SimpleNamespace(home=home, edge=edge, mcp=connect(edge, scopes=SCOPES), registry=origin)


def do_the_job(chain, name, *, install, test, source, serve):
    root, mcp = chain.home.path / "code" / name, chain.mcp

    def run(command, exit_code=0):
        result = mcp.call("herdr_exec", command=command, project_root=str(root), timeout_ms=44_000)
        if result.get("code") == "exec_timeout":  # on a busy machine
            result = mcp.call(
                "herdr_exec_read", session_id=result["session_id"], until_exit=True, wait_ms=44_000
            )
        assert result["ok"] and result["sandboxed"] and result["exit_code"] == exit_code, result
        return result.get("output") or result.get("text", "")

    assert "warn" not in run(install).lower()
    assert "wrold" in run(test, exit_code=1)
    assert mcp.call("herdr_fs_edit", path=str(root / source), old_string="wrold", new_string="world")["ok"]
    run(test)

    port = free_port()
    server = mcp.call("herdr_exec_start", root=str(root), command=f"{serve} {port}", until_text="listening")
    try:
        assert server["matched"] and server["running"], server
        fetch = f"import urllib.request as u; print(u.urlopen('http://localhost:{port}/').read().decode())"
        assert run(f'{sys.executable} -c "{fetch}"') == "hello world\n"
        with urllib.request.urlopen(f"http://localhost:{port}/") as as_the_owners_browser:
            assert as_the_owners_browser.read() == b"hello world"
    finally:
        assert mcp.call("herdr_exec_kill", session_id=server["session_id"])["killed"]

    run("git switch -qc fix && git add -A && git commit -qm 'Fix the greeting'")
    assert chain.home.git(root, "log", "-1", "--format=%an: %s") == "The Owner: Fix the greeting\n"
    assert chain.home.git(root, "status", "--short") == ""


def test_a_python_project(chain):
    pip = f"{sys.executable} -m pip --python .venv/bin/python install -q --disable-pip-version-check"
    install = f"{sys.executable} -m venv --without-pip .venv"
    install += f" && {pip} -i {chain.registry}/simple -r requirements.txt"
    python = ".venv/bin/python"
    do_the_job(
        chain,
        "python",
        install=install,
        test=f"{python} -B -m unittest",
        source="app.py",
        serve=f"{python} app.py",
    )


def test_a_node_project(chain):
    if not shutil.which("npm"):
        missing("npm")
    npm = "npm --no-update-notifier"
    install = f"{npm} install --no-audit --no-fund --registry {chain.registry}"
    do_the_job(chain, "node", install=install, test=f"{npm} test", source="app.js", serve="node app.js")
    assert not (chain.home.path / ".npm").exists()
    cached = chain.mcp.call("herdr_exec", command="ls ~/.npm", project_root=str(chain.home.path / "code"))
    assert "_cacache" in cached["output"]


def is_running(chain, started):
    return started["session_id"] in str(chain.home.json("command", "list"))


def test_a_connector_keeps_no_shell_in_a_root_that_it_has_lost(chain):
    kept, lost = (chain.home.path / "code" / name for name in ("python", "node"))
    shell = chain.mcp.call(
        "herdr_exec", command="echo ready; sh", root=str(kept), tty=True, until_text="ready"
    )
    typing = {"session_id": shell["session_id"], "until_text": "42"}
    chain.mcp.call("herdr_exec", input=f"touch {lost}/early; echo $((6*7))\n", **typing)
    (connector,) = chain.home.json("connector", "list")["connectors"]
    chain.home.run("connector", "edit", connector["connector_id"], "--root", kept)
    try:
        late = chain.mcp.call("herdr_exec", input=f"touch {lost}/late\n", **typing)
        assert late["code"] in ("outside_managed_roots", "input_not_taken")  # before or after its end
        until(lambda: not is_running(chain, shell), "the shell to end")
        assert (lost / "early").exists() and not (lost / "late").exists()
        assert chain.mcp.call("herdr_exec", command="true", root=str(kept))["exit_code"] == 0
    finally:
        chain.home.run("connector", "edit", connector["connector_id"], "--all-roots")


def test_an_edit_ends_a_connectors_commands_only_if_it_takes_their_scope(chain):
    root = str(chain.home.path / "code/python")
    shell = chain.mcp.call("herdr_exec", command="echo ready; sh", root=root, tty=True, until_text="ready")
    (connector,) = chain.home.json("connector", "list")["connectors"]

    def edit(*scopes):
        chain.home.run("connector", "edit", connector["connector_id"], *(f"--scope={one}" for one in scopes))

    try:
        edit(*SCOPES, "agents")
        typing = {"session_id": shell["session_id"], "input": "echo $((6*7))\n", "until_text": "42"}
        assert chain.mcp.call("herdr_exec", **typing)["matched"] and is_running(chain, shell)
        edit("read")
        until(lambda: not is_running(chain, shell), "the shell to end")
    finally:
        edit(*SCOPES)


def tell_runtime(chain, news):
    """Send a frame as the Link does, and a call after it, whose answer shows that it was heard."""
    with socket.socket(socket.AF_UNIX) as private:
        private.settimeout(PATIENCE)
        private.connect(str(runtime_socket(chain.home.config)))
        for frame in (news, frames.encode("call", "{}", id="1", tool="herdr_inspect")):
            private.sendall(len(frame.encode()).to_bytes(4) + frame.encode())
        assert private.recv(1)


def test_a_command_that_an_edit_overtook_on_its_way_is_ended_too(chain):
    kept, lost = (str(chain.home.path / "code" / name) for name in ("python", "node"))
    (connector,) = chain.home.json("connector", "list")["connectors"]
    narrowed = {"id": connector["connector_id"], "name": "edited", "scopes": list(SCOPES), "roots": [kept]}
    # Only the runtime hears of the edit, so the next call still carries the earlier limits.
    tell_runtime(chain, frames.encode("revoked", json.dumps([narrowed]), connectors=[]))
    try:
        chain.mcp.call("herdr_exec_start", command="sleep 600", root=lost)
        until(lambda: "sleep 600" not in str(chain.home.json("command", "list")), "the command to end")
    finally:
        chain.home.run("connector", "edit", connector["connector_id"], "--all-roots")


def test_a_command_that_a_revocation_overtook_on_its_way_is_ended_too(chain):
    def connector_ids():
        return {one["connector_id"] for one in chain.home.json("connector", "list")["connectors"]}

    others, mcp = connector_ids(), connect(chain.edge, scopes=SCOPES)
    (revoked,) = connector_ids() - others
    tell_runtime(chain, frames.encode("revoked", connectors=[revoked]))
    try:
        started = mcp.call("herdr_exec_start", command="sleep 601", root=str(chain.home.path / "code/node"))
        assert started["sandboxed"]
        until(lambda: "sleep 601" not in str(chain.home.json("command", "list")), "the command to end")
    finally:
        chain.home.run("connector", "revoke", revoked)
