"""What to call an agent."""

import os

from herdr_mcp.agents.text import headline
from herdr_mcp.herdr.records import Pane


def untitled(kind: str) -> str:
    return f"{kind} agent"


def shown_title(pane: Pane) -> str | None:
    """The pane's title, unless it is only the program's name, its folder or its state."""
    title = headline(pane.title or "")
    plain = ("", "claude code", pane.agent, os.path.basename(pane.cwd or "").casefold())
    telling = title.casefold() not in plain and not title.startswith("π") and "Action Required" not in title
    return title if telling and pane.agent else None
