"""Applying hunks to a document. Lines that stay keep their bytes; new ones follow the file's endings."""

from itertools import groupby

from herdr_mcp.workstation.files.document import Document, ending_of
from herdr_mcp.workstation.files.patch_model import Hunk
from herdr_mcp.workstation.files.placing import place_hunks
from herdr_mcp.workstation.files.typography import as_typed, keeping_typography


def apply_hunks(document: Document, hunks: list[Hunk]) -> str:
    """Return a document's text with the hunks applied. `placing.py` decides where each goes."""
    if not hunks:
        return document.text
    lines = document.lines(document.text)
    if document.encoding.bom:  # Git shows it as part of the first line
        for hunk in hunks:
            hunk.lines = [(sign, text.removeprefix("\ufeff")) for sign, text in hunk.lines]
    placed = place_hunks(document.name, lines, hunks)
    final_newline = not lines or bool(ending_of(lines[-1]))
    usual = document.usual_ending
    if not final_newline:
        lines[-1] += usual
    result: list[str] = []
    done = 0
    for place, hunk in placed:
        result += lines[done:place]
        done = _apply(hunk, lines, place, done, result)
        if hunk.final_newline is not None and done == len(lines):
            final_newline = hunk.final_newline
    result += lines[done:]
    if result and not final_newline:
        result[-1] = result[-1].removesuffix(ending_of(result[-1]))
    return "".join(result)


def _apply(hunk: Hunk, lines: list[str], index: int, done: int, result: list[str]) -> int:
    """Append the hunk's lines to `result`, which has the file up to line `done`, and return the next line."""
    ending = ending_of(lines[max(index - 1, 0)]) if lines else "\n"
    removed: list[str] = []  # their endings go to the lines that replace them, in turn
    # A diff that quotes the file's CRs says exactly which of the new lines have one.
    quotes_endings = any(text.endswith("\r") for text in hunk.old)
    for sign, text in _in_the_files_typography(hunk, lines[index : index + len(hunk.old)]):
        if sign == "+":
            ending = removed.pop(0) if removed else ending
            result.append(text + ("\n" if quotes_endings or text.endswith("\r") else ending))
            continue
        ending = ending_of(lines[index])
        if sign == "-":
            removed.append(ending)
        else:
            removed.clear()
            if index >= done:  # else it shares this context with the hunk before
                result.append(lines[index])
        index += 1
    return index


def _in_the_files_typography(hunk: Hunk, found: list[str]) -> list[tuple[str, str]]:
    """Return the hunk's lines, with the file's dashes and quotes where it mistyped them."""
    result: list[tuple[str, str]] = []
    rest = iter(found)
    for is_context, group in groupby(hunk.lines, lambda line: line[0] == " "):
        run = list(group)
        had = "\n".join(next(rest).rstrip() for sign, _ in run if sign != "+")
        typed = "\n".join(text.rstrip() for sign, text in run if sign != "+")
        if not is_context and had != typed and as_typed(had) == as_typed(typed):
            new = "\n".join(text for sign, text in run if sign == "+")
            added = iter(keeping_typography(had, typed, new).split("\n"))
            run = [(sign, next(added) if sign == "+" else text) for sign, text in run]
        result += run
    return result
