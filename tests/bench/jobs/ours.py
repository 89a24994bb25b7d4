"""How a capable user does each step with the first release's tools, and with today's."""

import json
import re
import subprocess
import sys
from itertools import groupby

from tests.bench.jobs.side import START_MS, TAIL_BYTES, Side
from tests.bench.peers import FOLDER
from tests.bench.rows import NotRun
from tests.support.home import CHECKOUT

RELEASE = "17a414e"
TAIL_LINES = 15
_UNPACKED = FOLDER / f"release-{RELEASE}"


def unpack_release():
    if not (_UNPACKED / "herdr_mcp").exists():
        archive = subprocess.run(["git", "archive", RELEASE, "herdr_mcp"], cwd=CHECKOUT, capture_output=True)
        if archive.returncode:
            raise NotRun(f"it needs the commit {RELEASE} in this checkout's history")
        _UNPACKED.mkdir(exist_ok=True)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=_UNPACKED, check=True)


class Release(Side):
    name = "the release"
    folder = _UNPACKED
    lacks = ("start_asking",)

    def command(self):
        return [
            "env",
            "HERDR_MCP_PORT=0",
            sys.executable,
            "-m",
            "herdr_mcp",
            "serve",
            "--stdio",
            "--root",
            self.root,
        ]

    def tool(self, name, /, **arguments):
        return json.loads(self.call(f"herdr_{name}", **arguments))

    def search(self, pattern, **more):
        matches, offset = [], 0
        while offset is not None:
            page = self.tool("fs_grep", root=".", pattern=pattern, max_matches=1000, offset=offset, **more)
            matches, offset = matches + page["matches"], page.get("next_offset")
        return matches

    def learn_rules(self):
        names = [entry["name"] for entry in self.tool("fs_list", path=".")["entries"]]
        self.tool("fs_read", reads=[{"path": name} for name in names if name in ("AGENTS.md", "NOTES.md")])

    def open(self):
        self.learn_rules()
        self.tool("git", root=".", action="status")

    def survey(self, word):
        self._lines = self.search(word, case_insensitive=True)

    def definition(self, name, last_line, file=None):
        known = [match for match in vars(self).get("_lines", ()) if f"class {name}:" in match["content"]]
        match, *_ = known or self.search(rf"(def|class) {name}\b", regex=True, context=20, glob=file)
        if not self.has_seen(last_line):
            self.tool("fs_read", path=match["file"], start_line=match["line"], end_line=match["line"] + 80)

    def edit(self, file, old, new):
        self.tool("fs_edit", path=file, old_string=old, new_string=new, confirm_dirty=True)

    def rename(self, old, new):
        patch = ""
        for file, matches in groupby(self.search(rf"\b{old}\b", regex=True), lambda match: match["file"]):
            patch += f"--- a/{file}\n+++ b/{file}\n"
            for match in matches:
                renamed = re.sub(rf"\b{old}\b", new, match["content"])
                patch += f"@@ -{match['line']} +{match['line']} @@\n-{match['content']}\n+{renamed}\n"
        self.tool("fs_patch", root=".", patch=patch)

    def run(self, command):
        self.tool("exec", command=command)

    def run_noisy(self, command):
        self.tool("exec", command=command, max_output_bytes=TAIL_BYTES)

    def start(self, command, ready):
        self._session = self.tool("exec", command=command, timeout_ms=START_MS)["session_id"]

    def stop(self):
        self.tool("exec_kill", session_id=self._session)

    def branch_summary(self, base):
        self.run(f"git log --oneline --stat {base}..HEAD")

    def diff(self, ref=None, path=None):
        self.tool("git", root=".", action="diff", ref=ref, path=path)

    def leave_note(self, text):
        self.tool("fs_write", path="NOTES.md", content=text)


class Today(Release):
    name = "herdr-mcp"
    folder = CHECKOUT
    lacks = ()

    def open(self):
        self.tool("inspect", project=".")

    learn_rules = open

    def survey(self, word):
        self.tool("fs_grep", root=".", pattern=word, case_insensitive=True, output="files")

    def definition(self, name, last_line, file=None):
        self.tool("fs_read", path=file or ".", symbol=name)

    def edit_and_run(self, file, old, new, command, *, noisy=False):
        edit = {"path": file, "old_string": old, "new_string": new, "confirm_dirty": True}
        self.tool("exec", command=command, edit=edit, tail_lines=TAIL_LINES if noisy else None)

    def rename_and_run(self, old, new, command):
        edit = {"path": ".", "old_string": old, "new_string": new, "replace_all": True, "whole_word": True}
        self.tool("exec", command=command, edit=edit)

    def run_noisy(self, command):
        self.tool("exec", command=command, tail_lines=TAIL_LINES)

    def start(self, command, ready):
        self._session = self.tool("exec", command=command, until_text=ready)["session_id"]

    def start_asking(self, command):
        self._session = self.tool("exec", command=command, tty=True, timeout_ms=START_MS)["session_id"]

    def answer(self, line):
        self.tool("exec", session_id=self._session, input=f"{line}\n")

    def branch_summary(self, base):
        self.tool("git", root=".", action="review", ref=base)

    def leave_note(self, text):
        self.tool("call", method="herdr_mcp.note.write", params=json.dumps({"text": text}))
