import time

from herdr_mcp.workstation.sandbox.availability import sandbox_problem
from tests.bench.clients import HttpClient
from tests.bench.rows import NotRun, Row
from tests.bench.servers import local_client
from tests.bench.timing import interleave
from tests.support.home import Home

FILES, IN_A_FOLDER = 20_000, 10
CREATED = 1000
SETTLING_S = 2.5  # a folder that has just changed is listed again for each command
CREATE = (
    f"mkdir made && cd made && for n in $(seq {CREATED}); do : > $n; done; cd .. && rm -r made && echo done"
)


def measure():
    """What the sandbox adds to a command, on a root of 20,000 files."""
    if problem := sandbox_problem():
        raise NotRun(problem.message)
    files = {f"src/p{n // 500}/m{n // IN_A_FOLDER}/f{n}.py": f"N = {n}\n" for n in range(FILES)}
    # The sandbox looks through ignored files too. Checkpoints don't, and their varying cost would drown ours.
    files[".gitignore"] = "/src/\n"
    with Home() as home:
        root = home.repository(files=files | {".env": "KEY=1\n", ".vscode/tasks.json": "{}\n"})
        runtime = home.start("serve", "--json", f"--root={root}")
        owner = local_client(home, runtime)
        token = home.json("token", "create", "--scope=read", "--scope=sandbox")["token"]
        clients = {"exec": owner, "sandbox": HttpClient(runtime.first_json()["local_mcp_url"], token)}

        def added(measure, command, rounds, limit=None, *, per=1, **options):
            def runner(scope, client):
                def run():
                    result = client.ok("herdr_exec", command=command, timeout_ms=44_000)
                    assert result["output"] == "done\n", result
                    assert bool(result.get("sandboxed")) is (scope == "sandbox"), result
                    return client.seconds

                return run

            timings = interleave(
                {scope: runner(scope, one) for scope, one in clients.items()}, rounds, **options
            )
            return Row(
                measure, (timings["sandbox"].p50_ms - timings["exec"].p50_ms) / per, " ms", limit, timings
            )

        time.sleep(SETTLING_S)
        for _ in range(3):  # the first of any command starts the keeper and takes the first checkpoint
            owner.ok("herdr_exec", command="true", timeout_ms=44_000)
        yield added("Added to a connector's first command", "echo done", 1, warm_up=0)
        yield added("Added to a command", "echo done", 40, 30)
        yield added("Added to each file that a command creates", CREATE, 3, per=CREATED)
