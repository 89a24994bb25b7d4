"""Approving a connector in a terminal: `connector approve`, and the one that `up` runs in."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

from herdr_mcp.contract.callers import SCOPES
from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.runtime_client import RuntimeUnavailable, control
from herdr_mcp.core.settings import Settings
from herdr_mcp.net import approvals
from herdr_mcp.net.edge_client import EdgeClient
from herdr_mcp.ops.connectors import Choice, read_choice
from herdr_mcp.policy.offer import Workstation, make_offer, roots_within, scope_terms
from herdr_mcp.policy.pins import Pins
from herdr_mcp.workstation.sandbox.availability import sandbox_problem

Say = Callable[[str], None]
Ask = Callable[[str], Awaitable[str | None]]  # None: the input has ended

_YES, _NO = ("y", "yes"), ("n", "no")
_UNDER_LABEL = "\n" + " " * 13


class Undecided(UserError):
    """The answer was neither a choice nor a no, so the request is still waiting."""


async def approve(settings: Settings, code: str, choice: Choice, say: Say, ask: Ask | None) -> Json:
    """Describe the request with this code, take the owner's answer, and return the new connector.

    With no `ask` the answer is yes. A script's yes grants the endpoint's default scopes, and that of a person
    at a terminal the preselected choice.
    """
    client = EdgeClient.enrolled(settings)
    request = await approvals.look_up(client, code)
    offer = make_offer(request, await asyncio.to_thread(_this_computer, settings))
    say(_describe_request(request, offer, choice))
    scopes = choice.scopes or request["default_scopes"]
    has_menu = ask and not choice.scopes and len(offer["choices"]) > 1
    say(_describe_choices(offer) if has_menu else _describe_scopes(scopes, offer))
    say(offer["caution"]["text"])
    if ask:
        answer = await _menu_answer(ask, offer) if has_menu else await ask("Approve it? [y/n]")
        answer = (answer or "").lower()
        if answer in _NO:
            await approvals.deny(client, request["request_id"])
            raise UserError("Denied.")
        if answer not in _YES:
            if choice.scopes:  # the flags have chosen
                raise Undecided
            scopes = _scopes_named(answer, offer)
    Pins(settings.home).pin(choice.roots)
    return await approvals.approve(
        client, code, request["request_id"], scopes=scopes, roots=choice.roots, devices=choice.devices
    )


def approved_line(connector: Json) -> str:
    """Say what was granted, and how to change or end it."""
    name = connector["connector_id"]
    return printable(
        f"Approved with {', '.join(connector['scopes'])}. To change that: herdr-mcp connector edit {name}. "
        f"To end it: herdr-mcp connector revoke {name}"
    )


def _this_computer(settings: Settings) -> Workstation:
    """Ask the runtime what it serves. With none running, only the saved roots are known."""
    roots = [(os.path.realpath(path), "named") for path in settings.roots]
    with suppress(RuntimeUnavailable):
        if (served := control(settings.home, "roots", timeout=10))["ok"]:
            roots = [(each["path"], each["kind"]) for each in served["roots"]]
    problem = sandbox_problem()
    return Workstation(roots, settings.pane_roots, " ".join(problem) if problem else None)


def _preselected(offer: Json) -> Json:
    choices: list[Json] = offer["choices"]
    return next(each for each in choices if each["id"] == offer["preselected"])


async def _menu_answer(ask: Ask, offer: Json) -> str | None:
    """Ask for a choice. Enter alone is asked about again, since it may have been pressed twice."""
    preselected = _preselected(offer)
    number, at_terminal = str(offer["choices"].index(preselected) + 1), os.isatty(0)
    for_scripts = "" if at_terminal else "y for full access, "
    answer = await ask(f"Approve it? Type 1, 2 or 3, {for_scripts}or n to deny. [{number}]")
    means_preselected = at_terminal or answer == ""
    if answer == "":
        answer = await ask(f'Approve it as "{preselected["title"]}"? [y/n]')
    return number if means_preselected and (answer or "").lower() in _YES else answer


def _scopes_named(answer: str, offer: Json) -> tuple[str, ...]:
    """Read a choice's number, or a list of scopes."""
    numbered = {str(number): each for number, each in enumerate(offer["choices"], start=1)}
    if chosen := numbered.get(answer):
        if chosen["unavailable"]:
            raise UserError(printable(f"{chosen['unavailable']['text']} The request is still waiting."))
        return tuple(chosen["scopes"])
    named = answer.replace(",", " ").split()
    if not named or not set(named) <= set(SCOPES):
        raise Undecided
    return read_choice(tuple(named), (), ()).scopes


def _describe_request(request: Json, offer: Json, choice: Choice) -> str:
    local = " (a program on the computer that asked)" if request["redirect_is_local"] else ""
    facts = {
        "Client": [request["client_name"]],
        "Identity": [offer["identity"]["text"]],
        "Redirect": [request["redirect_host"] + local],
        "Asked": [f"{request['age_ms'] // 1000:.0f} s ago, from {request['address']}"],
        "Endpoint": [request["endpoint"]],
        "Devices": [", ".join(choice.devices) or "all"],
        "Roots": _root_lines(offer, choice),
    }
    return "\n".join(
        f"{name + ':':<13}{_UNDER_LABEL.join(map(printable, rows))}" for name, rows in facts.items()
    )


def _root_lines(offer: Json, choice: Choice) -> list[str]:
    def lines(roots: list[Json]) -> list[str]:
        return [root["path"] + (" (from a Herdr pane)" if root["from_pane"] else "") for root in roots]

    if not choice.roots:
        notes = [note["text"] for note in offer["root_notes"]]
        return [*(lines(offer["roots"]) or ["none yet"]), *notes]
    shown = []
    for limit in choice.roots:
        served = lines(roots_within(offer["roots"], os.path.realpath(limit)))
        shown += served or [f"{limit} (not served here now; a limit adds no root)"]
    return shown


def _describe_choices(offer: Json) -> str:
    lines = [""]
    for number, each in enumerate(offer["choices"], start=1):
        lines.append(f"  {number}. {each['title']}{' (recommended)' if each['recommended'] else ''}")
        notes = [each["meaning"], *(warning["text"] for warning in each["warnings"])]
        if each["unavailable"]:
            notes.append(f"Not available. {each['unavailable']['text']}")
        lines += [f"     {printable(note)}" for note in notes]
    return "\n".join([*lines, ""])


def _describe_scopes(scopes: tuple[str, ...], offer: Json) -> str:
    terms = scope_terms(scopes)
    lines = ["It will be able to:", *(f"  {each['code']:<8}{each['text']}" for each in terms["allows"])]
    lines += [warning["text"] for warning in terms["warnings"]]
    if "sandbox" in scopes:
        lines += [each["unavailable"]["text"] for each in offer["choices"] if each["unavailable"]]
    return "\n".join(map(printable, lines))
