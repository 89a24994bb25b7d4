"""Comparing what a person said with a name, whatever its case, accents and punctuation."""

import re
import unicodedata

_WORD = re.compile(r"[^\W_]+[+#]*")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", _HUMP.sub(" ", text[:500]))
    plain = "".join(char for char in plain if not unicodedata.combining(char) and char not in "'’")
    return _WORD.findall(plain.casefold())


def squashed(text: str) -> str:
    """`agents-js`, `AgentsJS` and "agents js" are all the same."""
    return "".join(words(text))


def runs(name: str) -> set[str]:
    """Each word of the name, and each few neighbours run together."""
    parts = words(name)
    return {"".join(parts[at : at + length]) for at in range(len(parts)) for length in (1, 2, 3)}
