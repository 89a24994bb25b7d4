"""Scripted stand-ins for Claude Code, Codex and pi. They draw those screens and write those transcripts.

A prompt is a script, with `;` between its steps. Anything else in it is ignored.

    say TEXT         end the turn with this message (by default, "Done: " and the prompt)
    note TEXT        a message in mid-turn
    title TEXT       name the session
    work SECONDS     look busy
    hold NAME        look busy until `release(home, NAME)`; prompts typed meanwhile get turns of their own
    listen NAME      the same, but they join this turn
    pause NAME       look idle in mid-turn until released
    await-typing     look busy until anything is typed, and drop that
    ask Colour? Red|Blue / Toppings? Ham+Egg
    permit COMMAND   ask for permission
    plan LABEL|...   ask to approve a plan, with these options; Codex has its own, and asks after the turn
    fail TEXT        end with an API error
    ignore           (first step only) drop the prompt
    exit

A file `.scripted-QUIRK` in its folder changes how it behaves:

    untrusted        it first asks for trust
    first-run        it first shows a screen that Herdr takes for idle
    slow             it drops all keys until `release(home, THE FOLDER'S NAME)`
    no-transcript    it writes none
    no-hook          it tells Herdr nothing
    daemon           Codex reports its session as the folder's first pane's, unless given --no-daemon
    old              Codex rejects --no-daemon
"""

import shutil
import sys

from tests.support.home import CHECKOUT, until

KINDS = ("claude", "codex", "pi")

_LAUNCHER = f"""\
#!{sys.executable} -S
import sys
sys.path.insert(0, {str(CHECKOUT)!r})
from tests.support.scripted_agent.program import main
main()
"""


def install_scripted(herdr):
    """They come first on the panes' PATH, so no real agent can be started."""
    (herdr.home.path / ".scripted").mkdir(exist_ok=True)
    for kind in KINDS:
        if not (herdr.bin / kind).exists():
            herdr.install(kind, _LAUNCHER)
        assert shutil.which(kind, path=herdr.env["PATH"]) == str(herdr.bin / kind)


def open_scripted(herdr, cwd, *, kind="claude", wait=True, **where):
    """A pane's record, with an agent in it as if the owner had started it by hand."""
    install_scripted(herdr)
    pane_id = herdr.open_pane(cwd, **where)["pane_id"]
    herdr.run(pane_id, kind)
    if wait:
        wait_until_ready(herdr, pane_id)
    return herdr.pane(pane_id)


def wait_until_ready(herdr, pane_id):
    herdr.wait_for_text(pane_id, "? for shortcuts")
    until(lambda: herdr.pane(pane_id).get("agent"), "the agent to be seen")
    herdr.wait_for_status(pane_id, "idle", "done")


def release(home, name):
    (home.path / f".scripted/go-{name}").touch()


def keys_sent(home, pane_id):
    """Every byte that the agent has read."""
    log = home.path / f".scripted/keys-{pane_id}"
    return log.read_bytes().decode() if log.exists() else ""
