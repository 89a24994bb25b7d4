"""Taking whole files out of a patch as Git prints it.

Git prefixes every line of content, so a line that begins a file's section can't be forged. A section
is held back until its header has named the file, and one whose name can't be made out is dropped.
"""

from collections.abc import Callable

from herdr_mcp.workstation.git.quoting import quote, unquote

_DIFF = b"diff --git "
_UNMERGED = b"* Unmerged path "
_MOVED = (b"rename from ", b"rename to ", b"copy from ", b"copy to ")
_BODY = (b"--- ", b"@@", b"Binary files ")
_LONGEST_HEADER_LINE = 64 * 1024


class PatchFilter:
    """Passes a patch on as it streams in, without the sections of hidden files."""

    def __init__(
        self,
        hides: Callable[[bytes], bool],
        label: bytes = b"",
        only_names: Callable[[bytes], bool] | None = None,
    ) -> None:
        """Filter a patch in which `label` follows `a/` and `b/`. The two functions get names without either.

        The section of a file that `only_names` picks gives way to a line that says so.
        """
        self._hides = hides
        self._only_names = only_names
        self._label = label
        self._prefix = b"a/" + label
        self._partial = b""
        self._mid_line = False
        self._header: list[bytes] = []
        self._showing = False

    def feed(self, chunk: bytes) -> bytes:
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        shown = [self._take(line + b"\n") for line in lines]
        if len(self._partial) > _LONGEST_HEADER_LINE:
            shown.append(self._take(self._partial))
            self._partial = b""
        return b"".join(shown)

    def finish(self) -> bytes:
        return self._take(self._partial) + self._decide()

    def _take(self, piece: bytes) -> bytes:
        begins_line, self._mid_line = not self._mid_line, not piece.endswith(b"\n")
        if begins_line and piece.startswith((b"diff --", _UNMERGED)):
            before = self._decide()
            self._header = [piece]
            return before
        if not self._header:
            return piece if self._showing else b""
        self._header.append(piece)
        return self._decide() if piece.startswith(_BODY) else b""

    def _decide(self) -> bytes:
        if not self._header:
            return b""
        names = self._names()
        self._showing = bool(names) and not any(map(self._hides, names))
        header, self._header = self._header, []
        if self._showing and self._only_names and all(map(self._only_names, names)):
            self._showing = False
            return b"* %s is not shown; give it as path to see it\n" % quote(self._label + names[-1])
        return b"".join(header) if self._showing else b""

    def _names(self) -> list[bytes]:
        first, *rest = (line.removesuffix(b"\n") for line in self._header)
        if first.startswith(_UNMERGED):
            return [b"\n".join([first, *rest]).removeprefix(_UNMERGED).removesuffix(b"\n")]  # never quoted
        if moved := [unquote(line.split(b" ", 2)[2]) for line in rest if line.startswith(_MOVED)]:
            return moved
        # Names may hold spaces, but without a move the two are equally long.
        both = first.removeprefix(_DIFF)
        name = unquote(both[: len(both) // 2])
        known = first.startswith(_DIFF) and name.startswith(self._prefix)
        return [name.removeprefix(self._prefix)] if known else []
