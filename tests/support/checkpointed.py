"""A root with a real undo history and real checkpoints, driven with no runtime."""

import itertools
import subprocess
import time

from herdr_mcp.core.settings import Settings
from herdr_mcp.workstation.checkpoints.runs import Checkpoints
from herdr_mcp.workstation.undo.diffs import diff_of
from herdr_mcp.workstation.undo.history import History
from herdr_mcp.workstation.undo.records import Origin, Run
from herdr_mcp.workstation.undo.snapshots import FileSnapshot, take
from herdr_mcp.workstation.undo.steps import FileStep
from herdr_mcp.workstation.undo.timeline import Timeline

GIT = "git -c user.name=Test -c user.email=test@example.com -c init.defaultBranch=main"
COMMIT_ALL = f"{GIT} init -q && git add -A && {GIT} commit -qm Start"


class Checkpointed:
    def __init__(self, base, **settings):
        self.root, self.home = base.resolve() / "root", base.resolve() / "settings"
        self.root.mkdir(parents=True, exist_ok=True)
        self.settings = Settings(home=self.home, **settings)
        self.history = History(self.settings)
        self.checkpoints = Checkpoints(self.settings, self.history)
        self.timeline = Timeline(self.history)
        self._keys = (f"run{number}" for number in itertools.count())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.history.close()

    def shell(self, script):
        """Run a script as the owner would, with no checkpoint."""
        environment = {"PATH": "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin", "HOME": str(self.home)}
        done = subprocess.run(["sh", "-ec", script], cwd=self.root, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def origin(self, who="chat", root=None):
        return Origin(str(root or self.root), "test", who, caller_id=who)

    def begin(self, who="chat", root=None, seconds=60, **fields):
        run = Run(next(self._keys), self.origin(who, root), 0, **fields)
        self.checkpoints.begin(run, time.monotonic() + seconds)
        return run.key

    def end(self, key):
        return self.checkpoints.end(key, 0, None, time.monotonic() + 60)

    def command(self, script, who="chat"):
        key = self.begin(who, text=script)
        self.shell(script)
        return self.end(key)

    def edit(self, name, content, who="chat"):
        """Write a file as a file tool does. None deletes it."""
        path = str(self.root / name)
        before = take(path)
        after = None if content is None else FileSnapshot.of(content, like=before)
        return self.history.apply(self.origin(who), [FileStep(path, before, after)], lambda: None)

    def undo(self, change_id, **options):
        changes = self.history.standing(self.history.whole(change_id))
        return self.history.undo(changes, self.origin("owner"), **options)

    def undo_all(self, **options):
        self.checkpoints.catch_up()
        return self.history.undo(self.history.since(0), self.origin("owner"), chosen="all", **options)

    def diff(self, change_id):
        changes = self.history.whole(change_id)
        return "".join(file.text() for change in changes for file in diff_of(self.history, change))


def changed(result):
    return {file["path"]: file["change"] for file in result.get("changed_files", ())}
