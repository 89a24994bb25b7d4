"""Text on its way into a terminal, and out of one."""

import re

from herdr_mcp.contract.results import ToolError

MAX_PROMPT_CHARS = 100_000
MAX_MESSAGE_CHARS = 16_000

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]{0,32}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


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
