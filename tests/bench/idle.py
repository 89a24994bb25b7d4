import time

from tests.bench.clients import HttpClient
from tests.bench.rows import Row, ratio
from tests.bench.servers import inspector, local_client, open_panes, reader
from tests.bench.timing import cpu_seconds, interleave, resident_mib
from tests.support.edges import start_edge
from tests.support.herdr import herdr_for
from tests.support.home import Home, until
from tests.support.link_peers import wait_for_link

PANES = 50
QUIET_S = 5
WATCHED_S = 20


def measure():
    """Memory and CPU at rest, and `herdr_inspect`, with 50 panes in 10 repositories."""
    with start_edge("server") as edge, Home() as home, herdr_for(home) as herdr:
        file = open_panes(home, herdr, PANES)[0] / "main.py"
        edge.enrol(home)
        runtime, link = home.start("serve", "--json"), home.start("link", "run")
        runtime.first_json()
        wait_for_link(home)
        with HttpClient(f"{edge.origin}/mcp", edge.token()) as remote:
            until(lambda: len(remote.call("herdr_inspect").get("panes", ())) == PANES, "the panes")
            interleave({"inspect": inspector(remote, PANES), "read": reader(remote, file)}, 100)
            remote.ok("herdr_fs_edit", path=str(file), old_string="line 399 ", new_string="the end ")
            remote.ok("herdr_exec", command="true", project_root=str(file.parent))
        time.sleep(QUIET_S)
        yield _cpu({"runtime": runtime.pid, "Link": link.pid}, herdr.pid)
        yield Row("Idle runtime, after calls through the edge", resident_mib(runtime.pid), " MiB", 65)
        yield Row("Idle Link", resident_mib(link.pid), " MiB", 45)

        with local_client(home, runtime).initialize() as local:
            yield Row("Runtime once a local MCP client has connected", resident_mib(runtime.pid), " MiB", 65)
            timings = interleave(
                {"herdr_inspect": inspector(local, PANES), "a read": reader(local, file)}, 500
            )
        yield ratio(f"`herdr_inspect` with {PANES} panes", timings, of="herdr_inspect")


def _cpu(ours, herdr_pid):
    watched = ours | {"Herdr itself, not counted": herdr_pid}
    before = {name: cpu_seconds(pid) for name, pid in watched.items()}
    time.sleep(WATCHED_S)
    shares = {name: (cpu_seconds(pid) - before[name]) / WATCHED_S * 100 for name, pid in watched.items()}
    note = "; ".join(f"{name}: {share:.2f}%" for name, share in shares.items())
    return Row(f"Idle CPU with {PANES} panes", sum(map(shares.get, ours)), "% of a core", 1, note=note)
