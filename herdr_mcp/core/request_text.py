"""How a request is put to the owner, in a terminal or a desktop notification: whole, and inert."""

import shutil
import sys

from herdr_mcp.contract.results import Json
from herdr_mcp.core.redaction import printable

_LONGEST_NOTICE = 200  # characters; desktops cut a longer one without saying so
_APPLE_SCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"


def describe_request(request: Json) -> str:
    """Write out a request. The connector's lines stand behind a bar, so that none can pose as ours."""
    who = f"{printable(request['connector'])} ({request['connector_id']})"
    if request["kind"] == "host":
        return f"{request['id']}: {who} asks to reach {printable(request['host'])} from its sandbox."
    lines = [f"{request['id']}: {who} asks to run a command outside its sandbox, with all your access."]
    parts = {"Its reason": "reason", "Folder": "folder", "Input": "stdin", "Command": "command"}
    for heading, name in parts.items():
        if request.get(name) is not None:
            text = request[name].split("\n")
            lines.append(f"  {heading}{f' ({len(text)} lines)' if len(text) > 1 else ''}:")
            lines += (f"    | {printable(line)}" for line in text)
    return "\n".join(lines)


def how_to_decide(request: Json) -> str:
    return f"To decide: herdr-mcp request approve {request['id']}, or request deny {request['id']}"


def notification_command(request: Json) -> list[str] | None:
    """Build the command that shows a request on the desktop, if this computer has one.

    What doesn't fit is left out whole, since the start of a command can look harmless.
    """
    name = printable(request["connector"])
    if request["kind"] == "host":
        body = f"{name} asks to reach {printable(request['host'])}"
    else:
        body = f"{name} asks to run, in {printable(request['folder'])}: {printable(request['command'])}"
    if len(body) > _LONGEST_NOTICE or request.get("stdin") is not None:
        body = "It is too long to show here. Read it with: herdr-mcp request list"
    title = f"herdr-mcp: request {request['id']} waits for you"
    if sys.platform == "darwin":
        return ["osascript", "-e", _APPLE_SCRIPT, "--", title, body]
    if not shutil.which("notify-send"):
        return None
    # notify-send reads backslash escapes, and the desktop reads markup.
    for special, escaped in (("\\", "\\\\"), ("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):
        body = body.replace(special, escaped)
    return ["notify-send", "--app-name=herdr-mcp", "--", title, body]
