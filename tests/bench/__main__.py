import argparse
import io
import json
import os
import platform
import signal
import sys
import time
import traceback
from contextlib import redirect_stderr, suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from tests.bench import (
    agents,
    chain,
    checkpoints,
    first_search,
    forwarder,
    free_plan,
    full_disk,
    growth,
    idle,
    jobs,
    load,
    neighbours,
    relay,
    sandbox,
    tools,
)
from tests.bench.rows import NotRun
from tests.support.home import REAL_HERDR

DEFAULT = {
    "tools": tools.measure,
    "search": first_search.measure,
    "sandbox": sandbox.measure,
    "checkpoints": checkpoints.measure,
    "chain": chain.measure,
    "idle": idle.measure,
    "relay": relay.measure,
    "free-plan": free_plan.measure,
    "inbox": agents.measure_inbox,
    "wake": agents.measure_wake,
    "neighbours": neighbours.measure,
}
ON_REQUEST = {
    "jobs": jobs.measure,
    "forwarder": forwarder.measure,
    "growth": growth.measure,
    "full-disk": full_disk.measure,
    "load-server": load.measure_server,
    "load-worker": load.measure_worker,
}
SECTIONS = DEFAULT | ON_REQUEST
GROUPS = {"load": ["load-server", "load-worker"], "all": list(SECTIONS)}


def read_arguments():
    listed = [
        f"  {name:<12}{'*' if name in DEFAULT else ' '} {run.__doc__}" for name, run in SECTIONS.items()
    ]
    groups = [f"  {'load':<14}Both load sections.", f"  {'all':<14}Every section."]
    parser = argparse.ArgumentParser(
        prog="bin/bench",
        description="Exits with 1 if an answer is wrong or a target is missed.",
        epilog="\n".join(["sections (* by default):", *listed, *groups, "\nExample: bin/bench tools chain"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    parser.add_argument("--json", action="store_true", help="print one JSON object at the end")
    arguments = parser.parse_args()
    names = [name for given in arguments.sections or DEFAULT for name in GROUPS.get(given, [given])]
    if unknown := [name for name in names if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]}; choose from {', '.join([*SECTIONS, *GROUPS])}")
    return list(dict.fromkeys(names)), arguments.json


def describe_machine():
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t: ")
    return {
        "processor": processor,
        "cores": os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": platform.system(),
        "python": platform.python_version(),
        "herdr": "real" if REAL_HERDR else "stand-in",
    }


def run_section(name, show):
    section = {"name": name, "load_average": round(os.getloadavg()[0], 2), "rows": []}
    show(f"\n{name} (load average {section['load_average']})")
    started, logs = time.monotonic(), io.StringIO()
    try:
        with redirect_stderr(logs):
            for row in SECTIONS[name]():
                section["rows"].append(row.to_json())
                show(row.to_text())
    except (NotRun, pytest.skip.Exception) as reason:
        section["not_run"] = str(reason)
        show(f"  not run: {reason}")
    except Exception as error:
        section["failure"] = f"{type(error).__name__}: {error}"[:1000]
        print(logs.getvalue()[-20_000:], traceback.format_exc(), sep="\n", file=sys.stderr)
        show(f"  FAILED  {section['failure']}")
    return section | {"seconds": round(time.monotonic() - started)}


def main():
    names, as_json = read_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too

    show = partial(print, file=sys.stderr if as_json else sys.stdout, flush=True)
    machine = describe_machine()
    show(", ".join(f"{name}: {value}" for name, value in machine.items()))
    sections = [run_section(name, show) for name in names]
    verdicts = [row["met"] for section in sections for row in section["rows"] if row["met"] is not None]
    summary = {
        "met": verdicts.count(True),
        "missed": verdicts.count(False),
        "failed": sum("failure" in section for section in sections),
        "not_run": sum("not_run" in section for section in sections),
        "seconds": sum(section["seconds"] for section in sections),
    }
    show("\n" + ", ".join(f"{name.replace('_', ' ')}: {count}" for name, count in summary.items()))
    if as_json:
        print(json.dumps({"machine": machine, "sections": sections, **summary}, indent=2))
    return int(bool(summary["missed"] or summary["failed"]))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
