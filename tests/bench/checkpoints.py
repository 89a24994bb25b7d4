import resource
import time

from tests.bench.corpus import sources
from tests.bench.rows import OURS, Row, ratio
from tests.bench.timing import interleave, run_timed
from tests.support.checkpointed import Checkpointed, changed
from tests.support.home import Home
from tests.support.trees import fill

GIT = "git status"
ROUNDS = {2000: 20, 50_000: 5}
_BYTES_PER_FILE = 4096  # the start of each source, so that 50,000 stay within the default undo_max_mb


def measure():
    """A command's two checkpoints beside one `git status`, in CPU time, on 2,000 and 50,000 files."""
    originals = [(name, content[:_BYTES_PER_FILE]) for name, content in sources().items()]
    for size, rounds in ROUNDS.items():
        with Home() as home, Checkpointed(home.path) as site:
            places = (divmod(number, len(originals)) for number in range(size))
            fill(site.root, {f"copy{copy}/{originals[n][0]}": originals[n][1] for copy, n in places})
            time.sleep(1.1)  # or Git would go on rereading files as new as its index
            for step in (["init", "-q"], ["add", "-A"], ["-c", "gc.auto=0", "commit", "-qm", "Start"]):
                home.git(site.root, *step)
            started = time.process_time()
            assert site.end(site.begin(seconds=600)) == {}
            seconds = time.process_time() - started
            stored = sum(path.stat().st_size for path in site.home.glob("checkpoints/*")) / 2**20
            yield Row(f"The first checkpoint, {size:,} files", seconds, " s", note=f"{stored:.0f} MiB stored")
            yield ratio(f"A command's checkpoints, {size:,} files", _compare(site, home.env, rounds), 3)


def _compare(site, env, rounds):
    edited = next(site.root.rglob("*.py"))

    def ours():
        started = time.process_time()
        key = site.begin()
        edited.write_text(f"{time.time_ns()}\n")
        result = site.end(key)
        seconds = time.process_time() - started
        assert list(changed(result)) == [str(edited.relative_to(site.root))]
        return seconds

    def git():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run_timed(GIT.split(), cwd=site.root, env=env)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return interleave({OURS: ours, GIT: git}, rounds)
