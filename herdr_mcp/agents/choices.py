"""Which of a dialog's options a person means."""

import re

from herdr_mcp.agents.dialogs import Dialog, Option
from herdr_mcp.agents.text import squashed, words

# Only labels known to grant nothing lasting. A new wording is refused rather than guessed at.
_ALLOW_ONCE = re.compile(
    r"yes( proceed| continue)?|(yes )?(allow|approve|accept)?( ?(just )?(this )?(once|time))?"
)
_TRUST = re.compile(
    r"yes( proceed| continue| i trust this (folder|directory))?|trust( this folder| and continue)?"
)
_REFUSE = re.compile(r"(no|deny|reject|decline|cancel|quit|exit|dont allow)\b")
_LASTING = re.compile(r"\b(always|never|again|session|future|remember)\b")

_CARDINALS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth")
_NUMBERS = {
    word: number
    for number, (cardinal, ordinal) in enumerate(zip(_CARDINALS, _ORDINALS, strict=True), start=1)
    for word in (str(number), cardinal, ordinal)
}
_AROUND_A_CHOICE = frozenset(
    {"the", "option", "number", "choice", "please", "pick", "choose", "select", "use", "go", "with", "lets"}
)
_ASIDE = re.compile(r" *\([^()]*\)$")
_LIST_SEPARATOR = re.compile(r"\s*,\s*(?:and\s+)?|\s+(?:and|&)\s+")
_PART_SEPARATOR = re.compile(r"[;\n]")


def verdict_option(dialog: Dialog, *, allow: bool) -> Option | None:
    """Find the option that allows just this once, or the one that refuses just this once."""
    for option in dialog.choices:
        label = " ".join(words(option.label))
        if not allow:
            if _REFUSE.match(label) and not _LASTING.search(label):
                return option
        elif dialog.kind == "trust":
            if _TRUST.fullmatch(label):
                return option
        elif label and (_ALLOW_ONCE.fullmatch(label) or label in dialog.style.allow_once):
            return option
    return None


def meant(dialog: Dialog, said: str) -> list[Option]:
    """Return the options that fit, by label or number. None at all means that it is free text."""
    choices = dialog.choices
    core = [word for word in words(said) if word not in _AROUND_A_CHOICE]
    if len(core) > 1 and core[-1] == "one":
        core.pop()
    if exact := [option for option in choices if option.label.casefold() == said.strip().casefold()]:
        return exact
    if not core or len(said) > 200:
        return []
    spellings = {squashed(said), "".join(core)}
    if named := [o for o in choices if spellings & {squashed(o.label), squashed(_ASIDE.sub("", o.label))}]:
        return named
    if core == ["last"]:
        return choices[-1:]
    if len(core) == 1 and core[0] in _NUMBERS:
        return [option for option in choices if option.number == _NUMBERS[core[0]]]
    return [option for option in choices if set(core) <= set(words(option.label))]


def items(dialog: Dialog, said: str) -> list[str]:
    """Split an answer to a question that takes several into its items."""
    return [said] if meant(dialog, said) else [item for item in _LIST_SEPARATOR.split(said) if item.strip()]


def parts(dialog: Dialog, said: str) -> list[str]:
    """Split what was said into one answer for each question of a form, if that is what it holds."""
    if dialog.parts_open > 1 and not meant(dialog, said):
        pieces = [piece.strip() for piece in _PART_SEPARATOR.split(said) if piece.strip()]
        if 1 < len(pieces) <= dialog.parts_open:
            return pieces
        pieces = items(dialog, said)
        if (
            len(pieces) == dialog.parts_open
            and not dialog.takes_several
            and len(meant(dialog, pieces[0])) == 1
        ):
            return pieces
    return [said]
