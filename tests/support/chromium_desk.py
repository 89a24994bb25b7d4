"""A whole desk: Herdr, the runtime, the look-alike sites and Chromium. For tests and for the benchmark."""

import statistics
from contextlib import contextmanager

from tests.support.chromium import Chromium
from tests.support.home import until
from tests.support.scripted import open_scripted
from tests.support.scripted_world import World, world_of_agents
from tests.support.sites.server import Sites


class Desk(World):
    def __init__(self, world, sites, browser):
        super().__init__(world.home, world.herdr, world.runtime)
        self.sites, self.browser = sites, browser

    def scripted(self, cwd=None, **options):
        """The pane's record of a scripted agent, by default in a workspace of its own."""
        return open_scripted(self.herdr, cwd or self.folder(), **options)

    def bound_chat(self, pane, site="chatgpt", *, auto=True, **options):
        """A conversation and its tab, bound to the pane's workspace."""
        chat = self.sites.chat(site, **options)
        tab = self.browser.open(chat.url)
        self.browser.bind(tab, pane["workspace_id"])
        if auto:
            tab.set_auto()
        return chat, tab

    def acknowledged(self, task_id):
        until(lambda: self.task(task_id)["acknowledged"], "the task to be acknowledged")
        # That follows the page, which shows a message before its server has it.
        chats = self.sites.chats.values
        until(
            lambda: any(task_id in text for chat in list(chats()) for text in chat.asked),
            "the wake to arrive",
        )

    def clear(self):
        """Between tests."""
        self.browser.close_tabs()
        self.sites.reset()
        for workspace in self.herdr.call("workspace.list")["workspaces"]:
            self.herdr.call("workspace.close", workspace_id=workspace["workspace_id"])


@contextmanager
def open_desk(**options):
    with (
        world_of_agents(**options) as world,
        Sites(world.home.base) as sites,
        Chromium(world.home, sites) as browser,
    ):
        yield Desk(world, sites, browser)


def measure_wake_delay(rounds=20):
    """Milliseconds from a task reaching the inbox to the site's server having the new turn."""
    with open_desk() as desk:
        pane = desk.scripted()
        chat, tab = desk.bound_chat(pane)
        delays = []
        for number in range(1, rounds + 1):
            tab.hud.shows("Watching for results")
            task_id = desk.submit(pane["pane_id"], f"work 0.5; say Round {number}")
            settled = desk.inbox(wait_ms=30_000)["tasks"]
            assert task_id in chat.wait_for(number)
            # The runtime's own stamp, so that no wait of ours is left out of the figure.
            delays.append(chat.arrivals[-1] * 1000 - settled[0]["updated_ms"])
            desk.acknowledged(task_id)
        assert len(chat.asked) == rounds
    return {"rounds": rounds, "p50_ms": statistics.median(delays), "max_ms": max(delays)}
