"""Finding how a disk spells a path, so that the gates know a file by what it is and not by how it was typed.

A Mac's disk takes any letter case and either Unicode form for the same file. Other disks take only one
spelling, which a caller may be unable to see or type.
"""

import os
import re
from contextlib import suppress
from unicodedata import normalize

_ODD_SPACE = re.compile("[\xa0\u2000-\u200a\u202f]")  # macOS puts U+202F in a screenshot's name


def folded(name: str) -> str:
    """Return what is left of a name once case, Unicode form and the kind of space are ignored."""
    return _as_it_looks(name).casefold()


def real_path(path: str) -> str:
    """Return `os.path.realpath(path)`, spelt as the disk stores it."""
    return as_stored(os.path.realpath(path))


def as_stored(path: str, *, lookalikes: bool = False) -> str:
    """Spell each part of an absolute path that exists as its folder lists it.

    With `lookalikes`, a part that doesn't exist becomes the one entry that looks just like it.
    """
    stored = "/"
    for name in filter(None, path.split("/")):
        stored = os.path.join(stored, _stored_name(stored, name, lookalikes))
    return stored


def ignores_case(path: str) -> bool:
    """Return whether the disk would find a file that is yet to be made under another letter case too."""
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    with suppress(OSError):
        names = os.listdir(path)
        for name in names:
            if name.isascii() and name.swapcase() != name:
                return name.swapcase() not in names and os.path.lexists(os.path.join(path, name.swapcase()))
    return path != "/" and _has_other_spellings(*os.path.split(path))


def _stored_name(folder: str, name: str, lookalikes: bool) -> str:
    with suppress(OSError):
        if not os.path.lexists(os.path.join(folder, name)):
            if not lookalikes or (name.isascii() and " " not in name):
                return name
            alike = [entry for entry in os.listdir(folder) if _as_it_looks(entry) == _as_it_looks(name)]
            return alike[0] if len(alike) == 1 else name
        # Most disks are spared the listing, since they know the file by this one spelling.
        if _has_other_spellings(folder, name) and name not in (entries := os.listdir(folder)):
            return _entry_for(folder, name, entries)
    return name


def _has_other_spellings(folder: str, name: str) -> bool:
    others = {name.swapcase(), normalize("NFC", name), normalize("NFD", name)} - {name}
    if not name.isascii():
        others.add(name.encode("utf-8", "surrogateescape").swapcase().decode("utf-8", "surrogateescape"))
    return any(os.path.lexists(os.path.join(folder, other)) for other in others - {name})


def _entry_for(folder: str, name: str, entries: list[str]) -> str:
    """Return the entry that the disk took `name` for: by its spelling, or else by its inode."""
    alike = [entry for entry in entries if folded(entry) == folded(name)]
    if len(alike) == 1:
        return alike[0]
    status = os.lstat(os.path.join(folder, name))
    same = (
        each for each in alike or entries if os.path.samestat(os.lstat(os.path.join(folder, each)), status)
    )
    return next(same, name)


def _as_it_looks(name: str) -> str:
    return name if name.isascii() else _ODD_SPACE.sub(" ", normalize("NFC", name))
