"""Plain text: made safe for a terminal, shortened for a result, and compared with what a person said."""

import re
import unicodedata

from herdr_mcp.contract.budget import fitting_text
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import ToolError

MAX_PROMPT_CHARS = 100_000
MAX_MESSAGE_CHARS = 16_000
_MAX_MESSAGE_BYTES = 18_000  # in a result, which has a question and other fields to hold too

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]{0,32}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

# At the start of an input box, one agent or another takes these for a shell command, a note or a job.
_SIGILS = "!#$%&/:?"
_SLASH_COMMAND = re.compile(r"/[\w:-]+(?!\S)")  # and not a path
_HARMLESS_COMMANDS = ("/clear", "/compact", "/new", "/review")

_WORD = re.compile(r"[^\W_]+[+#]*")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def inert(text: str) -> str:
    """Remove anything that a terminal would act on. Newlines and tabs stay."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", text))


def typeable(text: str, argument: str = "text") -> str:
    """Clean text for pasting, or refuse it. Herdr doesn't check, and `ESC[201~` would end the paste."""
    if len(text) > MAX_PROMPT_CHARS:
        hint = "Put the long part in a file, and name the file."
        raise ToolError("invalid_params", f"{argument} is over {MAX_PROMPT_CHARS} characters.", hint=hint)
    if not (cleaned := inert(text).strip()):
        raise ToolError("invalid_params", f"{argument} is empty, or holds only control characters.")
    return cleaned


def prompt_from(caller: Caller, text: str, argument: str = "text") -> str:
    """Clean a caller's prompt, or refuse it.

    A slash command can widen an agent's permissions, so it is for one who may run anything anyway.
    """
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
    """Tell whether an agent could run this. An invisible first character counts, since it may be trimmed."""
    first = unicodedata.normalize("NFKC", prompt[0])[0]
    return first in _SIGILS or not first.isprintable()


def one_line(text: str) -> str:
    return " ".join(text.split())


def same_words(one: str | None, other: str | None) -> bool:
    """Compare two texts, however their lines were wrapped."""
    return "".join((one or "").split()) == "".join((other or "").split())


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def fitted_message(message: str) -> tuple[str, bool]:
    """Make an agent's message fit in a result, and say whether it had to be cut."""
    whole = inert(message[: 2 * MAX_MESSAGE_CHARS])
    fitting = fitting_text(whole[:MAX_MESSAGE_CHARS], _MAX_MESSAGE_BYTES)
    return shorten(whole, len(fitting)), fitting != whole


def untitled(kind: str) -> str:
    return f"{kind} agent"


def headline(text: str) -> str:
    return shorten(one_line(inert(text[:400])), 80)


def listed(items: list[str], word: str = "or") -> str:
    """Join items as one would say them: a, b or c."""
    return f"{', '.join(items[:-1])} {word} {items[-1]}" if len(items) > 1 else "".join(items)


def words(text: str) -> list[str]:
    """Split a name or phrase into words, without case, accents or punctuation."""
    plain = unicodedata.normalize("NFKD", _HUMP.sub(" ", text[:500]))
    plain = "".join(char for char in plain if not unicodedata.combining(char) and char not in "'’")
    return _WORD.findall(plain.casefold())


def squashed(text: str) -> str:
    """Run the words together, so that `agents-js`, `AgentsJS` and "agents js" are all the same."""
    return "".join(words(text))


def runs(name: str) -> set[str]:
    """Return each word of a name, and each few neighbours run together."""
    parts = words(name)
    return {"".join(parts[at : at + length]) for at in range(len(parts)) for length in (1, 2, 3)}
