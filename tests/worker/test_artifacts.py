"""The artifact relay on both hosts, and importing from it."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from herdr_mcp.edge import artifacts
from herdr_mcp.edge_server.host import FolderBlobs
from tests.support.edges import KINDS, start_edge
from tests.support.home import Home
from tests.support.memory_edge import MINUTE, MemoryEdge
from tests.support.runtime import ServedRuntime

BINARY = b"<script>\0\xff\r\n" * 100


def upload(edge, token, data=BINARY):
    headers = {"content-type": "text/html"} | ({"authorization": f"Bearer {token}"} if token else {})
    return edge.request("POST", "/artifacts", headers, data)


@pytest.mark.parametrize("kind", KINDS)
def test_an_upload_needs_the_write_scope_and_gives_an_address_that_needs_nothing(kind, home):
    with start_edge(kind, artifacts=True) as edge:
        token, largest = edge.token(), bytes(range(256)) * (artifacts.MAX_BYTES // 256)
        assert upload(edge, None).status == 401
        assert upload(edge, edge.token(scopes=["read"])).status == 403
        assert upload(edge, token, largest + b"!").refusal == (413, "artifact_too_large")
        for data in (b"", BINARY, largest):
            receipt = upload(edge, token, data).expect(201)
            fetched = edge.send("GET", receipt["url"])
            assert (fetched.status, hashlib.sha256(fetched.body).hexdigest()) == (200, receipt["sha256"])
            assert (fetched.body == data, fetched.headers["content-type"]) == (
                True,
                "application/octet-stream",
            )
        assert edge.send("GET", receipt["url"] + "x").refusal == (404, "artifact_not_found")
        assert receipt["url"][-30:] not in edge.log + "".join(edge.stored())

        edge.enrol(home)
        root = home.repository()
        (home.path / "logo.png").write_bytes(BINARY)
        url = home.run("artifact", "upload", "logo.png").stdout.strip()
        home.start("serve", "--root", root, "--json").first_json()
        assert home.json("artifact", "import", url, "art/logo.png", cwd=root)["created"]
        assert (root / "art/logo.png").read_bytes() == BINARY
        refused = home.run("artifact", "import", f"{edge.origin}/health", "health", cwd=root, check=False)
        assert (refused.returncode, "not a public address" in refused.stderr) == (1, True)


@pytest.fixture
def edge():
    with MemoryEdge() as started:
        yield started


def test_the_relay_is_off_unless_asked_for(edge):
    assert upload(edge, edge.token()).refusal == (404, "artifacts_off")


def test_an_artifact_lasts_fifteen_minutes_and_is_then_deleted(edge, tmp_path):
    edge.host.blobs = FolderBlobs(tmp_path)
    url = upload(edge, edge.token()).expect(201)["url"]
    edge.wait(15 * MINUTE - 1)
    edge.wake()
    assert edge.send("GET", url).body == BINARY
    edge.wait(1)
    assert edge.send("GET", url).status == 404
    assert (list(tmp_path.iterdir()), edge.count("artifacts")) == ([], 0)


def test_one_uploader_cannot_fill_the_relay_nor_all_of_them_the_disk(edge, tmp_path):
    edge.host.blobs = FolderBlobs(tmp_path)
    *tokens, last = (edge.token() for _ in range(artifacts.MAX_HELD // artifacts.MAX_PER_UPLOADER + 1))
    for token in tokens:
        for _ in range(artifacts.MAX_PER_UPLOADER):
            upload(edge, token).expect(201)
        assert upload(edge, token).refusal == (429, "too_many_artifacts")
    edge.wait(int(upload(edge, last).headers["retry-after"]) * 1000)
    upload(edge, last).expect(201)
    assert len(list(tmp_path.iterdir())) == 1


def test_an_upload_that_cannot_be_stored_says_so(edge, tmp_path):
    (tmp_path / "file").touch()
    edge.host.blobs = FolderBlobs(tmp_path / "file/folder")
    assert upload(edge, edge.token()).refusal == (503, "artifact_not_stored")


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response({"/moved": 302, "/gone": 404, "/broken": 503}.get(self.path, 200))
        self.send_header("Location", "/file")
        self.end_headers()
        self.wfile.write(b"x" * (artifacts.MAX_BYTES + 1) if self.path == "/huge" else BINARY)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def workstation():
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server, Home() as home:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        root, server.asked = home.repository(), []
        env = {"HERDR_MCP_OUTBOUND_ALLOW": f"127.0.0.1:{server.server_port}"}
        with ServedRuntime(home, root, env=env) as runtime:
            runtime.root, runtime.files = root, server
            yield runtime
        server.shutdown()


def fetch(workstation, page, path, *, client=None, host="127.0.0.1", **params):
    params |= {"url": f"http://{host}:{workstation.files.server_port}{page}", "path": path}
    return (client or workstation.mcp).call("herdr_call", method="herdr_mcp.artifact.import", params=params)


def test_an_import_passes_the_file_gates_and_can_be_undone(workstation):
    readme = workstation.root / "README.md"
    readme.write_text("mine")
    assert not fetch(workstation, "/file", "README.md")["ok"]
    assert (
        fetch(workstation, "/file", "README.md", overwrite=True)["code"] == "file_dirty_confirmation_required"
    )
    digest = hashlib.sha256(BINARY).hexdigest()
    done = fetch(workstation, "/file", "README.md", overwrite=True, confirm_dirty=True, sha256=digest)[
        "result"
    ]
    assert (readme.read_bytes(), done["sha256"]) == (BINARY, digest)
    workstation.mcp.method("herdr_mcp.change.undo", change_id=done["change_id"])
    assert readme.read_text() == "mine"


def test_a_refused_import_makes_no_request(workstation):
    workstation.files.asked.clear()
    reader = workstation.limited_client(["read"])
    assert fetch(workstation, "/file", ".env")["code"] == "secret_path_denied"
    assert fetch(workstation, "/file", "../outside")["code"] == "outside_managed_roots"
    assert fetch(workstation, "/file", "new", client=reader)["code"] == "insufficient_scope"
    assert fetch(workstation, "/file", "new", host="localhost")["code"] == "url_not_allowed"
    assert workstation.files.asked == []


@pytest.mark.parametrize(
    ("page", "code", "retryable"),
    [
        ("/moved", "artifact_unavailable", False),
        ("/broken", "artifact_unavailable", True),
        ("/gone", "artifact_not_found", False),
        ("/huge", "artifact_too_large", False),
        ("/file", "artifact_mismatch", False),
    ],
)
def test_a_failed_download_writes_nothing(workstation, page, code, retryable):
    answer = fetch(workstation, page, "new", sha256="0" * 64)
    assert (answer["code"], answer["retryable"]) == (code, retryable)
    assert not (workstation.root / "new").exists()
