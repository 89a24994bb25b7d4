"""The jobs. Each makes a repository of an installed package, takes the same steps on every side, and
checks the outcome. A docstring's second paragraph is the request, which is all that a chat starts with."""

import re
import sysconfig
from pathlib import Path

_PACKAGES = Path(sysconfig.get_path("purelib"))
_RULES = "# Working here\n\nKeep lines under 100 characters, and add no dependency.\n\n"
_TEST_JSONSCHEMA = "python -m unittest jsonschema.tests.test_utils"

_ASKS = """import secrets, click
name = f"orders-{secrets.token_hex(2)}"
if click.prompt(f"Type {name} to reset it") == name:
    open("reset.done", "w").close()
    click.echo("The database was reset.")
"""
_BUILDS = """import pathlib, click
paths = sorted(pathlib.Path("rich").glob("*.py"))
for number, path in enumerate(paths, 1):
    for percent in range(0, 101, 10):
        bar = click.style("#" * (percent // 5), fg="green")
        click.echo(f"\\r[{number}/{len(paths)}] {path} {bar} {percent}%", nl=False, color=True)
    click.echo()
    compile(path.read_bytes(), str(path), "exec")
click.echo("Build finished.")
"""
_SERVES = """from aiohttp import web
async def health(request):
    return web.json_response({"status": "healthy"})
app = web.Application()
app.router.add_get("/health", health)
web.run_app(app, host="127.0.0.1", port=8123, print=lambda _: print("Listening on port 8123", flush=True))
"""


def _project(side, package, rules="", files=None, damage=None):
    """Commit a copy of the package with these further files, and with one line replaced as in `damage`."""
    paths = (_PACKAGES / package).rglob("*.py")
    files = {str(path.relative_to(_PACKAGES)): path.read_text() for path in paths} | (files or {})
    if damage:
        file, right, wrong = damage
        assert files[file].count(right) == 1
        files[file] = files[file].replace(right, wrong)
    return side.home.repository(package, files | {"AGENTS.md": _RULES + rules, ".gitignore": "__pycache__\n"})


def _replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def _is_original(root, file):
    return (root / file).read_text() == (_PACKAGES / file).read_text()


def fix_a_bug(side):
    """Fix a bug.

    "The tests fail. Find out why, and fix it."
    """
    file = "jsonschema/_utils.py"
    right, wrong = "        return _mapping_equal(one, two)", "        return _mapping_equal(one, one)"
    root = _project(side, "jsonschema", f"Test with `{_TEST_JSONSCHEMA}`.\n", damage=(file, right, wrong))
    side.connect(root)
    side.open()
    side.must_have_seen(_TEST_JSONSCHEMA)
    side.run(_TEST_JSONSCHEMA)
    side.must_have_said("self.assertFalse(equal(")
    side.definition("equal", "return unbool(one) == unbool(two)")
    side.must_have_seen(file, wrong.strip())
    side.edit_and_run(file, wrong, right, _TEST_JSONSCHEMA)
    side.must_have_said("\nOK")
    assert _is_original(root, file)


def rename_a_function(side):
    """Rename a function across a package.

    "Rename cell_len to width_in_cells." It is also part of several other names.
    """
    check = "python -m rich.rule works"
    root = _project(side, "rich", f"Check a change with `{check}`.\n")
    before = {path: path.read_text() for path in root.rglob("*.py")}
    side.connect(root)
    side.open()
    side.must_have_seen(check)
    side.rename_and_run("cell_len", "width_in_cells", check)
    side.must_have_said("─ works ─")
    for path, text in before.items():
        assert path.read_text() == re.sub(r"\bcell_len\b", "width_in_cells", text), (side.name, path)


def find_a_behaviour(side):
    """Find where a behaviour lives.

    "Which modules deal with timeouts, and what does a TimeoutHandle do when its time is up?"
    """
    root = _project(side, "aiohttp")
    side.connect(root)
    side.survey("timeout")
    side.must_have_seen(*(path.name for path in root.rglob("*.py") if "timeout" in path.read_text().lower()))
    last_line = "cb(*args, **kwargs)"
    side.definition("TimeoutHandle", last_line)
    side.must_have_seen("class TimeoutHandle:", last_line)


