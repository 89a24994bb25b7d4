"""Cloudflare's own error pages, which it serves in place of a Worker's answer."""

import re
from typing import NamedTuple

from herdr_mcp.net.failures import Kind, NetError


class ErrorPage(NamedTuple):
    """One of Cloudflare's error numbers, with what it means and what to do."""

    number: int
    meaning: str
    next_step: str


# By the code that NetError and `doctor` give each.
PAGES = {
    "worker_over_quota": ErrorPage(
        1027,
        "the account has used the Free plan's 100,000 requests for today",
        "It works again at 00:00 UTC, or at once on the Workers Paid plan. Don't redeploy.",
    ),
    "worker_crashed": ErrorPage(
        1101,
        "the Worker threw an exception",
        "See the Worker's log in Cloudflare's dashboard. `herdr-mcp worker update` starts it afresh.",
    ),
    "worker_over_limit": ErrorPage(
        1102,
        "the Worker went over its limit of CPU time or memory",
        "Try again. If it keeps happening, the Workers Paid plan lifts the Free plan's 10 ms of CPU.",
    ),
}
# The page is plain text, JSON or HTML, depending on who asks.
_NUMBER = re.compile(rb"error(?:[\W_]|code|</?span[^>]{0,100}>){1,12}(\d{4})\b", re.I)


def explain(page: ErrorPage) -> str:
    """Say in one sentence what a page means."""
    return f"Cloudflare answers with its error {page.number}: {page.meaning}."


def page_error(status: int, body: bytes) -> NetError | None:
    """Explain a response that is one of those pages."""
    numbers = {int(digits) for digits in _NUMBER.findall(body[:65536])}
    for code, page in PAGES.items():
        if page.number in numbers:
            return NetError(Kind.HTTP_STATUS, f"{explain(page)} {page.next_step}", status=status, code=code)
    return None
