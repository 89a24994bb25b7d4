"""How a capable user does each step with each peer's tools."""

import json
import re
from dataclasses import replace
from itertools import groupby

from tests.bench import peers
from tests.bench.jobs.side import START_MS, TAIL_BYTES, Side
from tests.support.home import until


class GitByShell(Side):
    """For a server with commands and no tool for this in Git."""

    def open(self):
        self.learn_rules()
        self.run("git status --short --branch")

    def branch_summary(self, base):
        self.run(f"git log --oneline --stat {base}..HEAD")

    def diff(self, ref=None, path=None):
        self.run(" ".join(filter(None, ("git diff", ref, path))))

    def run_noisy(self, command):
        self.run(command)


class Filesystem(Side):
    """It can't search content or run a command."""

    name = "server-filesystem"
    lacks = ("open", "learn_rules", "survey", "start_asking", "branch_summary", "leave_note")

    def command(self):
        return [*peers.FILESYSTEM, self.root]

    def definition(self, name, last_line, file=None):
        self.call("read_text_file", path=f"{self.root}/{file}")

    def edit(self, file, old, new):
        self.call("edit_file", path=f"{self.root}/{file}", edits=[{"oldText": old, "newText": new}])


class CodingTools(GitByShell):
    name = "coding-tools-mcp"

    def command(self):
        # With less, its policy keeps commands from loopback and from a Python outside the workspace.
        return [*peers.CODING_TOOLS, "--stdio", "--workspace", self.root, "--permission-mode", "dangerous"]

    def tool(self, name, /, **arguments):
        self.call(name, **arguments)
        return self.result["structuredContent"]

    def learn_rules(self):
        """It puts AGENTS.md in its instructions, which costs no call."""

    def open(self):
        self.tool("git_status")

    def survey(self, word):
        self._lines = self.tool("search_text", query=word)["matches"]

    def definition(self, name, last_line, file=None):
        known = [match for match in vars(self).get("_lines", ()) if f"class {name}:" in match["preview"]]
        query = {"query": rf"(def|class) {name}\b", "regex": True, "path": file or "."}
        match, *_ = known or self.tool("search_text", **query, context_lines=5)["matches"]
        if not self.has_seen(last_line):
            self.tool("read_file", path=match["path"], start_line=match["line"], max_lines=80)

    def _patch(self, body):
        self.tool("apply_patch", patch=f"*** Begin Patch\n{body}*** End Patch")

    def edit(self, file, old, new):
        self._patch(f"*** Update File: {file}\n@@\n-{old}\n+{new}\n")

    def rename(self, old, new):
        found = self.tool(
            "search_text", query=rf"\b{old}\b", regex=True, case_sensitive=True, context_lines=1
        )
        patch = ""
        for file, matches in groupby(found["matches"], lambda match: match["path"]):
            patch += f"*** Update File: {file}\n"
            lines = {}
            for match in matches:  # its patches find their place by context, not by number
                around = [*match["before"], match["preview"], *match["after"]]
                lines |= dict(enumerate(around, match["line"] - len(match["before"])))
            for number, line in lines.items():
                renamed = re.sub(rf"\b{old}\b", new, line)
                patch += "@@\n" * (number - 1 not in lines)
                patch += f" {line}\n" if renamed == line else f"-{line}\n+{renamed}\n"
        self._patch(patch)

    def run(self, command):
        self.tool("exec_command", cmd=command, yield_time_ms=30_000)

    def run_noisy(self, command):
        self.tool("exec_command", cmd=command, yield_time_ms=30_000, max_output_bytes=TAIL_BYTES)

    def start(self, command, ready):
        self._id = self.tool("exec_command", cmd=command, yield_time_ms=START_MS)["command_id"]

    def stop(self):
        self.tool("kill_command", command_id=self._id)

    def start_asking(self, command):
        self._id = self.tool("exec_command", cmd=command, tty=True, yield_time_ms=START_MS)["command_id"]

    def answer(self, line):
        self.tool("write_stdin", command_id=self._id, chars=f"{line}\n")

    def diff(self, ref=None, path=None):
        super().diff(ref, path) if ref else self.tool("git_diff")

    def leave_note(self, text):
        self._patch(f"*** Add File: NOTES.md\n+{text}\n")


