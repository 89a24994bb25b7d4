"""`update`, `rollback` and `generation status`."""

import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.pause_marker import is_paused
from herdr_mcp.core.settings import Settings
from herdr_mcp.ops.generations import building, handover
from herdr_mcp.ops.generations.in_use import prune
from herdr_mcp.ops.generations.ledger import Generation, Ledger, read_ledger
from herdr_mcp.ops.generations.rehearsal import rehearse
from herdr_mcp.ops.generations.switching import Say, switch
from herdr_mcp.ops.services import command_link
from herdr_mcp.ops.services.draining import runtime_info
from herdr_mcp.ops.services.record import maintenance


def update(settings: Settings, typed_source: str | None, *, force: bool, say: Say) -> Json:
    """Install a source as a new generation, try it on a copy of the state, and switch to it."""
    home = settings.home
    with _attempt(home) as old:
        if (typed := typed_source or old.last_source or old.active.source) is None:
            raise UserError("This copy doesn't say where it came from. Name a source with --from.")
        source, folder = building.read_source(typed), building.new_folder(home)
        say(f"Installing {building.shown_source(source)}...")
        candidate = _identify(home, folder.name, building.build(folder, source), source, old.active)
        if old.active.is_managed and candidate.digest == old.active.digest:
            shutil.rmtree(folder)
            new = replace(old, last_source=source)
        else:
            _check(home, candidate, force=force, say=say)
            new = Ledger(candidate, old.active, source)
        done = switch(settings, old, new, force=force, say=say)
    return _finish(home, done.notes, changed=new.active != old.active or bool(done.replaced))


def _check(home: Path, candidate: Generation, *, force: bool, say: Say) -> None:
    say(f"Checking {candidate.version} on a copy of your state...")
    found = rehearse(home, candidate.python)
    if found.lost_arguments and not force:
        lost = ", ".join(found.lost_arguments)
        raise UserError(f"Its tools no longer take {lost}. --force installs it all the same.")
    if found.one_way and not force:
        raise UserError(
            f"It changes {', '.join(found.one_way)} so that no rollback would be possible. "
            "--force installs it all the same."
        )


def rollback(settings: Settings, *, force: bool, say: Say) -> Json:
    """Switch to the previous generation, leaving stored data as it is.

    The two change places, so a second rollback goes forward again.
    """
    home = settings.home
    with _attempt(home) as old:
        if old.previous is None:
            raise UserError("There is no previous generation to go back to.")
        if not os.path.exists(old.previous.python):
            raise UserError(f"The previous generation is gone from {old.previous.location}.")
        # Asked anew, since the original may have been changed in place.
        previous = _identify(home, old.previous.id, old.previous.python, old.previous.source, old.active)
        say(f"Checking {previous.version} on a copy of your state...")
        rehearse(home, previous.python)
        done = switch(settings, old, Ledger(previous, old.active, old.last_source), force=force, say=say)
    return _finish(home, done.notes, changed=True)


def generation_status(home: Path) -> Json:
    """Report the active and previous generations, and the version that is running."""
    ledger, runtime = read_ledger(home), runtime_info(home)
    return {
        "active": _public(ledger.active),
        "previous": ledger.previous and _public(ledger.previous),
        "last_source": building.shown_source(ledger.last_source or ledger.active.source or "") or None,
        "running_version": runtime and runtime["version"],
    }


def _public(generation: Generation) -> Json:
    return {
        "id": generation.id,
        "version": generation.version,
        "contract_epoch": generation.contract_epoch,
        "source": generation.source and building.shown_source(generation.source),
        "path": str(generation.location),
    }


@contextmanager
def _attempt(home: Path) -> Iterator[Ledger]:
    """Hold the maintenance lock for an update or a rollback, and give the ledger as it was before.

    Being killed or losing the terminal unwinds it as Ctrl-C does, so that the old generation returns.
    """
    with maintenance(home):
        signals = [
            each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) == signal.SIG_DFL
        ]
        for number in signals:
            signal.signal(number, signal.default_int_handler)
        old = read_ledger(home)
        try:
            yield old
        except UserError as error:
            raise UserError(
                f"{error}\nGeneration {old.active.id} ({old.active.version}) stays active."
            ) from None
        finally:
            for number in signals:
                signal.signal(number, signal.SIG_DFL)
            prune(home, read_ledger(home))


def _identify(home: Path, name: str, python: str, source: str | None, active: Generation) -> Generation:
    """Ask a generation what it is, and refuse one that can't take over from `active`."""
    about = handover.ask(python, "describe")
    if is_paused(home) and not about.get("honours_pause"):
        raise UserError(
            f"You have paused this computer, and release {about['version']} would let connectors back in. "
            "Revoke those that you don't trust, run `herdr-mcp resume`, and try again."
        )
    if about["contract_epoch"] != active.contract_epoch:
        raise UserError(
            f"Release {about['version']} has contract epoch {about['contract_epoch']}, and the active one "
            f"has {active.contract_epoch}. That is a migration, not an update: clients' tools would change. "
            "Run `herdr-mcp uninstall`, which keeps your data, then `install` from that release."
        )
    return Generation(name, python, about["version"], about["contract_epoch"], source, about["digest"])


def _finish(home: Path, notes: list[str], *, changed: bool) -> Json:
    try:
        notes += handover.ask(read_ledger(home).active.python, "follow")["notes"]
    except UserError as error:
        notes.append(f"The native host and the extension were not brought along. {error}")
    if refusal := command_link.make_link(home):
        notes.append(refusal)
    elif problem := command_link.path_problem(home):
        notes.append(f"{problem['message']} {problem['next_step']}")
    return generation_status(home) | {"changed": changed, "notes": notes}
