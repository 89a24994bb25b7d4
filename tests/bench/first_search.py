import os
import resource
import shutil
import subprocess
import time
from pathlib import Path

import psutil

from tests.bench.corpus import sources
from tests.bench.rows import OURS, NotRun, ratio
from tests.bench.servers import local_client
from tests.bench.timing import cpu_seconds, interleave
from tests.support.home import Home
from tests.support.trees import fill

RG = "rg --sort path"
MAX_FILE_BYTES = 16_384  # with larger ones, 200,000 files take rg itself most of our time limit
ROUNDS = {20_000: 11, 200_000: 3}
SEARCHES = {"a word": ("getaddrinfo", False), "a regex with no fixed text": (r"[A-Z]{12}[0-9]{4}[a-z]", True)}


def measure():
    """The first search, by a process that has only just started, on 20,000 and 200,000 files."""
    if not shutil.which("rg"):
        raise NotRun("it needs rg")
    with Home() as home:
        originals = fill(home.path / "originals", sources())
        root = home.repository(files={".gitignore": "*.pyc\n__pycache__/\n/build\n.venv\n*.egg-info\n"})
        runtime = home.start("serve", "--json", "--root", root)
        files = sorted(
            path for path in originals.rglob("*") if path.is_file() and path.stat().st_size < MAX_FILE_BYTES
        )
        linked = 0
        with local_client(home, runtime) as client:
            for size, rounds in ROUNDS.items():
                for number in range(linked, size):  # hard links, so that it all stays in the page cache
                    copy, index = divmod(number, len(files))
                    link = Path(root, f"copy{copy:02}", files[index].relative_to(originals))
                    link.parent.mkdir(parents=True, exist_ok=True)
                    os.link(files[index], link)
                linked = size
                for what, search in SEARCHES.items():
                    timings, note = _compare(client, runtime.pid, root, home.env, rounds, *search)
                    row = ratio(f"The first search for {what}, {size:,} files", timings, 1.5)
                    row.note = note
                    yield row


def _compare(client, pid, root, env, rounds, pattern, regex):
    found, cpu = {}, dict.fromkeys((OURS, RG), 0.0)

    def ours():
        before = cpu_seconds(pid)
        result = client.ok(
            "herdr_fs_grep", root=str(root), pattern=pattern, regex=regex, max_matches=1000, max_bytes=2**20
        )
        assert not result["truncated"], result.get("hint")
        found[OURS] = [(match["file"], match["line"]) for match in result["matches"]]
        workers = [each for each in psutil.Process(pid).children() if "search.worker" in str(each.cmdline())]
        for worker in workers:  # so that the next search is a first one too
            worker.kill()
        psutil.wait_procs(workers)
        cpu[OURS] += cpu_seconds(pid) - before
        return client.seconds

    def rg():
        command = [*RG.split(), "-n", *["-F"] * (not regex), pattern, "./"]
        before, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        lines = subprocess.run(command, cwd=root, env=env, capture_output=True).stdout.splitlines()
        seconds = time.perf_counter() - started
        cpu[RG] += sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        found[RG] = [(line.split(b":")[0][2:].decode(), int(line.split(b":")[1])) for line in lines]
        return seconds

    subprocess.run(["rg", "--files"], cwd=root, env=env, capture_output=True)  # warms the folders for both
    timings = interleave({OURS: ours, RG: rg}, rounds, warm_up=0)
    assert found[OURS] == found[RG], "the matches differ"
    return timings, f"{len(found[RG])} matches; {cpu[OURS] / cpu[RG]:.2f}× its CPU time"
