import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from tests.bench.corpus import FILE, FOLDER, make_repository, sources
from tests.bench.rows import Row
from tests.bench.servers import local_client, reader
from tests.bench.timing import Timing
from tests.support.home import Home

WATCHED_S = 4
FLOOD_BYTES = 200_000_000


def measure():
    """Other calls' p99 beside a slow search, a runaway regex and a flooding command."""
    with Home() as home:
        root = make_repository(home, sources() | {"runaway/a.txt": "a" * 25 + "!\n"})
        runtime = home.start("serve", "--json", "--root", root)

        def slow_search(client):
            pattern = r"(\w+)\s+\1\s+\1\s+\1\b"  # rg has no back-references
            assert client.ok("herdr_fs_grep", root=str(root), pattern=pattern, regex=True)["files_searched"]

        def runaway_regex(client):
            found = client.ok("herdr_fs_grep", root=str(root / "runaway"), pattern="^(a+)+(?=$)", regex=True)
            assert found["matches"] == []

        def flood(client):
            done = client.ok("herdr_exec", command=f"yes | head -c {FLOOD_BYTES}")
            assert done["exit_code"] == 0 and done["truncated"]

        with local_client(home, runtime) as client, local_client(home, runtime) as other:
            calls = _quick_calls(client, root)
            for what, nuisance in (
                ("a slow search", slow_search),
                ("a runaway regex", runaway_regex),
                ("a flooding command", flood),
            ):
                timings = _beside(lambda nuisance=nuisance: nuisance(other), calls)
                worst = max(timing.p99_ms for timing in timings.values())
                yield Row(f"Other calls' p99 beside {what}", worst, " ms", 50, timings)


def _quick_calls(client, root):
    numbers = itertools.count()

    def list_folder():
        assert client.ok("herdr_fs_list", path=str(root / FOLDER))["entries"]
        return client.seconds

    def write():
        content = f"{next(numbers)}\n"
        client.ok("herdr_fs_write", path=str(root / "note.txt"), content=content, overwrite=True)
        assert (root / "note.txt").read_text() == content
        return client.seconds

    def run():
        assert client.ok("herdr_exec", command="echo here")["output"] == "here\n"
        return client.seconds

    return {"read": reader(client, root / FILE), "list": list_folder, "write": write, "run": run}


def _beside(nuisance, calls):
    done, seconds = Event(), {name: [] for name in calls}

    def keep_at_it():
        while not done.is_set():
            nuisance()

    for call in calls.values():
        call()
    with ThreadPoolExecutor(1) as pool:
        running, end = pool.submit(keep_at_it), time.monotonic() + WATCHED_S
        try:
            while time.monotonic() < end:
                for name, call in calls.items():
                    seconds[name].append(call())
        finally:
            done.set()
        running.result()
    return {name: Timing.of(taken) for name, taken in seconds.items()}
