"""A disk that is really full: a small tmpfs, in a mount namespace that ends with the process."""

import errno
import json
import os
import shutil
import subprocess
import sys
from collections import Counter

from tests.bench.rows import NotRun, Row
from tests.bench.servers import local_client
from tests.support.home import CHECKOUT, Home

OWN_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]
PAGE = 4096
ROOM_PAGES = range(64)  # from none to enough, so that each step of a change is the one to fail
FILLER = "a line that stays as it is\n" * 400


def measure():
    """Changes with little or no room for the file, the journal, the undo history and the audit log."""
    if not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, "true"], capture_output=True).returncode:
        raise NotRun("it needs Linux, and leave to make a mount namespace")
    command = [*OWN_MOUNTS, sys.executable, "-m", __name__]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    outcomes, faults = json.loads(done.stdout)
    note = "; ".join([*(f"{code}: {count}" for code, count in outcomes.items()), *faults[:5]])
    yield Row(
        f"Of {len(ROOM_PAGES)} edits on a full disk, lost or misreported", len(faults), "", 0, note=note
    )


def _fill(path, pages_left):
    with path.open("wb", buffering=0) as ballast:
        try:
            while True:
                ballast.write(bytes(256 * PAGE))
        except OSError as error:
            assert error.errno == errno.ENOSPC
        ballast.truncate(max(ballast.tell() - pages_left * PAGE, 0))


def _edit_with_ever_more_room(home):
    root = home.repository(files={"notes.txt": f"{FILLER}END\n"})
    file, ballast = root / "notes.txt", home.path / "ballast"
    runtime = home.start("serve", "--json", "--root", root)
    outcomes, faults, changes = Counter(), [], []
    with local_client(home, runtime) as client:
        for pages in ROOM_PAGES:
            before = file.read_text()
            after = before.replace("END", f"{pages} END")
            edit = {"path": str(file), "old_string": "END", "new_string": f"{pages} END"}
            edit["idempotency_key"] = f"edit{pages}"
            _fill(ballast, pages)
            answer = client.call("herdr_fs_edit", **edit)
            outcomes[answer.get("code", "ok")] += 1
            if file.read_text() != (after if answer["ok"] else before):
                faults.append(f"with {pages} pages, the file belies {answer.get('code', 'ok')}")
            if sorted(os.listdir(root)) != [".git", "notes.txt"]:
                faults.append(f"with {pages} pages, something was left behind: {os.listdir(root)}")
            assert client.ok("herdr_fs_read", path=str(file), end_line=500)["content"] == file.read_text()
            ballast.unlink()
            again = client.call("herdr_fs_edit", **edit)
            if not again["ok"] or file.read_text() != after:
                faults.append(f"with {pages} pages, {answer.get('code', 'ok')} and then {again.get('code')}")
            if change_id := answer.get("change_id") or again.get("change_id"):
                changes.append(change_id)
    runtime.kill()
    with local_client(home, home.start("serve", "--json", "--root", root)) as client:
        for change_id in reversed(changes):
            undone = client.call(
                "herdr_call", method="herdr_mcp.change.undo", params={"change_id": change_id}
            )
            if not undone["ok"]:
                faults.append(f"a change can't be undone: {undone['message']}")
    if file.read_text() != f"{FILLER}END\n":
        faults.append("undoing every change did not bring the first text back")
    assert 0 < outcomes["ok"] < len(ROOM_PAGES), f"the disk was always full, or never: {outcomes}"
    return outcomes, faults


if __name__ == "__main__":
    with Home() as user:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", user.path], check=True)
        try:
            print(json.dumps(_edit_with_ever_more_room(user)))
        finally:
            subprocess.run(["umount", "--lazy", user.path], check=True)
