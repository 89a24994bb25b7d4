"""The Control Center's review screen: changes and their diffs, undo, running commands, requests, pause."""

import asyncio
import os

from pydantic import Field

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.policy.roots import Root
from herdr_mcp.runtime.command_runner import CommandRunner
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.browser.calls import EXTENSION
from herdr_mcp.runtime.owner_requests import OwnerRequests
from herdr_mcp.runtime.tool import Arguments
from herdr_mcp.workstation.checkpoints.runs import Checkpoints
from herdr_mcp.workstation.undo.diffs import diff_of
from herdr_mcp.workstation.undo.history import History
from herdr_mcp.workstation.undo.reports import with_short_lists
from herdr_mcp.workstation.undo.review import Review, Selection

_LIST_BYTES = 2000  # for each list of paths in one change
_PLAN_BYTES = 20_000
_DIFF_PAGE_CHARS = 60_000
_DIFF_PAGE_FILES = 25


class Look(Arguments):
    """A request for the review, with the version that the panel already has."""

    limit: int = Field(30, ge=1, le=3000)
    known: str | None = None  # the `version` that the panel has; with none, running commands are checked too


class DiffPage(Arguments):
    """A request for one page of a change's files."""

    change_id: str
    start: int = Field(0, ge=0)


class ChosenChange(Arguments):
    """The change to undo, alone or with all that came after it."""

    change_id: str
    onward: bool = False  # with every later change


class ConfirmedUndo(ChosenChange):
    """An undo that the owner has confirmed."""

    last_id: str | None = None  # the last of the changes that the owner was shown
    force: bool = False
    confirm_busy: bool = False


class Stop(Arguments):
    """The running command to stop."""

    session_id: str


class RequestDecision(Arguments):
    """The owner's answer to one waiting request."""

    request_id: str
    approve: bool


class SetPaused(Arguments):
    """Whether the runtime is to be paused."""

    paused: bool


async def look(runtime: Runtime, given: Look) -> Json:
    """Return what is waiting and running, and the newest changes unless the panel has them already."""
    review = _review(runtime)

    def timeline() -> Json:
        if given.known is None:
            runtime.require(Checkpoints).catch_up()
        if (version := f"{given.limit}/{review.timeline.version()}") == given.known:
            return {}
        events = review.newest(given.limit + 1)
        more, events = len(events) > given.limit, events[: given.limit]
        events += review.timeline.runs_without_changes(events[-1].at_ms if more else 0)[: given.limit]
        events.sort(key=lambda event: event.at_ms, reverse=True)
        changes = [with_short_lists(event.describe(), _LIST_BYTES) for event in events]
        return {"version": version, "changes": changes, "more": more}

    return await asyncio.to_thread(timeline) | {
        "requests": (await runtime.require(OwnerRequests).listing())["requests"],
        "running": runtime.require(CommandRunner).running(),
        "paused": runtime.pipeline.pause.paused,
    }


async def diff(runtime: Runtime, given: DiffPage) -> Json:
    """Return the diffs of some of a change's files. A secret file's content stays out of the browser."""
    review, hides = _review(runtime), runtime.policy.secrets.hides

    def page() -> Json:
        change = review.named(given.change_id).changes[0]
        files: list[Json] = []
        room = _DIFF_PAGE_CHARS
        for file in diff_of(
            runtime.require(History), change, lambda path: hides(path, change.origin.root), given.start
        ):
            if room <= 0 or len(files) == _DIFF_PAGE_FILES:
                return {"files": files, "next": given.start + len(files)}
            hunks = file.hunks[:_DIFF_PAGE_CHARS]
            files.append(file._asdict() | {"hunks": hunks, "cut": hunks != file.hunks})
            room -= len(hunks)
        return {"files": files}

    return await asyncio.to_thread(page)


async def plan(runtime: Runtime, given: ChosenChange) -> Json:
    """Say what an undo would do, without doing it."""
    review = _review(runtime)

    def preview() -> Json:
        runtime.require(Checkpoints).catch_up()
        found = review.preview(_select(review, given))
        changes = found.pop("changes")
        summary = {
            "count": len(changes),
            "connectors": sorted({change["connector"] for change in changes}),
            "last_id": changes[-1]["change_id"],
            "root": os.path.commonpath([change["root"] for change in changes]),
        }
        return with_short_lists(found, _PLAN_BYTES) | summary

    return await asyncio.to_thread(preview)


async def undo(runtime: Runtime, given: ConfirmedUndo) -> Json:
    review = _review(runtime)
    selection = await asyncio.to_thread(_select, review, given, given.last_id)
    for path in {change.origin.root for change in selection.changes}:
        root = Root(path, "named", writable=True)
        runtime.policy.require_no_agent_working(root, confirm_busy=given.confirm_busy)
    result = await asyncio.to_thread(review.undo, selection, EXTENSION, force=given.force)
    if not result["ok"]:
        raise ToolError(result["code"], result["message"])  # its hint is for the command line
    return {"change_id": result["change_id"], "restored": len(result["restored"])}


async def stop(runtime: Runtime, given: Stop) -> Json:
    await runtime.require(CommandRunner).stop(given.session_id)
    return {}


async def decide(runtime: Runtime, given: RequestDecision) -> Json:
    requests = runtime.require(OwnerRequests)
    # Once begun, a decision is carried through even if the browser goes.
    await asyncio.shield((requests.approve if given.approve else requests.deny)(given.request_id))
    return {}


async def pause(runtime: Runtime, given: SetPaused) -> Json:
    await asyncio.shield(runtime.pipeline.pause.set(given.paused))
    return {}


def _review(runtime: Runtime) -> Review:
    return Review(runtime.settings, runtime.require(History))


def _select(review: Review, given: ChosenChange, last_id: str | None = None) -> Selection:
    return review.onward(given.change_id, last_id) if given.onward else review.named(given.change_id)
