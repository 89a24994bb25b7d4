"""Matching text that was typed with plain dashes, quotes and spaces where a file has typographic ones."""

import re

from herdr_mcp.workstation.files.diffs import LineMatcher

_TYPED_FOR = {"-": "‐‑‒–—―−", "'": "‘’‚‛", '"': "“”„‟", " ": "\xa0\u2002\u2003\u2007\u2009\u202f"}
_AS_TYPED = {ord(char): typed for typed, chars in _TYPED_FOR.items() for char in chars}
_WORD_OR_SIGN = re.compile(r"\w+|\W")


def as_typed(text: str) -> str:
    """Return the text with a keyboard's characters only. The length stays the same."""
    return text if text.isascii() else text.translate(_AS_TYPED)


def keeping_typography(found: str, old: str, new: str) -> str:
    """Return `new` with the file's own characters wherever it repeats `old`, which was typed for `found`."""
    had, before, after = (_WORD_OR_SIGN.findall(text) for text in (found, old, new))
    if len(had) != len(before):
        return new
    pieces: list[str] = []
    for tag, old_start, old_end, new_start, new_end in LineMatcher(before, after).get_opcodes():
        pieces += had[old_start:old_end] if tag == "equal" else after[new_start:new_end]
    return "".join(pieces)
