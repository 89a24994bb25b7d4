"""Starting our own servers, each with a client."""

from herdr_mcp.core.settings import Settings
from herdr_mcp.core.tokens import owner_token
from tests.bench.clients import HttpClient
from tests.bench.corpus import first_lines


def local_client(home, process):
    """For a `serve --json` or an `up --json`."""
    url = process.first_json()["local_mcp_url"]
    return HttpClient(url, owner_token(Settings(home=home.config)))


def serve(home, *roots):
    return local_client(home, home.start("serve", "--json", *(f"--root={root}" for root in roots)))


def reader(client, path):
    """A contender that reads a file's first 200 lines."""
    expected = first_lines(path)

    def read():
        assert client.ok("herdr_fs_read", path=str(path))["content"] == expected
        return client.seconds

    return read


def open_panes(home, herdr, count, repositories=10):
    """A workspace for each repository, with an idle agent in its first pane. Returns the repositories."""
    source = "".join(f"print('This is line {number} of the module')\n" for number in range(400))
    roots = [home.repository(f"repository{number}", {"main.py": source}) for number in range(repositories)]
    for root in roots:
        first = herdr.open_pane(root, shell=False)
        for _ in range(count // repositories - 1):
            herdr.open_pane(root, workspace_id=first["workspace_id"], shell=False)
        herdr.report(first["pane_id"], "idle")
    return roots


def inspector(client, panes):
    def inspect():
        seen = client.ok("herdr_inspect")
        assert (len(seen["panes"]), len(seen["roots"])) == (panes, 10), seen
        return client.seconds

    return inspect