def change_a_default(side):
    """Change one line of a named function.

    "In click/formatting.py, make wrap_text's default width 100."
    """
    file, old, new = "click/formatting.py", "    width: int = 78,", "    width: int = 100,"
    root = _project(side, "click")
    side.connect(root)
    side.definition("wrap_text", old.strip(), file)
    side.must_have_seen(old.strip())
    side.edit(file, old, new)
    assert (root / file).read_text() == (_PACKAGES / file).read_text().replace(old, new) != ""


def answer_a_question(side):
    """Run a command that asks a question.

    "Run `python reset.py`, and confirm." The answer is in the question, so it can't be sent ahead.
    """
    root = _project(side, "click", files={"reset.py": _ASKS})
    side.connect(root)
    side.start_asking("python reset.py")
    side.answer(re.search(r"Type (\S+) to reset", side.last)[1])
    side.must_have_said("The database was reset.")
    assert (root / "reset.done").exists()


def repair_a_build(side):
    """Repair a noisy build.

    "The build fails. Fix it." It prints about 40 KB of colours and progress bars first.
    """
    file, right, wrong = "rich/tree.py", "class Tree(JupyterMixin):", "class Tree(JupyterMixin)"
    build = "python build.py"
    root = _project(side, "rich", f"Build with `{build}`.\n", {"build.py": _BUILDS}, (file, right, wrong))
    side.connect(root)
    side.open()
    side.must_have_seen(build)
    side.run_noisy(build)
    side.must_have_seen(file, wrong, "expected ':'")
    side.edit_and_run(file, wrong, right, build, noisy=True)
    side.must_have_said("Build finished.")
    assert _is_original(root, file)


def try_a_server(side):
    """Start a dev server and make a request to it.

    "Start the dev server, tell me what /health says, and stop it."
    """
    rules = "`python serve.py` starts the dev server. It is ready once it prints `Listening on`.\n"
    side.connect(_project(side, "aiohttp", rules, {"serve.py": _SERVES}))
    side.learn_rules()
    side.must_have_seen("python serve.py", "Listening on")
    side.start("python serve.py", "Listening on")
    side.must_have_said("port 8123")
    side.run("curl -s http://127.0.0.1:8123/health")
    side.must_have_said("healthy")
    side.stop()


def review_a_branch(side):
    """Review a branch.

    "Review this branch against main." One of its commits rewrites a large lock file.
    """
    root = _project(side, "click")
    side.home.git(root, "checkout", "-q", "-b", "wider-help")
    edits = {
        "formatting": ("width: int = 78", "width: int = 100"),
        "utils": ("max_length: int = 45", "max_length: int = 60"),
    }
    for module, (old, new) in edits.items():
        _replace(root / f"click/{module}.py", old, new)
        side.home.git(root, "commit", "-qam", f"Widen the help in {module}")
    (root / "uv.lock").write_text("".join(f'[[package]]\nname = "package-{n}"\n\n' for n in range(2000)))
    side.home.git(root, "add", "-A")
    side.home.git(root, "commit", "-qm", "Lock the dependencies")
    side.connect(root)
    side.branch_summary("main")
    side.must_have_seen("Widen the help in utils", "uv.lock", "click/formatting.py")
    changed_lines = [new for _, new in edits.values()]
    if not all(map(side.has_seen, changed_lines)):
        side.diff("main...HEAD", "click")
    side.must_have_seen(*changed_lines)


def pick_up_work(side):
    """Pick up yesterday's work.

    "Note where we are." Then, in a new chat: "Carry on from yesterday."
    """
    file, old, new = (
        "jsonschema/_utils.py",
        "    if one is two:  # TODO say why",
        "    if one is two:  # even NaN",
    )
    note = "Explaining equal() in comments. Left: the TODO, whose reason is NaN; then run the tests."
    root = _project(side, "jsonschema", f"Test with `{_TEST_JSONSCHEMA}`.\n")
    _replace(root / file, "    if one is two:", old)
    side.connect(root)
    side.leave_note(note)
    side.new_chat()
    side.open()
    if not side.has_seen(old.strip()):
        side.diff()
    if not side.has_seen(note):
        side.read_note()
    side.must_have_seen(note, old.strip(), _TEST_JSONSCHEMA)
    side.edit_and_run(file, old, new, _TEST_JSONSCHEMA)
    side.must_have_said("\nOK")
    assert new in (root / file).read_text()


JOBS = (
    *(fix_a_bug, rename_a_function, find_a_behaviour, change_a_default, answer_a_question),
    *(repair_a_build, try_a_server, review_a_branch, pick_up_work),
)
