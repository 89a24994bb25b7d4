"""Each case first shows that plain Git does run the program, so that its silence here means something."""

import os
import subprocess
from contextlib import suppress

import pytest

from herdr_mcp.workstation.git.runner import GitError, Repository

CASES = {
    "fsmonitor": ("core.fsmonitor", "", "status"),
    "clean filter": ("filter.x.clean", "filter=x", "diff"),
    "filter process": ("filter.x.process", "filter=x", "diff"),
    "filter with an odd name": ("filter.A=b.c.clean", "filter=A=b.c", "diff"),
    "textconv": ("diff.x.textconv", "diff=x", "show"),
    "diff driver": ("diff.x.command", "diff=x", "diff"),
    "external diff": ("diff.external", "", "diff"),
}


class Tripwire:
    def __init__(self, folder):
        self.program = folder / "tripwire"
        self._mark = folder / "ran"
        self.program.write_text(f"#!/bin/sh\ntouch {self._mark}\nexit 1\n")
        self.program.chmod(0o755)

    @property
    def ran(self):
        return self._mark.exists()

    def is_tripped_by(self, repo, *args):
        with suppress(subprocess.CalledProcessError):
            repo.git(*args)
        return self.ran


@pytest.fixture
def tripwire(tmp_path):
    return Tripwire(tmp_path)


def read_everything(repo):
    return "".join(repo.output(action) for action in ("status", "diff", "log", "show"))


@pytest.mark.parametrize("in_submodule", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_configured_program_does_not_run(checkout, tripwire, case, in_submodule):
    key, attribute, plain = CASES[case]
    outer = repo = checkout({"a": "1\n", ".gitattributes": f"a {attribute}\n"})
    if in_submodule:
        outer = checkout()
        repo = outer.add_submodule(repo, "lib")
        outer.git("config", "submodule.lib.ignore", "none")
        outer.git("config", "diff.submodule", "diff")
    repo.git("config", key, tripwire.program)
    repo.git("config", "filter.x.required", "true")
    repo.write({"a": "2\n"})
    assert "+2\n" in read_everything(outer)
    assert not tripwire.ran
    assert tripwire.is_tripped_by(repo, plain)


def test_a_filter_from_an_included_file_does_not_run(checkout, tripwire):
    repo = checkout({"a": "1\n", ".gitattributes": "a filter=x\n"})
    repo.git("config", "include.path", "../included.gitconfig")
    repo.write({"a": "2\n", "included.gitconfig": f'[filter "x"]\nclean = {tripwire.program}\n'})
    assert "+2\n" in read_everything(repo)
    assert not tripwire.ran
    assert tripwire.is_tripped_by(repo, "diff")


def test_reading_neither_writes_the_index_nor_runs_its_hook(checkout, tripwire):
    repo = checkout({"a": "1\n"})
    (repo.root / ".git/hooks").mkdir(exist_ok=True)
    (repo.root / ".git/hooks/post-index-change").symlink_to(tripwire.program)
    os.utime(repo.root / "a", (1, 1))
    index = (repo.root / ".git/index").read_bytes()
    read_everything(repo)
    assert (repo.root / ".git/index").read_bytes() == index
    assert not tripwire.ran
    assert tripwire.is_tripped_by(repo, "diff")


def test_a_signature_is_not_checked(checkout, tripwire, tmp_path):
    repo = checkout()
    signature = "\ngpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----\n\n"
    (tmp_path / "commit").write_text(repo.git("cat-file", "commit", "HEAD").replace("\n\n", signature, 1))
    repo.git("update-ref", "HEAD", repo.git("hash-object", "-w", "-t", "commit", tmp_path / "commit").strip())
    repo.git("config", "log.showSignature", "true")
    repo.git("config", "gpg.program", tripwire.program)
    assert "First commit" in read_everything(repo)
    assert not tripwire.ran
    assert tripwire.is_tripped_by(repo, "log")


def test_a_missing_object_is_not_fetched(checkout, tripwire, served, monkeypatch):
    repo = checkout({"a": "1\n"})
    blob = repo.git("rev-parse", "HEAD:a").strip()
    (repo.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    repo.git("config", "remote.origin.url", checkout().root)
    repo.git("config", "remote.origin.promisor", "true")
    repo.git("config", "remote.origin.uploadpack", tripwire.program)
    assert repo.call("show")["code"] == "git_failed"
    assert not repo.call("show", ref="HEAD:a")["ok"]
    assert not tripwire.ran
    monkeypatch.setitem(served.home.env, "GIT_NO_LAZY_FETCH", "0")
    assert tripwire.is_tripped_by(repo, "show")


def test_an_argument_cannot_become_an_option(checkout, tmp_path):
    repo = checkout()
    option = f"--output={tmp_path}/written"
    for action in ("diff", "log", "show"):
        for ref in (option, f"HEAD..{option}", f"HEAD {option}", f"HEAD\n{option}", "HEAD\0"):
            assert repo.call(action, ref=ref)["code"] in ("invalid_params", "unknown_ref")
        assert repo.output(action, path=option) == ""
    assert list(tmp_path.iterdir()) == []


async def test_a_git_that_hangs_is_ended(checkout):
    repo = checkout()
    repository = await Repository.open(str(repo.root))
    os.mkfifo(repo.root / "fifo")
    repo.git("config", "include.path", "../fifo")
    with pytest.raises(GitError) as raised:
        await repository.run("status", timeout=0.3)
    assert raised.value.code == "git_timeout"
    with pytest.raises(OSError, match=r"No such device|not configured"):  # nothing is reading it any more
        os.open(repo.root / "fifo", os.O_WRONLY | os.O_NONBLOCK)
