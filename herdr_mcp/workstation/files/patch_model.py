"""What a patch asks for, whichever format it came in."""

from dataclasses import dataclass, field

from herdr_mcp.contract.results import ToolError


@dataclass(slots=True)
class Hunk:
    lines: list[tuple[str, str]] = field(default_factory=list)  # " ", "-" or "+", and text with no ending
    anchors: list[str] = field(default_factory=list)  # lines that come, in this order, before it
    near: int | None = None  # the index at which a unified diff says it starts
    at_end: bool = False
    final_newline: bool | None = None  # None: as the file has it

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]


@dataclass(slots=True)
class FilePatch:
    action: str  # add, update, delete or copy
    path: str
    destination: str | None = None  # of a move or a copy
    hunks: list[Hunk] = field(default_factory=list)
    executable: bool | None = None


def invalid_patch(index: int, problem: str) -> ToolError:
    return ToolError("invalid_patch", f"Line {index + 1} of the patch: {problem}", line=index + 1)
