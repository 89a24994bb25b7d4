"""What a patch asks for, whichever format it came in."""

import re
from dataclasses import dataclass, field

from herdr_mcp.contract.results import ToolError

_NUMBERED = re.compile(r"@@ ?-(\d{1,12})(?:,(\d{1,12}))? +\+\d{1,12}(?:,(\d{1,12}))? ?(?:@@(.*)|$)", re.ASCII)
_PLACEHOLDER = re.compile(r"\s*(-[\w,?.]+ +\+[\w,?.]+|\.\.\.|…)\s*(@@|$)")  # as in `@@ -x,y +x,y @@`


@dataclass(slots=True)
class Hunk:
    """One run of changed lines with its context, and the hints about where it goes."""

    lines: list[tuple[str, str]] = field(default_factory=list)  # " ", "-" or "+", and text with no ending
    anchors: list[str] = field(default_factory=list)  # lines that come, in this order, before it
    near: int | None = None  # the index at which a unified diff says it starts
    heading: str = ""  # what follows a numbered header: some line above it
    at_end: bool = False
    final_newline: bool | None = None  # None: as the file has it

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]

    @property
    def appends(self) -> bool:
        return not self.old and not self.anchors and self.near is None

    @property
    def margins(self) -> tuple[int, int]:
        """Return how many context lines come before the first change, and after the last."""
        signs = "".join(sign for sign, _ in self.lines)
        if signs.isspace():
            return 0, 0
        return len(signs) - len(signs.lstrip()), len(signs) - len(signs.rstrip())

    def read_header(self, line: str) -> tuple[int, int] | None:
        """Take the line number or the anchor from an `@@` line, and return its old and new counts if any."""
        if numbered := _NUMBERED.match(line.rstrip()):
            old_count, new_count = int(numbered[2] or 1), int(numbered[3] or 1)
            self.near = max(int(numbered[1]) - (old_count > 0), 0)
            self.heading = (numbered[4] or "").strip()
            return old_count, new_count
        rest = line.removeprefix("@@")
        if placeholder := _PLACEHOLDER.match(rest):
            self.heading = rest[placeholder.end() :].strip()
        elif anchor := rest.strip().removeprefix("@@").removesuffix("@@").strip():
            self.anchors.append(anchor)
        return None


@dataclass(slots=True)
class FilePatch:
    """What a patch does to one file."""

    action: str  # add, update, delete or copy
    path: str
    destination: str | None = None  # of a move or a copy
    hunks: list[Hunk] = field(default_factory=list)
    executable: bool | None = None
    marker_like: list[str] = field(default_factory=list)  # context lines that may be indented markers
    new_name: str = ""  # the last part of the path that it creates, as the patch spells it


def invalid_patch(index: int, problem: str) -> ToolError:
    return ToolError("invalid_patch", f"Line {index + 1} of the patch: {problem}", line=index + 1)
