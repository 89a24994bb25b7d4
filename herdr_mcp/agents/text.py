"""Text on its way into a terminal, and out of one."""

import re
import unicodedata

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import ToolError

MAX_PROMPT_CHARS = 100_000
MAX_MESSAGE_CHARS = 16_000

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]{0,32}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

# At the start of an input box, one agent or another takes these for a shell command, a note or a job.
_SIGILS = "!#$%&/:?"
_SLASH_COMMAND = re.compile(r"/[\w:-]+(?!\S)")  # and not a path
_HARMLESS_COMMANDS = ("/clear", "/compact", "/new", "/review")


def inert(text: str) -> str:
    """Without anything that a terminal would act on. Newlines and tabs stay."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", text))


def typeable(text: str, argument: str = "text") -> str:
    """What may be pasted into an agent. Herdr doesn't check: `ESC[201~` would end the paste."""
    if len(text) > MAX_PROMPT_CHARS:
        hint = "Put the long part in a file, and name the file."
        raise ToolError("invalid_params", f"{argument} is over {MAX_PROMPT_CHARS} characters.", hint=hint)
    if not (cleaned := inert(text).strip()):
        raise ToolError("invalid_params", f"{argument} is empty, or holds only control characters.")
    return cleaned


def prompt_from(caller: Caller, text: str, argument: str = "text") -> str:
    """A slash command can widen an agent's permissions, so it is for one who may run anything anyway."""
    prompt = typeable(text, argument)
    command = slash_command(prompt)
    if command and command not in _HARMLESS_COMMANDS and "exec" not in caller.scopes:
        message = f"{shorten(command, 100)} is a command to the agent's program, which needs the exec scope."
        hint = f"Nothing was sent. Say it in words, or use {listed(list(_HARMLESS_COMMANDS))}."
        raise ToolError("insufficient_scope", message, hint=hint)
    return prompt


def slash_command(prompt: str) -> str | None:
    return found[0] if (found := _SLASH_COMMAND.match(prompt)) else None


def starts_like_a_command(prompt: str) -> bool:
    """An invisible first character counts, since the agent may trim it."""
    first = unicodedata.normalize("NFKC", prompt[0])[0]
    return first in _SIGILS or not first.isprintable()


def one_line(text: str) -> str:
    return " ".join(text.split())


def same_words(one: str | None, other: str | None) -> bool:
    """However the lines were wrapped."""
    return "".join((one or "").split()) == "".join((other or "").split())


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def headline(text: str) -> str:
    return shorten(one_line(inert(text[:400])), 80)


def listed(items: list[str], word: str = "or") -> str:
    """As one would say it: a, b or c."""
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)
