"""Replacing exact text in a document. The caller's LF stands for whichever ending the file has there."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from unicodedata import normalize

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.files.closest import closest_place
from herdr_mcp.workstation.files.diffs import LineMatcher
from herdr_mcp.workstation.files.document import Document, ending_of, require_unicode
from herdr_mcp.workstation.files.encoding import shown
from herdr_mcp.workstation.files.typography import as_typed, keeping_typography
from herdr_mcp.workstation.undo.snapshots import MAX_FILE_BYTES

_LINES_LISTED = 50
_MAX_REPLACEMENTS = 100_000
_WITHIN_A_WORD = re.compile(r"[\w\u0300-\u036f]{2}")  # an accent may follow its letter


@dataclass(frozen=True, slots=True)
class Replacement:
    """The text to find, what to put in its place, and how to match."""

    old: str
    new: str
    everywhere: bool = False
    whole_word: bool = False
    encoding: str | None = None
    raw: bool = False  # of a notebook, edit the JSON and not the cells

    def __post_init__(self) -> None:
        require_unicode(self.old, "old_string")
        require_unicode(self.new, "new_string")
        if self.old == self.new:
            raise ToolError("invalid_params", "old_string and new_string are the same.")


def occurs(document: Document, wanted: Replacement) -> bool:
    """Return whether the document has the old text, with any line endings and in either Unicode form."""
    text, old, _ = _with_plain_breaks(document.text, wanted.old, document.line_break)
    forms = {old, normalize("NFC", old), normalize("NFD", old)}
    return any(True for form in forms for _ in _starts(text, form, whole_word=wanted.whole_word))


def replace(document: Document, wanted: Replacement) -> tuple[str, int]:
    """Return the new text, and how many places changed."""
    old, new = wanted.old, wanted.new
    if document.encoding.bom and old.startswith("\ufeff"):
        old, new = old[1:], new.removeprefix("\ufeff")
    old, new = _as_the_file_spells(document, old, new)
    if old == new:
        raise ToolError("invalid_params", "The file has new_string there already, as it spells that text.")
    text = document.text
    if not old:
        if text:
            raise ToolError("invalid_params", "old_string is empty; give the text to replace.")
        return new, 1
    spans = _find(document, old, everywhere=wanted.everywhere, whole_word=wanted.whole_word)
    if len(text) + len(spans) * (len(new) - len(old)) > MAX_FILE_BYTES:
        raise ToolError("file_too_large", f"The edit would make the file larger than {MAX_FILE_BYTES} bytes.")
    # A caller who spells out the CRs that the file really has also means those of the new text.
    plain = "\r" not in old + text and "\ufffd" not in old
    usual = document.usual_ending
    pieces, done = [], 0
    for start, end in spans:
        found = text[start:end]
        if plain or (found == old and "\r" in old and ("\r" in new or new == old.replace("\r\n", "\n"))):
            pieces += [text[done:start], new]
        else:
            line_end = text.find("\n", start, end + 1000)
            ending = usual if line_end < 0 else ending_of(text[max(line_end - 1, 0) : line_end + 1])
            pieces += [text[done:start], _in_style_of(document, found, new, ending)]
        done = end
    return "".join([*pieces, text[done:]]), len(spans)


def _as_the_file_spells(document: Document, old: str, new: str) -> tuple[str, str]:
    """Respell text that the file has only with other accents, dashes or quotes, which a caller can't see."""
    text, wanted, position = _with_plain_breaks(document.text, old, document.line_break)
    if wanted in text or old in document.text:
        return old, new
    for form in ("NFC", "NFD"):
        if normalize(form, wanted) in text:
            return normalize(form, old), normalize(form, new)
    typed, wanted = as_typed(text), as_typed(wanted)
    starts = list(islice(_starts(typed, wanted), _LINES_LISTED))
    if len(starts) > 1:
        raise ToolError(
            "ambiguous_match",
            f"old_string is in {document.name} only with other dashes, quotes or spaces, and more than once.",
            hint="Copy the file's own characters, or add the text around the one you mean.",
            lines=_line_numbers(document.text, document.line_break, list(map(position, starts))),
        )
    if not starts:
        return old, new
    found = text[starts[0] : starts[0] + len(wanted)]
    return found, keeping_typography(found, old.replace("\r\n", "\n"), new)


