import itertools
import os
import shutil
import time
from contextlib import ExitStack
from functools import partial

from tests.bench import peers
from tests.bench.clients import StdioClient
from tests.bench.corpus import FILE, FOLDER, first_lines, make_repository, sources
from tests.bench.rows import OURS, NotRun, ratio
from tests.bench.timing import interleave, run_timed
from tests.support.home import Home

SEARCHES = {
    "a word": ("getaddrinfo", False),
    "a common phrase": ("def close(", False),
    "a regex": (r"class \w+Timeout\w*\(", True),
}
FLUSHES = "our two flushes alone"
EDITED_LINES = 400
SPAWN = "sh -c true"


def measure():
    """One warm read, list, search, edit and command, beside two peers. These have no targets."""
    if not (shutil.which("rg") and shutil.which("npm")):
        raise NotRun("it needs rg and npm")
    peers.install_peers()
    files = sources()
    module = files[FILE].decode().splitlines(keepends=True)[:EDITED_LINES]
    edited = "".join([*module[: EDITED_LINES // 2], "REVISION = 0\n", *module[EDITED_LINES // 2 :]])
    kinds = (peers.Ours, peers.Filesystem, peers.CodingTools)
    files |= {f"edited/{kind.name}.py": edited for kind in kinds}
    with Home(**peers.NO_TELEMETRY) as home, ExitStack() as stack:
        root = make_repository(home, files)
        contenders = [kind(stack.enter_context(client), root) for kind, client in _on_stdio(home, root)]
        yield from _compare(contenders, root, home.env)


def _on_stdio(home, root):
    yield peers.Ours, StdioClient([*home.program, "serve", "--stdio", "--root", root], home.env)
    yield peers.Filesystem, StdioClient([*peers.FILESYSTEM, root], home.env)
    yield peers.CodingTools, StdioClient([*peers.CODING_TOOLS, "--stdio", "--workspace", root], home.env)


def _compare(contenders, root, env):
    def doing(job, expected, *arguments):
        def once(contender):
            answer = getattr(contender, job)(*arguments)
            answer = sorted(answer) if isinstance(answer, list) else answer
            assert answer == expected, f"{contender.name} answered {job} with {answer!r:.500}"
            return contender.client.seconds

        return {each.name: partial(once, each) for each in contenders if hasattr(each, job)}

    reads = doing("read", first_lines(root / FILE), FILE)
    yield ratio("Read 200 lines", interleave(reads, 200))

    names = sorted(os.listdir(root / FOLDER))
    yield ratio(f"List {len(names)} entries", interleave(doing("list", names, FOLDER), 100))

    for what, (pattern, regex) in SEARCHES.items():
        rg = partial(run_timed, ["rg", "-n", *["-F"] * (not regex), pattern], cwd=root, env=env)
        found = sorted((line.split(":")[0], int(line.split(":")[1])) for line in rg()[1].splitlines())
        searches = doing("search", found, pattern, regex)
        rivals, searches["rg"] = searches.keys() - {OURS}, lambda rg=rg: rg()[0]
        measure = f"Search for {what} ({len(found)} matches)"
        yield ratio(measure, interleave(searches, 10, warm_up=2), to=rivals)

    edits = {each.name: _editor(each, f"edited/{each.name}.py") for each in contenders}
    timings = interleave(edits | {FLUSHES: partial(_flushes, root / "edited")}, 100)
    yield ratio("A further edit", timings, to=edits.keys() - {OURS})

    runs = doing("run", 0, "true") | {SPAWN: lambda: run_timed(["/bin/sh", "-c", "true"], env=env)[0]}
    yield ratio("Run `true`", interleave(runs, 30), to=[SPAWN])


def _editor(contender, path):
    original, revisions = (contender.root / path).read_text(), itertools.count()

    def edit():
        revision = next(revisions)
        new = f"REVISION = {revision + 1}"
        contender.edit(path, f"REVISION = {revision}", new)
        assert (contender.root / path).read_text() == original.replace("REVISION = 0", new), contender.name
        return contender.client.seconds

    return edit


def _flushes(folder):
    """What an edit that survives a power cut must wait for: a journal entry, then the file's new content."""
    content, entry = bytes(15_000), bytes(16_000)
    with open(os.open(folder / "journal", os.O_WRONLY | os.O_CREAT), "wb", buffering=0) as journal:
        started = time.perf_counter()
        journal.write(entry)
        getattr(os, "fdatasync", os.fsync)(journal)
        with (folder / "staged").open("wb", buffering=0) as staged:
            staged.write(content)
            os.fsync(staged)
        os.replace(folder / "staged", folder / "flushed")
        return time.perf_counter() - started