class DesktopCommander(GitByShell):
    name = "Desktop Commander"

    def command(self):
        return [*peers.DESKTOP_COMMANDER, "--no-onboarding"]

    def learn_rules(self):
        listing = self.call("list_directory", path=str(self.root), depth=1)
        names = [name for name in ("AGENTS.md", "NOTES.md") if name in listing]
        self.call("read_multiple_files", paths=[f"{self.root}/{name}" for name in names])

    def _search(self, pattern, **more):
        """Start a search and fetch its results. Waiting costs nothing, so that load can't add calls."""
        before = self.cost
        more = {"searchType": "content", "contextLines": 0, "ignoreCase": False} | more
        started = self.call("start_search", path=str(self.root), pattern=pattern, **more)
        wanted = {"sessionId": re.search(r"session: (\S+)", started)[1], "length": 10_000}
        until(lambda: "COMPLETED" in str(self.client.result("get_more_search_results", **wanted)))
        self.cost = before
        found = re.findall(r"📄 (\S+):(\d+) - (.*)", self.call("get_more_search_results", **wanted))
        if len(found) > 10:  # with up to ten, a quick computer's first answer has them all
            self.cost = replace(self.cost, calls=self.cost.calls + 1)
        return found

    def survey(self, word):
        self._search(word, ignoreCase=True)

    def definition(self, name, last_line, file=None):
        if file:
            self.call("read_file", path=f"{self.root}/{file}")
            return
        (path, line, _), *_ = self._search(rf"(def|class) {name}\b")
        self.call("read_file", path=path, offset=int(line) - 1, length=80)

    def edit(self, file, old, new, count=1):
        path = f"{self.root}/{file}"
        self.call("edit_block", file_path=path, old_string=old, new_string=new, expected_replacements=count)

    def rename(self, old, new):
        self._search(old)
        for path in sorted(self.root.rglob("*.py")):
            # It has no whole-word replace, so each call takes the spelling that safely covers the most.
            while around := re.findall(rf"(\W){old}(\W)", text := path.read_text()):
                file, whole = path.relative_to(self.root), rf"\b{old}\b"
                self.must_have_seen(str(file))
                spellings = {
                    f"{a}{old}{b}" for before, after in around for a in ("", before) for b in ("", after)
                }
                others = re.sub(whole, "", text)
                best = max(sorted(each for each in spellings if each not in others), key=text.count)
                self.edit(file, best, best.replace(old, new), text.count(best))

    def _start(self, command, timeout_ms):
        self._pid = int(
            re.search(r"PID (\d+)", self.call("start_process", command=command, timeout_ms=timeout_ms))[1]
        )

    def run(self, command):
        self._start(command, 30_000)

    def start(self, command, ready=None):
        self._start(command, START_MS)

    start_asking = start

    def stop(self):
        self.call("force_terminate", pid=self._pid)

    def answer(self, line):
        self.call("interact_with_process", pid=self._pid, input=line)

    def leave_note(self, text):
        self.call("write_file", path=f"{self.root}/NOTES.md", content=text)


class Serena(GitByShell):
    """Its REPL could run a whole program in one call. That is the long shell line, so it gets one step."""

    name = "Serena"
    lacks = ("start", "start_asking")  # a command has no input, and must end before the call does

    def command(self):
        settings = {
            "projects": [],
            "agent_interface": "REPL",
            "web_dashboard": False,
            "project_serena_folder_location": str(self.home.path / "serena-project"),
            "ls_specific_settings": {"python": {"ls_path": str(peers.PYRIGHT)}},
        }
        (self.home.path / ".serena").mkdir()
        (self.home.path / ".serena/serena_config.yml").write_text(json.dumps(settings))
        return [*peers.SERENA, "start-mcp-server", "--project", self.root, "--context", "chatgpt"]

    def new_chat(self):
        super().new_chat()
        self._session = None

    def _do(self, operation, *arguments, **more):
        if self._session is None:  # each call needs the id that comes with its manual
            self._session = re.search(r"session id is `(\w+)`", self.call("initial_instructions"))[1]
        return self.call(
            "serena_repl", session=self._session, code=f"s.{operation}(*{arguments!r}, **{more!r})"
        )

    def learn_rules(self):
        self._do("fs.list_dir", ".", recursive=False)
        self._do("fs.read_file", "AGENTS.md")

    def survey(self, word):
        self._do("fs.search_for_pattern", f"(?i){word}", max_answer_chars=TAIL_BYTES)

    def definition(self, name, last_line, file=None):
        self._do("lsp.find_symbol", name, relative_path=file or "", include_body=True)

    def edit(self, file, old, new):
        self._do("edit.replace_content", file, old, new, "literal")

    def rename(self, old, new):
        self._do("edit.replace_in_files", rf"\b{old}\b", new, "regex")

    def run(self, command):
        self._do("shell.execute_shell_command", command)

    def leave_note(self, text):
        self._do("mem.write_memory", "next-step", text)

    def read_note(self):
        self.must_have_seen("next-step")
        self._do("mem.read_memory", "next-step")
