"""Two runtimes side by side, one with ten times as much of something."""

import itertools
import sqlite3
import time
from contextlib import ExitStack, closing

from tests.bench.corpus import FILE, FOLDER, make_repository, sources
from tests.bench.rows import ratio
from tests.bench.servers import inspector, local_client, open_panes, reader, serve
from tests.bench.timing import interleave, run_timed
from tests.support.herdr import herdr_for
from tests.support.home import Home, until

SMALL, LARGE = "the smaller", "ten times as many"
UNRELATED = 1.5  # the limit for a job that needn't look at what grew
PROPORTIONAL = 10
AUDIT_ROWS, JOURNAL_ENTRIES, PANES = 90_000, 20_000, 20


def measure():
    """Ten times the files, panes, audit rows and journal entries."""
    for what, prepare in (("files", _files), ("panes", _panes), ("audit and journal rows", _history)):
        with ExitStack() as stack:
            small, large = (prepare(stack, stack.enter_context(Home()), scale) for scale in (1, 10))
            for job, (contender, rounds, limit) in small.items():
                timings = interleave({SMALL: contender, LARGE: large[job][0]}, rounds)
                yield ratio(f"Ten times the {what}: {job}", timings, limit, of=LARGE)


def _timed(client, tool, check, **arguments):
    def once():
        assert check(answer := client.ok(tool, **arguments)), str(answer)[:500]
        return client.seconds

    return once


def _editor(client, paths):
    def edit():
        path = next(paths)
        before = path.read_text()
        client.ok("herdr_fs_edit", path=str(path), old_string="END", new_string="+END")
        assert path.read_text() == before.replace("END", "+END")
        return client.seconds

    return edit


def _files(stack, home, scale):
    real, untouched = sources(), [f"untouched/{number}.txt" for number in range(40)]
    files = {f"copy{copy}/{name}": data for copy in range(scale) for name, data in real.items()}
    root = make_repository(home, files | dict.fromkeys([*untouched, "edited.txt"], "END\n"))
    client = stack.enter_context(serve(home, root))
    search = _timed(
        client,
        "herdr_fs_grep",
        lambda found: len(found["matches"]) == 40,
        root=str(root),
        pattern="^END$",
        regex=True,
        glob="!edited.txt",
    )
    listing = _timed(client, "herdr_fs_list", lambda found: found["entries"], path=f"copy0/{FOLDER}")
    status = _timed(client, "herdr_git", lambda found: "main" in found["output"], root=".", action="status")
    return {
        "read": (reader(client, root / "copy0" / FILE), 300, UNRELATED),
        "list": (listing, 300, UNRELATED),
        "search": (search, 10, PROPORTIONAL),
        "Git status": (status, 10, PROPORTIONAL),
        # Git reads its whole index to say whether one file has uncommitted changes.
        "first edit": (_editor(client, (root / name for name in untouched)), 30, PROPORTIONAL),
        "further edit": (_editor(client, itertools.repeat(root / "edited.txt")), 100, UNRELATED),
    }


def _panes(stack, home, scale):
    root = open_panes(home, stack.enter_context(herdr_for(home)), PANES * scale)[0]
    client = stack.enter_context(serve(home))
    until(lambda: len(client.ok("herdr_inspect")["panes"]) == PANES * scale, "the panes")
    (root / "edited.txt").write_text("END\n")
    client.ok("herdr_fs_write", path=f"{root}/edited.txt", content="END", overwrite=True, confirm_dirty=True)
    return {
        "read": (reader(client, root / "main.py"), 300, UNRELATED),
        "further edit": (_editor(client, itertools.repeat(root / "edited.txt")), 100, UNRELATED),
        "`herdr_inspect`": (inspector(client, PANES * scale), 300, PROPORTIONAL),
    }


def _history(stack, home, scale):
    root = home.repository(files={"edited.txt": "END\n", "README.md": "# Project\n"})
    arguments = ("serve", "--json", "--root", root)
    first = home.start(*arguments)
    with local_client(home, first) as client:
        client.ok("herdr_fs_write", path="new.txt", content="new\n", idempotency_key="first")
    first.stop()
    _multiply(home.config / "audit.sqlite3", AUDIT_ROWS * scale, id="NULL")
    _multiply(home.config / "journal.sqlite3", JOURNAL_ENTRIES * scale, request_id="request_id || n", key="n")
    client = stack.enter_context(local_client(home, running := home.start(*arguments)))
    status = _timed(
        client,
        "herdr_call",
        lambda answer: answer["result"]["state"] == "finished",
        method="herdr_mcp.request.status",
        params={"idempotency_key": "first"},
    )

    def audit():
        seconds, output = run_timed([*home.program, "audit"], env=home.env)
        assert "herdr_call" in output
        return seconds

    def start():
        running.stop()
        started = time.perf_counter()
        (runtime := home.start(*arguments)).first_json()
        seconds = time.perf_counter() - started
        runtime.stop()
        return seconds

    return {
        "read": (reader(client, root / "README.md"), 300, UNRELATED),
        "further edit": (_editor(client, itertools.repeat(root / "edited.txt")), 100, UNRELATED),
        "a key's status": (status, 100, UNRELATED),
        "`herdr-mcp audit`": (audit, 5, UNRELATED),
        "starting": (start, 5, UNRELATED),
    }


def _multiply(path, count, **differing):
    """Add copies of the first real row of `calls`. `differing` are SQL, in which n is the copy's number."""
    with closing(sqlite3.connect(path)) as database, database:
        columns = [differing.get(row[1], row[1]) for row in database.execute("PRAGMA table_info(calls)")]
        database.execute(
            "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)"
            f" INSERT INTO calls SELECT {', '.join(columns)} FROM (SELECT * FROM calls LIMIT 1), copies",
            (count,),
        )