def _starts(text: str, wanted: str, *, overlapping: bool = True, whole_word: bool = False) -> Iterator[int]:
    def splits_a_word(at: int) -> bool:
        return at > 0 and bool(_WITHIN_A_WORD.match(text, at - 1))

    start = text.find(wanted)
    while start >= 0:
        counts = not whole_word or not (splits_a_word(start) or splits_a_word(start + len(wanted)))
        if counts:
            yield start
        start = text.find(wanted, start + (len(wanted) if counts and not overlapping else 1))


def _find(document: Document, old: str, *, everywhere: bool, whole_word: bool) -> list[tuple[int, int]]:
    exact = shown(document.text) if "\ufffd" in old else document.text
    text, wanted, position = _with_plain_breaks(exact, old, document.line_break)
    if wanted not in text:
        text, wanted, position = exact, old, int
    found = _starts(text, wanted, overlapping=not everywhere, whole_word=whole_word)
    starts = list(islice(found, _MAX_REPLACEMENTS + 1))
    if not starts:
        closest = closest_place(document.lines(document.text), old.splitlines())
        hint = "Copy the text exactly as the file has it." if closest else "Read the file again."
        message = f"old_string is not in {document.name}{' as a whole word' * whole_word}."
        raise ToolError("no_match", message, hint=hint, closest=closest)
    if len(starts) > _MAX_REPLACEMENTS and everywhere:
        raise ToolError("invalid_params", f"old_string occurs more than {_MAX_REPLACEMENTS} times.")
    if len(starts) > 1 and not everywhere:
        count = len(starts) if whole_word else max(len(starts), text.count(wanted))
        raise ToolError(
            "ambiguous_match",
            f"old_string occurs {count} times in {document.name}.",
            hint="Add the text around the one you mean, or pass replace_all: true.",
            lines=_line_numbers(
                exact, document.line_break, [position(start) for start in starts[:_LINES_LISTED]]
            ),
            count=count,
        )
    return [(position(start), position(start + len(wanted))) for start in starts]


def _with_plain_breaks(text: str, old: str, line_break: str) -> tuple[str, str, Callable[[int], int]]:
    """Return both with LF for every line ending, and the way back from a position in that text."""
    old = old.replace("\r\n", "\n")
    if line_break == "\r":
        return text.replace("\r", "\n"), old.replace("\r", "\n"), int
    if "\r" not in text or "\n" not in old:
        return text, old, int
    removed = [found.start() - index for index, found in enumerate(re.finditer("\r\n", text))]
    return text.replace("\r\n", "\n"), old, lambda position: position + bisect_left(removed, position)


def _line_numbers(text: str, line_break: str, positions: list[int]) -> list[int]:
    numbers, line, counted = [], 1, 0
    for position in positions:
        line += text.count(line_break, counted, position)
        numbers.append(line)
        counted = position
    return numbers


def _in_style_of(document: Document, found: str, new: str, ending: str) -> str:
    """Give new text the file's endings. A line keeps its own, and a new one takes its neighbour's."""
    before = document.lines(found)
    after = document.lines(new.replace("\r\n", "\n").replace("\n", document.line_break))
    keys = [shown(line).replace("\r\n", "\n") for line in before]
    result: list[str] = []
    for tag, old_start, old_end, new_start, new_end in LineMatcher(keys, after).get_opcodes():
        if tag == "equal":
            result += before[old_start:old_end]
            ending = ending_of(before[old_end - 1]) or ending
            continue
        for index, line in enumerate(after[new_start:new_end], old_start):
            body = line.removesuffix(document.line_break)
            has_ending = body != line
            if index < old_end:
                ending = ending_of(before[index]) or ending
                body = _keeping_undecoded(before[index], body)
            result.append(body + ending if has_ending else body)
    return "".join(result)


def _keeping_undecoded(old: str, new: str) -> str:
    """Turn each U+FFFD that the caller sent back into the damaged byte that it stood for."""
    damaged = [char for char, seen in zip(old, shown(old), strict=True) if seen == "\ufffd"]
    if not damaged or len(damaged) != new.count("\ufffd"):
        return new
    return re.sub("\ufffd", lambda _: damaged.pop(0), new)
