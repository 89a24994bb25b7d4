"""Keeping secrets and terminal control codes out of logs, reports and listings."""

import re

from herdr_mcp.contract.callers import SECRET_PREFIX

HIDDEN = "[redacted]"
SECRET_NAME = re.compile(r"token|secret|password|passwd|authorization|api[_-]?key|private[_-]?key", re.I)

# Each starts with text that it can't match without, since looking for that is far quicker.
_SECRET_SHAPES = (
    (
        "",
        re.compile(rf"\b(?:{SECRET_PREFIX}|whsec_|gh[pousr]_|github_pat_|sk-|xox[abp]-)[\w+/=.-]{{8,}}"),
        HIDDEN,
    ),
    (" ", re.compile(r"\b(Bearer|Basic) +[\w+/=.~-]{6,}", re.I), rf"\1 {HIDDEN}"),
    ("@", re.compile(r"(?<=://)[^\s/]{1,512}@"), f"{HIDDEN}@"),
    ("=", re.compile(r"([?&](?:code|code_verifier|state|key|sig|signature)=)[^\s&]+", re.I), rf"\1{HIDDEN}"),
    ("=", re.compile(rf"((?:{SECRET_NAME.pattern})\w{{0,40}}=)[^\s&]+", re.I), rf"\1{HIDDEN}"),
)
_known: set[str] = set()


def remember_secret(secret: str) -> None:
    """For a secret that the owner chose, which has no shape to know it by."""
    if len(secret) >= 6:
        _known.add(secret)


def redact(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, HIDDEN)
    for needed, shape, replacement in _SECRET_SHAPES:
        if needed in text:
            text = shape.sub(replacement, text)
    return text


def printable(text: str) -> str:
    """Someone else's text as one line that can't move the cursor or reorder what is around it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
